"""The graph that Light_NGSR propagates over: the ratings that stand, and trust."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.trust import TrustGraph
from sparkrec.kernels.sparse import entry_rows, with_values


@dataclass(frozen=True)
class RatingBlock:
    """`ratings` and `hashes` have one value for each stored entry of `rated`."""

    rated: csr_array  # [users, items], normalised
    ratings: np.ndarray
    hashes: np.ndarray

    @cached_property
    def raters(self) -> np.ndarray:
        return entry_rows(self.rated)

    def matrix(self, values: np.ndarray) -> csr_array:
        """[users, items], with one value for each rating."""
        return with_values(self.rated, values)

    def sum_by_user(self, values: np.ndarray) -> np.ndarray:
        """[ratings, columns] -> [users, columns]"""
        count = self.rated.nnz
        entries = np.ones(count, np.float32), np.arange(count, dtype=np.int32), self.rated.indptr
        return csr_array(entries, shape=(self.rated.shape[0], count)) @ values

    def sum_by_item(self, values: np.ndarray) -> np.ndarray:
        """[ratings, columns] -> [items, columns]"""
        count = self.rated.nnz
        starts = np.arange(count + 1, dtype=np.int32)
        entries = np.ones(count, np.float32), self.rated.indices, starts
        return csr_array(entries, shape=(count, self.rated.shape[1])).T @ values


@dataclass(frozen=True)
class Graph:
    blocks: Blocks[RatingBlock]
    trust: TrustGraph
    item_hashes: np.ndarray
    user_count: int
    rating_count: int


def rating_graph(data: Dataset) -> Graph:
    item_hashes = data.item_hashes

    def of_block(events: Interactions) -> RatingBlock:
        assert events.rating is not None
        assert events.edge_weight is not None
        place, stands = np.arange(len(events.item), dtype=np.int32), events.is_rating
        if events.has_reversals:
            stands = place == events.newest_of_pair(stands)
        places = events.matrix((place + 1) * stands)
        rated = with_values(places, events.edge_weight[places.data - 1])
        hashes = events.pair_hashes(entry_rows(rated), item_hashes[rated.indices])
        return RatingBlock(rated, events.rating[places.data - 1], hashes)

    blocks = data.events.map(of_block)
    (count,) = blocks.sum(lambda block: [np.array([block.rated.nnz])])
    return Graph(blocks, data.trust, item_hashes, data.user_count, int(count[0]))
