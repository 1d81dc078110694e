"""The Python API's estimator, and the papers' two presets of it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from os import PathLike
from typing import Any, Generic, TypeVar

from pyspark.sql import DataFrame, SparkSession

from sparkrec.inputs.selection import Selection
from sparkrec.inputs.window import Window
from sparkrec.pipeline import steps
from sparkrec.pipeline.handover import lay_out
from sparkrec.pipeline.history import Given, History
from sparkrec.pipeline.model import (
    DLRASNModel,
    LightNGSRModel,
    Model,
    RecommenderModel,
    judge_items,
)
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.stages import Stages
from sparkrec.training.launch import check_workers

M = TypeVar("M", bound=Model)


class Estimator(Generic[M]):
    """`settings` are the job's, nested or with dotted keys: `{"lists.size": 20}`."""

    MODEL: type[M]

    def __init__(
        self, settings: Mapping[str, Any] | None = None, stages: Stages | None = None
    ) -> None:
        self.settings, self.stages = Settings().updated(settings or {}), stages or Stages()

    @classmethod
    def load(cls, spark: SparkSession, path: str | PathLike[str]) -> M:
        return cls.MODEL.load(spark, path)

    def clean(self, inputs: Mapping[str, Given], window: Window | None = None) -> History:
        selection = Selection(window or Window())
        return History.clean(inputs, self.settings, self.stages, selection=selection)

    def prepare(self, history: History) -> steps.Prepared:
        rules = judge_items(history, self.settings)  # a bad one should fail before the work
        return replace(steps.prepare(history, self.settings, self.stages), rules=rules)

    def train(self, prepared: steps.Prepared) -> M:
        learned, trained = steps.train(prepared, self.settings, self.stages)
        return self.MODEL(
            self.settings, self.stages, prepared.history, learned, prepared.rules, trained
        )

    def shares_machine(self, history: History) -> bool:
        """Whether two fits may run at once. Two groups of tasks could each wait for more slots,
        and `end_to_end` takes every core, with threads that spin while they wait for one."""
        alone = self.settings.training.workers == 1 and lay_out(history, self.settings).count == 1
        return alone and self.settings.light_ngsr.mode != "end_to_end"

    def _fit(self, inputs: Mapping[str, Given], until: str | date | None = None) -> M:
        if frames := [each for each in inputs.values() if isinstance(each, DataFrame)]:
            check_workers(frames[0].sparkSession, self.settings.training)
        return self.train(self.prepare(self.clean(inputs, Window.of(until=until))))


class Recommender(Estimator[RecommenderModel]):
    """Learns from any mix of events, ratings, clicks and trust."""

    MODEL = RecommenderModel

    def fit(
        self,
        events: DataFrame | None = None,
        *,
        ratings: DataFrame | None = None,
        clicks: DataFrame | None = None,
        trust: DataFrame | None = None,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
        until: str | date | None = None,
    ) -> RecommenderModel:
        """The arguments are the job's, with DataFrames for its inputs."""
        logs = {"events": events, "ratings": ratings, "clicks": clicks}
        return self._fit(logs | {"trust": trust, "items": items, "exclude": exclude}, until)


class LightNGSR(Estimator[LightNGSRModel]):
    """Learns from ratings and, if there is any, trust."""

    MODEL = LightNGSRModel

    def fit(
        self,
        ratings: DataFrame,
        trust: DataFrame | None = None,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
    ) -> LightNGSRModel:
        return self._fit({"ratings": ratings, "trust": trust, "items": items, "exclude": exclude})


class DLRASN(Estimator[DLRASNModel]):
    """Learns from clicks."""

    MODEL = DLRASNModel

    def fit(
        self,
        clicks: DataFrame,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
        until: str | date | None = None,
    ) -> DLRASNModel:
        return self._fit({"clicks": clicks, "items": items, "exclude": exclude}, until)
