"""Taste vectors: random vectors, propagated over items and trustees until only the strongest
directions remain. That is a truncated SVD of the users x (items, trustees) matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.graph.user_blocks import UserBlock
from sparkrec.kernels.ids import random_signs
from sparkrec.kernels.linear_algebra import all_dots, dots_at, gram, orthonormaliser
from sparkrec.kernels.sparse import scaled, with_values
from sparkrec.lists.scores import Batch, PoolScores
from sparkrec.lists.sources import Evidence, Role, strongest_entries

ROUNDS = 5
NODES_PER_DIRECTION = 16
DAMPING = 20  # added to each degree; without it, rare items take over the strongest directions
TRUST_WEIGHT = 0.7


@dataclass(frozen=True)
class TasteOfUsers:
    vectors: np.ndarray  # [users, dimensions]
    weights: csr_array  # [users, items]: the part of `vectors` that is `weights @ item vectors`


@dataclass(frozen=True)
class Taste:
    vectors: np.ndarray  # [items, dimensions]
    lengths: np.ndarray
    role: Role = Role("similar_taste", candidates=40, blend=1.0)

    def scores(self, users: TasteOfUsers, batch: Batch) -> PoolScores:
        own, pool = users.vectors[batch.users], self.vectors[batch.shelf.pool]
        values = all_dots(own, pool, batch.device)

        def elsewhere(rows: np.ndarray, items: np.ndarray) -> np.ndarray:
            return np.vecdot(own[rows], self.vectors[items])

        def signals(items: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
            cosine = scores / (_lengths(own)[:, None] * self.lengths[items] + 1e-12)
            broad = own.shape[1] // 5 + 1  # the strongest directions alone give the broad taste
            return [cosine, np.vecdot(own[:, None, :broad], self.vectors[items, :broad])]

        return PoolScores(batch, values, elsewhere, signals)

    def because_of(self, users: TasteOfUsers, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        own = users.weights[rows]
        closeness = dots_at(own, self.vectors[items], self.vectors)
        return strongest_entries(with_values(own, own.data * closeness))


@dataclass(frozen=True)
class Directions:
    """Orthonormal over items and trustees together."""

    items: np.ndarray
    trustees: Blocks[np.ndarray]  # a row for every user of the block
    strength: np.ndarray  # squared singular values


def supported_dimensions(wanted: int, users: int, items: int) -> int:
    """With nearly as many directions as items, the vectors would merely repeat the ratings."""
    return min(wanted, max(4, min(users, items) // NODES_PER_DIRECTION))


def build_taste(
    evidence: Evidence, dimensions: int, seed: int
) -> tuple[Taste, Blocks[TasteOfUsers]]:
    graph = evidence.graph
    item_scale = 1 / np.sqrt(evidence.counts + DAMPING)
    trusted_by = graph.to_trustees(
        lambda block: np.bincount(block.trusts.indices, None, block.trusts.shape[1])
    )

    def normalise(block: UserBlock, interest: csr_array, fans: np.ndarray) -> tuple:
        trusts = with_values(block.trusts, block.trust_strengths * np.float32(TRUST_WEIGHT))
        degrees = np.diff(interest.indptr) + TRUST_WEIGHT * np.diff(trusts.indptr)
        user_scale = 1 / np.sqrt(degrees + DAMPING)
        trustee_scale = 1 / np.sqrt(TRUST_WEIGHT * fans + DAMPING)
        return scaled(interest, user_scale, item_scale), scaled(trusts, user_scale, trustee_scale)

    matrices = graph.blocks.map(normalise, evidence.interest, graph.from_trustees(trusted_by))

    def to_users(now: Directions) -> Blocks[np.ndarray]:
        items = now.items
        return matrices.map(
            lambda both, theirs: both[0] @ items + both[1] @ theirs,
            graph.from_trustees(now.trustees),
        )

    def there_and_back(now: Directions) -> Directions:
        # Subtracting half the weakest strength found so far makes the rounds converge faster.
        users, shift = to_users(now), np.float32(now.strength[-1] / 2)
        trustees = graph.to_trustees(lambda _, both, own: both[1].T @ own, matrices, users)
        trustees = trustees.map(lambda new, old: new - shift * old, now.trustees)
        items, trustee_gram = matrices.sum(
            lambda both, own, as_trustee: [both[0].T @ own, gram(as_trustee)], users, trustees
        )
        items -= shift * now.items
        basis, lengths = orthonormaliser(gram(items) + trustee_gram)
        return Directions(items @ basis, trustees.map(lambda own: own @ basis), lengths + shift)

    size = np.float32(1 / np.sqrt(len(item_scale)))
    now = Directions(
        items=random_signs(graph.item_hashes, dimensions) * size,
        trustees=graph.blocks.map(lambda b: random_signs(b.users.hashes(seed), dimensions) * size),
        strength=np.zeros(dimensions),
    )
    for _ in range(ROUNDS):
        now = there_and_back(now)
    # Undoing the items' normalisation gives popular items their due.
    vectors = now.items / item_scale[:, None]
    return Taste(vectors, _lengths(vectors)), matrices.map(
        lambda both, own: TasteOfUsers(own, scaled(both[0], 1.0, item_scale)), to_users(now)
    )


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))
