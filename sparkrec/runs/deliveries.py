"""Measures the events given to `recommend` against the same hours of the days before."""

import math
from typing import Any

from pyspark.sql import functions as F

from sparkrec.inputs.timeline import DAY, HOUR
from sparkrec.inputs.window import Window
from sparkrec.pipeline.model import Model
from sparkrec.runs.folder import Manifest, finished_runs, time_of
from sparkrec.runtime.places import Place

DAYS_COMPARED = 7


def measure_delivery(model: Model, parent: Manifest, output: Place) -> dict[str, Any] | None:
    """The rows `read`, and where times allow, the `rows` in the `hours` that they should cover
    and the number that is `usual` for a quiet day. None if no events were given. Of several
    logs, the first is measured."""
    given = (log for log in model.history.logs.values() if log.report and log.report["options"])
    if (events := next(given, None)) is None or not events.report:
        return None
    found = {"read": events.report["read"] + events.facts["forgotten"]}
    if events.facts["newest"] is None or (found["read"] and events.facts["oldest_new"] is None):
        return found | {"undated": True}
    start, end = _period(model.history.window, events.facts, parent, output)
    if end <= start or not all(_is_told_apart(each, events.facts) for each in (start, end)):
        return found
    step = DAY * math.ceil((end - start) / DAY)
    backs = [
        n * step for n in range(DAYS_COMPARED + 1) if start - n * step >= events.facts["oldest"]
    ]
    if len(backs) < 2:
        return found
    time = F.unix_micros("timestamp") / 1e6
    counts = (F.count_if((time >= start - back) & (time < end - back)) for back in backs)
    rows, *before = events.frame.agg(*counts).head(1)[0]
    quiet = sorted(before)[len(before) // 4]  # not the lowest, which may have been an outage
    usual = min([quiet, *before[DAYS_COMPARED - 1 :]])  # a shop may shut on the same day each week
    return found | {"hours": round((end - start) / 3600, 2), "rows": rows, "usual": usual}


def _period(
    window: Window, facts: dict[str, Any], parent: Manifest, output: Place
) -> tuple[float, float]:
    """With no --until, nothing says how much time should be covered but the events themselves."""
    start = time_of(parent, "as_of").timestamp()
    if window.until is None:
        return max(start, facts["oldest_new"] or math.inf), facts["newest"] + 1
    end = window.until.timestamp()
    start = max(start, window.since.timestamp()) if window.since else start
    # Hours that an earlier refresh answered for, though it was held or undone, are not ours.
    ends = (time_of(r, "as_of").timestamp() for r in finished_runs(output) if r["job"] != "train")
    return max([start, *(each for each in ends if each < end)]), end


def _is_told_apart(moment: float, facts: dict[str, Any]) -> bool:
    """Times that give only the day, or the hour, cannot say what came before a moment inside it."""
    if facts["newest"] % (HOUR // 4):  # as midnight is in no zone
        return True
    unit = DAY if facts["usual_gap"] >= DAY - HOUR else HOUR
    return (moment - facts["newest"]) % unit == 0
