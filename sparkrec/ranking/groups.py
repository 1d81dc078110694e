"""Chooses the groups, such as categories, that each user gets a list for."""

import numpy as np

from sparkrec.kernels.ids import lexical_order
from sparkrec.ranking.top_n import Entries

TELLING_ITEMS = 3  # a group is as good for a user as its best few items together


def best_groups(entries: Entries, groups: np.ndarray, count: int) -> np.ndarray:
    """int[3, n]: a user's position, a group and its rank, from lists with the telling items of at
    least `count` groups. Items count by their places, as scores may have any sign and scale."""
    pairs = np.stack([entries.position, groups[entries.item]])
    (user, group), pair = np.unique(pairs, axis=1, return_inverse=True)
    worth = np.bincount(pair, 1 / (entries.rank + 1.0), len(user))
    order = lexical_order(user, -worth, group)
    rank = np.arange(len(user)) - np.searchsorted(user, user) + 1
    return np.stack([user, group[order], rank])[:, rank <= count]
