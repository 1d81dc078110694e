"""Taste: a truncated SVD of the normalised matrix of users by (items, trustees).

Random vectors are propagated to and fro until only the strongest directions remain.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.snapshot import Snapshot
from sparkrec.data.trust import TrustBlock
from sparkrec.kernels.ids import random_signs
from sparkrec.kernels.linear_algebra import gram, orthonormaliser
from sparkrec.kernels.sparse import column_counts, scaled
from sparkrec.ranking.scores import Batch, Features, Scores, familiar_log
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import BY_TASTE, ModelSpec, SourceConfig
from sparkrec.ranking.users import Users
from sparkrec.ranking.vectors import ItemVectors, VectorScores

ROUNDS = 4
DAMPING = 20  # added to each degree; without it, rare items take over the strongest directions
TRUST_WEIGHT = 0.7


@dataclass(frozen=True)
class Directions:
    """Orthonormal over items and trustees together."""

    items: np.ndarray
    trustees: Blocks[np.ndarray]  # a row for every user of the block
    strength: np.ndarray  # squared singular values


class SVD(Source):
    """A user's vector is worked out from their events whenever it is needed, so it is current."""

    NAME = "svd"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        return SourceConfig(BY_TASTE, 50, 1.0) if spec.lasting else None

    @classmethod
    def learn(cls, data: Dataset, spec: ModelSpec) -> State:
        item_scale = 1 / np.sqrt(data.counts + DAMPING)
        fans = data.trust.to_trustees(lambda trust: column_counts(trust.strengths))
        fan_scale = fans.map(
            lambda n: np.sign(n) * TRUST_WEIGHT / np.sqrt(TRUST_WEIGHT * n + DAMPING)
        )

        def normalise(own: Interactions, trust: TrustBlock, theirs: np.ndarray) -> tuple:
            scale = _user_scale(own.interest, np.diff(trust.strengths.indptr))
            return scaled(own.interest, scale, item_scale), scaled(trust.strengths, scale, theirs)

        both = data.events.map(normalise, data.trust.blocks, data.trust.from_trustees(fan_scale))
        found = _strongest_directions(data, both, spec.dimensions)
        # Undoing the items' normalisation gives popular items their due.
        items = {"vectors": found.items / item_scale[:, None], "scale": item_scale[:, None] ** 2}
        trustees = found.trustees.map(lambda own, scale: own * scale[:, None], fan_scale)
        return State(items, {"trustees": trustees} if data.trust.edge_count else {})

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        def add_up(trust: TrustBlock, theirs: np.ndarray) -> np.ndarray:
            count = np.diff(trust.strengths.indptr).astype(np.float32)
            return np.column_stack([trust.strengths @ theirs, count])

        cells = ItemVectors.file(learned.items["vectors"], data.counts)
        if "trustees" not in learned.users:
            return State(cells)
        theirs = data.trust.from_trustees(learned.users["trustees"])
        return State(cells, {"from_trust": data.trust.blocks.map(add_up, theirs)})

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        super().__init__(spec, tables, now)
        self.item_vectors, self._items = tables["vectors"], ItemVectors(tables)
        self._typical = familiar_log(self._items.lengths[-1] * np.sqrt(self._items.scale), 1e-3)

    def user_vectors(self, users: Users) -> np.ndarray:
        interest, trust = users.events.interest, self.rows_of(users, "from_trust")
        own = self._items.of_users(interest)
        if self.spec.has_dislikes:  # for anyone with likes too, the ranker weighs them
            own -= self._items.of_users(users.events.dislikes) * ~own.any(axis=1, keepdims=True)
        if trust is None:
            return own * _user_scale(interest, 0)[:, None]
        return (own + trust[:, :-1]) * _user_scale(interest, trust[:, -1])[:, None]

    def scores(self, batch: Batch) -> Scores:
        return VectorScores(batch, self.user_vectors(batch.users), self._items)

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        return {"item.length": self._typical[items]}

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._items.because_of(batch.events.interest[rows], items)


def _user_scale(interest: csr_array, trustees: np.ndarray | int) -> np.ndarray:
    return (np.diff(interest.indptr) + TRUST_WEIGHT * trustees + DAMPING).astype("f4") ** -0.5


def _strongest_directions(data: Dataset, matrices: Blocks[tuple], wanted: int) -> Directions:
    def there_and_back(now: Directions) -> Directions:
        # Subtracting half the weakest strength found so far makes the rounds converge faster.
        before, shift = now.items, np.float32(now.strength[-1] / 2)
        users = matrices.map(
            lambda both, theirs: both[0] @ before + both[1] @ theirs,
            data.trust.from_trustees(now.trustees),
        )
        trustees = data.trust.to_trustees(lambda _, both, own: both[1].T @ own, matrices, users)
        trustees = trustees.map(lambda new, old: new - shift * old, now.trustees)
        items, trustee_gram = matrices.sum(
            lambda both, own, as_trustee: [both[0].T @ own, gram(as_trustee)], users, trustees
        )
        items -= shift * before
        basis, lengths = orthonormaliser(gram(items) + trustee_gram)
        return Directions(items @ basis, trustees.map(lambda own: own @ basis), lengths + shift)

    size = np.float32(1 / np.sqrt(len(data.items)))
    now = Directions(
        items=random_signs(data.item_hashes, wanted) * size,
        trustees=data.events.map(lambda events: random_signs(events.hashes, wanted) * size),
        strength=np.zeros(wanted),
    )
    for _ in range(ROUNDS):
        now = there_and_back(now)
    return now
