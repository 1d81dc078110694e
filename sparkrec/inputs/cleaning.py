"""Stores each input's usable rows, once each, and accounts for all the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, Observation, Window
from pyspark.sql import functions as F

from sparkrec.inputs.event_times import measure_times
from sparkrec.inputs.forgetting import FORGOTTEN, FOUND
from sparkrec.inputs.found import PLACE, Input, place, quoted
from sparkrec.inputs.kinds import CLICKS, Kind
from sparkrec.inputs.parsing import AS_FOUND, CAUSE, HARMLESS, IdTypes, parse
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.sessions import DERIVED, mark_sessions
from sparkrec.inputs.settings import ClicksInput, InputSettings
from sparkrec.inputs.text_files import UNCLOSED_QUOTE
from sparkrec.runtime.durations import seconds
from sparkrec.runtime.errors import InputError, blame

REJECTED_SCHEMA = "source string, cause string, row string"
RECEIVED = "received_at"  # of the events and trust that arrived after training
_REPEAT, _SAVED = "_repeat", "_saved"


@dataclass(frozen=True)
class Clean:
    frame: DataFrame
    facts: dict[str, Any]  # rows, a digest of them, estimates of the number of each id, times
    report: dict[str, Any] | None = None  # what was read; None for a table that came with a model
    rejected: DataFrame | None = None
    found: frozenset[str] = frozenset()  # the hashes of the users to forget who had rows
    path: str | None = None  # where this run has stored it

    @property
    def digest(self) -> list[int]:
        return [self.facts["rows"], self.facts["digest"]]


def clean(
    kind: Kind,
    inputs: Sequence[Input],
    types: IdTypes,
    settings: InputSettings,
    keep: Callable[[DataFrame], DataFrame],
    selection: Selection | None = None,
    saved: Clean | None = None,
    received: float | None = None,
) -> Clean:
    """Of repeated rows the newest wins, and else the last. `saved` rows come before the inputs',
    unless these were `received` before them."""
    selection = selection or Selection()
    source = ", ".join(found.source for found in inputs) or f"The saved {kind.name}"
    _check_dates(inputs, selection)
    try:
        parsed = [selection.apply(parse(found, types, settings), kind) for found in inputs]
        parts = [each.drop(AS_FOUND).withColumn(_SAVED, F.lit(False)) for each in parsed]
        if received and kind.accumulates:
            stamp = F.timestamp_micros(F.lit(round(received * 1e6)))
            parts = [each.withColumn(RECEIVED, stamp) for each in parts]
        if saved:
            left = selection.for_saved(kind, saved.facts).apply(saved.frame, kind)
            parts.append(_as_parsed(left, kind))
        rows = reduce(partial(DataFrame.unionByName, allowMissingColumns=True), parts)
        marked, seen = _mark_repeats(rows, kind, settings), Observation()
        kept = marked.drop(PLACE, CAUSE, FORGOTTEN, FOUND, _SAVED, _REPEAT).columns
        usable = F.col(CAUSE).isNull() & ~F.col(_REPEAT) & ~F.col(FORGOTTEN)
        observed = marked.observe(seen, *_measures(kind, usable, kept, selection))
        frame = keep(observed.where(usable).select(*map(quoted, kept)))
    except (PySparkException, Py4JJavaError) as error:
        if "FAILED_READ_FILE" not in str(error) and UNCLOSED_QUOTE not in str(error):
            raise
        raise blame(error, f"{source} is damaged or cut short, or has a stray quote") from None
    facts = dict(seen.get)
    counts = {name: facts.pop(name) for name in ("read", "used", "rejected", "faulty")}
    forgotten_users = frozenset(facts.pop("found", "").split())
    arrivals = (received, saved.facts.get("received_at") if saved else None)
    facts["received_at"] = max(filter(None, arrivals), default=None)
    facts["forgetting"] = selection.forgetting.revisions
    set_aside = map(_rejected, inputs, parsed)
    rejected = reduce(DataFrame.union, set_aside) if counts["rejected"] else None
    _check_faults(
        kind, source, counts, rejected and selection.forgetting.withhold(rejected), settings
    )
    had_rows = counts["read"] or facts["forgotten"] or saved is not None
    if not facts["rows"] and (kind.is_events or not (had_rows or kind.may_be_empty)):
        within = f" {selection.window}" if selection.window and kind.is_events else ""
        others = ", but for those of forgotten users" if facts["forgotten"] else ""
        raise InputError(f"{source} is empty: it has no rows{within}{others}.")
    if kind.is_events and facts["newest"] is not None:
        facts |= measure_times(frame, facts, kind, source, settings, selection.window.until)
    report = {
        "source": source,
        "options": [found.options for found in inputs],
        "read": counts["read"],
        "used": counts["used"],
        "merged": counts["read"] - counts["used"] - counts["rejected"],
        "rejected": counts["rejected"],
    }
    return Clean(frame, facts, report, rejected, forgotten_users)


def strictly_typed(found: Input, types: IdTypes, settings: InputSettings) -> DataFrame:
    """The ids, lazily. With nowhere to set a bad row aside, it fails the action that meets it."""
    complaint = F.concat(F.lit(f"{found.source}: "), CAUSE, F.lit(" in "), AS_FOUND)
    rows = parse(found, types, settings)
    checked = F.when(F.col(CAUSE).isNull(), True).otherwise(F.raise_error(complaint))
    return rows.where(checked).select(*found.kind.ids)


def _as_parsed(saved: DataFrame, kind: Kind) -> DataFrame:
    marks = {
        CAUSE: F.lit(None).cast("string"),
        _SAVED: F.lit(True),
        PLACE: place(F.lit(""), F.lit(0)),
    }
    return saved.drop(*DERIVED if kind == CLICKS else ()).withColumns(marks)


def _mark_repeats(rows: DataFrame, kind: Kind, settings: InputSettings) -> DataFrame:
    """A row that withdraws trust also displaces the older rows that gave it."""
    if isinstance(settings, ClicksInput):
        by_user, gap = rows.drop(PLACE).repartition("user_id"), seconds(settings.session_gap)
        return mark_sessions(by_user, gap, CAUSE, _REPEAT)
    if kind.ids == list(kind.columns):  # bare ids, whose repeats do no harm
        return rows.withColumn(_REPEAT, F.lit(False))
    newest = [F.col("timestamp").desc_nulls_last()] if "timestamp" in kind.optional else []
    # Partitioning by the first id alone keeps each user's rows together in the stored table.
    rows = rows.repartition(kind.ids[0])
    if kind.accumulates and RECEIVED in rows.columns:
        newest.append(F.desc_nulls_last(RECEIVED))
        if kind.is_events:
            rows = rows.withColumn(_REPEAT, _over_undated(kind))
            newest.insert(0, F.desc(_REPEAT))
    sound = F.col(CAUSE).isNull() | F.col(CAUSE).isin(*HARMLESS)
    order = Window.partitionBy(*kind.ids).orderBy(sound.desc(), *newest, _SAVED, F.desc(PLACE))
    return rows.withColumn(_REPEAT, F.row_number().over(order) > 1)


def _over_undated(kind: Kind) -> Column:
    """A row that arrived with no time is newer than all that had arrived by then."""
    undated = F.when(F.isnull("timestamp") & F.isnull(CAUSE), F.col(RECEIVED))
    latest = F.max(undated).over(Window.partitionBy(*kind.ids))
    return F.when(F.col(RECEIVED) > latest, 2).when(undated == latest, 1).otherwise(0)


def _measures(kind: Kind, usable: Column, names: list[str], selection: Selection) -> list[Column]:
    present = ~F.col(FORGOTTEN)
    new, cause = ~F.col(_SAVED) & present, F.when(present, F.col(CAUSE))

    def hash_without(*added: str) -> Column:
        if kind.keeps_other_columns:  # Spark hashes no maps, which a table of items may have
            return F.xxhash64(F.to_json(F.struct(*map(quoted, names))))
        return F.xxhash64(*(name for name in names if name not in added))

    digest = F.when(usable, hash_without(RECEIVED))
    as_read = F.when(~F.col(_SAVED) & F.isnull(CAUSE), hash_without(RECEIVED, *DERIVED))
    measures = {
        "read": F.count_if(new),
        "used": F.count_if(new & usable),
        "rejected": F.count(cause),
        "faulty": F.count_if(~cause.isin(*HARMLESS)),
        "forgotten": F.count_if(~present),
        "rows": F.count_if(usable),
        # Repeated rows, which bare ids keep, would cancel in a xor.
        "digest": F.bit_xor(digest) if kind.optional else F.sum(F.shiftright(digest, 34)),
        # Of the inputs alone, whatever the saved history and whoever is forgotten.
        "digest_read": F.sum(F.shiftright(as_read, 34)),
    }
    if selection.forgetting.sought:
        measures["found"] = F.array_join(F.collect_set(FOUND), " ")
    if kind.optional:
        counted = ["item_id"] if kind == CLICKS else kind.ids  # each count slows the whole pass
        measures |= {f"{name}s": F.approx_count_distinct(name, 0.1) for name in counted}
    if kind.is_events:
        time = F.when(F.col(CAUSE).isNull(), F.unix_seconds("timestamp"))
        measures |= {"newest": F.max(F.when(present, time)), "newest_read": F.max(time)}
        measures["oldest_new"] = F.min(F.when(new, time))
    if "published_at" in kind.columns:
        measures["published"] = F.count("published_at")
    return [measure.alias(name) for name, measure in measures.items()]


def _rejected(found: Input, parsed: DataFrame) -> DataFrame:
    source, row = F.lit(found.source).alias("source"), F.make_valid_utf8(AS_FOUND)
    return parsed.where(F.col(CAUSE).isNotNull() & ~F.col(FORGOTTEN)).select(
        source, F.col(CAUSE).alias("cause"), row.alias("row")
    )


def _check_dates(inputs: Sequence[Input], selection: Selection) -> None:
    for found in inputs:
        dated = "timestamp" in found.frame.columns or "files_in_window" in found.options
        if selection.window.since and found.kind.is_events and not dated:
            raise InputError(
                f"--since needs times, and {found.source} has neither a timestamp column nor date "
                f"partitions.\nName the column with --set {found.kind.name}.columns.timestamp=NAME"
            )


def _check_faults(
    kind: Kind,
    source: str,
    counts: dict[str, int],
    rejected: DataFrame | None,
    settings: InputSettings,
) -> None:
    hopeless = counts["faulty"] == counts["read"]
    if rejected and (hopeless or counts["faulty"] > settings.max_rejected_share * counts["read"]):
        faulty = rejected.where(~F.col("cause").isin(*HARMLESS))
        causes = faulty.groupBy("cause").agg(F.count("*").alias("rows"), F.min("row").alias("row"))
        worst = causes.orderBy(F.desc("rows")).head(1)[0]
        raise InputError(
            f"{source} has {counts['faulty']:,} unusable rows out of {counts['read']:,}. "
            f"The commonest cause: {worst.cause}, as in {worst.row[:200]}\n"
            f"Mend the input, or allow more with --set {kind.name}.max_rejected_share=SHARE"
        )
