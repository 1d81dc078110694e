"""Damped biases, rating = user bias + item bias, for several versions of the ratings at once.

A version is a subset of the ratings. Cross-fitting needs one without each fold.
"""

from dataclasses import dataclass

import numpy as np

from sparkrec.blocks.interface import Blocks
from sparkrec.data.scale import Scale
from sparkrec.light_ngsr.graph import Graph, RatingBlock

USER_DAMPING = 8
ITEM_DAMPING = 3
ROUNDS = 3


@dataclass(frozen=True)
class Residuals:
    """One block's. Ratings are standardised."""

    included: np.ndarray  # float32[ratings, versions], 0 or 1
    values: np.ndarray  # float32[ratings, versions]: what the biases miss, included or not
    user_biases: np.ndarray  # [users, versions]
    user_counts: np.ndarray


@dataclass(frozen=True)
class Biases:
    items: np.ndarray  # [items, versions]
    item_counts: np.ndarray
    residuals: Blocks[Residuals]


def fit_biases(graph: Graph, scale: Scale, included: Blocks[np.ndarray]) -> Biases:
    def residuals(block: RatingBlock, keep: np.ndarray, items: np.ndarray) -> Residuals:
        rest = scale.standardise(block.ratings)[:, None] - items[block.rated.indices]
        counts = block.sum_by_user(keep)
        users = block.sum_by_user(rest * keep) / (counts + USER_DAMPING)
        return Residuals(keep, rest - users[block.raters], users, counts)

    def next_items(items: np.ndarray) -> np.ndarray:
        (missed,) = graph.blocks.sum(
            lambda block, keep: [block.sum_by_item(residuals(block, keep, items).values * keep)],
            included,
        )
        return (missed + items * counts) / (counts + ITEM_DAMPING)

    counts, totals = graph.blocks.sum(
        lambda block, keep: [
            block.sum_by_item(keep),
            block.sum_by_item(scale.standardise(block.ratings)[:, None] * keep),
        ],
        included,
    )
    items = totals / (counts + ITEM_DAMPING)
    for _ in range(ROUNDS - 1):
        items = next_items(items)
    return Biases(
        items, counts, graph.blocks.map(lambda b, keep: residuals(b, keep, items), included)
    )
