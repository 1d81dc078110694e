"""A fitted model. Everything that it returns is a lazy DataFrame."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from os import PathLike, fspath
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import TypeAdapter
from pyspark.sql import DataFrame, SparkSession

from sparkrec.blocks.layout import Layout, LazyTable
from sparkrec.inputs.cleaning import strictly_typed
from sparkrec.inputs.found import from_frame
from sparkrec.inputs.selection import Selection
from sparkrec.lists.rules import Verdicts, apply_rules
from sparkrec.recommender import saved
from sparkrec.recommender.history import Given, History
from sparkrec.recommender.outputs import ASKED_BY, SCHEMAS, Output
from sparkrec.recommender.settings import JobSettings
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.stages import Stages, Stored
from sparkrec.runtime.storage import SparkPlace

S = TypeVar("S", bound=JobSettings)


class Model(ABC, Generic[S]):
    SETTINGS: ClassVar[type[Any]]
    DESIGN: ClassVar[type]
    TASKS: ClassVar[str]  # the module whose `serve` makes the tables
    OUTPUTS: ClassVar[Mapping[str, Output]]

    def __init__(
        self,
        settings: S,
        stages: Stages,
        history: History,
        learned: saved.Learned,
        stored: Sequence[Stored] = (),
        verdicts: Verdicts | None = None,
    ) -> None:
        self.settings, self.history, self.learned = settings, history, learned
        self._stages, self._stored, self._known_verdicts = stages, list(stored), verdicts

    @classmethod
    def load(cls, spark: SparkSession, path: str | PathLike[str]) -> Self:
        """`path` is a saved model, a run folder, or an output folder, meaning its published run."""
        folder, index = saved.find(SparkPlace(spark, fspath(path)))
        if index["model"] != cls.SETTINGS.MODEL:
            raise InputError(f"{folder} is a {index['model']} model, not {cls.SETTINGS.MODEL}.")
        design: Any = TypeAdapter(cls.DESIGN).validate_python(index["design"])
        settings = cls.SETTINGS().updated(index["settings"])
        loaded = saved.load_history(folder, index, settings), saved.load(folder, index, design)
        return cls(settings, Stages(), *loaded)

    def save(self, path: str | PathLike[str]) -> None:
        folder = SparkPlace(self.history.spark, fspath(path))
        saved.save(folder, self.settings, self.history, self.learned, self._stages)

    def continued(
        self,
        given: Mapping[str, Given],
        changed: S,
        stages: Stages,
        selection: Selection | None = None,
    ) -> Self:
        """A model with the same weights and further inputs, by the names of their kinds."""
        history = History.clean(given, changed, stages, self.history, selection)
        return self.on(history, changed, stages)

    def on(self, history: History, changed: S, stages: Stages) -> Self:
        """A model with the same weights, less those of forgotten users, on another history."""
        tables = {n: history.forgetting.drop_from(t) for n, t in self.learned.tables.items()}
        learned = replace(self.learned, tables=tables)
        before, after = ((each.digest, each.as_of) for each in (self.history, history))
        same = before == after and changed.graph == self.settings.graph
        model = type(self)(changed, stages, history, learned, self._stored if same else ())
        _ = model.layout, model._verdicts  # a bad rule should fail now
        return model

    def settings_with(self, changes: Mapping[str, Any] | None) -> S:
        changed = self.settings.updated(changes or {})
        if changed.fixed() != self.settings.fixed():
            raise InputError(
                f"These are fixed once a model is trained: {', '.join(changed.FIXED)}. "
                "To change them, train anew."
            )
        return changed

    def recommend(self, users: DataFrame | None = None) -> DataFrame:
        """The top N items for each of `users`, or by default for everyone in the data."""
        return self.table("recommendations", users).frame()

    def similar_items(self) -> DataFrame:
        return self.table("similar_items").frame()

    def user_embeddings(self) -> DataFrame:
        return self.table("user_embeddings").frame()

    def item_embeddings(self) -> DataFrame:
        return self.table("item_embeddings").frame()

    @property
    def metrics(self) -> dict[str, Any]:
        """How training went, and the numbers of users and items now."""
        counts = self.stored()[0].summary
        return self.learned.metrics | {n: v for n, v in counts.items() if isinstance(v, int)}

    def schema(self, table: str) -> str:
        more = self.OUTPUTS[table].more_columns if table in self.OUTPUTS else ""
        return self.history.with_id_types(SCHEMAS[table] + more)

    def table(self, name: str, asked: DataFrame | None = None) -> LazyTable:
        """One of OUTPUTS. `asked` is the users or the pairs that it is wanted for."""
        wanted = self.OUTPUTS[name].parts
        tables = {} if asked is None else {ASKED_BY[name]: self._typed(ASKED_BY[name], asked)}
        if name == "recommendations" and (exclude := self.history.frame("exclude")) is not None:
            tables["exclude"] = exclude
        serve = deferred(
            self.TASKS,
            "serve",
            table=name,
            design=self.learned.design,
            settings=self.settings,
            networks=self.learned.networks,
            verdicts=self._verdicts,
        )
        stored = reduce(DataFrame.union, (each.select(*wanted) for each in self.stored()))
        layout = self.layout if "users" in wanted else Layout(self.history.spark, 1)
        return layout.serve(serve, stored, tables, self.schema(name))

    @abstractmethod
    def stored(self) -> list[Stored]:
        """The parts that the tables are made from. A loaded or updated model builds them anew."""

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    def _typed(self, name: str, frame: DataFrame) -> DataFrame:
        """Columns that already have our names are taken as they are, whatever a file's were."""
        kind = self.settings.kinds()[name]
        named = set(kind.required) <= set(frame.columns)
        found = from_frame(
            kind, frame, (self.SETTINGS() if named else self.settings).of_input(name)
        )
        return strictly_typed(found, self.history.id_types, self.settings.of_input(name))

    @cached_property
    def _verdicts(self) -> Verdicts | None:
        return self._known_verdicts or judge_items(self.history, self.settings)


def judge_items(history: History, settings: JobSettings) -> Verdicts | None:
    items = history.frame("items")
    dated = items is not None and "published_at" in settings.kinds()["items"].columns
    as_of = history.as_of if dated else None
    return apply_rules(history.events.frame, items, settings.lists, as_of)
