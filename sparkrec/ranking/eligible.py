"""What may be listed: the business rules, as arrays over the catalogue."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparkrec.kernels.ids import Ids
from sparkrec.kernels.sparse import keep_entries

if TYPE_CHECKING:
    from sparkrec.ranking.rules import RuleResults

UNGROUPED = -1
POOL_SHARE, SMALLEST_POOL, LARGEST_POOL = 0.97, 300, 4096


@dataclass(frozen=True)
class EligibleItems:
    factor: np.ndarray  # float32[items]: 0 for an item that is never listed, else its boost
    pool: np.ndarray  # the items that dense sources score for every user
    fallback: np.ndarray  # every allowed item, in the order in which it fills a short list
    groups: np.ndarray | None = None  # int[items]; a list holds at most `cap` items of a group
    cap: int = 0

    @staticmethod
    def of(
        popularity: np.ndarray,
        factor: np.ndarray,
        pool_size: int,
        groups: np.ndarray | None = None,
        cap: int = 0,
    ) -> "EligibleItems":
        allowed = np.flatnonzero(factor)
        ordered = allowed[np.argsort(-((popularity + 1) * factor)[allowed], kind="stable")]
        fallback = ordered
        if groups is not None:  # the groups take turns, so that a short prefix fills a list
            fallback = ordered[np.argsort(_place_in_group(groups[ordered]) // cap, kind="stable")]
        return EligibleItems(factor, ordered[:pool_size], fallback, groups, cap)

    @staticmethod
    def by_rules(
        items: Ids, popularity: np.ndarray, rules: "RuleResults | None", pool_size: int, cap: int
    ) -> "EligibleItems":
        factor, groups = np.full(len(items), rules is None, np.float32), None
        if rules:
            numbers = items.number(rules.items)
            factor[numbers] = rules.factors
            if rules.groups is not None:
                groups = np.full(len(items), UNGROUPED)
                groups[numbers] = pc.dictionary_encode(rules.groups).indices.fill_null(UNGROUPED)
        factor[items.unknown] = 0
        return EligibleItems.of(popularity, factor, pool_size, groups, cap)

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
            return len(self.fallback) - np.diff(blocked.indptr)
        stocked = np.bincount(self.groups[self.fallback] + 1, minlength=1)
        limit = np.minimum(stocked, self.cap)
        limit[UNGROUPED + 1] = stocked[UNGROUPED + 1]
        entries = np.ones(blocked.nnz, int), self.groups[blocked.indices] + 1, blocked.indptr
        lost = csr_array(entries, shape=(blocked.shape[0], len(stocked)))
        lost.sum_duplicates()
        lost.data = np.maximum(0, limit[lost.indices] - (stocked[lost.indices] - lost.data))
        return limit.sum() - lost.sum(axis=1)


def pool_size(popularity: np.ndarray, lasting: bool) -> int:
    """Of items that do not last, only the few that take nearly all of the attention."""
    totals = np.sort(popularity)[::-1].cumsum(dtype=np.float64)
    needed = int(np.searchsorted(totals, POOL_SHARE * totals[-1])) + 1
    return LARGEST_POOL if lasting else min(max(needed, SMALLEST_POOL), LARGEST_POOL)


def _place_in_group(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries along the last axis are in the same group."""
    order = np.argsort(groups, axis=-1, kind="stable")
    ordered = np.take_along_axis(groups, order, -1)
    positions = np.arange(groups.shape[-1])
    starts = np.where(np.diff(ordered, prepend=UNGROUPED - 1) != 0, positions, 0)
    places = np.empty_like(order)
    np.put_along_axis(places, order, positions - np.maximum.accumulate(starts, axis=-1), -1)
    return np.where(groups == UNGROUPED, 0, places)
