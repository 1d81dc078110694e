"""New items whose titles are like those of the user's latest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkrec.data.snapshot import Snapshot
from sparkrec.kernels.sparse import highest
from sparkrec.ranking.affinity import KNOWN_ITEMS, Affinity, places_among
from sparkrec.ranking.scores import Batch, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig

FRESH_ITEMS = 256


class SimilarTitle(Source):
    NAME = "similar_title"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        quota = (6, 0.3) if spec.next_event else (8, 0.7)
        reason = Reason(cls.NAME, "new, with a title like their latest", "new, and like {}")
        return SourceConfig(reason, *quota) if spec.published else None

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        assert now.catalogue
        titles, size = now.catalogue.titles, len(now.counts)
        known = highest(now.popularity, KNOWN_ITEMS)
        newest = np.sort(highest(now.freshness, FRESH_ITEMS))
        cosines = (titles[np.append(known, size - 1)] @ titles[newest].T).toarray()
        # Divided by this, a cosine says both how close an item is and how new.
        usual = 1 / (now.freshness + np.float32(1e-3))
        self._affinity = Affinity(newest, places_among(known, size), cosines, usual)

    def scores(self, batch: Batch) -> Scores:
        return self._affinity.scores(batch)

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._affinity.because_of(batch.events.broad[rows], items)
