"""Light_NGSR's propagation: sums over neighbours, with no weights to learn and no activation."""

import numpy as np

from sparkrec.blocks.interface import Blocks
from sparkrec.light_ngsr.graph import Graph


def propagate(
    graph: Graph, users: Blocks[np.ndarray], items: np.ndarray, layers: int
) -> tuple[Blocks[np.ndarray], np.ndarray]:
    """The mean of layers 0 to `layers`, given layer 0 as [users, columns] and [items, columns]."""
    user_layers, item_total = [users], items.copy()
    for _ in range(layers):
        users, items = _next_layer(graph, users, items)
        user_layers.append(users)
        item_total += items
    user_mean = user_layers[0].map(lambda *each: np.mean(each, axis=0), *user_layers[1:])
    return user_mean, item_total / (layers + 1)


def _next_layer(
    graph: Graph, users: Blocks[np.ndarray], items: np.ndarray
) -> tuple[Blocks[np.ndarray], np.ndarray]:
    next_users = graph.blocks.map(
        lambda block, trust, trustees: block.rated @ items + trust.normalised @ trustees,
        graph.trust.blocks,
        graph.trust.from_trustees(users),
    )
    (next_items,) = graph.blocks.sum(lambda block, own: [block.rated.T @ own], users)
    return next_users, next_items
