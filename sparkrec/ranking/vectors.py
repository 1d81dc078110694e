"""The scores of a truncated SVD, in which a user is a weighted sum of their items' vectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.kernels.cells import Cells
from sparkrec.kernels.linear_algebra import all_dots, closest_entries, lengths_of
from sparkrec.kernels.products import best_products, dots_at_depths
from sparkrec.kernels.sparse import Matrix, keep_entries, scaled
from sparkrec.ranking.eligible import EligibleItems
from sparkrec.ranking.scores import Batch, Features, PoolScores, Signals

FEWEST_USERS = 3  # with fewer, an item's vector is noise, and only item kNN can place it


class ItemVectors:
    """With the strongest directions first. A few of them give a broad taste, and all a fine one."""

    def __init__(self, tables: Mapping[str, Any]) -> None:
        """From a source's `vectors` and `scale`, and what `file` made of them."""
        self.vectors, self.scale = tables["vectors"], tables["scale"][:, 0]
        self.cells = Cells(tables["centres"], tables["members"])
        width = self.vectors.shape[1]
        self.depths = {"broad": width // 16 + 1, "middle": width // 4 + 1, "score": width}
        self.identity = sparse.eye_array(len(self.vectors), dtype=np.float32, format="csr")
        self._pool: _Pool | None = None

    @staticmethod
    def file(vectors: np.ndarray, counts: np.ndarray) -> dict[str, Matrix]:
        cells = Cells.of(vectors, np.flatnonzero(counts >= FEWEST_USERS))
        return {"centres": cells.centres, "members": cells.members}

    @cached_property
    def lengths(self) -> list[np.ndarray]:
        return [lengths_of(self.vectors[:, :depth]) + 1e-9 for depth in self.depths.values()]

    def of_users(self, view: csr_array) -> np.ndarray:
        return scaled(view, 1.0, self.scale) @ self.vectors

    def because_of(self, view: csr_array, items: np.ndarray) -> np.ndarray:
        return closest_entries(scaled(view, 1.0, self.scale), self.vectors[items], self.vectors)

    def pool(self, eligible: EligibleItems) -> "_Pool":
        """It is kept, as batch after batch asks for the same one."""
        pool = self._pool
        if pool is None or pool.eligible is not eligible:
            is_beyond = eligible.factor > 0
            is_beyond[eligible.pool] = False
            pool = self._pool = _Pool(eligible, self.vectors[eligible.pool], is_beyond)
        return pool


@dataclass(frozen=True)
class _Pool:
    eligible: EligibleItems
    vectors: np.ndarray
    is_beyond: np.ndarray  # bool[items]: allowed, and not in the pool


@dataclass(frozen=True)
class VectorScores:
    """Dot products, with all of the pool and with the other items of a user's nearest cells."""

    batch: Batch
    users: np.ndarray
    items: ItemVectors
    others: Features = field(default_factory=dict)  # more vectors for the users, by name

    def best(self, count: int) -> np.ndarray:
        batch, vectors, pool = self.batch, self.items.vectors, self.items.pool(self.batch.eligible)
        found = PoolScores(batch, all_dots(self.users, pool.vectors, batch.device)).best(count)
        if not pool.is_beyond.any():
            return found
        near = self.items.cells.near(self.users, batch.device)
        found = np.hstack([found, np.where(pool.is_beyond[near], near, -1)], dtype=np.int32)
        dots = dots_at_depths(self.users, vectors, found, [vectors.shape[1]]).ravel()
        entries = dots, found.ravel(), np.arange(len(found) + 1) * found.shape[1]
        scores = keep_entries(csr_array(entries, (len(found), len(vectors))), dots > 0)
        return best_products(
            scores, self.items.identity, count, batch.blocked, batch.eligible.factor
        )[0]

    def at(self, items: np.ndarray) -> Signals:
        found, depths = Signals({}, {}), self.items.depths
        for prefix, users in [("", self.users), *((f"{n}.", u) for n, u in self.others.items())]:
            dots = dots_at_depths(users, self.items.vectors, items, list(depths.values()))
            found.scores[f"{prefix}score"] = dots[-1]
            for (name, depth), each, lengths in zip(
                depths.items(), dots, self.items.lengths, strict=True
            ):
                own = lengths_of(users[:, :depth])[:, None] + 1e-9
                found.details[f"{prefix}{name}.cosine"] = each / (own * lengths[items])
                if name != "score":
                    best = np.abs(each).max(axis=1, keepdims=True) + 1e-12
                    found.details[f"{prefix}{name}"] = each / best
        return found
