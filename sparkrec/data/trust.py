"""The trust graph as a sparse matrix for each block of users, and messages along its edges."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.kernels.ids import Ids, uniform
from sparkrec.kernels.sparse import prune, stack_rows, with_values


@dataclass(frozen=True)
class TrustBlock:
    """The columns are this block's trustees, wherever they live, by block and then by id."""

    normalised: csr_array  # [users, trustees]
    strengths: csr_array  # the same before normalising; 1 on average
    trustee_hashes: np.ndarray
    trustee_counts: list[int]  # how many of the trustees live in each block
    trusted_from: list[np.ndarray]  # for each block, the users here that it trusts

    @staticmethod
    def of(
        edges: pa.Table, users: Ids, size: int, wanted: list, asked: list, seed: int
    ) -> "TrustBlock":
        """`wanted` are its trustees in each block; `asked`, each block's trustees in it."""
        trustees, rows = Ids(pa.concat_arrays(wanted)), users.number(edges["user_id"])
        columns = trustees.number(edges["trustee_id"])
        order = np.argsort(rows * np.int64(len(trustees)) + columns)
        starts = np.searchsorted(rows[order], np.arange(size + 1)).astype(np.int32)
        weights, strengths = (np.asarray(edges[n], "f4")[order] for n in ("weight", "strength"))
        normalised = csr_array((weights, columns[order], starts), (size, trustees.unknown))
        return TrustBlock(
            normalised,
            with_values(normalised, strengths),
            trustees.hashes(seed)[:-1],
            [len(ids) for ids in wanted],
            [users.number(ids) for ids in asked],
        )

    def some_trustees(self, most: int, preferred: np.ndarray | bool = False) -> csr_array:
        """`strengths`, of a random few for each user who trusts more."""
        priority = uniform(self.trustee_hashes, 5) + preferred
        return prune(self.strengths, most, priority[self.strengths.indices])


@dataclass(frozen=True)
class TrustGraph:
    blocks: Blocks[TrustBlock]
    edge_count: int

    def from_trustees(self, values: Blocks[Any]) -> Blocks[Any]:
        """Give each block its trustees' rows of a dense or sparse [users, columns] matrix."""
        return self.blocks.exchange(
            lambda block, own: [own[users] for users in block.trusted_from], stack_rows, values
        )

    def to_trustees(self, function: Callable[..., np.ndarray], *others: Blocks[Any]) -> Blocks[Any]:
        """Add up the [trustees, columns] arrays of `function` in each trustee's own row."""

        def send(block: TrustBlock, *values: Any) -> list[np.ndarray]:
            return np.split(function(block, *values), np.cumsum(block.trustee_counts)[:-1])

        def add(block: TrustBlock, inbox: list[np.ndarray]) -> np.ndarray:
            total = np.zeros((block.strengths.shape[0], *inbox[0].shape[1:]), np.float32)
            for users, rows in zip(block.trusted_from, inbox, strict=True):
                total[users] += rows
            return total

        return self.blocks.map(add, self.blocks.exchange(send, list, *others))


def trustees_by_block(edges: pa.Table, count: int) -> list[pa.Array]:
    ids, homes = edges["trustee_id"], edges["trustee_block"]
    return [Ids.of([ids.filter(pc.equal(homes, block))]).values for block in range(count)]
