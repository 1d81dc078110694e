"""Fits a model in two halves: prepare, which needs no GPU, then train."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from sparkrec.blocks.layout import Layout
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.window import Window
from sparkrec.lists.rules import Verdicts
from sparkrec.recommender.history import Given, History
from sparkrec.recommender.model import Model, S, judge_items
from sparkrec.runtime.stages import Stages, Stored
from sparkrec.training.launch import check_workers

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Prepared:
    history: History
    layout: Layout
    verdicts: Verdicts | None
    parts: Stored


class Estimator(ABC, Generic[S, M]):
    """`settings` are the job's, nested or with dotted keys: `{"lists.size": 20}`."""

    MODEL: ClassVar[type[Model]]

    def __init__(
        self, settings: Mapping[str, Any] | None = None, stages: Stages | None = None
    ) -> None:
        self.settings: S = self.MODEL.SETTINGS().updated(settings or {})
        self.stages = stages or Stages()

    def clean(self, inputs: Mapping[str, Given], window: Window | None = None) -> History:
        return History.clean(
            inputs, self.settings, self.stages, selection=Selection(window or Window())
        )

    def prepare(self, history: History) -> Prepared:
        layout, verdicts = self.layout(history), judge_items(history, self.settings)
        return Prepared(history, layout, verdicts, self._prepare(history, layout))

    def shares_machine(self, history: History) -> bool:
        """Whether two fits may run at once. Two teams of tasks could each wait for more slots."""
        return self.settings.training.workers == 1 and self.layout(history).count == 1

    @abstractmethod
    def train(self, prepared: Prepared) -> M: ...

    @abstractmethod
    def layout(self, history: History) -> Layout: ...

    @abstractmethod
    def _prepare(self, history: History, layout: Layout) -> Stored: ...

    def _fit(self, inputs: Mapping[str, Given], window: Window | None = None) -> M:
        if spark := getattr(next(iter(inputs.values())), "sparkSession", None):
            check_workers(spark, self.settings.training)
        return self.train(self.prepare(self.clean(inputs, window)))
