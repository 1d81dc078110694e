"""Stores each input's usable rows, once each, and accounts for all the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, Observation, Window
from pyspark.sql import functions as F

from sparkrec.inputs.found import PLACE, Input, quoted
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.parsing import AS_FOUND, CAUSE, HARMLESS, IdTypes, parse
from sparkrec.inputs.reading import first_line
from sparkrec.inputs.settings import InputSettings
from sparkrec.inputs.text_files import UNCLOSED_QUOTE
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.stages import Stages

REJECTED_SCHEMA = "source string, cause string, row string"
_REPEAT, _SAVED = "_repeat", "_saved"


@dataclass(frozen=True)
class Clean:
    frame: DataFrame
    facts: dict[str, Any]  # rows, a digest of them, and estimates of the number of each id
    report: dict[str, Any] | None = None  # what was read; None for a table that came with a model
    rejected: DataFrame | None = None


def clean(
    inputs: Sequence[Input],
    types: IdTypes,
    settings: InputSettings,
    stages: Stages,
    path: str,
    saved: DataFrame | None = None,
) -> Clean:
    """Of repeated rows the newest wins, and else the last. `saved` rows come before the inputs'."""
    kind, source = inputs[0].kind, ", ".join(found.source for found in inputs)
    try:
        parsed = [parse(found, types, settings) for found in inputs]
        rows = reduce(DataFrame.unionByName, parsed).withColumn(_SAVED, F.lit(False))
        if saved is not None:
            rows = rows.unionByName(saved.withColumn(_SAVED, F.lit(True)), True)
        columns = [quoted(name) for name in rows.drop(PLACE, CAUSE, AS_FOUND, _SAVED).columns]
        seen = Observation()
        marked = _mark_repeats(rows.drop(AS_FOUND), kind, adding=saved is not None)
        usable = F.col(CAUSE).isNull() & ~F.col(_REPEAT)
        observed = marked.observe(seen, *_measures(kind, usable, columns))
        frame = stages.keep(observed.where(usable).select(*columns), path)
    except (PySparkException, Py4JJavaError) as error:
        if "FAILED_READ_FILE" not in str(error) and UNCLOSED_QUOTE not in str(error):
            raise
        raise InputError(
            f"{source} is damaged or cut short, or has a stray quote: {first_line(error)}"
        ) from None
    facts = dict(seen.get)
    counts = {name: facts.pop(name) for name in ("read", "used", "rejected", "faulty")}
    rejected = (
        reduce(DataFrame.union, map(_rejected, inputs, parsed)) if counts["rejected"] else None
    )
    _check(
        kind,
        source,
        counts,
        rejected,
        settings,
        may_be_empty=kind.may_be_empty or saved is not None,
    )
    report = {
        "source": source,
        "options": [found.options for found in inputs],
        "read": counts["read"],
        "used": counts["used"],
        "merged": counts["read"] - counts["used"] - counts["rejected"],
        "rejected": counts["rejected"],
    }
    return Clean(frame, facts, report, rejected)


def strictly_typed(found: Input, types: IdTypes, settings: InputSettings) -> DataFrame:
    """The ids, lazily. With nowhere to set a bad row aside, it fails the action that meets it."""
    complaint = F.concat(F.lit(f"{found.source}: "), CAUSE, F.lit(" in "), AS_FOUND)
    rows = parse(found, types, settings)
    checked = F.when(F.col(CAUSE).isNull(), True).otherwise(F.raise_error(complaint))
    return rows.where(checked).select(*found.kind.ids)


def _mark_repeats(rows: DataFrame, kind: Kind, adding: bool) -> DataFrame:
    """A row that withdraws trust also displaces the older rows that gave it."""
    if kind.ids == list(kind.columns):  # bare ids, whose repeats do no harm
        return rows.withColumn(_REPEAT, F.lit(False))
    newest = [F.col("timestamp").desc_nulls_last()] if "timestamp" in kind.optional else []
    if newest and adding:  # what arrives now with no time is newer than anything saved
        newest.insert(0, (F.col("timestamp").isNull() & ~F.col(_SAVED)).desc())
    sound = F.col(CAUSE).isNull() | F.col(CAUSE).isin(*HARMLESS)
    order = Window.partitionBy(*kind.ids).orderBy(sound.desc(), *newest, _SAVED, F.desc(PLACE))
    # Partitioning by the first id alone keeps each user's rows together in the stored table.
    return rows.repartition(kind.ids[0]).withColumn(_REPEAT, F.row_number().over(order) > 1)


def _measures(kind: Kind, usable: Column, columns: list[Column]) -> list[Column]:
    new, cause = ~F.col(_SAVED), F.col(CAUSE)
    # Spark hashes no maps, which a table of items may have.
    hashable = [F.to_json(F.struct(*columns))] if kind.keeps_other_columns else columns
    measures = {
        "read": F.count_if(new),
        "used": F.count_if(new & usable),
        "rejected": F.count(cause),
        "faulty": F.count_if(~cause.isin(*HARMLESS)),
        "rows": F.count_if(usable),
        "digest": F.bit_xor(F.when(usable, F.xxhash64(*hashable))),
    }
    if kind.optional:
        measures |= {f"{name}s": F.approx_count_distinct(name, 0.1) for name in kind.ids}
    if "timestamp" in kind.optional:
        measures["newest"] = F.max(F.when(usable, F.unix_seconds("timestamp")))
    return [measure.alias(name) for name, measure in measures.items()]


def _rejected(found: Input, parsed: DataFrame) -> DataFrame:
    source = F.lit(found.source).alias("source")
    return parsed.where(F.col(CAUSE).isNotNull()).select(
        source, F.col(CAUSE).alias("cause"), F.make_valid_utf8(AS_FOUND).alias("row")
    )


def _check(
    kind: Kind,
    source: str,
    counts: dict[str, int],
    rejected: DataFrame | None,
    settings: InputSettings,
    may_be_empty: bool,
) -> None:
    if not counts["read"] and not may_be_empty:
        raise InputError(f"{source} is empty: it has no rows.")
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
