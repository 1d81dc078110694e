"""The weighted edges of both graphs, and the programs that Spark runs on them."""

from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sparkrec.blocks.layout import Layout, block_count
from sparkrec.graph.adjacency import weigh_ratings, weigh_trust
from sparkrec.inputs.cleaning import RECEIVED
from sparkrec.light_ngsr.settings import Settings
from sparkrec.recommender.history import History
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.stages import Stages, Stored

END_TO_END_EDGES = 20_000_000
EDGES_PER_USER = 8  # what a user's vectors weigh


def lay_out(history: History, settings: Settings) -> Layout:
    """Refuses data past a limit, before the expensive work."""
    history.check_catalogue(settings.graph)
    ratings, trust = history.facts("ratings"), history.facts("trust")
    edges = ratings["rows"] + trust.get("rows", 0)
    if settings.light_ngsr.mode == "precomputed":
        users = max(ratings["user_ids"], trust.get("truster_ids", 0), trust.get("trustee_ids", 0))
        blocks = settings.graph.blocks or block_count(edges + EDGES_PER_USER * users)
        return Layout(history.spark, blocks)
    if edges > END_TO_END_EDGES:
        raise InputError(
            f"end_to_end holds the whole graph on each trainer, up to {END_TO_END_EDGES:,} "
            f"ratings and trust edges. There are {edges:,}; use light_ngsr.mode=precomputed."
        )
    return Layout(history.spark, 1)


def weighted_edges(history: History, layout: Layout, by: str = "equal") -> dict[str, DataFrame]:
    """As `build_graph` takes them."""
    ratings, trust = history.events.frame, history.frame("trust")
    if trust is None or by == "none" or not history.facts("trust")["rows"]:
        by, user = "equal", F.col("user_id")
        trust = ratings.limit(0).select(user.alias("truster_id"), user.alias("trustee_id"))
    seconds = _believable_seconds(history).alias("seconds")
    home = layout.block_of("trustee_id").alias("trustee_block")
    return {
        "ratings": weigh_ratings(ratings).select("user_id", "item_id", "rating", seconds, "weight"),
        "trust": weigh_trust(trust, by).select(
            F.col("truster_id").alias("user_id"), "trustee_id", home, "weight", "strength"
        ),
    }


def _believable_seconds(history: History) -> Column:
    """Null for an impossible date. A rating that trails the steady stream, or that arrived after
    training with no time, is taken to have come at the stream's end."""
    seconds, end = F.unix_micros("timestamp") / 1e6, history.events.facts.get("steady_until")
    if end is None or history.last_usable is None:
        return seconds
    dated = F.when(seconds < history.last_usable + 1, F.least(seconds, F.lit(end + 1)))
    if RECEIVED not in history.events.frame.columns:
        return dated
    return dated.when(seconds.isNull() & F.isnotnull(RECEIVED), end + 1)


def graph_stage(
    stages: Stages,
    name: str,
    history: History,
    layout: Layout,
    program: str,
    trust: str,
    argument: Any,
    depends_on: Any,
    more_tables: dict[str, DataFrame] | None = None,
) -> Stored:
    """Run one of `programs.py` on the weighted edges."""

    def build() -> DataFrame:
        run, items = deferred("sparkrec.light_ngsr.programs", program), history.described_items()
        tables = weighted_edges(history, layout, trust) | (more_tables or {})
        return layout.run(lambda blocks: run(blocks, items, argument), tables)

    times = history.events.facts.get("steady_until"), history.last_usable
    return layout.stage(stages, name, [program, trust, history.digest, times, depends_on], build)
