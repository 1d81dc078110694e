"""Compares a new run with its predecessor and with baselines. It looks for a collapse."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sparkrec.inputs.window import DAY, Window
from sparkrec.pipeline.settings import GateSettings
from sparkrec.runs.folder import Manifest, failed_checks, time_of
from sparkrec.runtime.durations import seconds

FEWEST_LOST_ROWS = 20  # a handful of rows more or less says nothing
FEWEST_VALIDATION_USERS = 100
OF_QUIETEST_DAY = 0.15
OF_BASELINE = 0.7  # the share of the baseline's NDCG that lists must reach
WORST_RMSE = 1.2  # times that of predicting the mean, or the predecessor's ratio to it

OF_USUAL_DELIVERY, FEWEST_EXPECTED = 0.2, 5
BEST_SCORE = 10.0
ALIKE = {"delivery": "last day", "last day": "delivery"}  # one fall in traffic fails both

Check = dict[str, Any]


def judge(run: Manifest, before: Manifest | None, settings: GateSettings) -> dict[str, Any]:
    """Training is judged on its own input and against the training before it, whatever
    `recommend` has added to either."""
    training = run["job"] == "train"
    own = run["trained"] if training else run
    # After a pause, a sound delivery looks like stragglers. `_delivery` tells the two apart.
    limits = list(_lag(own, "steady_until" if training else "newest", settings))
    # `recommend` carries a history and metrics that have been judged already.
    limits += [*_last_day(own), *_against_baselines(run)] if training else _delivery(run)
    levels = _accepted_levels(before)
    also = {ALIKE[name]: level for name, level in levels.items() if name in ALIKE}
    checks = [limit.check((also | levels).get(limit.name)) for limit in limits]
    checks += _any_lists(run, before)
    if before:
        checks += _volumes(own, _earlier_volumes(before, training), settings)
        checks += _against_predecessor(run, before, settings)
    recovered = {
        limit.name
        for limit in limits
        if limit.score * limit.noise >= 1 and (training or limit.name == "delivery")
    }
    return {
        "passed": not settings.enabled or all(check["passed"] for check in checks),
        "enabled": settings.enabled,
        "compared_with": before and before["run_id"],
        "checks": checks,
        "accepted_levels": {name: at for name, at in levels.items() if name not in recovered},
    }


@dataclass(frozen=True)
class Limit:
    """A check against a fixed limit. Unlike one against the predecessor, it would fail again after
    a person has accepted the run, so the level that they accepted is remembered."""

    name: str
    score: float  # 1 at the limit; higher is better
    noise: float  # the share of a level that the next run's score may fall to
    finding: str

    def check(self, accepted: float | None) -> Check:
        allowed = self.score < 1 and accepted is not None and self.score >= self.noise * accepted
        finding = self.finding + ("; that level has been accepted" if allowed else "")
        score = round(min(self.score, BEST_SCORE), 4)
        return _check(self.name, self.score >= 1 or allowed, finding) | {"score": score}


def _accepted_levels(before: Manifest | None) -> dict[str, float]:
    """A predecessor that failed a check was published all the same."""
    failed = {c["name"]: c["score"] for c in failed_checks(before or {}) if "score" in c}
    return (before or {}).get("gate", {}).get("accepted_levels", {}) | failed


def _check(name: str, passed: bool, finding: str) -> Check:
    return {"name": name, "passed": bool(passed), "finding": finding}


def _lag(run: Manifest, end: str, settings: GateSettings) -> Iterator[Limit]:
    events, until = run["events"], Window.of(**run["window"]).until
    if until and events.get(end) and not (run.get("delivery") or {}).get("undated"):
        lag = max(until.timestamp() - events[end], 0)
        limit = max(seconds(settings.max_lag), 1.5 * events["usual_gap"])
        finding = (
            f"the events end {lag / 3600:.1f} h before --until; the limit is {limit / 3600:g} h"
        )
        yield Limit("freshness", limit / max(lag, 1), 0.75, finding)


def _any_lists(run: Manifest, before: Manifest | None) -> Iterator[Check]:
    if not run["rows"]["recommendations"] and (not before or before["rows"]["recommendations"]):
        yield _check("any lists", False, "no user has a list")


def _last_day(run: Manifest) -> Iterator[Limit]:
    """Days differ severalfold, so the last is compared with the quietest of the week before."""
    by_day, end = run["events"].get("by_day", {}), time_of(run, "as_of")
    last, *week = (f"{end - back * DAY:%Y-%m-%d}" for back in range(1, 9))
    whole = [by_day.get(day, 0) for day in week if day > min(by_day, default=day)]
    if run["window"]["until"] and whole and min(whole) * OF_QUIETEST_DAY >= FEWEST_LOST_ROWS:
        rows = by_day.get(last, 0)
        finding = f"{rows:,} rows on {last}, against {min(whole):,} on the quietest recent day"
        yield Limit("last day", rows / (OF_QUIETEST_DAY * min(whole)), 0.5, finding)


def _delivery(run: Manifest) -> Iterator[Limit]:
    """A quiet hour may well be empty, but only its times can show it to be one."""
    if (found := run.get("delivery")) is None:
        return
    if "usual" not in found:
        yield Limit(
            "delivery", BEST_SCORE * found["read"], 0.5, f"{found['read']:,} rows were given"
        )
        return
    rows, usual = found["rows"], found["usual"]
    if usual >= (FEWEST_LOST_ROWS if rows else FEWEST_EXPECTED):
        finding = f"{rows:,} rows in {found['hours']:g} h, against {usual:,} on a quiet recent day"
        yield Limit("delivery", rows / (OF_USUAL_DELIVERY * usual), 0.5, finding)


def _earlier_volumes(before: Manifest, training: bool) -> Manifest:
    """What refreshes have added is not expected of training. What they have lost was accepted."""
    trained = before["trained"]
    volumes = before.get("volumes", trained["volumes"])
    if not training:  # which drops forgotten users every night, and `recommend` only once
        return {"volumes": volumes, "events": before.get("events", {}), "forgotten": {}}
    lower = {name: min(rows, volumes.get(name, rows)) for name, rows in trained["volumes"].items()}
    return trained | {"volumes": lower}


def _volumes(run: Manifest, before: Manifest, settings: GateSettings) -> Iterator[Check]:
    """Forgotten users' rows are not lost ones."""
    for name in sorted(run["volumes"].keys() & before["volumes"].keys()):
        now, then, where = run["volumes"][name], before["volumes"][name], ""
        if name == run["events"]["input"] and (days := _common_days(run, before)):
            now, then = (
                sum(m["events"]["by_day"].get(day, 0) for day in days) for m in (run, before)
            )
            where = f" on the {len(days)} day(s) that both runs cover"
        now += max(run["forgotten"].get(name, 0) - before["forgotten"].get(name, 0), 0)
        passed = now >= settings.volume * then or then - now < FEWEST_LOST_ROWS
        yield _check(f"{name} volume", passed, f"{now:,} rows{where}, against {then:,} before")


def _common_days(run: Manifest, before: Manifest) -> list[str]:
    """A sliding window gains and loses days of very different sizes, so totals would mislead."""
    window, days = Window.of(**run["window"]), before.get("events", {}).get("by_day", {})
    if window.since is None or "by_day" not in run["events"]:
        return []
    starts = {day: datetime.fromisoformat(day).replace(tzinfo=UTC) for day in days}
    end = window.until or datetime.max.replace(tzinfo=UTC)
    return [day for day, start in starts.items() if window.since <= start <= end - DAY]


def _against_baselines(run: Manifest) -> Iterator[Limit]:
    if (ndcg := _ndcg(run)) is not None:
        baseline = run["metrics"]["ranker"]["validation_ndcg_of_baseline"]
        finding = f"validation NDCG {ndcg:.4f}, against {baseline:.4f} for one list for all"
        score = ndcg / (OF_BASELINE * baseline) if baseline else BEST_SCORE
        yield Limit("lists against baseline", score, 0.75, finding)
    if ratio := _rmse_ratio(run):
        finding = f"validation RMSE is {ratio:.2f} of that of the mean rating"
        yield Limit("ratings against baseline", WORST_RMSE / ratio, 0.9, finding)


def _against_predecessor(run: Manifest, before: Manifest, gate: GateSettings) -> Iterator[Check]:
    now, then = _ndcg(run), _ndcg(before)
    if now is not None and then is not None and _same_task(run, before):
        finding = f"validation NDCG {now:.4f}, against {then:.4f} before"
        yield _check("list quality", now >= gate.quality * then, finding)
    if (ratio := _rmse_ratio(run)) and (earlier := _rmse_ratio(before)):
        finding = f"validation RMSE is {ratio:.2f} of the mean's, against {earlier:.2f} before"
        yield _check("rating quality", ratio <= WORST_RMSE * earlier, finding)
    if "lists" not in before:
        return
    ours, theirs = run["lists"], before["lists"]
    finding = (
        f"{ours['full_share']:.0%} of users have one, against {theirs['full_share']:.0%} before"
    )
    yield _check(
        "full lists", ours["full_share"] >= gate.full_lists * theirs["full_share"], finding
    )
    # Other rules, or far fewer users, narrow the lists on purpose.
    if (
        _same_task(run, before)
        and _same(run, before, "lists")
        and 2 * ours["users"] > theirs["users"]
    ):
        finding = f"{ours['items']:,} items are listed, against {theirs['items']:,} before"
        yield _check("coverage", ours["items"] >= gate.coverage * theirs["items"], finding)


def _ndcg(run: Manifest) -> float | None:
    """The validation NDCG, if there were users enough to measure it on."""
    ranker = run["metrics"]["ranker"]
    if ranker.get("validation_users", 0) < FEWEST_VALIDATION_USERS:
        return None
    return ranker["validation_ndcg" if ranker["order"] == "ranker" else "validation_ndcg_of_blend"]


def _rmse_ratio(run: Manifest) -> float | None:
    ratings = run["metrics"].get("ratings", {})
    if (
        ratings.get("validation_rows", 0) < FEWEST_VALIDATION_USERS
        or not ratings["validation_rmse"]
    ):
        return None
    return ratings["validation_rmse"] / ratings["rmse_of_mean"]


def _same_task(run: Manifest, before: Manifest) -> bool:
    """Whether the two were trained to find the same thing, and measured in the same way."""

    def task(each: Manifest) -> tuple:
        holdout = each["metrics"]["ranker"].get("holdout")
        return (
            holdout,
            each.get("targets") and sorted(each["targets"]),
            each["settings"]["lists"].get("repeats"),
        )

    return task(run) == task(before) and _same(run, before, "horizon", "dlrasn")


def _same(run: Manifest, before: Manifest, *sections: str) -> bool:
    return all(run["settings"].get(name) == before["settings"].get(name) for name in sections)
