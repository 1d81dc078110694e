"""Hands the cleaned clicks, and the degrees of their transition graph, to the blocks."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkrec.blocks.layout import Layout, block_count
from sparkrec.dlrasn.design import CLICKS_PER_USER, Catalogue, Clock, Design
from sparkrec.dlrasn.settings import Settings
from sparkrec.graph.adjacency import out_degrees
from sparkrec.recommender.history import History
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.stages import Stages, Stored

CLICKS_PER_EDGE = 2  # a click takes half the memory of a rating


def lay_out(history: History, settings: Settings) -> Layout:
    history.check_catalogue(settings.graph)
    blocks = settings.graph.blocks or block_count(history.events.facts["rows"] // CLICKS_PER_EDGE)
    return Layout(history.spark, blocks)


def read_clock(history: History) -> Clock:
    facts = history.events.facts
    as_of = history.as_of or facts["newest"]
    return Clock(facts["oldest"], facts["steady_until"] + 1, as_of, history.last_usable or as_of)


def clicks_stage(
    stages: Stages,
    history: History,
    layout: Layout,
    settings: Settings,
    design: Design,
    vectors: DataFrame | None = None,
    trained_as: str = "",
) -> Stored:
    """Run `programs.prepare`: for training, or with a trained model's `vectors`."""
    clicks, clock, window = history.events.frame, read_clock(history), settings.dlrasn.window
    titled = settings.dlrasn.title_weight > 0
    if titled and "items" not in history.tables:
        raise InputError("dlrasn.title_weight needs the titles in --items.")
    seconds = F.unix_micros("timestamp") / 1e6
    hidden = F.col("age") == 1 if design.next_click else seconds > clock.end - design.cuts[-1]

    def build() -> DataFrame:
        catalogue = Catalogue(
            described=_described(history).toArrow() if "items" in history.tables else None,
            degrees=_transition_degrees(clicks, hidden),
            vectors=None if vectors is None else vectors.toArrow(),
        )
        columns = {"seconds": seconds, "opens": F.isnull("previous_item_id"), "hidden": hidden}
        if "session_id" in clicks.columns:
            columns["session"] = F.xxhash64("session_id")
        rows = clicks.withColumns(columns).select("user_id", "item_id", "age", *columns)
        run = deferred("sparkrec.dlrasn.programs", "prepare")
        return layout.run(
            lambda blocks: run(blocks, catalogue, design, clock, window, titled), {"clicks": rows}
        )

    depends_on = [history.digest, design, clock, window, titled, trained_as]
    return layout.stage(stages, "count transitions", depends_on, build)


def _transition_degrees(clicks: DataFrame, hidden: Column) -> pa.Table:
    """item_id, hidden and degree. The hidden clicks make a graph of their own."""
    moves = clicks.where(F.isnotnull("previous_item_id") & (F.col("age") < CLICKS_PER_USER))
    ends = [
        F.struct(F.col(item).alias("item_id"), hidden.alias("hidden")).alias(item)
        for item in ("previous_item_id", "item_id")
    ]
    degrees = out_degrees(moves.select(*ends), "previous_item_id", "item_id")
    return degrees.select("id.*", F.col("outDegree").alias("degree")).toArrow()


def _described(history: History) -> DataFrame:
    items = history.tables["items"].frame
    title = F.col("title") if "title" in items.columns else F.lit(None)
    published = F.unix_seconds("published_at").cast("double").alias("published")
    return items.select("item_id", title.cast("string").alias("title"), published)
