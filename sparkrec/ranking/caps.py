"""Limits on how many items of one group, such as a brand, a list may hold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.compiling import compiled, fixed

UNGROUPED = -1


@dataclass(frozen=True)
class GroupCap:
    groups: np.ndarray  # int[items]
    limit: int

    def turns(self, ordered: np.ndarray) -> np.ndarray:
        """The place of each of these items once their groups take turns."""
        groups = self.groups[ordered]
        by_group = np.argsort(groups, kind="stable")
        earlier = np.empty_like(by_group)
        earlier[by_group] = np.arange(len(groups)) - np.searchsorted(*[groups[by_group]] * 2)
        rounds = np.where(groups == UNGROUPED, 0, earlier // self.limit)
        return np.argsort(np.argsort(rounds, kind="stable"))

    def longest_lists(self, allowed: np.ndarray, blocked: csr_array) -> np.ndarray:
        """For each user, whose `blocked` items are all among the `allowed`."""
        stocked = np.bincount(self.groups[allowed] + 1, minlength=1)
        limit = np.minimum(stocked, self.limit)
        limit[UNGROUPED + 1] = stocked[UNGROUPED + 1]
        entries = np.ones(blocked.nnz, int), self.groups[blocked.indices] + 1, blocked.indptr
        lost = csr_array(entries, shape=(blocked.shape[0], len(stocked)), copy=True)
        lost.sum_duplicates()
        lost.data = np.maximum(0, limit[lost.indices] - (stocked[lost.indices] - lost.data))
        return limit.sum() - lost.sum(axis=1)


def within_caps(caps: Sequence[GroupCap], items: np.ndarray) -> np.ndarray:
    """bool[users, candidates]: which of each user's ordered candidates get through. One that a cap
    turns away takes no room under another."""
    kept = np.ascontiguousarray(items >= 0)
    if caps:
        groups = fixed(np.stack([cap.groups[items] for cap in caps], axis=2), "i4")
        taken = np.zeros((len(caps), groups.max(initial=0) + 1), np.int32)
        _admit(groups, fixed([cap.limit for cap in caps], "i8"), taken, kept)
    return kept


@compiled()
def _admit(groups: np.ndarray, limits: np.ndarray, taken: np.ndarray, kept: np.ndarray) -> None:
    users, candidates, caps = groups.shape
    for user in range(users):
        for place in range(candidates):
            for cap in range(caps):
                group = groups[user, place, cap]
                if group != UNGROUPED and taken[cap, group] >= limits[cap]:
                    kept[user, place] = False
            for cap in range(caps):
                if kept[user, place] and groups[user, place, cap] != UNGROUPED:
                    taken[cap, groups[user, place, cap]] += 1
        for place in range(candidates):
            for cap in range(caps):
                taken[cap, groups[user, place, cap]] = 0
