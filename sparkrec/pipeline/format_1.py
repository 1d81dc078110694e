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
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.storage import SparkPlace


def history(tables: dict[str, Clean]) -> dict[str, Clean]:
    if clicks := tables.get("clicks"):
        frame = clicks.frame.drop("previous_item_id", "age")
        return tables | {"clicks": Clean(frame, clicks.facts)}
    frame, facts = tables["ratings"].frame, tables["ratings"].facts
    if facts["newest"] is not None and "steady_until" not in facts:  # as 0.1.0 saved them
        facts = facts | measure_times(frame, facts, RATINGS, "The saved ratings")
    return tables | {"ratings": Clean(frame.withColumn(SUPERSEDED, F.lit(False)), facts)}


def spec(draft: ModelSpec, design: dict[str, Any]) -> ModelSpec:
    if "scale" not in design:
        return draft
    scale = Scale(**design["scale"])
    ratings = RatingSpec(design["mode"], design["layers"], design["agreement"])
    varied = scale.low < scale.high
    return draft.model_copy(update={"scale": scale, "ratings": ratings if varied else None})


def vector_tables(spec: ModelSpec) -> dict[str, str]:
    """The model's tables of learned vectors, and whose state each becomes."""
    if spec.skipgram:
        return {"vectors": "skipgram"}
    return {"layer_zero": LAYER_ZERO} if spec.ratings and spec.ratings.mode == "end_to_end" else {}


def state(
    folder: SparkPlace, tables: dict[str, str], schemas: dict[str, str]
) -> dict[str, DataFrame]:
    found = {name: folder.spark.createDataFrame([], schema) for name, schema in schemas.items()}
    for table, source in tables.items():
        rows = (folder / table).read_table().withColumnRenamed("vector", "values")
        rows = rows.withColumn("name", F.lit(f"{source}.vectors"))
        rows = rows.withColumn("columns", F.lit(None).cast("binary"))
        for name, id_column in (("item_state", "item_id"), ("user_state", "user_id")):
            if id_column in rows.columns:
                found[name] = rows.dropna(subset=id_column).select(found[name].columns)
    return found
