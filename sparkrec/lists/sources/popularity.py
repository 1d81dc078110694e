"""What everyone likes, or has liked lately."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.graph.blocks import Blocks
from sparkrec.lists.scores import Batch, CommonScores
from sparkrec.lists.sources import Built, Role

POPULAR = Role("popular", candidates=20, blend=0.3, personal=False)
TRENDING = Role("trending", candidates=20, blend=0.3, personal=False)


@dataclass(frozen=True)
class Popularity:
    totals: np.ndarray  # [items]
    order: np.ndarray
    role: Role

    def scores(self, users: None, batch: Batch) -> CommonScores:
        return CommonScores(batch, self.totals, self.order)

    def because_of(self, users: None, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.full(len(rows), -1)


def build_popularity(votes: Blocks[csr_array], role: Role) -> Built:
    """Add up a [users, items] matrix of votes."""
    (totals,) = votes.sum(lambda own: [own.sum(axis=0, dtype=np.float64)])
    totals = np.maximum(totals, 0).astype(np.float32)
    return Popularity(totals, np.argsort(-totals, kind="stable"), role), votes.map(lambda _: None)
