"""Items that have just been published, even if nobody has seen them yet."""

from functools import cached_property

import numpy as np

from sparkrec.ranking.scores import Batch, CommonScores, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig


class Fresh(Source):
    NAME = "fresh"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        quota = (4, 0.1) if spec.next_event else (8, 0.3)
        reason = Reason("fresh", "just published")
        return SourceConfig(reason, *quota, scores_all=True) if spec.published else None

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.now.freshness, kind="stable")

    def scores(self, batch: Batch) -> Scores:
        return CommonScores(batch, self.now.freshness, self._order)
