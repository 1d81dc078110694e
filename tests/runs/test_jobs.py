"""The jobs, through the command line, in the tests' Spark session."""

import re

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from tests.support import manifest, read

COLUMNS = {
    "grouped_recommendations": "user_id group group_rank item_id rank score reason because_of "
    "predicted_rating",
    "related_items": "item_id related_item_id rank score sessions",
    "audiences": "item_id user_id rank score",
    "recommendations": "user_id item_id rank score reason because_of predicted_rating",
    "predictions": "user_id item_id predicted_rating",
    "similar_items": "item_id similar_item_id rank score",
    "user_embeddings": "user_id embedding",
    "item_embeddings": "item_id embedding",
    "rejected": "source cause row",
}


def train(sample, output, *more):
    inputs = [f"--{name}={sample.folder}/{name}.csv" for name in ("ratings", "trust", "items")]
    return main(["train", "light-ngsr", *inputs, f"--output={output}", *more])


@pytest.fixture(scope="module")
def output(spark, sample, tmp_path_factory):
    output = tmp_path_factory.mktemp("job") / "my [lists]"
    assert (
        train(sample, output, f"--pairs={sample.folder}/ratings.csv", "--set=lists.where=in_stock")
        == 0
    )
    return output


def test_a_run_holds_every_table_the_model_and_a_manifest_that_agrees(output):
    run, facts = local_run(output), manifest(output)
    assert {path.name for path in run.iterdir()} == {
        *COLUMNS,
        "model",
        "manifest.json",
        "report.html",
    }
    for name, columns in COLUMNS.items():
        rows = pd.read_parquet(run / name)
        assert list(rows) == [*columns.split(), "run_id"]
        assert len(rows) == facts["rows"][name]
        assert set(rows.run_id) <= {run.name}
    assert facts["status"] == "published"
    assert facts["rows"]["predictions"] == facts["inputs"]["ratings"]["read"]


def test_recommend_reproduces_the_lists_and_can_repeat_on_its_own_output(sample, output, tmp_path):
    assert main(["recommend", f"--model={output}", f"--output={tmp_path}"]) == 0
    assert_frame_equal(
        read(tmp_path, "recommendations"), read(output, "recommendations"), check_exact=True
    )

    first = read(output, "recommendations").iloc[0]
    (tmp_path / "new.csv").write_text(f"{first.user_id},{first.item_id},5\nnewcomer,film-001,5\n")
    assert (
        main(
            [
                "recommend",
                f"--model={tmp_path}",
                f"--output={tmp_path}",
                f"--ratings={tmp_path}/new.csv",
            ]
        )
        == 0
    )
    lists = read(tmp_path, "recommendations")
    assert first.item_id not in set(lists[lists.user_id == first.user_id].item_id)
    assert (lists.user_id == "newcomer").sum() == 10
    assert lists.merge(sample.items).in_stock.all()
    saved = [len(pd.read_parquet(local_run(each) / "model/ratings")) for each in (output, tmp_path)]
    assert saved[1] == saved[0] + 2


def test_a_stopped_run_carries_on_and_a_finished_one_never_changes(
    sample, output, tmp_path, capsys
):
    options = "--run-id=scheduled__2026-01-01T00:00:00+00:00", "--set=lists.where=in_stock"
    assert train(sample, tmp_path, *options, "--stop-after=prepare") == 0
    assert not (tmp_path / "LATEST").exists()
    assert train(sample, tmp_path, *options) == 0
    assert "prepare: reusing the stored result" in capsys.readouterr().out
    assert_frame_equal(
        read(tmp_path, "recommendations"), read(output, "recommendations"), check_exact=True
    )

    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert train(sample, tmp_path, *options) == 0
    assert train(sample, tmp_path, *options, "--set=lists.size=3") == 2
    assert "new --run-id" in capsys.readouterr().err
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_users_and_exclusions_narrow_the_lists(output, tmp_path):
    before = read(output, "recommendations").query("user_id == 'viewer-001'")
    (tmp_path / "users.txt").write_text("viewer-001\nsomeone new 2\n")
    options = [f"--users={tmp_path}/users.txt", "--set=lists.size=4"]
    for rank in (1, 2):
        before[before["rank"] == rank].to_parquet(tmp_path / f"{rank}.parquet")
        options.append(f"--exclude={tmp_path}/{rank}.parquet")
    assert main(["recommend", f"--model={output}", f"--output={tmp_path}/out", *options]) == 0
    lists = read(tmp_path / "out", "recommendations").groupby("user_id").item_id.agg(set)
    assert lists.map(len).to_dict() == {"someone new 2": 4, "viewer-001": 4}
    assert not lists["viewer-001"] & set(before.item_id[:2])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "does not exist"),
        ("", [], "is empty"),
        ("user_id,item_id,rating\n", [], "is empty"),
        ("user_id,item_id,grade\n1,2,3\n", [], "no column for rating"),
        ("1,2,3\n", ["--set=lists.where=nope > 1"], "`nope` cannot be resolved"),
        ("1,2,3\n", ["--set=sed=1"], "Did you mean seed?"),
    ],
)
def test_bad_input_exits_2_before_training_and_leaves_no_run(
    spark, tmp_path, capsys, content, options, message
):
    if content is not None:
        (tmp_path / "r.csv").write_text(content)
    assert (
        main(
            [
                "train",
                "light-ngsr",
                f"--ratings={tmp_path}/r.csv",
                f"--output={tmp_path}/out",
                *options,
            ]
        )
        == 2
    )
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ")
    assert message in printed.err
    assert "prepare" not in printed.out
    assert not [path for path in tmp_path.glob("out/**/*") if path.name != "runs"]


def test_spark_writes_the_same_tables_where_tasks_cannot(spark, model, tmp_path):
    from sparkrec.blocks.writing import write_table
    from sparkrec.pipeline.outputs import RECOMMENDATIONS
    from sparkrec.runtime.storage import SparkPlace

    tables = {"direct": model.table(RECOMMENDATIONS), "by_spark": model.recommend()}
    for name, rows in tables.items():
        assert write_table(SparkPlace(spark, str(tmp_path / name)), rows, run_id="run") == 9000
    assert_frame_equal(*(pd.read_parquet(tmp_path / name) for name in tables))


def test_show_prints_the_history_and_the_list_with_titles_and_reasons(sample, output, capsys):
    assert main(["show", str(output), "--user=viewer-001"]) == 0
    printed, titles = capsys.readouterr().out, sample.items.set_index("item_id").title
    top = read(output, "recommendations").query("user_id == 'viewer-001'").dropna().iloc[0]
    assert re.search(r"viewer-001 has \d+ ratings", printed)
    assert any(
        titles[top.item_id] in line and titles[top.because_of] in line
        for line in printed.splitlines()
    )
    assert main(["show", str(output), "--user=nobody"]) == 2
