"""One output folder, night after night."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from sparkrec.cli.main import main
from sparkrec.runs.folder import Run
from sparkrec.runs.local import local_run
from sparkrec.runtime.places import LocalPlace
from tests.runs.nights import at_once, refresh, serving, status, train
from tests.support import ROOT, command, manifest, read

HOSTILE = "<script>alert(1)</script>'; DROP TABLE t;--\"/../x"


def test_a_missing_last_day_holds_the_run_until_the_day_arrives(news, output, tmp_path, capsys):
    clicks = tmp_path / "clicks.csv"
    news.clicks[news.clicks.timestamp < "2026-03-14"].to_csv(clicks, index=False)
    assert train(clicks, output, "15th", "2026-03-15") == 3
    assert "FAILED freshness" in capsys.readouterr().out
    assert (local_run(output).name, status(output, "15th")) == ("14th", "held")
    assert "Held back" in (output / "runs/15th/report.html").read_text()
    assert train(clicks, output, "15th", "2026-03-15") == 3

    news.clicks.to_csv(clicks, index=False)
    assert train(clicks, output, "15th", "2026-03-15") == 0
    assert manifest(output)["gate"]["compared_with"] == "14th"
    assert manifest(output)["as_of"] == "2026-03-15T00:00:00+00:00"
    assert main(["publish", str(output), "14th"]) == 0
    assert train(clicks, output, "15th", "2026-03-15") == 0
    assert local_run(output).name == "14th", "a repeat undid the rollback"


def test_half_an_input_holds_the_run_and_accepting_it_turns_no_retry_green(
    news, output, tmp_path, capsys
):
    news.clicks[::2].to_csv(clicks := tmp_path / "clicks.csv", index=False)
    run_id = "scheduled__2026-03-15T00:00:00+00:00"
    assert train(clicks, output, run_id, "2026-03-15") == 3
    capsys.readouterr()
    assert main(["runs", str(output)]) == 0
    assert re.search(r"\* +14th +published.*\n.*held.*clicks volume", capsys.readouterr().out)
    assert main(["publish", str(output), run_id]) == 0
    assert manifest(output)["status"] == "published"
    assert local_run(output).name.startswith("scheduled__")
    assert train(clicks, output, run_id, "2026-03-15") == 3
    assert main(["publish", str(output), "../runs/14th"]) == 2
    assert train(clicks, output, "16th", "2026-03-16") == 0, "accepting once was not enough"


def test_a_backfill_is_archived_and_judged_against_its_own_predecessor(news, output):
    for run_id, until in (("08th", "2026-03-08"), ("09th", "2026-03-09")):
        assert train(news.folder / "clicks.csv", output, run_id, until) == 0
        assert status(output, run_id) == "archived"
    assert manifest(output / "runs/09th")["gate"]["compared_with"] == "08th"
    assert local_run(output).name == "14th"


def test_a_stale_input_displaces_nothing_even_with_an_absurd_date(news, output, tmp_path):
    stale = news.clicks.query("timestamp < '2026-03-13'").copy()
    stale.loc[stale.index[0], "timestamp"] = "2099-01-01"
    stale.to_csv(tmp_path / "c.csv", index=False)
    options = f"--clicks={tmp_path}/c.csv", f"--output={output}", "--run-id=stale"
    assert main(["train", "dlrasn", *options]) == 0
    assert (status(output, "stale"), local_run(output).name) == ("archived", "14th")


def test_a_finished_recommend_can_be_retried_after_later_ones(news, output):
    def recommend(day):
        options = [f"--model={output}", f"--output={output}", f"--clicks={news.folder}/clicks.csv"]
        more = [f"--set=lists.size={day}"] if day == 16 else []
        return main(["recommend", *options, f"--until=2026-03-{day}", f"--run-id={day}", *more])

    assert list(map(recommend, (15, 16, 15))) == [0, 0, 0]
    assert local_run(output).name == "16"


def test_two_jobs_at_once_each_leave_a_whole_run_and_the_newer_is_published(spark, news, output):
    night = partial(partial, train, news.folder / "clicks.csv", output)
    assert at_once(spark, night("16", "2026-03-16"), night("15", "2026-03-15")) == [0, 0]
    assert local_run(output).name == "16"
    for run in (output / "runs/15", output / "runs/16"):
        assert len(read(run, "recommendations")) == manifest(run)["rows"]["recommendations"] > 0


def test_a_commit_that_was_cut_off_is_finished_and_leaves_nothing_behind(news, output):
    Run(LocalPlace(output), "14th").mark_started(datetime.now(UTC))
    (output / "LATEST").unlink()
    assert train(news.folder / "clicks.csv", output, "14th", "2026-03-14") == 0
    assert local_run(output).name == "14th"

    Run(LocalPlace(output), "14th").mark_started(datetime.now(UTC))
    assert refresh(output, "hourly", "--until=2026-03-14T01") == 0
    assert train(news.folder / "clicks.csv", output, "14th", "2026-03-14") == 0
    assert (serving(output), status(output, "14th")) == (("hourly", "14th"), "published")
    assert not list(output.rglob("_scratch")) + list(output.glob("_claim*"))


@pytest.mark.parametrize("file", ["notes.txt", "model/weights.bin", "manifest.json", "_scratch/a"])
def test_someone_elses_folder_is_left_as_it_was(news, output, capsys, file):
    (theirs := output / "runs/trial" / file).parent.mkdir(parents=True)
    theirs.write_text('{"by": "them"}')
    before = set(output.rglob("*"))
    assert train(news.folder / "clicks.csv", output, "trial", "2026-03-15") == 2
    assert "is not a run of sparkrec's" in capsys.readouterr().err
    assert (set(output.rglob("*")), theirs.read_text()) == (before, '{"by": "them"}')


def test_too_few_slots_after_prepare_is_no_bad_input_and_costs_no_stage(news, output, capsys):
    night = news.folder / "clicks.csv", output, "15th", "2026-03-15", "--set=training.workers=3"
    assert train(*night) == 2
    assert train(*night, "--stop-after=prepare") == 0
    assert train(*night) == 1
    assert train(*night, "--items=not/there/yet") == 2
    assert "Traceback" not in capsys.readouterr().err
    assert train(*night[:-1]) == 0
    assert "prepare: reusing the stored result" in capsys.readouterr().out


def test_views_follow_the_published_run_and_hostile_text_stays_text(
    spark, news, output, tmp_path, capsys
):
    (top,) = read(output, "recommendations").item_id.mode()[:1]
    pd.DataFrame({"item_id": [top], "title": [HOSTILE]}).to_csv(tmp_path / "i.csv", index=False)
    clicks = {"user_id": HOSTILE, "item_id": [HOSTILE, top], "timestamp": "2026-03-13 23:59"}
    pd.DataFrame(clicks).to_csv(tmp_path / "c.csv", index=False)
    options = [f"--model={output}", f"--output={output}", "--table=default.news", "--run-id=../x"]
    options += [f"--clicks={tmp_path}/c.csv", f"--items={tmp_path}/i.csv"]
    assert main(["recommend", *options, "--set=report.sample_users=2"]) == 0
    page = (local_run(output) / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "Sample users" in page
    assert not re.search("<script|https?:|src=", page)
    assert "reader-" not in (output / "runs/14th/report.html").read_text()

    view = "default.news_recommendations"
    assert spark.table(view).where(F.col("user_id") == HOSTILE).count() == 10
    assert refresh(output, "with-no-table") == 0
    assert "default.news show an earlier run" in capsys.readouterr().out
    assert main(["publish", str(output), "14th"]) == 0
    assert spark.table(view).select("run_id").distinct().collect() == [("14th",)]
    for table in ("default.news", "news; DROP"):  # another output's, and no name at all
        assert (
            main(["recommend", options[0], f"--output={tmp_path}/other", f"--table={table}"]) == 2
        )


def test_prune_spares_the_published_run_and_whatever_is_not_ours(output):
    runs, now = output / "runs", datetime.now(UTC)
    for days, name in enumerate(("new", "old", "annotated", "future-format", "copy")):
        facts = manifest(output) | {"started_at": (now - timedelta(days=days - 1)).isoformat()}
        facts |= {"run_id": name} if name != "copy" else {}
        facts |= {"format_version": 99} if name == "future-format" else {}
        shutil.copytree(runs / "14th", runs / name)
        (runs / name / "manifest.json").write_text(json.dumps(facts))
    (runs / "annotated/notes.txt").touch()
    (runs / "mine").mkdir()
    Run(LocalPlace(output), "running").mark_started(now)
    Run(LocalPlace(output), "abandoned").mark_started(now - timedelta(days=8))
    before = set(runs.rglob("*"))
    assert main(["prune", str(output), "--keep=1", "--dry-run"]) == 0
    assert set(runs.rglob("*")) == before
    assert main(["prune", str(output), "--keep=1"]) == 0
    kept = {"14th", "new", "annotated", "future-format", "copy", "mine", "running"}
    assert {path.name for path in runs.iterdir()} == kept
    assert [path.name for path in (runs / "annotated").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("limit", ["size=8m", "nr_inodes=300"])
def test_prune_frees_a_full_disk(output, tmp_path, limit):
    if command("unshare", "-rm", "true", folder=tmp_path).returncode:
        pytest.skip("needs a mount namespace")
    old = shutil.copytree(output / "runs/14th", output / "runs/old")
    (old / "manifest.json").write_text(json.dumps(manifest(old) | {"run_id": "old"}))
    script = """
        mkdir disk && mount -t tmpfs -o "$1" none disk && cp -r "$2" disk/out || exit 9
        while head -c 65536 /dev/zero > disk/$((n += 1)); do :; done
        sparkrec prune disk/out --keep 0 && ls disk/out/runs && echo room > disk/more
    """
    done = command("unshare", "-rm", "sh", "-c", script, "-", limit, output, folder=tmp_path)
    assert (done.returncode, done.stdout) == (0, "Deleted disk/out/runs/old\n14th\n"), done.stderr


def test_a_newer_format_and_another_kind_of_model_are_refused(sample, news, output, capsys):
    ratings = f"--ratings={sample.folder}/ratings.csv"
    assert main(["train", "light-ngsr", ratings, f"--output={output}"]) == 2
    assert main(["recommend", f"--model={output}", ratings, f"--output={output}"]) == 2
    assert re.search("holds dlrasn runs(.|\n)*takes no --ratings", capsys.readouterr().err)
    (output / "runs/14th/manifest.json").write_text('{"format_version": 99}')
    assert train(news.folder / "clicks.csv", output, "15th", "2026-03-15") == 2
    assert main(["publish", str(output), "14th"]) == 2
    assert capsys.readouterr().err.count("has format 99") == 2


def test_a_failed_write_and_a_truncated_gzip_file_publish_nothing(news, output, tmp_path, capsys):
    news.clicks.to_csv(clicks := tmp_path / "clicks.csv.gz", index=False)
    (output / "runs/15th/_scratch/started.json/in the way").mkdir(parents=True)
    assert train(clicks, output, "15th", "2026-03-15") == 1
    clicks.write_bytes(clicks.read_bytes()[:-5000])
    assert train(clicks, output, "16th", "2026-03-16") == 2
    assert "cut short" in capsys.readouterr().err
    assert local_run(output).name == "14th"
    assert not list(output.glob("runs/1[56]th/manifest.json"))


def test_the_documented_pandas_reader_keeps_long_ids_exact(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "out/runs/a/recommendations").mkdir(parents=True)
    (tmp_path / "out/LATEST").write_text("a")
    pq.write_table(pa.table({"because_of": [2**62 + 1, None]}), folder / "part.parquet")
    scope, page = {}, (ROOT / "docs/outputs.md").read_text()
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]:
        exec(code, scope)
        assert int(scope["lists"].because_of[0]) == 2**62 + 1


def test_the_documented_readers_agree(spark, output, monkeypatch):
    monkeypatch.chdir(output.rename(output.with_name("out")).parent)
    page = (ROOT / "docs/outputs.md").read_text()
    readers = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    scope, counts = {"spark": spark}, []
    for code in readers:
        exec(code, scope)
        counts.append(scope["lists"].count() if "spark" in code else len(scope["lists"]))
    assert counts == [manifest(output.with_name("out"))["rows"]["recommendations"]] * 3
