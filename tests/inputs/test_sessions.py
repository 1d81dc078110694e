import pandas as pd
import pytest

from sparkrec import InputError
from sparkrec.pipeline.history import History
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.stages import Stages
from tests.local import Local

HOUR, START = 3600, 1_700_002_800


def sessions(spark, rows, **settings):
    """Each user's items in order, each after the one before it in its session, or else after |."""
    names = ["user_id", "item_id", "timestamp", "session_id"][: len(rows[0])]
    rows = [(user, item, START + time, *rest) for user, item, time, *rest in rows]
    clicks = spark.createDataFrame(rows, names).repartition(2)
    cleaned = History.clean({"clicks": clicks}, Settings().updated(settings), Stages()).logs[
        "clicks"
    ]
    kept = (
        cleaned.frame.selectExpr("*", "double(timestamp) AS seconds").drop("timestamp").toPandas()
    )
    if "session_id" in kept:
        kept["session"] = pd.factorize(kept.pop("session_id"))[0] + 1
    data = Local(settings, clicks=kept).dataset()
    (events,), (users,), last, found = data.events.collect(), data.users.collect(), {}, {}
    numbers = dict(zip(*events.sessions, strict=True))
    for place, item in enumerate(data.items.name(events.item).to_pylist()):
        user, session = events.user[place], numbers[place]
        found.setdefault(users.values[user].as_py(), []).append(last.get(session, "|") + item)
        last[session] = item
    return {user: " ".join(steps) for user, steps in found.items()}, cleaned


def test_a_session_ends_only_after_more_than_the_gap(spark):
    rows = [
        (1, "a", 0),
        (1, "b", HOUR),
        (1, "c", 2 * HOUR + 1),
        (1, "d", 2 * HOUR + 2),
        (2, "e", 5),
    ]
    assert sessions(spark, rows, clicks={"session_gap": "1h"})[0] == {1: "|a ab |c cd", 2: "|e"}
    assert sessions(spark, rows)[0] == {1: "|a ab bc cd", 2: "|e"}


def test_ties_go_by_item_and_reloads_collapse_but_returns_do_not(spark):
    rows = [(1, "c", 0), (1, "b", 0), (1, "c", 9), (1, "c", 9), (1, "b", 20), (1, "b", 30 * HOUR)]
    for each in (rows, rows[::-1]):
        found, cleaned = sessions(spark, each)
        assert found == {1: "|b bc cb |b"}
        assert (cleaned.report["used"], cleaned.report["merged"]) == (4, 2)


def test_named_sessions_may_interleave_and_outlast_the_gap(spark):
    rows = [(1, "a", 0, "x"), (1, "b", 1, "y"), (1, "c", 50 * HOUR, "x"), (1, "d", 51 * HOUR, None)]
    assert sessions(spark, rows)[0] == {1: "|a |b ac |d"}


def test_a_click_that_is_sent_again_with_a_session_id_counts_once(spark):
    rows = [(1, item, time, name) for item, time in (("a", 0), ("b", 1)) for name in (None, "x")]
    assert sessions(spark, rows)[0] == {1: "|a ab"}


def test_clicks_from_next_week_are_absurd_unless_they_are_all_that_is_new(spark):
    rows = [(n % 2, str(n), n * HOUR) for n in range(30)]
    later = [(user, "a", 200 * HOUR) for user in (2, 3)]
    assert sessions(spark, [*rows, *later])[1].facts["newest"] == START + 29 * HOUR
    earlier = History({"clicks": sessions(spark, rows)[1]})

    def as_of(users):
        new = [(user, "a", START + 200 * HOUR) for user in users]
        clicks = spark.createDataFrame(new, ["user_id", "item_id", "timestamp"])
        return History.clean({"clicks": clicks}, Settings(), Stages(), earlier).as_of

    assert (as_of([2, 3]), as_of([2])) == (START + 200 * HOUR, START + 29 * HOUR)


def test_a_reload_can_be_the_newest_event(spark):
    assert sessions(spark, [(1, "a", 0), (1, "a", 60)])[1].facts["newest"] == START + 60


def test_times_that_could_be_a_spreadsheets_days_are_not_guessed(spark):
    rows = [(1, "a", 46000.25 - START), (1, "b", 46000.5 - START)]
    with pytest.raises(InputError, match="timestamp_format=spreadsheet"):
        sessions(spark, rows)
    _, cleaned = sessions(spark, rows, clicks={"timestamp_format": "spreadsheet"})
    assert cleaned.facts["newest"] == (46000.5 - 25569) * 24 * HOUR
