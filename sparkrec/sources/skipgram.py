"""Skip-gram's vectors. A user is the weighted mean of their latest items' input vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.snapshot import Snapshot
from sparkrec.dlrasn.negatives import NegativeSampler
from sparkrec.dlrasn.transitions import count_transitions
from sparkrec.kernels.linear_algebra import closest_entries
from sparkrec.kernels.sparse import scaled
from sparkrec.ranking.scores import Batch, Features, PoolScores, Scores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import BY_TASTE, ModelSpec, SourceConfig
from sparkrec.ranking.users import Users

SHIFT = 20  # makes the log probabilities that matter positive, as sources' scores are


class SkipGram(Source):
    """How likely an item is to be chosen near the user's latest. Its `vectors`, each item's input
    and then its output, are learned by `dlrasn`, on the training workers."""

    NAME = "skipgram"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        quota = (15, 0.3) if spec.next_event else (6, 0.2)
        return SourceConfig(BY_TASTE, *quota, scores_all=True) if spec.skipgram else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        """An item that training never saw gets the mean of the items that are chosen around it."""
        if "vectors" not in learned.items:
            return State({"users": data.counts})
        vectors = learned.items["vectors"]
        known = np.count_nonzero(vectors, axis=1) > 0

        def add_up(events: Interactions) -> list[np.ndarray]:
            around = scaled(count_transitions(events)[0][~known].real, 1.0, known)
            return [around @ vectors, around.sum(axis=1)]

        totals, weights = data.events.sum(add_up)
        filled = vectors.copy()
        filled[~known] = totals / (weights[:, None] + 1e-9)
        return State({"users": data.counts, "vectors": filled})

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        """Negative sampling learns odds against the noise, so the noise is added back."""
        super().__init__(spec, tables, now)
        assert spec.skipgram
        self.item_vectors, outputs = np.hsplit(tables["vectors"], 2)
        noise = NegativeSampler.of(tables["users"], spec.skipgram.negatives, torch.device("cpu"))
        bias = (noise.log_chances(len(outputs)) + SHIFT).astype(np.float32)[:, None]
        self._inputs = np.hstack([self.item_vectors, np.ones_like(bias)])
        self._outputs = np.hstack([outputs, bias])

    def user_vectors(self, users: Users) -> np.ndarray:
        return self._contexts(users)[:, :-1]

    def scores(self, batch: Batch) -> Scores:
        def odds(items: np.ndarray, scores: np.ndarray) -> Features:
            return {"odds": np.exp(scores.clip(0, 2 * SHIFT) - SHIFT)}

        return PoolScores.of_vectors(batch, self._contexts(batch.users), self._outputs, odds)

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return closest_entries(batch.events.recent[rows], self._outputs[items], self._inputs)

    def _contexts(self, users: Users) -> np.ndarray:
        recent = users.events.recent
        return (recent @ self._inputs) / (recent.sum(axis=1)[:, None] + 1e-9)
