"""What may be listed: the business rules, as arrays over the catalogue."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import keep_entries

UNGROUPED = -1


@dataclass(frozen=True)
class Shelf:
    factor: np.ndarray  # float32[items]: 0 for an item that is never listed, else its boost
    pool: np.ndarray  # the items that dense sources score for every user
    reserve: np.ndarray  # every allowed item, in the order in which it fills a short list
    groups: np.ndarray | None = None  # int[items]; a list holds at most `cap` items of a group
    cap: int = 0

    @staticmethod
    def stock(
        popularity: np.ndarray,
        factor: np.ndarray,
        pool_size: int,
        groups: np.ndarray | None = None,
        cap: int = 0,
    ) -> "Shelf":
        allowed = np.flatnonzero(factor)
        ordered = allowed[np.argsort(-((popularity + 1) * factor)[allowed], kind="stable")]
        reserve = ordered
        if groups is not None:  # the groups take turns, so that a short prefix fills a list
            reserve = ordered[np.argsort(_place_in_group(groups[ordered]) // cap, kind="stable")]
        return Shelf(factor, ordered[:pool_size], reserve, groups, cap)

    def boosted(self, scores: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A factor above 1 raises a score, whatever its sign."""
        factor = np.maximum(self.factor[items], 1e-30)
        return scores * np.where(scores > 0, factor, 1 / factor)

    def within_caps(self, items: np.ndarray) -> np.ndarray:
        """bool[users, candidates]: which of each user's ordered candidates the cap lets through."""
        if self.groups is None:
            return np.ones(items.shape, bool)
        return _place_in_group(self.groups[items]) < self.cap

    def longest_lists(self, blocked: csr_array) -> np.ndarray:
        """How many items each user could be given at most."""
        blocked = keep_entries(blocked, self.factor[blocked.indices] > 0)
        if self.groups is None:
            return len(self.reserve) - np.diff(blocked.indptr)
        stocked = np.bincount(self.groups[self.reserve] + 1, minlength=1)
        limit = np.minimum(stocked, self.cap)
        limit[UNGROUPED + 1] = stocked[UNGROUPED + 1]
        entries = np.ones(blocked.nnz, int), self.groups[blocked.indices] + 1, blocked.indptr
        lost = csr_array(entries, shape=(blocked.shape[0], len(stocked)))
        lost.sum_duplicates()
        lost.data = np.maximum(0, limit[lost.indices] - (stocked[lost.indices] - lost.data))
        return limit.sum() - lost.sum(axis=1)


def _place_in_group(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries along the last axis are in the same group."""
    order = np.argsort(groups, axis=-1, kind="stable")
    ordered = np.take_along_axis(groups, order, -1)
    positions = np.arange(groups.shape[-1])
    starts = np.where(np.diff(ordered, prepend=UNGROUPED - 1) != 0, positions, 0)
    places = np.empty_like(order)
    np.put_along_axis(places, order, positions - np.maximum.accumulate(starts, axis=-1), -1)
    return np.where(groups == UNGROUPED, 0, places)
