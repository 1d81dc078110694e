"""The two graphs as sparse matrices, one pair for each block of users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.kernels.ids import Ids, scramble
from sparkrec.kernels.sparse import entry_rows, with_values


@dataclass(frozen=True)
class UserBlock:
    """`ratings`, `times` and `hashes` have one value for each stored entry of `rated`.

    The columns of `trusts` are this block's trustees, wherever they live, by block and then by id.
    """

    users: Ids
    rated: csr_array  # [users, items], normalised
    ratings: np.ndarray
    times: np.ndarray  # Unix seconds; NaN where unknown
    hashes: np.ndarray
    trusts: csr_array  # [users, trustees], normalised
    trust_strengths: np.ndarray  # of each entry of `trusts`, before normalising; 1 on average
    trustee_hashes: np.ndarray
    trustee_counts: list[int]  # how many of the trustees live in each block
    trusted_from: list[np.ndarray]  # for each block, the users here that it trusts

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
        return csr_array(entries, shape=(len(self.users), count)) @ values

    def sum_by_item(self, values: np.ndarray) -> np.ndarray:
        """[ratings, columns] -> [items, columns]"""
        count = self.rated.nnz
        starts = np.arange(count + 1, dtype=np.int32)
        entries = np.ones(count, np.float32), self.rated.indices, starts
        return csr_array(entries, shape=(count, self.rated.shape[1])).T @ values


@dataclass(frozen=True)
class Graph:
    items: Ids
    item_hashes: np.ndarray
    blocks: Blocks[UserBlock]
    user_count: int
    rating_count: int

    def from_trustees(self, values: Blocks[Any]) -> Blocks[Any]:
        """Give each block its trustees' rows of a dense or sparse [users, columns] matrix."""

        def stack(rows: list[Any]) -> Any:
            return sparse.vstack(rows, "csr") if sparse.issparse(rows[0]) else np.concatenate(rows)

        return self.blocks.exchange(
            lambda block, own: [own[users] for users in block.trusted_from], stack, values
        )

    def to_trustees(self, function: Callable[..., np.ndarray], *others: Blocks[Any]) -> Blocks[Any]:
        """Add up the [trustees, columns] arrays of `function` in each trustee's own row."""

        def send(block: UserBlock, *values: Any) -> list[np.ndarray]:
            return np.split(function(block, *values), np.cumsum(block.trustee_counts)[:-1])

        def add(block: UserBlock, inbox: list[np.ndarray]) -> np.ndarray:
            total = np.zeros((len(block.users), *inbox[0].shape[1:]), np.float32)
            for users, rows in zip(block.trusted_from, inbox, strict=True):
                total[users] += rows
            return total

        return self.blocks.map(add, self.blocks.exchange(send, list, *others))


def number_items(
    tables: Blocks[dict[str, pa.Table]], events: str, new_items: list[pa.Array]
) -> Ids:
    """The catalogue. Each block first makes one share of it distinct, to spare the driver."""
    count = tables.count

    def share_items(inputs: dict[str, pa.Table]) -> list[pa.Array]:
        ids = pc.unique(inputs[events]["item_id"])
        owners = Ids(ids).hashes(0)[:-1] % count if count > 1 else np.zeros(len(ids))
        return [ids.filter(owners == block) for block in range(count)]

    found = tables.exchange(share_items, lambda ids: pc.unique(pa.concat_arrays(ids)))
    return Ids.of([*found.collect(), *new_items])


def build_graph(tables: Blocks[dict[str, pa.Table]], new_items: pa.Array, seed: int) -> Graph:
    """Number the weighted edges of each block.

    `ratings` has user_id, item_id, rating, seconds and weight. `trust` has user_id, trustee_id,
    trustee_block, weight and strength. `new_items` join the catalogue even if they are unrated.
    """
    count = tables.count

    def trustees_by_block(inputs: dict[str, pa.Table]) -> list[pa.Array]:
        ids, homes = inputs["trust"]["trustee_id"], inputs["trust"]["trustee_block"]
        return [Ids.of([ids.filter(pc.equal(homes, block))]).values for block in range(count)]

    def assemble(inputs: dict[str, pa.Table], wanted: list, asked: list) -> UserBlock:
        ratings, trust = inputs["ratings"], inputs["trust"]
        users = Ids.of([ratings["user_id"], trust["user_id"], *asked])
        trustees = Ids(pa.concat_arrays(wanted))
        rated, order = _weights(ratings, users, items.number(ratings["item_id"]), len(items))
        trusts, trust_order = _weights(
            trust, users, trustees.number(trust["trustee_id"]), len(trustees) - 1
        )
        pair_hashes = scramble(users.hashes(seed), 1)[entry_rows(rated)]
        return UserBlock(
            users=users,
            rated=rated,
            ratings=np.asarray(ratings["rating"], np.float32)[order],
            times=np.asarray(ratings["seconds"], np.float64)[order],
            hashes=scramble(pair_hashes ^ item_hashes[rated.indices], 2),
            trusts=trusts,
            trust_strengths=np.asarray(trust["strength"], np.float32)[trust_order],
            trustee_hashes=trustees.hashes(seed)[:-1],
            trustee_counts=[len(ids) for ids in wanted],
            trusted_from=[users.number(ids) for ids in asked],
        )

    items = number_items(tables, "ratings", [new_items])
    item_hashes = items.hashes(seed)
    trustees = tables.map(trustees_by_block)
    blocks = tables.map(assemble, trustees, trustees.exchange(list, list))
    (counts,) = blocks.sum(lambda b: [np.array([b.users.unknown, b.rated.nnz])])
    return Graph(items, item_hashes, blocks, *counts.tolist())


def _weights(
    edges: pa.Table, users: Ids, columns: np.ndarray, width: int
) -> tuple[csr_array, np.ndarray]:
    """The edges' weights as a matrix, and the order that puts other columns in step with it."""
    rows = users.number(edges["user_id"])
    order = np.argsort(rows * np.int64(width) + columns)
    starts = np.searchsorted(rows[order], np.arange(len(users) + 1)).astype(np.int32)
    weights = np.asarray(edges["weight"], np.float32)[order]
    return csr_array((weights, columns[order], starts), shape=(len(users), width)), order
