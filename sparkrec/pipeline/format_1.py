"""Reads what a model of format 1 holds. Its sources and its ranker are fitted anew."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.scale import Scale
from sparkrec.inputs.cleaning import Clean
from sparkrec.inputs.event_times import measure_times
from sparkrec.inputs.kinds import RATINGS, SUPERSEDED
from sparkrec.light_ngsr.settings import RatingSpec
from sparkrec.pipeline.parts import LAYER_ZERO


def history_table(name: str, table: Clean, source: str) -> Clean:
    frame, facts = table.frame, table.facts
    if facts.get("newest") is not None and "steady_until" not in facts:  # as 0.1.0 saved them
        facts = facts | measure_times(frame, facts, RATINGS, source)
    if name == "ratings":
        frame = frame.withColumn(SUPERSEDED, F.lit(False))
    return Clean(frame.drop("previous_item_id", "age") if name == "clicks" else frame, facts)


def rating_model(design: dict[str, Any]) -> tuple[Scale | None, RatingSpec | None]:
    if "scale" not in design:
        return None, None
    scale, spec = (
        Scale(**design["scale"]),
        RatingSpec(design["mode"], design["layers"], design["agreement"]),
    )
    return scale, spec if scale.low < scale.high else None


def learned_table(index: dict[str, Any]) -> str | None:
    if index["model"] == "dlrasn":
        return "vectors"
    return "layer_zero" if index["design"]["mode"] == "end_to_end" else None


def state(name: str, rows: DataFrame) -> dict[str, DataFrame]:
    source = F.lit(f"{'skipgram' if name == 'vectors' else LAYER_ZERO}.vectors").alias("name")
    cells = F.lit(None).cast("binary").alias("columns"), F.col("vector").alias("values")
    return {
        f"{side}_state": rows.where(F.isnotnull(f"{side}_id")).select(source, f"{side}_id", *cells)
        for side in ("item", "user")
        if f"{side}_id" in rows.columns
    }
