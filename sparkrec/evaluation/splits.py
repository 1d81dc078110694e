"""Cuts the events into folds, each with a part to train on and a hidden part.

Repeats are all still there, so each fold is merged as a job on its events alone would merge it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial, reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from sparkrec.evaluation.plan import FOLDS, Plan
from sparkrec.inputs.event_types import TYPE_OF_LOG, EventTypes
from sparkrec.inputs.kinds import COPY, SUPERSEDED
from sparkrec.inputs.window import moment
from sparkrec.runtime.durations import seconds
from sparkrec.runtime.errors import InputError

LOG, TARGET, NEGATIVE = "_log", "_target", "_negative"


@dataclass(frozen=True)
class Fold:
    """Of rows as `as_one_table` makes them."""

    train: DataFrame
    test: DataFrame
    until: datetime | None = None


def as_one_table(logs: Mapping[str, DataFrame], types: EventTypes) -> DataFrame:
    """With each row's LOG, and whether it is NEGATIVE or of a TARGET type."""

    def marked(name: str, rows: DataFrame) -> DataFrame:
        rows = rows.dropna(subset="rating") if name == "ratings" else rows
        usual = F.lit(TYPE_OF_LOG[name])
        kind = F.coalesce("event", usual) if "event" in rows.columns else usual
        negative = kind.isin(list(types.negatives))
        if "weight" in rows.columns:
            negative |= F.coalesce(F.col("weight") < 0, F.lit(False))
        target = kind.isin(list(types.targets)) if types.targets else F.lit(True)
        return rows.withColumns({LOG: F.lit(name), NEGATIVE: negative, TARGET: target & ~negative})

    union = partial(DataFrame.unionByName, allowMissingColumns=True)
    return reduce(union, (marked(name, rows) for name, rows in logs.items()))


def split(
    rows: DataFrame, times: Mapping, plan: Plan, usual: Plan, seed: int, repeats: bool
) -> tuple[str, list[Fold]]:
    """A description, and the folds. The `usual` split and period apply where the plan has none."""
    kind = plan.split or ("time" if plan.cut or plan.period else usual.split)
    count = plan.folds or (1 if kind == "last-event" or plan.cut else FOLDS)
    numbers = range(min(count, plan.first_folds or count))
    if kind != "time" and (plan.cut or plan.period):
        raise InputError(f"--cut and --period belong to --split time, not to {kind}.")
    if kind == "k-fold":
        if count == 1:
            raise InputError("k-fold needs two folds or more. To run only one, use --first-folds 1")
        fold = _random_fold(rows, count, seed, repeats)
        stands = ~F.col(SUPERSEDED).eqNullSafe(True) if SUPERSEDED in rows.columns else F.lit(True)
        folds = [Fold(rows.where(fold != n), rows.where((fold == n) & stands)) for n in numbers]
        return f"{len(numbers)} of {count} random folds", folds
    if times["newest"] is None:
        raise InputError(f"--split {kind} needs timestamps, and the events have none.")
    if kind == "last-event":
        about = f"each user's last event, {len(numbers)} time(s) over"
        return about, [_last_event(rows, n) for n in numbers]
    length, time = timedelta(seconds=seconds(str(plan.period or usual.period))), F.col("timestamp")
    end = datetime.fromtimestamp(times["steady_until"] + 1, UTC)
    cuts = [(moment("cut", plan.cut) or end - length) - n * length for n in numbers]
    if cuts[-1].timestamp() <= times["oldest"]:
        raise InputError(
            f"A fold would begin at {cuts[-1]:%Y-%m-%d %H:%M}, with nothing before it to train on. "
            "Use fewer --folds, a shorter --period or a later --cut."
        )
    span = (
        f"{length.total_seconds() / 3600:.3g} h"
        if length.days < 2
        else f"{length / timedelta(days=1):.3g} days"
    )
    about = f"{len(cuts)} period(s) of {span}, the newest from {cuts[0]:%Y-%m-%d %H:%M} UTC"
    return about, [
        Fold(
            rows.where(time.isNull() | (time < cut)),
            rows.where((time >= cut) & (time < cut + length)),
            cut,
        )
        for cut in cuts
    ]


def _random_fold(rows: DataFrame, count: int, seed: int, repeats: bool) -> Column:
    """A pair's events go together, unless lists may repeat. Views of a purchase are in no fold."""
    telling = "timestamp", "session_id", "event", "weight", COPY
    apart = [name for name in telling if repeats and name in rows.columns]
    fold = F.pmod(F.xxhash64("user_id", "item_id", *apart, F.lit(seed)), F.lit(count))
    hideable = F.col(TARGET) | F.col(NEGATIVE) | (F.col(LOG) == "ratings")
    return F.when(hideable & F.isnotnull("user_id"), fold).otherwise(-1)


def _last_event(rows: DataFrame, back: int) -> Fold:
    """What followed the hidden target event is hidden too. Guests are only trained on."""
    newest_first = Window.partitionBy("user_id").orderBy(
        F.desc("timestamp"), F.desc("item_id"), F.desc(TARGET)
    )
    so_far = F.count_if(TARGET).over(newest_first.rowsBetween(Window.unboundedPreceding, -1))
    total = F.count_if(TARGET).over(Window.partitionBy("user_id"))
    counted = rows.where(F.isnotnull("user_id")).withColumns({"_newer": so_far, "_all": total})
    train = counted.where((F.col("_newer") > back) | (F.col("_all") == 0)).select(rows.columns)
    test = counted.where((F.col("_newer") == back) & F.col(TARGET)).select(rows.columns)
    return Fold(train.union(rows.where(F.isnull("user_id"))), test)
