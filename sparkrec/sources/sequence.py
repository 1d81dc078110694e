"""What people choose soon after the user's latest items, and soon before, in any session."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.snapshot import Snapshot
from sparkrec.kernels.ids import random_signs
from sparkrec.kernels.linear_algebra import gram, orthonormaliser
from sparkrec.kernels.sparse import prune, row_ranges, scaled, stack_rows, strongest_terms
from sparkrec.ranking.scores import Batch, ProductScores, Scores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import BY_TASTE, ModelSpec, SourceConfig
from sparkrec.ranking.vectors import ItemVectors, VectorScores

NEXT, SOON = np.array([1, 0.25]), 0.8 ** np.arange(1, 11)  # the weight of each lag
NEIGHBOURS, DAMPING = 100, 5
FROM_POWER, TO_POWER = 0.75, 0.25
DIMENSIONS, ROUNDS = 128, 3


class Sequence(Source):
    NAME = "sequence"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        return SourceConfig(spec.by_sequence, 60, 1.0) if spec.next_event else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        ranges, degrees = row_ranges(len(data.items), data.events.count), data.counts + DAMPING

        def send(events: Interactions) -> list[list[csr_array]]:
            """Each block adds up the pairs from one range of items."""
            soon = _followers(events, SOON)
            counts = _followers(events, NEXT), soon, soon.T.tocsr()
            damped = [scaled(each, degrees**-FROM_POWER, degrees**-TO_POWER) for each in counts]
            return [[each[items] for each in damped] for items in ranges]

        def receive(messages: list[list[csr_array]]) -> list[csr_array]:
            return [prune(sum(rest, one), NEIGHBOURS) for one, *rest in zip(*messages, strict=True)]

        tables = zip(*data.events.exchange(send, receive).collect(), strict=True)
        names = "next", "soon", "before"
        return State({n: stack_rows(list(each)) for n, each in zip(names, tables, strict=True)})

    def scores(self, batch: Batch) -> Scores:
        views = {"lately": batch.events.lately, "last": batch.events.last}
        signals = {
            f"{table}.{name}": (view, self.tables[table])
            for table in ("next", "soon", "before")
            for name, view in views.items()
        }
        return ProductScores(batch, *signals.pop("soon.lately"), signals)

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return strongest_terms(batch.events.lately[rows], self.tables["soon"], items)


class SequenceSVD(Source):
    """The strongest directions of those counts, which reach pairs that nobody has chosen yet."""

    NAME = "sequence_svd"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        return SourceConfig(BY_TASTE, 40, 0.5) if spec.next_event else None

    @classmethod
    def learn(cls, data: Dataset, spec: ModelSpec) -> State:
        degrees = data.counts + DAMPING

        def near(events: Interactions) -> csr_array:
            soon = scaled(_followers(events, SOON), degrees**-0.5, degrees**-0.5)
            return soon + soon.T

        matrices = data.events.map(near)

        def step(vectors: np.ndarray) -> np.ndarray:
            return matrices.sum(lambda own: [own @ vectors])[0]

        vectors = random_signs(data.item_hashes, min(DIMENSIONS, spec.dimensions))
        for _ in range(ROUNDS):
            vectors = step(step(vectors))
            vectors = vectors @ orthonormaliser(gram(vectors))[0]
        scale = degrees[:, None] ** 0.25
        return State({"vectors": vectors * scale, "scale": scale**-2})

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        return State(ItemVectors.file(learned.items["vectors"], data.counts))

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        super().__init__(spec, tables, now)
        self._items = ItemVectors(tables)

    def scores(self, batch: Batch) -> Scores:
        lately, last = map(self._items.of_users, (batch.events.lately, batch.events.last))
        return VectorScores(batch, lately, self._items, {"last": last})

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._items.because_of(batch.events.lately[rows], items)


def _followers(events: Interactions, weights: np.ndarray) -> csr_array:
    """[items, items]: how often the second came within so many of a user's events of the first."""
    events = events.live.only(np.isfinite(events.live.ago))
    user, item, size = events.user, events.item, events.item_count
    firsts = [np.flatnonzero(user[lag:] == user[:-lag]) for lag in range(1, len(weights) + 1)]
    before = item[np.concatenate(firsts)]
    after = np.concatenate([item[lag:][each] for lag, each in enumerate(firsts, 1)])
    values = np.repeat(weights.astype(np.float32), list(map(len, firsts)))
    return csr_array((values, (before, after)), (size, size))
