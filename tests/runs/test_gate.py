"""The gate's judgement, on manifests."""

from copy import deepcopy
from functools import reduce

import pytest

from sparkrec.pipeline.settings import GateSettings
from sparkrec.runs.folder import failed_checks
from sparkrec.runs.gate import judge

BEFORE = {
    "run_id": "before",
    "job": "train",
    "as_of": "2026-03-04T00:00:00+00:00",
    "window": {"since": None, "until": "2026-03-04"},
    "inputs": {},
    "volumes": {"ratings": 1000, "trust": 500, "exclude": 10},
    "forgotten": {},
    "events": {
        "input": "ratings",
        "steady_until": 1772582400 - 600,
        "usual_gap": 3600,
        "by_day": {"2026-03-01": 800, "2026-03-02": 100, "2026-03-03": 100},
    },
    "rows": {"recommendations": 1000},
    "lists": {"users": 100, "full_share": 1.0, "items": 80},
    "metrics": {
        "ranker": {
            "order": "ranker",
            "validation_users": 500,
            "validation_ndcg": 0.3,
            "validation_ndcg_of_baseline": 0.1,
        },
        "ratings": {"validation_rows": 500, "validation_rmse": 0.7, "rmse_of_mean": 1.0},
    },
    "settings": {"lists": {"where": None}},
}
TRAINED = ("as_of", "window", "events", "volumes", "forgotten")
BUSY = {"events/by_day/2026-03-02": 300}
SLID = {"window/since": "2026-03-02", "volumes/ratings": 200}


def delivered(**counts):
    return {"job": "recommend", "delivery": {"hours": 1} | counts}


def judged(changes, before=None, **settings):
    """A manifest like BEFORE, with its verdict."""
    run = deepcopy(BEFORE)
    for path, value in changes.items():
        *sections, key = path.split("/")
        reduce(dict.get, sections, run)[key] = value
    run["trained"] = {key: run[key] for key in TRAINED}
    return run | {"gate": judge(run, before, GateSettings(**settings))}


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, []),
        ({"volumes/ratings": 5000, "volumes/trust": 400, "volumes/exclude": 0}, []),
        ({"volumes/trust": 250}, ["trust volume"]),
        ({"volumes/trust": 250, "forgotten/trust": 250}, []),
        (SLID, []),
        (BUSY, []),
        (BUSY | {"events/by_day/2026-03-03": 10}, ["last day"]),
        (SLID | {"events/by_day/2026-03-03": 0}, ["ratings volume"]),
        ({"events/steady_until": 1772582400 - 86400}, ["freshness"]),
        ({"events/steady_until": 1772582400 - 86400, "events/usual_gap": 86400}, []),
        ({"lists/full_share": 0.5}, ["full lists"]),
        ({"rows/recommendations": 0}, ["any lists"]),
        ({"lists/items": 12}, ["coverage"]),
        ({"lists/items": 12, "settings/lists/where": "new"}, []),
        ({"metrics/ranker/validation_ndcg": 0.12}, ["list quality"]),
        ({"metrics/ranker/validation_ndcg_of_baseline": 0.5}, ["lists against baseline"]),
        ({"metrics/ranker/validation_ndcg": 0, "metrics/ranker/validation_users": 30}, []),
        ({"metrics/ratings/validation_rmse": 0.99}, ["rating quality"]),
        ({"metrics/ratings/validation_rmse": 2}, ["ratings against baseline", "rating quality"]),
        (delivered(read=1), []),
        (delivered(read=0), ["delivery"]),
        (delivered(rows=30, usual=100), []),
        (delivered(rows=10, usual=100), ["delivery"]),
        (delivered(rows=0, usual=10), ["delivery"]),
        (delivered(rows=0, usual=2), []),
    ],
)
def test_only_a_collapse_fails(changes, failed):
    verdict = judged(changes, judged({}))["gate"]
    assert [check["name"] for check in verdict["checks"] if not check["passed"]] == failed
    assert verdict["passed"] == (not failed)
    assert judged(changes, judged({}), enabled=False)["gate"]["passed"]


@pytest.mark.parametrize(
    ("level", "worse"),
    [
        ({"volumes/trust": 250}, {"volumes/trust": 100}),
        (delivered(rows=10, usual=100), delivered(rows=2, usual=100)),
        ({"events/steady_until": 1772582400 - 86400}, {"events/steady_until": 1772000000}),
        (
            {"metrics/ranker/validation_ndcg_of_baseline": 0.5},
            {"metrics/ranker/validation_ndcg_of_baseline": 0.9},
        ),
    ],
)
def test_a_level_that_was_accepted_once_passes_until_it_falls_again_or_recovers(level, worse):
    accepted = judged(level, judged({}))
    assert not accepted["gate"]["passed"]
    later = judged(level, judged(level, accepted))
    assert later["gate"]["passed"]
    assert not judged(worse, later)["gate"]["passed"]
    usual = delivered(rows=100, usual=100) if "delivery" in level else {}
    assert not judged(level, judged(usual, later))["gate"]["passed"]


def test_what_was_accepted_of_a_refresh_holds_for_training_too():
    refreshed = judged(delivered(rows=8, usual=100) | {"volumes/trust": 250}, judged({}))
    refreshed["trained"] = judged({})["trained"]
    night = BUSY | {"events/by_day/2026-03-03": 24, "volumes/trust": 250}
    failed = [check["name"] for check in failed_checks(judged(night, judged({})))]
    assert failed == ["last day", "trust volume"]
    assert not failed_checks(judged(night, refreshed))
