"""The papers' own orders, for `lists.order=model`. Each stands in for all the sources."""

from collections.abc import Callable

import numpy as np
import torch

from sparkrec.data.catalogue import Catalogue
from sparkrec.kernels.linear_algebra import closest_entries, unit_rows
from sparkrec.kernels.sparse import row_batches
from sparkrec.ranking.scores import Batch, PoolScores, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import BY_RATING, BY_TASTE, ModelSpec, SourceConfig

PAIRS_AT_A_TIME = 1 << 16


class ByRating(Source):
    """Light_NGSR's: every item of the pool, rated for every user."""

    NAME, POOL = "rating", 3_000

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig:
        return SourceConfig(BY_RATING, 40, 1)

    def __init__(self, rate: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> None:
        self._rate = rate

    def scores(self, batch: Batch) -> Scores:
        pool, users = batch.eligible.pool, batch.numbers
        some_users = row_batches(len(users), PAIRS_AT_A_TIME // len(pool) + 1)
        grids = (np.broadcast_arrays(users[part, None], pool) for part in some_users)
        values = np.concatenate([self._rate(rows.ravel(), items.ravel()) for rows, items in grids])
        by_user = torch.from_numpy(values.reshape(-1, len(pool)))
        return PoolScores(
            batch, by_user, lambda rows, items: self._rate(users[rows], items), floor=-np.inf
        )


class ByCosine(Source):
    """DLRASN's. Its baselines mix in the cosine of the titles, or use that alone."""

    NAME, POOL = "cosine", 15_000

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig:
        return SourceConfig(BY_TASTE, 20, 1)

    def __init__(
        self, vectors: np.ndarray, catalogue: Catalogue | None, title_weight: float
    ) -> None:
        self._directions, self._weight = unit_rows(vectors), title_weight
        self._titles = catalogue.titles if catalogue and title_weight else None

    def scores(self, batch: Batch) -> Scores:
        recent = batch.events.recent
        own = unit_rows(recent @ self._directions) * np.float32(1 - self._weight)
        scores = PoolScores.of_vectors(batch, own, self._directions)
        if self._titles is not None:
            words = recent @ self._titles
            scale = self._weight / np.sqrt(words.power(2).sum(axis=1) + 1e-12)
            cosines = (words @ self._titles[batch.eligible.pool].T).toarray() * scale[:, None]
            scores.values.add_(torch.from_numpy(cosines).to(batch.device))
        return scores

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return closest_entries(batch.events.recent[rows], self._directions[items], self._directions)
