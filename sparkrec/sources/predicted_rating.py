"""Whether the user would rate an item highly. It proposes nothing, and informs the ranker."""

import numpy as np

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.light_ngsr.factorisation import USER_BIAS
from sparkrec.light_ngsr.factors import Factors, biases_of_all, fit_factors
from sparkrec.light_ngsr.graph import rating_graph
from sparkrec.ranking.scores import Batch, PairScores, Scores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import BY_RATING, ModelSpec, SourceConfig


class PredictedRating(Source):
    NAME = "predicted_rating"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        return SourceConfig(BY_RATING, 0, 0.5) if spec.ratings and spec.ratings.factors else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        assert spec.scale
        assert spec.ratings
        graph, implicit = rating_graph(data), spec.ratings.implicit
        return cls.from_factors(
            data, fit_factors(graph, biases_of_all(graph, spec.scale), implicit)
        )

    @staticmethod
    def from_factors(data: Dataset, factors: Factors) -> State:
        """Less the user's own bias, which says nothing of any item."""

        def of_raters(own: list[np.ndarray], events: Interactions) -> np.ndarray:
            return own[0][:, USER_BIAS + 1 :] * events.users_with(events.is_rating)[:, None]

        items = np.ascontiguousarray(factors.items[0][:, USER_BIAS + 1 :])
        return State({"vectors": items}, {"vectors": factors.users.map(of_raters, data.events)})

    def scores(self, batch: Batch) -> Scores:
        own, vectors = self.rows_of(batch.users, "vectors"), self.tables["vectors"]
        return PairScores(batch, lambda items: np.vecdot(own[:, None], vectors[items]))
