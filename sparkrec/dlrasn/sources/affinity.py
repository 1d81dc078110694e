"""How well a short list of current items suits the kind of thing that a user reads."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.dlrasn.histories import Histories
from sparkrec.dlrasn.panel import Moment
from sparkrec.dlrasn.sources.common import fading
from sparkrec.kernels.sparse import entry_rows, highest, with_values
from sparkrec.lists.scores import Batch, PoolScores
from sparkrec.lists.sources import Role, strongest_entries

HOT_ITEMS, FRESH_ITEMS = 64, 256
KNOWN_ITEMS = 16_384
AUDIENCE_READS = 40_000  # the newest
PRIOR = 10  # reads


@dataclass(frozen=True)
class Affinity:
    current: np.ndarray  # item numbers, ascending
    row_of: np.ndarray  # int[items]: a row of `table`, whose last stands for all the other items
    table: np.ndarray  # float32[known items + 1, current]
    usual: np.ndarray  # float32[items]: the score for nobody in particular
    role: Role

    def scores(self, users: Histories, batch: Batch) -> PoolScores:
        own = _by_row(users.broad(batch.users), self.row_of)
        allowed = batch.shelf.factor[self.current] > 0
        values = (own @ self.table)[:, allowed] / (own.sum(axis=1)[:, None] + 1e-9)
        return PoolScores(
            replace(batch, shelf=replace(batch.shelf, pool=self.current[allowed])),
            torch.from_numpy(values),
            signals=lambda items, scores: [scores / self.usual[items]],
        )

    def because_of(self, users: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        own = users.broad(rows)
        columns = np.searchsorted(self.current, items)[entry_rows(own)]
        gain = self.table[self.row_of[own.indices], columns] - self.table[-1, columns]
        return strongest_entries(with_values(own, own.data * gain))


def audience(moment: Moment, hotness: np.ndarray, known: np.ndarray, role: Role) -> Affinity:
    """Of the hot items, what the people who once read each known item are reading now."""
    hot, size = np.sort(highest(hotness, HOT_ITEMS)), len(hotness)
    row_of, column_of = _places(known, size), _places(hot, size)
    reads = np.flatnonzero(column_of[moment.items] < len(hot))[:AUDIENCE_READS]
    readers, rows = np.unique(moment.panel.user[moment.reads[reads]], return_inverse=True)
    entries = fading(moment.ages[reads], 1), (rows, column_of[moment.items[reads]])
    reading = csr_array(entries, shape=(len(readers), len(hot))).toarray()
    counts = _by_row(moment.histories.broad(readers), row_of).T @ reading
    counts[row_of[hot], np.arange(len(hot))] = counts[-1] = 0
    usual = np.ones(size, np.float32)
    usual[hot] = (reading.sum(axis=0) + 1e-3) / (reading.sum() + 1)
    table = (counts + PRIOR * usual[hot]) / (counts.sum(axis=1, keepdims=True) + PRIOR)
    return Affinity(hot, row_of, table, usual, role)


def by_title(titles: csr_array, freshness: np.ndarray, known: np.ndarray, role: Role) -> Affinity:
    """The cosines between the titles of the freshest articles and of the known items."""
    newest = np.sort(highest(freshness, FRESH_ITEMS))
    cosines = (titles[np.append(known, len(freshness) - 1)] @ titles[newest].T).toarray()
    # Divided by this, a cosine says both how close an article is and how new.
    usual = 1 / (freshness + np.float32(1e-3))
    return Affinity(newest, _places(known, len(freshness)), cosines, usual, role)


def _places(chosen: np.ndarray, size: int) -> np.ndarray:
    """Each item's place among the `chosen`, or else their number."""
    places = np.full(size, len(chosen), np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def _by_row(own: csr_array, row_of: np.ndarray) -> csr_array:
    shape = own.shape[0], int(row_of[-1]) + 1  # the unknown item is never among the known
    return csr_array((own.data, row_of[own.indices], own.indptr), shape=shape)
