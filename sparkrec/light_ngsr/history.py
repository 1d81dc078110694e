"""The cleaned data that a model stands on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type

from sparkrec.graph.adjacency import load_graphframes, weigh_ratings, weigh_trust
from sparkrec.graph.programs import Layout, block_count
from sparkrec.inputs.cleaning import Clean, clean
from sparkrec.inputs.found import Input, from_frame
from sparkrec.inputs.kinds import KINDS
from sparkrec.inputs.parsing import IdTypes, id_types
from sparkrec.light_ngsr.settings import Settings
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import SCRATCH, Stages

Given = DataFrame | Sequence[Input] | None

MODEL_FOLDER = "model"
SAVED = ("ratings", "trust", "items", "exclude")  # pairs and users belong to one run only
ADDED_TO = ("ratings", "trust")  # new items and exclusions replace the old
END_TO_END_EDGES = 20_000_000


@dataclass(frozen=True)
class History:
    tables: Mapping[str, Clean]

    @staticmethod
    def clean(
        given: Mapping[str, Given],
        settings: Settings,
        stages: Stages,
        earlier: "History | None" = None,
    ) -> "History":
        """Clean and store the inputs, by the names of their kinds, on top of an earlier history."""
        inputs = {
            name: _as_inputs(name, each, settings)
            for name, each in given.items()
            if each is not None
        }
        kept = (
            {name: table for name, table in earlier.tables.items() if name in SAVED}
            if earlier
            else {}
        )
        if not inputs:
            return History(kept)
        types = earlier.id_types if earlier else id_types(inputs["ratings"][0])

        def clean_one(name: str) -> Clean:
            saved = kept[name].frame if name in kept and name in ADDED_TO else None
            path = f"{MODEL_FOLDER if name in SAVED else SCRATCH}/{name}"
            return clean(inputs[name], types, settings.of_input(name), stages, path, saved)

        spark = next(iter(inputs.values()))[0].frame.sparkSession
        # The JAR resolves meanwhile, in this thread, which is the one that will build the graph.
        cleanings = (partial(clean_one, name) for name in inputs)
        with stages.progress.stage("read and clean"):
            _, *cleaned = side_by_side(spark, [partial(load_graphframes, spark), *cleanings])
        return History(kept | dict(zip(inputs, cleaned, strict=True)))

    @property
    def spark(self) -> SparkSession:
        return self.tables["ratings"].frame.sparkSession

    @property
    def id_types(self) -> IdTypes:
        schema = self.tables["ratings"].frame.schema
        return {name: schema[name].dataType for name in ("user_id", "item_id")}

    @property
    def digest(self) -> list:
        """Of what the graph is built from."""
        names = [name for name in ("ratings", "trust", "items") if name in self.tables]
        return [[name, self.tables[name].facts, self.tables[name].frame.dtypes] for name in names]

    def with_id_types(self, schema: str) -> str:
        """Fill in the types that {user_id} and {item_id} stand for."""
        return schema.format_map(
            {name: kind.simpleString() for name, kind in self.id_types.items()}
        )

    def frame(self, name: str) -> DataFrame | None:
        return self.tables[name].frame if name in self.tables else None

    def layout(self, settings: Settings) -> Layout:
        """Refuses data past a limit, before the expensive work."""
        facts = {name: table.facts for name, table in self.tables.items()}
        trust = facts.get("trust", {"rows": 0, "truster_ids": 0, "trustee_ids": 0})
        items = max(facts["ratings"]["item_ids"], facts.get("items", {}).get("rows", 0))
        if items > settings.graph.max_items:
            raise InputError(
                f"graph.max_items is {settings.graph.max_items:,}, and there are about {items:,}.\n"
                "The driver and every task hold the catalogue. Drop rare items, or raise that "
                "limit along with their memory."
            )
        edges = facts["ratings"]["rows"] + trust["rows"]
        if settings.light_ngsr.mode == "precomputed":
            users = max(facts["ratings"]["user_ids"], trust["truster_ids"], trust["trustee_ids"])
            return Layout(self.spark, settings.graph.blocks or block_count(edges, users))
        if edges > END_TO_END_EDGES:
            raise InputError(
                f"end_to_end holds the whole graph on each trainer, up to {END_TO_END_EDGES:,} "
                f"ratings and trust edges. There are {edges:,}; use light_ngsr.mode=precomputed."
            )
        return Layout(self.spark, 1)

    def edges(self, layout: Layout) -> dict[str, DataFrame]:
        """Both graphs' weighted edges, as `build_graph` takes them."""
        ratings = self.tables["ratings"].frame
        trust = self.frame("trust")
        if trust is None:
            user = F.col("user_id")
            trust = ratings.limit(0).select(user.alias("truster_id"), user.alias("trustee_id"))
        seconds = (F.unix_micros("timestamp") / 1e6).alias("seconds")
        home = layout.block_of("trustee_id").alias("trustee_block")
        return {
            "ratings": weigh_ratings(ratings).select(
                "user_id", "item_id", "rating", seconds, "weight"
            ),
            "trust": weigh_trust(trust).select(
                F.col("truster_id").alias("user_id"), "trustee_id", home, "weight"
            ),
        }

    def described_items(self) -> pa.Array:
        if (items := self.frame("items")) is not None:
            return items.select("item_id").toArrow()["item_id"].combine_chunks()
        return pa.array([], to_arrow_type(self.id_types["item_id"]))


def _as_inputs(name: str, given: Given, settings: Settings) -> Sequence[Input]:
    if isinstance(given, DataFrame):
        return [from_frame(KINDS[name], given, settings.of_input(name))]
    if not isinstance(given, Sequence) or not all(isinstance(each, Input) for each in given):
        raise InputError(f"{name} must be a Spark DataFrame, not a {type(given).__name__}.")
    return given
