"""Finds the rows that say nothing new. What counts as such depends on the kind of input."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from sparkrec.inputs.forgetting import FORGOTTEN, FOUND
from sparkrec.inputs.found import PLACE
from sparkrec.inputs.kinds import CLICKS, COPY, EVENTS, RATINGS, RECEIVED, SUPERSEDED, Kind
from sparkrec.inputs.parsing import CAUSE, HARMLESS, OFF_THE_SCALE, visitor
from sparkrec.inputs.settings import ClicksInput, InputSettings
from sparkrec.runtime.durations import seconds

REPEAT, SAVED, _VISITOR, _KEY = "_repeat", "_saved", "_visitor", "_pair_sort_key"
_OUR_COLUMNS = (PLACE, CAUSE, SAVED, FORGOTTEN, FOUND)


def mark_repeats(rows: DataFrame, kind: Kind, settings: InputSettings) -> DataFrame:
    """Add REPEAT. `rows` have SAVED, for those that come from a saved history."""
    if kind == EVENTS:
        return _sent_twice(rows.drop(PLACE))
    if kind == CLICKS and isinstance(settings, ClicksInput):
        return _reloads(rows.drop(PLACE), seconds(settings.session_gap))
    has_more = kind.keeps_other_columns and set(rows.columns) - {*kind.ids, *_OUR_COLUMNS}
    if kind.ids == list(kind.columns) and not has_more:  # bare ids, whose repeats do no harm
        return rows.withColumn(REPEAT, F.lit(False))
    return _all_but_newest(rows, kind)


def _sent_twice(events: DataFrame) -> DataFrame:
    """Buying again is no repeat. With no time to tell it by, each row is an event of its own, and
    gets a number, COPY, by which it is known if a saved history brings it a second time."""
    if COPY not in events.columns:
        events = events.withColumn(COPY, F.lit(None).cast("int"))
    undated = F.isnull("timestamp")
    arrival = [F.when(undated, F.col(RECEIVED))] if RECEIVED in events.columns else []
    same = [name for name in (*EVENTS.columns, COPY, CAUSE) if name in events.columns]
    order = [F.desc_nulls_last(RECEIVED)] if arrival else []
    number = F.row_number().over(
        Window.partitionBy(_VISITOR, *same, *arrival).orderBy(*order, SAVED)
    )
    numbered = _by_visitor(events).withColumn(REPEAT, number).drop(_VISITOR)
    is_new = undated & F.isnull(COPY)
    copy = F.when(is_new, F.col(REPEAT)).otherwise(F.col(COPY))
    return numbered.withColumns({COPY: copy, REPEAT: ~is_new & (F.col(REPEAT) > 1)})


def _reloads(clicks: DataFrame, gap: float) -> DataFrame:
    """A click on the page that its user was just on, in the same session."""
    # The item breaks ties, so that equal timestamps sort the same way on every run.
    newest_first = [F.desc("timestamp"), F.desc("item_id")]
    history = visit = Window.partitionBy(_VISITOR, "user_id", CAUSE).orderBy(*newest_first)
    named = resent = F.lit(False)
    if "session_id" in clicks.columns:
        visit = Window.partitionBy(_VISITOR, "user_id", CAUSE, "session_id").orderBy(*newest_first)
        history, named = history.orderBy(*newest_first, "session_id"), F.isnotnull("session_id")
        click = F.struct("timestamp", "item_id")  # the same one, sent with its session and without
        resent = F.lead(click).over(history).eqNullSafe(click)
    away = F.unix_micros("timestamp") - F.unix_micros(F.lead("timestamp").over(visit))
    previous = F.when(named | (away <= gap * 1e6), F.lead("item_id").over(visit))
    reload = previous.eqNullSafe(F.col("item_id")) | resent
    return _by_visitor(clicks).withColumn(REPEAT, reload).drop(_VISITOR)


def _by_visitor(rows: DataFrame) -> DataFrame:
    """Each user's rows together, and each guest's, as all the guests could outgrow one task."""
    return rows.withColumn(_VISITOR, visitor(rows)).repartition(_VISITOR)


def _all_but_newest(rows: DataFrame, kind: Kind) -> DataFrame:
    """Of equally new rows the last wins. One that withdraws trust displaces those that gave it.

    A rating that a later one replaced is SUPERSEDED, and is kept for the hold-out: without it, an
    old rating would seem to have been first given in the future. So is a pair's row that has no
    rating on the scale, which is kept only to bar the item.
    """
    newest = [F.col("timestamp").desc_nulls_last()] if kind.is_log else []
    # Partitioning by the first id alone keeps each user's rows together in the stored table.
    rows = rows.repartition(kind.ids[0]).withColumn(_KEY, _sort_key(kind))
    if kind.accumulates and RECEIVED in rows.columns:
        newest.append(F.desc_nulls_last(RECEIVED))
        if kind.is_log:
            rows = rows.withColumn(REPEAT, _over_undated(kind))
            newest.insert(0, F.desc(REPEAT))
    sound = F.col(CAUSE).isNull() | F.col(CAUSE).isin(*HARMLESS, OFF_THE_SCALE)
    if kind == RATINGS:
        newest.insert(0, F.isnull("rating"))
    order = Window.partitionBy(_KEY, *kind.ids).orderBy(sound.desc(), *newest, SAVED, F.desc(PLACE))
    marks = {REPEAT: F.row_number().over(order) > 1}
    if kind == RATINGS:
        another_time = ~F.lag("timestamp").over(order).eqNullSafe(F.col("timestamp"))
        replaced = marks[REPEAT] & F.isnotnull("timestamp") & another_time
        marks[SUPERSEDED] = F.when(F.isnull("rating"), ~marks[REPEAT]).otherwise(replaced)
    return rows.withColumns(marks).drop(_KEY)


def _sort_key(kind: Kind) -> Column:
    """Spark sorts fast by a row's first 8 bytes. These seldom tie, yet keep a user together."""
    first = F.shiftleft(F.xxhash64(kind.ids[0]), 24)
    return first.bitwiseOR(F.shiftrightunsigned(F.xxhash64(kind.ids[-1]), 40))


def _over_undated(kind: Kind) -> Column:
    """A row that arrived with no time is newer than all that had arrived by then."""
    undated = F.when(F.isnull("timestamp") & F.isnull(CAUSE), F.col(RECEIVED))
    latest = F.max(undated).over(Window.partitionBy(_KEY, *kind.ids))
    return F.when(F.col(RECEIVED) > latest, 2).when(undated == latest, 1).otherwise(0)
