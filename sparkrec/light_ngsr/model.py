"""A fitted Light_NGSR. Everything that it returns is a lazy DataFrame."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike, fspath
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkrec.graph.programs import Layout
from sparkrec.inputs.cleaning import strictly_typed
from sparkrec.inputs.kinds import KINDS
from sparkrec.inputs.reading import from_frame
from sparkrec.light_ngsr import saved
from sparkrec.light_ngsr.history import MODEL_FOLDER, Given, History
from sparkrec.light_ngsr.settings import Settings
from sparkrec.lists.rules import Verdicts, apply_rules
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.stages import Stages, Stored
from sparkrec.runtime.storage import Location

SCHEMAS = {
    "recommendations": "user_id {user_id}, item_id {item_id}, rank int, score float, "
    "reason string, because_of {item_id}, predicted_rating double",
    "predictions": "user_id {user_id}, item_id {item_id}, predicted_rating double",
    "similar_items": "item_id {item_id}, similar_item_id {item_id}, rank int, score float",
    "user_embeddings": "user_id {user_id}, embedding array<float>",
    "item_embeddings": "item_id {item_id}, embedding array<float>",
}
RATING_PARTS = ("users", "items", "rated_users", "rated_items")


def graph_stage(
    stages: Stages,
    name: str,
    history: History,
    layout: Layout,
    program: str,
    argument: Any,
    depends_on: Any,
    **more_tables: DataFrame,
) -> Stored:
    """Run one of `programs.py` on the weighted edges."""

    def build() -> DataFrame:
        run, items = deferred("sparkrec.light_ngsr.programs", program), history.described_items()
        return layout.run(
            lambda blocks: run(blocks, items, argument), history.edges(layout) | more_tables
        )

    return stages.stage(name, [program, history.digest, layout.count, depends_on], build)


class LightNGSRModel:
    def __init__(
        self,
        settings: Settings,
        stages: Stages,
        history: History,
        learned: saved.Learned,
        graph: Stored | None = None,
        verdicts: Verdicts | None = None,
    ) -> None:
        self.settings, self.history, self.learned = settings, history, learned
        self._stages, self._known_graph, self._known_verdicts = stages, graph, verdicts

    @staticmethod
    def load(spark: SparkSession, path: str | PathLike[str]) -> "LightNGSRModel":
        """`path` is a saved model, a run folder, or an output folder, meaning its published run."""
        folder = Location(spark, fspath(path))
        if (folder / "LATEST").exists():
            folder = folder / "runs" / (folder / "LATEST").read_bytes().decode().strip()
        if (folder / MODEL_FOLDER / saved.INDEX).exists():
            folder /= MODEL_FOLDER
        settings, history, learned = saved.load(folder)
        return LightNGSRModel(settings, Stages(), history, learned)

    def save(self, path: str | PathLike[str]) -> None:
        folder = Location(self.history.spark, fspath(path))
        saved.save(folder, self.settings, self.history, self.learned, self._stages)

    def update(
        self,
        ratings: Given = None,
        trust: Given = None,
        *,
        settings: Mapping[str, Any] | None = None,
        stages: Stages | None = None,
        **others: Given,
    ) -> "LightNGSRModel":
        """A model with the same weights and newer data, other rules, or both.

        Ratings and trust add to the history, the newest winning. `items` and `exclude` replace
        the earlier ones.
        """
        changed, stages = self.settings_with(settings or {}), stages or Stages()
        given = {"ratings": ratings, "trust": trust} | others
        history = History.clean(given, changed, stages, self.history)
        same_graph = history.digest == self.history.digest and changed.graph == self.settings.graph
        model = LightNGSRModel(
            changed, stages, history, self.learned, self._known_graph if same_graph else None
        )
        _ = model._layout, model._verdicts  # a bad rule should fail now
        return model

    def settings_with(self, changes: Mapping[str, Any]) -> Settings:
        changed = self.settings.updated(changes)
        if (changed.seed, changed.light_ngsr) != (self.settings.seed, self.settings.light_ngsr):
            raise InputError(
                "seed and light_ngsr.* are fixed once a model is trained. Train anew to change them."
            )
        return changed

    def recommend(self, users: DataFrame | None = None) -> DataFrame:
        """The top N items for each of `users`, or by default for everyone in the data."""
        tables = {"users": self._typed("users", users)} if users is not None else {}
        if (exclude := self.history.frame("exclude")) is not None:
            tables["exclude"] = exclude
        return self._table(
            "recommendations", self._layout, *RATING_PARTS, "list_users", "list_items", **tables
        )

    def predict(self, pairs: DataFrame) -> DataFrame:
        """A rating for each distinct (user_id, item_id), even of unknown users and items."""
        return self._table(
            "predictions", self._layout, *RATING_PARTS, pairs=self._typed("pairs", pairs)
        )

    def similar_items(self) -> DataFrame:
        return self._table("similar_items", Layout(self.history.spark, 1), "items", "list_items")

    def user_embeddings(self) -> DataFrame:
        return self._table("user_embeddings", self._layout, "users", "list_users")

    def item_embeddings(self) -> DataFrame:
        return self._table("item_embeddings", Layout(self.history.spark, 1), "items", "list_items")

    @property
    def metrics(self) -> dict[str, Any]:
        """How training went, and the numbers of users and items now."""
        return self.learned.metrics | {
            name: self._graph.summary[name] for name in ("users", "items")
        }

    def schema(self, table: str) -> str:
        return SCHEMAS[table].format_map(
            {k: t.simpleString() for k, t in self.history.id_types.items()}
        )

    def _table(self, name: str, layout: Layout, *parts: str, **tables: DataFrame) -> DataFrame:
        serve = deferred(
            "sparkrec.light_ngsr.tasks",
            "serve",
            table=name,
            design=self.learned.design,
            settings=self.settings,
            rater=self.learned.rater,
            ranker=self.learned.ranker,
            verdicts=self._verdicts,
        )
        stored = self._graph.select(*parts)
        if self.learned.layer_zero is not None and "rated_users" in parts:
            stored = stored.union(self._final_vectors.select(*parts))
        return layout.serve(serve, stored, tables, self.schema(name))

    def _typed(self, name: str, frame: DataFrame) -> DataFrame:
        """Columns that already have our names are taken as they are, whatever a file's were."""
        named = set(KINDS[name].required) <= set(frame.columns)
        found = from_frame(
            KINDS[name], frame, (Settings() if named else self.settings).of_input(name)
        )
        return strictly_typed(found, self.history.id_types, self.settings.of_input(name))

    @cached_property
    def _layout(self) -> Layout:
        return self.history.layout(self.settings)

    @cached_property
    def _verdicts(self) -> Verdicts | None:
        ratings, items = self.history.tables["ratings"].frame, self.history.frame("items")
        return self._known_verdicts or apply_rules(ratings, items, self.settings.lists)

    @property
    def _graph(self) -> Stored:
        """A loaded model propagates its history again, at first need."""
        if self._known_graph is None:
            self._known_graph = self._stage("propagate", "for_serving")
        return self._known_graph

    @cached_property
    def _final_vectors(self) -> Stored:
        assert self.learned.layer_zero is not None
        return self._stage(
            "propagate layer 0", "propagate_learned", layer_zero=self.learned.layer_zero
        )

    def _stage(self, name: str, program: str, **tables: DataFrame) -> Stored:
        design, depends_on = self.learned.design, self.learned.fingerprint
        return graph_stage(
            self._stages, name, self.history, self._layout, program, design, depends_on, **tables
        )
