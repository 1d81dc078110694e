"""An output remembers whom it must forget."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sparkrec.cli.main import main
from sparkrec.inputs import forgetting
from sparkrec.inputs.forgetting import WITHHELD, Forgetting
from sparkrec.inputs.forgotten import Forgotten
from sparkrec.runs.local import local_run
from tests.runs.nights import delivery, history, mentions, refresh, serving, status, train
from tests.support import manifest, read

GONE = "reader-0007"


def forget(folder, *ids):
    return delivery(pd.DataFrame({"user_id": ids}), folder, "forget")


def test_forgetting_the_user_with_the_newest_click_publishes_a_run_without_them(
    news, output, tmp_path, capsys
):
    gone = news.clicks.query("timestamp < '2026-03-14'").sort_values("timestamp").user_id.iloc[-1]
    late = news.clicks[:99].query("timestamp < '2026-03-13'").to_json(orient="records", lines=True)
    (tmp_path / "late.json").write_text(f'{late}{{"user_id": "{gone}", "item')
    options = forget(tmp_path, gone, "a stranger"), f"--clicks={tmp_path}/late.json"
    assert refresh(output, "told", *options) == 0
    assert "1 of 2 id(s) found" in capsys.readouterr().out
    assert manifest(output)["rows"]["rejected"] == 1
    assert manifest(output)["forgotten"]["clicks"] > 0
    assert main(["prune", str(output), "--keep=0"]) == 0
    assert not mentions(output, gone)


@pytest.mark.parametrize(("verdict", "until"), [("archived", "2026-03-10"), ("held", "2026-03-20")])
def test_later_jobs_forget_whatever_became_of_the_run_that_was_told(
    news, output, tmp_path, verdict, until
):
    train(news.folder / "clicks.csv", output, "told", until, forget(tmp_path, GONE))
    assert status(output, "told") == verdict
    assert refresh(output, "later", f"--clicks={news.folder}/clicks.csv") == 0
    assert not mentions(local_run(output), GONE)


def test_a_rollback_brings_nobody_back_and_unforget_does(news, output, tmp_path, capsys):
    before, files = read(output, "recommendations"), sorted((output / "runs/14th").rglob("*"))
    assert refresh(output, "told", forget(tmp_path, GONE), "--set=lists.size=3") == 0
    assert main(["publish", str(output), "14th"]) == 0
    assert (serving(output)[1], manifest(output)["copy_of"]) == ("14th", "14th")
    assert not mentions(local_run(output), GONE)
    lists = (
        rows.sort_values(["user_id", "rank"], ignore_index=True)
        for rows in (read(output, "recommendations"), before[before.user_id != GONE])
    )
    assert_frame_equal(*lists)
    assert sorted((output / "runs/14th").rglob("*")) == files

    assert main(["unforget", str(output), GONE, "a stranger"]) == 0
    assert "1 of 2 id(s) had been forgotten" in capsys.readouterr().out
    assert refresh(output, "later", f"--clicks={news.folder}/clicks.csv") == 0
    assert GONE in set(history(output).user_id)


def test_ratings_trust_and_rejected_rows_stay_forgotten(spark, sample, tmp_path):
    output, gone = tmp_path / "out", "viewer-007"
    faulty = [f"{gone},film-001,five", f"film-001,{gone},x", f"{gone} film-002 4", "kept,film-001,"]
    text = (sample.folder / "ratings.csv").read_text() + "\n".join(faulty)
    (tmp_path / "ratings.csv").write_text(text)
    inputs = f"--ratings={tmp_path}/ratings.csv", f"--trust={sample.folder}/trust.csv"
    assert main(["train", "light-ngsr", *inputs, forget(tmp_path, gone), f"--output={output}"]) == 0
    assert refresh(output, "later", *inputs) == 0
    assert not mentions(output, gone)
    assert [row for row in read(output, "rejected").row if row != WITHHELD and "kept" in row]


def test_lists_of_ids_that_could_be_misread_or_are_too_long_are_refused(
    output, tmp_path, capsys, monkeypatch
):
    (tmp_path / "line.csv").write_text("reader-0001,reader-0002,reader-0003\n")
    assert refresh(output, "line", f"--forget={tmp_path}/line.csv") == 2
    monkeypatch.setattr(forgetting, "MOST_FORGOTTEN", 2)
    assert refresh(output, "long", forget(tmp_path, "a", "b", "c")) == 2
    printed = capsys.readouterr().err
    assert "one id a line" in printed
    assert "up to 2 users" in printed
    assert not (output / "forgotten.json").exists()


@pytest.mark.parametrize(
    "ids",
    [["7", " 007", "a b", "読者", "12.0"], [7, -1, 12, 2**62], [12.5, 12.0, 123456789012.0]],
)
def test_spark_and_python_hash_an_id_alike_whatever_its_type(spark, ids):
    typed = ["007 ", "a b", "読者", "-1", "12", "123456789012.0", str(2**62)]
    users = Forgetting.of(Forgotten().adding(each.encode() for each in typed))
    rows = spark.createDataFrame([(each,) for each in ids], ["user_id"])
    assert users.drop_from(rows).collect() == [(ids[0],)]
