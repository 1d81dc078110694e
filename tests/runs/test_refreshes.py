"""Refreshes beside nightly training, with real models. test_publishing.py has the interleavings."""

import re
import shlex

import pandas as pd
import pytest

from sparkrec.cli.main import main
from sparkrec.runs.work import SparkWork
from tests.runs.nights import at_once, between, delivery, history, refresh, serving, status, train
from tests.support import KEY, manifest, read


def during_its_lists(monkeypatch, run_id, other_job):
    """Another job runs from start to end while `run_id` has written its tables, once."""
    write, jobs = SparkWork.write, [other_job]

    def write_and_linger(work, *basis):
        draft = write(work, *basis)
        if work.run.id == run_id and jobs:
            assert jobs.pop()() == 0
        return draft

    monkeypatch.setattr(SparkWork, "write", write_and_linger)


def test_a_night_that_ends_after_a_refresh_serves_and_has_its_events(news, output, tmp_path):
    new = between(news, "2026-03-14", "2026-03-15 02:00")
    assert refresh(output, "2am", delivery(new, tmp_path)) == 0
    as_of, clicks = manifest(output)["as_of"], news.folder / "clicks.csv"
    assert train(clicks, output, "15th", "2026-03-15", "--since=2026-03-06") == 0

    assert (serving(output), manifest(output)["as_of"]) == (("15th", "15th"), as_of)
    after_midnight = between(news, "2026-03-15", "2026-03-15 02:00")
    assert manifest(output)["carried"]["rows"]["clicks"] == len(after_midnight) > 0
    assert read(output, "recommendations").merge(after_midnight, on=KEY).empty
    assert str(history(output).timestamp.min()) >= "2026-03-06"


def test_a_refresh_that_is_overtaken_starts_again_from_the_new_weights(
    news, output, tmp_path, monkeypatch
):
    night = news.folder / "clicks.csv", output, "15th", "2026-03-15"
    during_its_lists(monkeypatch, "2am", lambda: train(*night))
    new = between(news, "2026-03-14", "2026-03-15 02:00")
    assert refresh(output, "2am", delivery(new, tmp_path)) == 0
    assert (serving(output), manifest(output)["from_run"]) == (("2am", "15th"), "15th")
    assert read(output, "recommendations").merge(new, on=KEY).empty


def test_a_night_takes_in_a_refresh_that_published_while_it_made_its_lists(
    news, output, tmp_path, monkeypatch
):
    new = between(news, "2026-03-14", "2026-03-15 02:00")
    (gone,) = new.user_id[:1]
    options = delivery(new, tmp_path), delivery(new[["user_id"]][:1], tmp_path, "forget")
    during_its_lists(monkeypatch, "15th", lambda: refresh(output, "2am", *options))
    assert train(news.folder / "clicks.csv", output, "15th", "2026-03-15") == 0
    assert serving(output) == ("15th", "15th")
    assert read(output, "recommendations").merge(new, on=KEY).empty
    assert gone not in {*read(output, "recommendations").user_id, *history(output).user_id}


def test_a_rollback_outlasts_refreshes_and_retries_but_not_newer_training(
    news, output, monkeypatch
):
    clicks = news.folder / "clicks.csv"
    assert train(clicks, output, "15th", "2026-03-15") == 0
    during_its_lists(monkeypatch, "hourly", lambda: main(["publish", str(output), "14th"]))
    assert refresh(output, "hourly") == train(clicks, output, "15th", "2026-03-15") == 0
    assert serving(output) == ("hourly", "14th")
    assert train(clicks, output, "16th", "2026-03-16") == 0
    assert serving(output) == ("16th", "16th")


def test_two_attempts_at_once_build_the_run_once(spark, news, output, capsys):
    def attempt():
        return train(news.folder / "clicks.csv", output, "15th", "2026-03-15")

    assert at_once(spark, attempt, attempt) == [0, 0]
    printed = capsys.readouterr().out
    assert re.search(r"Waiting for process \d+ on .+, which has run 15th", printed)
    assert printed.count("make lists: done") == 1
    assert len(read(output, "recommendations")) == manifest(output)["rows"]["recommendations"] > 0


@pytest.mark.parametrize(
    ("users", "day"), [(1, "2026-03-15"), (1, "2026-09-01"), (60, "2098-01-01")]
)
def test_neither_one_user_nor_a_burst_of_impossible_dates_moves_as_of(
    news, output, tmp_path, users, day
):
    sound = between(news, "2026-03-14", "2026-03-14 06:00")
    times = pd.date_range(day, periods=300, freq="min")
    wrong = news.clicks[:300].assign(user_id=[f"u{n % users}" for n in range(300)], timestamp=times)
    assert refresh(output, "hourly", delivery(pd.concat([sound, wrong]), tmp_path)) == 0
    assert manifest(output)["as_of"].startswith("2026-03-14T05:")


@pytest.mark.parametrize("until", [[], ["--until=2026-03-14T12"]])
def test_an_empty_delivery_is_held(news, output, tmp_path, capsys, until):
    assert refresh(output, "noon", delivery(news.clicks[:0], tmp_path), *until) == 3
    assert "FAILED delivery" in capsys.readouterr().out
    assert (serving(output)[0], status(output, "noon")) == ("14th", "held")


def test_short_deliveries_are_held_until_the_printed_command_accepts_one(
    news, output, tmp_path, capsys
):
    def deliver(since, until):
        tenth = between(news, since, until)[::10]
        return refresh(output, until, delivery(tenth, tmp_path), f"--until={until}")

    assert deliver("2026-03-14", "2026-03-14 12:00") == 3
    (accept,) = re.findall("To accept it: sparkrec (.*)", capsys.readouterr().out)
    assert main(shlex.split(accept)) == 0
    assert deliver("2026-03-14 12:00", "2026-03-15") == 0
    assert refresh(output, "none", delivery(news.clicks[:0], tmp_path), "--until=2026-03-16") == 3


def test_a_run_with_no_lists_is_held_even_if_it_is_the_first(news, output, tmp_path, capsys):
    everyone = news.clicks[["user_id"]].drop_duplicates()
    options = (
        delivery(news.articles[:1], tmp_path, "items"),
        delivery(everyone.assign(item_id=news.articles.item_id[0]), tmp_path, "exclude"),
        "--set=lists.only_listed_items=true",
    )
    assert main(["recommend", f"--model={output}", f"--output={tmp_path}/new", *options]) == 3
    assert "FAILED any lists" in capsys.readouterr().out
    assert not (tmp_path / "new/LATEST").exists()


def test_a_night_whose_export_lags_has_the_rest_from_the_refreshes(news, output, tmp_path):
    new = between(news, "2026-03-14", "2026-03-15")
    assert refresh(output, "midnight", delivery(new, tmp_path), "--until=2026-03-15") == 0
    between(news, "2026", "2026-03-14 18:00").to_csv(tmp_path / "lags.csv", index=False)
    assert train(tmp_path / "lags.csv", output, "15th", "2026-03-15") == 0
    assert serving(output) == ("15th", "15th")
    assert read(output, "recommendations").merge(new, on=KEY).empty


def test_a_late_refresh_hands_on_its_events_but_not_its_catalogue(news, output, tmp_path):
    assert (
        refresh(output, "now", delivery(news.articles, tmp_path, "items"), "--until=2026-03-14")
        == 0
    )
    late = between(news, "2026-03-12", "2026-03-13")[:50].assign(user_id="latecomer")
    options = delivery(late, tmp_path), delivery(news.articles[:250], tmp_path, "items")
    assert refresh(output, "late", *options, "--until=2026-03-13") == refresh(output, "next") == 0
    assert status(output, "late") == "archived"
    assert "latecomer" in set(read(output, "recommendations").user_id)
    assert len(history(output, "items")) == len(news.articles)


def test_refreshes_go_on_after_a_night_is_accepted_late_and_after_a_rollback(
    news, output, tmp_path, capsys
):
    def deliver(since, until):
        rows = delivery(between(news, since, until), tmp_path)
        return refresh(output, until[:13].replace(" ", "T"), rows, f"--until={until}")

    between(news, "2026", "2026-03-14").to_csv(tmp_path / "stale.csv", index=False)
    assert train(tmp_path / "stale.csv", output, "15th", "2026-03-15") == 3
    assert deliver("2026-03-14", "2026-03-15 20:00") == main(["publish", str(output), "15th"]) == 0
    assert "return with the next refresh" in capsys.readouterr().out
    assert deliver("2026-03-15 20:00", "2026-03-15 22:00") == 0
    seen = between(news, "2026", "2026-03-15 22:00")
    assert read(output, "recommendations").merge(seen, on=KEY).empty
    assert main(["publish", str(output), "14th"]) == 0
    assert "This is a rollback" in capsys.readouterr().out
    assert deliver("2026-03-15 22:00", "2026-03-16 00:00") == 0


def test_ratings_with_days_for_times_or_none_are_not_taken_for_short_deliveries(
    spark, sample, tmp_path
):
    output, days = tmp_path / "out", 1 + sample.train.index % 14
    dated = sample.train.assign(timestamp=[f"2026-03-{day:02}" for day in days])
    options = delivery(dated, tmp_path, "ratings"), "--until=2026-03-15", f"--output={output}"
    assert main(["train", "light-ngsr", *options]) == 0

    def deliver(rows, until):
        return refresh(output, until, delivery(rows, tmp_path, "ratings"), f"--until={until}")

    today = sample.test[:30].assign(timestamp="2026-03-15")
    assert deliver(today, "2026-03-16") == deliver(today[:0], "2026-03-15T01") == 3
    assert deliver(today, "2026-03-15T02") == 0
    assert deliver(sample.test[30:60], "2026-03-18") == 0


def test_what_arrives_between_a_nights_stages_is_carried_and_what_came_before_is_not(
    spark, sample, tmp_path
):
    output, columns = tmp_path / "out", [*KEY, "rating"]
    inputs = [f"--{name}={sample.folder}/{name}.csv" for name in ("ratings", "trust")]
    night = ["train", "light-ngsr", *inputs, f"--output={output}", "--until=2026-03-15"]

    def newcomer(name):
        tables = {
            "ratings": pd.DataFrame([(name, "film-001", 5)], columns=columns),
            "trust": pd.DataFrame({"truster_id": [name], "trustee_id": "viewer-001"}),
            "exclude": pd.DataFrame([(name, "film-002")], columns=KEY),
        }
        return refresh(output, name, *(delivery(t, tmp_path, kind) for kind, t in tables.items()))

    assert main([*night, "--run-id=first"]) == newcomer("before") == 0
    assert main([*night, "--run-id=next", "--stop-after=prepare"]) == newcomer("between") == 0
    assert main([*night, "--run-id=next"]) == 0
    assert serving(output) == ("next", "next")
    assert "between" in set(history(output, "ratings").user_id)
    assert set(history(output, "trust").truster_id) & {"before", "between"} == {"between"}
    assert list(history(output, "exclude").user_id) == ["between"]
