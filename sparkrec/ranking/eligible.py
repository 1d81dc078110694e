"""What one kind of list may hold, as arrays over the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import keep_entries
from sparkrec.ranking.caps import GroupCap, within_caps

POOL_SHARE, SMALLEST_POOL, LARGEST_POOL = 0.97, 300, 4096


@dataclass(frozen=True)
class EligibleItems:
    factor: np.ndarray  # float32[items]: 0 for an item that is never listed, else its boost
    pool: np.ndarray  # the items that dense sources score for every user
    fallback: np.ndarray  # every allowed item, in the order in which it fills a short list
    caps: Sequence[GroupCap] = ()

    @staticmethod
    def of(
        popularity: np.ndarray, factor: np.ndarray, pool_size: int, caps: Sequence[GroupCap] = ()
    ) -> "EligibleItems":
        allowed = np.flatnonzero(factor)
        worth = (popularity[allowed] + 1) * factor[allowed]
        fallback = ordered = allowed[np.argsort(-worth, kind="stable")]
        if caps:  # the groups take turns, so that a short prefix fills a list
            turns = np.min([cap.turns(ordered) for cap in caps], axis=0)
            fallback = ordered[np.argsort(turns, kind="stable")]
        return EligibleItems(factor, ordered[:pool_size], fallback, caps)

    def boosted(self, scores: np.ndarray, items: np.ndarray) -> np.ndarray:
        return boosted(scores, self.factor[items])

    def longest_lists(self, blocked: csr_array) -> np.ndarray:
        """How many items each user could be given at most. Several caps may allow fewer."""
        blocked = keep_entries(blocked, self.factor[blocked.indices] > 0)
        capped = (cap.longest_lists(self.fallback, blocked) for cap in self.caps)
        return np.min([len(self.fallback) - np.diff(blocked.indptr), *capped], axis=0)

    def has_room(self, listed: np.ndarray, blocked: np.ndarray) -> bool:
        """Whether the caps would let any further item join one user's list."""
        others = self.fallback[~np.isin(self.fallback, np.append(listed, blocked), kind="table")]
        kept = within_caps(self.caps, np.append(listed, others)[None])
        return bool(kept.sum() > len(listed))


def boosted(scores: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """A factor above 1 raises a score, whatever its sign."""
    factor = np.maximum(factor, 1e-30)
    return scores * np.where(scores > 0, factor, 1 / factor)


def pool_size(popularity: np.ndarray, lasting: bool) -> int:
    """Of items that do not last, only the few that take nearly all of the attention."""
    totals = np.sort(popularity)[::-1].cumsum(dtype=np.float64)
    needed = int(np.searchsorted(totals, POOL_SHARE * totals[-1])) + 1
    return LARGEST_POOL if lasting else min(max(needed, SMALLEST_POOL), LARGEST_POOL)
