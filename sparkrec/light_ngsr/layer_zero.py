"""Layer 0 of the `precomputed` mode, which describes each node's ratings, and its propagation."""

from collections.abc import Callable

import numpy as np

from sparkrec.blocks.interface import Blocks
from sparkrec.data.scale import Scale
from sparkrec.light_ngsr.biases import Biases, Residuals
from sparkrec.light_ngsr.graph import Graph, RatingBlock
from sparkrec.light_ngsr.propagation import propagate

BINS = 5
SMOOTHING = 3
BIAS = 0  # the column of a node's features that holds its bias


def node_features(
    graph: Graph, scale: Scale, biases: Biases, layers: int
) -> tuple[Blocks[np.ndarray], np.ndarray]:
    """float32[nodes, versions, features] for users and for items: layer 0, then the layer mean."""

    def sums(block: RatingBlock, own: Residuals, add_up: Callable) -> np.ndarray:
        bins = np.rint(scale.fraction(block.ratings) * (BINS - 1))[:, None]
        columns = [own.values**2, *(bins == number for number in range(BINS))]
        return np.stack([add_up(column * own.included) for column in columns], axis=2)

    (item_sums,) = graph.blocks.sum(lambda b, own: [sums(b, own, b.sum_by_item)], biases.residuals)
    typical = item_sums.sum(axis=0) / biases.item_counts.sum(axis=0).clip(1)[:, None]

    def describe(bias: np.ndarray, counts: np.ndarray, summed: np.ndarray) -> np.ndarray:
        """Centred, so that a node with no ratings is all zeros and passes nothing on."""
        counts = counts[:, :, None]
        unusual = (summed - counts * typical) / (counts + SMOOTHING)
        return np.concatenate([bias[:, :, None], np.log1p(counts), unusual], axis=2)

    items = describe(biases.items, biases.item_counts, item_sums)
    users = graph.blocks.map(
        lambda b, own: describe(own.user_biases, own.user_counts, sums(b, own, b.sum_by_user)),
        biases.residuals,
    )
    # Columns propagate independently, so all versions go side by side, users' apart from items'.
    user_means, item_means = propagate(
        graph, users.map(lambda own: _side_by_side(own, 0)), _side_by_side(items, 1), layers
    )
    return users.map(_with_layer_mean, user_means), _with_layer_mean(items, item_means)


def _side_by_side(layer_zero: np.ndarray, side: int) -> np.ndarray:
    nodes, versions, width = layer_zero.shape
    columns = np.zeros((nodes, versions, 2, width), np.float32)
    columns[:, :, side] = layer_zero
    return columns.reshape(nodes, -1)


def _with_layer_mean(layer_zero: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Sums over many neighbours have long tails, which arcsinh tames."""
    return np.concatenate([layer_zero, np.arcsinh(mean).reshape(*layer_zero.shape[:2], -1)], axis=2)
