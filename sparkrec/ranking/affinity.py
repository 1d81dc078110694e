"""How well a short list of current items suits the kind of thing that a user has been after."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import entry_rows, strongest_entries, with_values
from sparkrec.ranking.scores import Batch, PoolScores

KNOWN_ITEMS = 16_384  # the most popular, which are all that a user is described by


@dataclass(frozen=True)
class Affinity:
    current: np.ndarray  # item numbers, ascending
    row_of: np.ndarray  # int[items]: a row of `table`, whose last stands for all the other items
    table: np.ndarray  # float32[known items + 1, current]
    usual: np.ndarray  # float32[items]: the score for nobody in particular

    def scores(self, batch: Batch) -> PoolScores:
        own = by_row(batch.events.broad, self.row_of)
        allowed = batch.eligible.factor[self.current] > 0
        values = (own @ self.table)[:, allowed] / (own.sum(axis=1)[:, None] + 1e-9)
        return PoolScores(
            replace(batch, eligible=replace(batch.eligible, pool=self.current[allowed])),
            torch.from_numpy(values),
            signals=lambda items, scores: {"lift": scores / self.usual[items]},
        )

    def because_of(self, own: csr_array, items: np.ndarray) -> np.ndarray:
        columns = np.searchsorted(self.current, items)[entry_rows(own)]
        gain = self.table[self.row_of[own.indices], columns] - self.table[-1, columns]
        return strongest_entries(with_values(own, own.data * gain))


def places_among(chosen: np.ndarray, size: int) -> np.ndarray:
    """Each item's place among the `chosen`, or else their number."""
    places = np.full(size, len(chosen), np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def by_row(own: csr_array, row_of: np.ndarray) -> csr_array:
    shape = own.shape[0], int(row_of[-1]) + 1  # the unknown item is never among the known
    return csr_array((own.data, row_of[own.indices], own.indptr), shape=shape)
