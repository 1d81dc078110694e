"""Whether the user would rate an item highly. It proposes nothing, and informs the ranker."""

from dataclasses import dataclass

import numpy as np

from sparkrec.lists.scores import Batch, OpinionScores
from sparkrec.lists.sources import Role


@dataclass(frozen=True)
class Opinion:
    vectors: np.ndarray  # [items, dimensions]; the users' are [users, dimensions]
    role: Role = Role("predicted_rating", candidates=0, blend=0.5)

    def scores(self, users: np.ndarray, batch: Batch) -> OpinionScores:
        return OpinionScores(
            batch, lambda rows, items: np.vecdot(users[rows, None], self.vectors[items])
        )

    def because_of(self, users: np.ndarray, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.full(len(rows), -1)
