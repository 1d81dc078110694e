"""What everyone likes, or has liked lately."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.lists.scores import Batch, CommonScores
from sparkrec.lists.sources import Built, Role

POPULAR = Role("popular", candidates=20, blend=0.3, scores_all=True)
TRENDING = Role("trending", candidates=20, blend=0.3, scores_all=True)


@dataclass(frozen=True)
class Popularity:
    totals: np.ndarray  # [items]
    order: np.ndarray
    role: Role
    signals: Sequence[np.ndarray] | np.ndarray = ()

    @staticmethod
    def of(totals: np.ndarray, role: Role, signals: np.ndarray | tuple = ()) -> "Popularity":
        return Popularity(totals, np.argsort(-totals, kind="stable"), role, signals)

    def scores(self, users: object, batch: Batch) -> CommonScores:
        return CommonScores(batch, self.totals, self.order, self.signals)

    def because_of(self, users: object, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.full(len(rows), -1)


def build_popularity(votes: Blocks[csr_array], role: Role) -> Built:
    """Add up a [users, items] matrix of votes."""
    (totals,) = votes.sum(lambda own: [own.sum(axis=0, dtype=np.float64)])
    return Popularity.of(np.maximum(totals, 0).astype(np.float32), role), votes.map(lambda _: None)
