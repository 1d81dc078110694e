"""A model's own order as the only source: every item of the pool, scored for every user."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from sparkrec.kernels.sparse import row_batches
from sparkrec.lists.scores import Batch, PoolScores
from sparkrec.lists.sources import Role

PAIRS_AT_A_TIME = 1 << 16


@dataclass(frozen=True)
class ModelOrder:
    of_pairs: Callable[[np.ndarray, np.ndarray], np.ndarray]
    role: Role

    def scores(self, users: object, batch: Batch) -> PoolScores:
        pool = batch.shelf.pool
        some_users = row_batches(len(batch.users), PAIRS_AT_A_TIME // len(pool) + 1)
        grids = (np.broadcast_arrays(batch.users[part, None], pool) for part in some_users)
        values = np.concatenate(
            [self.of_pairs(rows.ravel(), items.ravel()) for rows, items in grids]
        )
        by_user = torch.from_numpy(values.reshape(-1, len(pool)))
        return PoolScores(
            batch,
            by_user,
            lambda rows, items: self.of_pairs(batch.users[rows], items),
            floor=-np.inf,
        )

    def because_of(self, users: object, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.full(len(rows), -1)
