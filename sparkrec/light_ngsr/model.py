"""A fitted Light_NGSR. Everything that it returns is a lazy DataFrame."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from os import PathLike, fspath
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkrec.graph.programs import Layout, Served
from sparkrec.inputs.cleaning import strictly_typed
from sparkrec.inputs.found import from_frame
from sparkrec.inputs.kinds import KINDS
from sparkrec.light_ngsr import saved
from sparkrec.light_ngsr.history import MODEL_FOLDER, Given, History
from sparkrec.light_ngsr.outputs import OUTPUTS
from sparkrec.light_ngsr.settings import Settings
from sparkrec.lists.rules import Verdicts, apply_rules
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.stages import Stages, Stored
from sparkrec.runtime.storage import Location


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
        stored: Sequence[Stored] = (),
        verdicts: Verdicts | None = None,
    ) -> None:
        self.settings, self.history, self.learned = settings, history, learned
        self._stages, self._stored, self._known_verdicts = stages, list(stored), verdicts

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
        items: Given = None,
        exclude: Given = None,
        settings: Mapping[str, Any] | None = None,
    ) -> "LightNGSRModel":
        """A model with the same weights and newer data, other rules, or both.

        Ratings and trust add to the history, the newest winning. `items` and `exclude` replace
        the earlier ones.
        """
        given = {"ratings": ratings, "trust": trust, "items": items, "exclude": exclude}
        return self.continued(given, self.settings_with(settings or {}), Stages())

    def continued(
        self, given: Mapping[str, Given], changed: Settings, stages: Stages
    ) -> "LightNGSRModel":
        """`update` for a job, which has further inputs and a folder for its stages."""
        history = History.clean(given, changed, stages, self.history)
        same_graph = history.digest == self.history.digest and changed.graph == self.settings.graph
        model = LightNGSRModel(
            changed, stages, history, self.learned, self._stored if same_graph else ()
        )
        _ = model._layout, model._verdicts  # a bad rule should fail now
        return model

    def settings_with(self, changes: Mapping[str, Any]) -> Settings:
        changed = self.settings.updated(changes)
        before, after = (
            (each.seed, each.light_ngsr, each.ratings.scale) for each in (self.settings, changed)
        )
        if before != after:
            raise InputError(
                "seed, ratings.scale and light_ngsr.* are fixed once a model is trained. "
                "To change them, train anew."
            )
        return changed

    def recommend(self, users: DataFrame | None = None) -> DataFrame:
        """The top N items for each of `users`, or by default for everyone in the data."""
        return self.table("recommendations", users).frame()

    def predict(self, pairs: DataFrame) -> DataFrame:
        """A rating for each distinct (user_id, item_id), even of unknown users and items."""
        return self.table("predictions", pairs).frame()

    def similar_items(self) -> DataFrame:
        return self.table("similar_items").frame()

    def user_embeddings(self) -> DataFrame:
        return self.table("user_embeddings").frame()

    def item_embeddings(self) -> DataFrame:
        return self.table("item_embeddings").frame()

    @property
    def metrics(self) -> dict[str, Any]:
        """How training went, and the numbers of users and items now."""
        return self.learned.metrics | {
            name: self.propagate()[0].summary[name] for name in ("users", "items")
        }

    def schema(self, table: str) -> str:
        return self.history.with_id_types(OUTPUTS[table].schema)

    def table(self, name: str, asked: DataFrame | None = None) -> Served:
        """One of OUTPUTS. `asked` is the users or the pairs that it is wanted for."""
        output, learned = OUTPUTS[name], self.learned
        tables = {} if asked is None else {output.asks: self._typed(output.asks, asked)}
        if name == "recommendations" and (exclude := self.history.frame("exclude")) is not None:
            tables["exclude"] = exclude
        serve = deferred(
            "sparkrec.light_ngsr.tasks",
            "serve",
            table=name,
            design=learned.design,
            settings=self.settings,
            rater=learned.rater,
            ranker=learned.ranker,
            verdicts=self._verdicts,
        )
        stored = reduce(DataFrame.union, (each.select(*output.parts) for each in self.propagate()))
        layout = self._layout if "users" in output.parts else Layout(self.history.spark, 1)
        return layout.serve(serve, stored, tables, self.schema(name))

    def propagate(self) -> list[Stored]:
        """A loaded or updated model propagates its history at first need."""
        if not self._stored:
            self._stored = [self._stage("propagate", "for_serving")]
        if (layer_zero := self.learned.layer_zero) is not None and len(self._stored) == 1:
            self._stored.append(
                self._stage("propagate layer 0", "propagate_learned", layer_zero=layer_zero)
            )
        return self._stored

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

    def _stage(self, name: str, program: str, **tables: DataFrame) -> Stored:
        design, depends_on = self.learned.design, self.learned.fingerprint
        return graph_stage(
            self._stages, name, self.history, self._layout, program, design, depends_on, **tables
        )
