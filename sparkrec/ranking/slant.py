"""What raises or lowers an item for some users of a batch, and not for the others."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.products import best_products
from sparkrec.kernels.sparse import look_up
from sparkrec.ranking.rulebook import Rulebook
from sparkrec.ranking.scores import Batch

RAISED = 40  # how many of the items that a user's own boosts raise join their candidates


@dataclass(frozen=True)
class Slant:
    rules: Rulebook
    segments: np.ndarray  # int[users]
    demoted: csr_array | None  # [users, items]: logarithms of factors

    def take(self, rows: np.ndarray) -> "Slant":
        demoted = None if self.demoted is None else self.demoted[rows]
        return replace(self, segments=self.segments[rows], demoted=demoted)

    def factors(self, items: np.ndarray) -> np.ndarray:
        """For each user's candidates."""
        factors = self.rules.personal(self.segments, items)
        if self.demoted is None:
            return factors
        rows = np.arange(len(items))[:, None]
        return factors * np.exp(look_up(self.demoted, rows, items.clip(0)))

    def raised(self, batch: Batch) -> np.ndarray:
        """int[users, n]: the most boosted, and of those the first in the order of the fallback."""
        segments, of_user = np.unique(self.segments, return_inverse=True)
        boosts, classes = self.rules.boosts(segments)
        if not boosts.nnz:
            return np.empty((len(of_user), 0), np.int32)
        ordered, size = batch.eligible.fallback, len(classes)
        worth = np.linspace(1.1, 1, len(ordered)), (classes[ordered], ordered)
        members, nothing = (
            csr_array(worth, (boosts.shape[1], size)),
            csr_array((len(segments), size)),
        )
        items = best_products(boosts, members, RAISED, nothing, np.ones(size))[0][of_user]
        blocked = look_up(batch.blocked, np.arange(len(items))[:, None], items.clip(0))
        return np.where(blocked != 0, -1, items)
