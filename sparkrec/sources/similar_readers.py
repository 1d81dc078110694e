"""Of the hot items, what the people who once read the user's items are reading now."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.snapshot import Snapshot, fading
from sparkrec.kernels.sparse import highest
from sparkrec.ranking.affinity import KNOWN_ITEMS, Affinity, by_row, places_among
from sparkrec.ranking.scores import Batch, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig

HOT_ITEMS = 64
NEWEST_VOTES = 40_000
PRIOR = 10  # votes


class SimilarReaders(Source):
    NAME = "similar_readers"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        quota = (8, 0.1) if spec.next_event else (8, 0.5)
        reason = Reason(cls.NAME, "read now by people like them", "read now by readers of {}")
        return SourceConfig(reason, *quota, scores_all=True) if "clicks" in spec.inputs else None

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        hot, size = np.sort(highest(now.trend, HOT_ITEMS)), len(now.counts)
        row_of = places_among(highest(now.popularity, KNOWN_ITEMS), size)
        columns = places_among(hot, size)[now.items]
        votes = np.flatnonzero(columns < len(hot))[:NEWEST_VOTES]
        readers, rows = np.unique(now.sample.user[now.recent[votes]], return_inverse=True)
        entries = fading(now.ages[votes], 1), (rows, columns[votes])
        reading = csr_array(entries, shape=(len(readers), len(hot))).toarray()
        counts = by_row(now.histories(readers, 20).broad, row_of).T @ reading
        counts[row_of[hot], np.arange(len(hot))] = counts[-1] = 0
        usual = np.ones(size, np.float32)
        usual[hot] = (reading.sum(axis=0) + 1e-3) / (reading.sum() + 1)
        table = (counts + PRIOR * usual[hot]) / (counts.sum(axis=1, keepdims=True) + PRIOR)
        self._affinity = Affinity(hot, row_of, table, usual)

    def scores(self, batch: Batch) -> Scores:
        return self._affinity.scores(batch)

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._affinity.because_of(batch.events.broad[rows], items)
