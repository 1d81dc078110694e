"""Items whose descriptions are like those of the user's own, even if nobody has chosen them yet."""

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.products import sparse_dots_at
from sparkrec.kernels.sparse import strongest_terms
from sparkrec.ranking.scores import Batch, Features, ProductScores, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig


class SimilarContent(Source):
    NAME = "content"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        reason = Reason("similar_content", "described like their items", "described like {}")
        return SourceConfig(reason, 30, 0.3) if spec.content else None

    def scores(self, batch: Batch) -> Scores:
        assert self.now.content
        views, columns = self._views(batch), self.now.content.columns

        def overlaps(items: np.ndarray) -> Features:
            """The mean cosine between the candidate and the user's items, in each column."""
            totals = {name: view.sum(axis=1)[:, None] + 1e-6 for name, view in views.items()}
            return {
                f"{column}.{name}": sparse_dots_at(view @ terms, terms, items) / totals[name]
                for column, terms in columns.items()
                for name, view in views.items()
            }

        return ProductScores(batch, self._seeds(batch), self.now.content.neighbours, {}, overlaps)

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        assert self.now.content
        return strongest_terms(self._seeds(batch)[rows], self.now.content.neighbours, items)

    def _seeds(self, batch: Batch) -> csr_array:
        return batch.events.lately if self.spec.next_event else batch.events.interest

    def _views(self, batch: Batch) -> dict[str, csr_array]:
        events = batch.events
        latest = {"lately": events.lately, "last": events.last} if self.spec.next_event else {}
        return {"all": events.interest} | latest
