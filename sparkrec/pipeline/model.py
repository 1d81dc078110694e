"""A fitted model. Everything that it returns is a lazy DataFrame."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from functools import reduce
from os import PathLike, fspath
from typing import Any, ClassVar, Self

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from sparkrec.blocks.interface import Tables
from sparkrec.blocks.layout import Layout, LazyTable
from sparkrec.inputs.cleaning import strictly_typed
from sparkrec.inputs.found import from_frame
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.window import Window
from sparkrec.pipeline import outputs, parts, saved, steps
from sparkrec.pipeline.handover import lay_out
from sparkrec.pipeline.history import Given, History
from sparkrec.pipeline.settings import Settings
from sparkrec.ranking.rules import RuleResults, apply_rules
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.parts import Parts
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import SparkPlace


class Model:
    KIND: ClassVar[str | None] = None  # the only one that a preset loads

    def __init__(
        self,
        settings: Settings,
        stages: Stages,
        history: History,
        learned: saved.Learned | saved.Inherited,
        rules: RuleResults | None = None,
        prepared: steps.Prepared | None = None,
    ) -> None:
        self.settings, self.history, self.fingerprint = settings, history, learned.fingerprint
        self._stages, self._learned, self._rules, self._prepared = stages, learned, rules, prepared

    @classmethod
    def load(cls, spark: SparkSession, path: str | PathLike[str]) -> Self:
        """`path` is a saved model, a run folder, or an output folder, meaning its published run."""
        folder, index = saved.find(SparkPlace(spark, fspath(path)))
        if cls.KIND not in (None, index["model"]):
            raise InputError(f"{folder} is a {index['model']} model, not {cls.KIND}.")
        settings, history = Settings().updated(index["settings"]), saved.load_history(folder, index)
        return cls(settings, Stages(), history, saved.load(folder, index, history))

    def save(self, path: str | PathLike[str]) -> None:
        folder = SparkPlace(self.history.spark, fspath(path))
        saved.save(folder, self.settings, self.history, self.learned, self._stages)

    def recommend(self, users: DataFrame | None = None) -> DataFrame:
        """The top N items for each of `users`, or by default for everyone in the data."""
        return self.table(outputs.RECOMMENDATIONS, users).frame()

    def predict(self, pairs: DataFrame) -> DataFrame:
        """A rating for each distinct (user_id, item_id), even of unknown users and items."""
        self.history.check_takes(["pairs"])
        return self.table(outputs.PREDICTIONS, pairs).frame()

    def similar_items(self) -> DataFrame:
        return self.table(outputs.SIMILAR_ITEMS).frame()

    def user_embeddings(self) -> DataFrame:
        return self.table(outputs.USER_EMBEDDINGS).frame()

    def item_embeddings(self) -> DataFrame:
        return self.table(outputs.ITEM_EMBEDDINGS).frame()

    @property
    def metrics(self) -> dict[str, Any]:
        """How training went, and the numbers of users and items now."""
        return self.learned.metrics | self.prepared().counts

    @property
    def learned(self) -> saved.Learned:
        """A model of format 1 first gets sources and a ranker, fitted on its history."""
        if isinstance(self._learned, saved.Inherited):
            job = self.settings, self._stages, self._learned
            self._learned, self._prepared = steps.train(steps.prepare(self.history, *job), *job)
        return self._learned

    def prepared(self) -> steps.Prepared:
        """The parts that the tables are made from. A loaded or updated model builds them anew."""
        learned = self.learned
        if self._prepared is None:
            self._prepared = steps.prepare(self.history, self.settings, self._stages, learned)
        return self._prepared

    def continued(
        self,
        given: Mapping[str, Given],
        changed: Settings,
        stages: Stages,
        selection: Selection | None = None,
    ) -> Self:
        """A model with the same weights and further inputs, by the names of their kinds."""
        history = History.clean(given, changed, stages, self.history, selection)
        return self.on(history, changed, stages)

    def on(self, history: History, changed: Settings, stages: Stages) -> Self:
        """A model with the same weights, less those of forgotten users, on another history."""
        learned = self._learned
        if history.forgetting.sets and "user_state" in learned.state:
            users = history.forgetting.drop_from(learned.state_frames()["user_state"])
            learned = replace(learned, state=learned.state | {"user_state": users})
        before, after = ((each.digest, each.as_of) for each in (self.history, history))
        same = before == after and changed.graph == self.settings.graph
        lay_out(history, changed)  # too much data should fail now, as a bad rule does
        rules = judge_items(history, changed)
        return type(self)(
            changed, stages, history, learned, rules, self._prepared if same else None
        )

    def settings_with(self, changes: Mapping[str, Any] | None) -> Settings:
        changed = self.settings.updated(changes or {})
        before, after = (each.fixed(self.history.kind) for each in (self.settings, changed))
        if different := [name for name in before if before[name] != after[name]]:
            raise InputError(
                f"These are fixed once a model is trained: {', '.join(different)}. "
                "To change them, train anew."
            )
        return changed

    def schema(self, output: outputs.Output) -> str:
        rated = output is outputs.RECOMMENDATIONS and "ratings" in self.history.logs
        return self.history.with_id_types(output.schema + ", predicted_rating double" * rated)

    def table(self, output: outputs.Output, asked: DataFrame | None = None) -> LazyTable:
        """`asked` is the users or the pairs that it is wanted for."""
        prepared, networks, settings = self.prepared(), self.learned.networks, self.settings
        rules = self._rules = self._rules or judge_items(self.history, settings)
        spec, end, tables = prepared.spec, self.history.clock.end, {}
        if output.asked_by and asked is not None:
            tables[output.asked_by] = self._typed(output.asked_by, asked)
        if output is outputs.RECOMMENDATIONS and "exclude" in self.history.tables:
            tables["exclude"] = self.history.tables["exclude"].frame

        def build(given: Parts, inputs: Tables) -> Iterable[pa.RecordBatch]:
            from sparkrec.pipeline.tables import TableBuilder

            return output.rows(TableBuilder(spec, settings, networks, rules, end, given, inputs))

        wanted = output.parts(spec)
        layout = prepared.layout if parts.USER_IDS in wanted else Layout(self.history.spark, 1)
        return layout.serve(build, prepared.select(wanted), tables, self.schema(output))

    def _update(
        self,
        given: Mapping[str, Given],
        until: str | date | None,
        changes: Mapping[str, Any] | None,
    ) -> Self:
        selection = Selection(Window.of(until=until))
        return self.continued(given, self.settings_with(changes), Stages(), selection)

    def _typed(self, name: str, frame: DataFrame) -> DataFrame:
        """Columns that already have our names are taken as they are, whatever a file's were."""
        kind = self.history.kinds[name]
        named = set(kind.required) <= set(frame.columns)
        found = from_frame(kind, frame, (Settings() if named else self.settings).of_input(name))
        return strictly_typed(found, self.history.id_types, self.settings.of_input(name))


class RecommenderModel(Model):
    def update(
        self,
        events: DataFrame | None = None,
        *,
        until: str | date | None = None,
        settings: Mapping[str, Any] | None = None,
        **inputs: DataFrame | None,
    ) -> Self:
        """A model with the same weights and newer data, other rules, or both.

        `events`, `ratings`, `clicks` and `trust` add to the history. `items` and `exclude` replace
        the earlier ones. The users in `forget` are dropped from all of it.
        """
        return self._update({"events": events, **inputs}, until, settings)


class LightNGSRModel(Model):
    KIND = "light_ngsr"

    def update(
        self,
        ratings: DataFrame | None = None,
        trust: DataFrame | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        **inputs: DataFrame | None,
    ) -> Self:
        """As `RecommenderModel.update`."""
        return self._update({"ratings": ratings, "trust": trust, **inputs}, None, settings)


class DLRASNModel(Model):
    KIND = "dlrasn"

    def update(
        self,
        clicks: DataFrame | None = None,
        *,
        until: str | date | None = None,
        settings: Mapping[str, Any] | None = None,
        **inputs: DataFrame | None,
    ) -> Self:
        """As `RecommenderModel.update`."""
        return self._update({"clicks": clicks, **inputs}, until, settings)


def judge_items(history: History, settings: Settings) -> RuleResults | None:
    items = history.frame("items")
    dated = items is not None and "published_at" in history.kinds["items"].columns
    known = reduce(DataFrame.union, (log.frame.select("item_id") for log in history.logs.values()))
    return apply_rules(known, items, settings.lists, history.as_of if dated else None)
