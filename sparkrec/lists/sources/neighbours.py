"""Item neighbours: what the people who liked the user's items also liked."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.graph.user_blocks import UserBlock
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.sparse import (
    entry_rows,
    keep_entries,
    look_up,
    product,
    prune,
    row_batches,
    scaled,
    with_values,
)
from sparkrec.lists.scores import Batch, SparseScores
from sparkrec.lists.sources import Evidence, Role, strongest_entries
from sparkrec.runtime.threads import in_threads

# These caps keep the work linear, however active a user or popular an item.
ITEMS_PER_USER = 150
USERS_PER_ITEM = 1000
NEIGHBOURS = 50
# A user's vote and both items' counts are damped by these powers, less than a cosine would.
DAMPING = 20
USER_POWER = 0.35
FROM_POWER = 0.45
TO_POWER = 0.25


@dataclass(frozen=True)
class Neighbours:
    table: csr_array  # [items, items]
    role: Role = Role("similar_item", candidates=40, blend=1.0)

    def scores(self, users: csr_array, batch: Batch) -> SparseScores:
        return SparseScores(batch, product(users[batch.users], self.table))

    def because_of(self, users: csr_array, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return strongest_neighbours(users[rows], self.table, items)


def strongest_neighbours(own: csr_array, table: csr_array, items: np.ndarray) -> np.ndarray:
    """For each row of `own`, its item that adds most to `own @ table` at that row's item."""
    own_items, places = np.unique(own.indices, return_inverse=True)
    similarity = look_up(table[own_items], places, items[entry_rows(own)])
    return strongest_entries(with_values(own, own.data * similarity))


def build_neighbours(evidence: Evidence) -> tuple[Neighbours, Blocks[csr_array]]:
    counts, count = evidence.counts, evidence.graph.blocks.count
    sampled_share = np.minimum(1, USERS_PER_ITEM / np.maximum(counts, 1))
    from_scale = (counts + DAMPING) ** -FROM_POWER / sampled_share
    to_scale = (counts + DAMPING) ** -TO_POWER
    ranges = row_batches(len(counts), -(-len(counts) // count))
    ranges += [slice(0, 0)] * (count - len(ranges))

    def cap(block: UserBlock, interest: csr_array) -> csr_array:
        tie_break = 1 + _draws(block, interest, salt=3) / 100
        return prune(interest, ITEMS_PER_USER, interest.data * tie_break)

    def send(block: UserBlock, own: csr_array) -> list[tuple[csr_array, csr_array]]:
        """Each block works out the neighbours of one range of items, from their users' rows."""
        sample = keep_entries(own, _draws(block, own, salt=4) < sampled_share[own.indices])
        user_scale = (np.diff(own.indptr) + 1.0) ** -USER_POWER
        users_of, items_of = (
            scaled(sample, user_scale, from_scale).T.tocsr(),
            scaled(own, 1.0, to_scale),
        )
        needed = [np.unique(users_of[items].indices) for items in ranges]
        return [(users_of[i][:, u], items_of[u]) for i, u in zip(ranges, needed, strict=True)]

    def receive(messages: list[tuple[csr_array, csr_array]]) -> csr_array:
        users_of = sparse.hstack([message[0] for message in messages], "csr")
        items_of = sparse.vstack([message[1] for message in messages], "csr")

        def nearest(items: slice) -> csr_array:
            return prune(users_of[items] @ items_of, NEIGHBOURS + 1)

        batches = row_batches(users_of.shape[0], 1024)
        return sparse.vstack(list(in_threads(nearest, batches)), "csr")

    capped = evidence.graph.blocks.map(cap, evidence.interest)
    table = sparse.vstack(evidence.graph.blocks.exchange(send, receive, capped).collect(), "csr")
    table = keep_entries(table, entry_rows(table) != table.indices)
    return Neighbours(table.tocsc().tocsr()), capped


def _draws(block: UserBlock, events: csr_array, salt: int) -> np.ndarray:
    return uniform(look_up(block.matrix(block.hashes), entry_rows(events), events.indices), salt)
