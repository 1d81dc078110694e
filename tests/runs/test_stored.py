"""Runs that earlier releases stored must go on opening."""

import shutil

import pandas as pd

from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from tests.runs.nights import delivery, mentions, refresh, serving, train
from tests.support import KEY, ROOT, manifest, read

FIXTURES = ROOT / "tests/fixtures"


def test_a_run_from_before_the_gate_is_listed_shown_continued_and_restored(spark, tmp_path, capsys):
    output = shutil.copytree(FIXTURES / "format_1_run", tmp_path / "out")
    before = read(output, "recommendations")
    assert main(["runs", str(output)]) == main(["show", str(output), "--user=viewer-001"]) == 0
    assert "first  published" in capsys.readouterr().out

    assert main(["recommend", f"--model={output}", f"--output={output}"]) == 0
    assert manifest(output)["gate"]["compared_with"] == "first"
    assert len(read(output, "recommendations").merge(before, on=KEY)) > 0.6 * len(before)
    assert main(["publish", str(output), "first"]) == main(["prune", str(output), "--keep=0"]) == 0
    assert list((output / "runs").iterdir()) == [local_run(output)]


def test_a_rollback_to_format_1_after_a_forget_is_a_copy_that_can_be_continued(
    spark, tmp_path, capsys
):
    output = shutil.copytree(FIXTURES / "format_1_run", tmp_path / "out")
    before = read(output, "recommendations").query("user_id != 'viewer-001'")
    assert (
        refresh(
            output,
            "forgets",
            delivery(pd.DataFrame({"user_id": ["viewer-001"]}), tmp_path, "forget"),
        )
        == 0
    )
    assert main(["publish", str(output), "first"]) == 0
    assert len(read(output, "recommendations").merge(before)) == len(before)
    assert not mentions(local_run(output), "viewer-001")
    assert main(["show", str(output), "--user=viewer-002"]) == refresh(output, "next") == 0


def test_an_output_whose_as_of_had_jumped_to_the_future_takes_new_weights(spark, news, tmp_path):
    """It has one refresh, whose training run was pruned."""
    output = shutil.copytree(FIXTURES / "format_1_refreshed", tmp_path / "out")
    assert refresh(output, "hourly") == 0
    assert train(news.folder / "clicks.csv", output, "15th", "2026-03-15") == 0
    assert serving(output) == ("15th", "15th")
    assert manifest(output)["as_of"] == "2026-03-15T00:00:00+00:00"
    assert main(["publish", str(output), "refresh"]) == 0


def test_a_format_2_run_keeps_its_networks_and_gets_a_new_ranker(spark, tmp_path):
    """Of dated invoices, with guests and returns, and ratings."""
    output = shutil.copytree(FIXTURES / "format_2_run", tmp_path / "out")
    before = read(output, "recommendations")
    assert main(["show", str(output), f"--user={before.user_id[0]}"]) == 0
    assert refresh(output, "next") == 0
    both = read(output, "recommendations").merge(before, on=KEY)
    assert len(both) > 0.6 * len(before)
    assert (both.predicted_rating_x - both.predicted_rating_y).abs().max() < 0.01
    stored, now = (
        pd.read_parquet(run / "model/item_state").query("name == 'skipgram.vectors'")
        for run in (local_run(FIXTURES / "format_2_run"), local_run(output))
    )
    assert 0 < len(stored) == len(stored.merge(now, on=["item_id", "values"]))


def test_a_format_3_run_keeps_its_ranker_and_its_predictions(spark, tmp_path):
    """Of dense ratings and items. Its factorisation has no implicit feedback."""
    output = shutil.copytree(FIXTURES / "format_3_run", tmp_path / "out")
    before, stored = read(output, "recommendations"), local_run(output)
    assert refresh(output, "next") == 0
    both = read(output, "recommendations").merge(before, on=KEY)
    assert len(both) > 0.95 * len(before)
    assert (both.predicted_rating_x - both.predicted_rating_y).abs().max() < 0.01
    ranker = "model/ranker.safetensors"
    assert (local_run(output) / ranker).read_bytes() == (stored / ranker).read_bytes()
