"""Products of items by items, over rows (users or baskets) that are spread over the blocks."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.kernels.sparse import row_batches, row_ranges
from sparkrec.runtime.threads import in_threads

type Sides = tuple[csr_array, csr_array]  # [items, rows] and [rows, items]


def item_by_item[T](
    blocks: Blocks[T],
    item_count: int,
    sides: Callable[[T], Sides],
    best: Callable[[np.ndarray, csr_array, csr_array], csr_array],
) -> csr_array:
    """Each block works out one range of items, from the rows that have them. `best` gets some of
    those items and the two sides for them, and keeps what matters of their product."""
    ranges = row_ranges(item_count, blocks.count)

    def send(value: T) -> list[tuple[int, csr_array, csr_array]]:
        rows_of, items_of = sides(value)
        needed = ((items, np.unique(rows_of[items].indices)) for items in ranges)
        return [(items.start, rows_of[items][:, rows], items_of[rows]) for items, rows in needed]

    def receive(messages: list[tuple[int, csr_array, csr_array]]) -> csr_array:
        (first, *_), lefts, rights = zip(*messages, strict=True)
        rows_of, items_of = sparse.hstack(lefts, "csr"), sparse.vstack(rights, "csr")

        def of_batch(part: slice) -> csr_array:
            return best(first + np.arange(part.start, part.stop), rows_of[part], items_of)

        return sparse.vstack(list(in_threads(of_batch, row_batches(rows_of.shape[0], 1024))), "csr")

    return sparse.vstack(blocks.exchange(send, receive).collect(), "csr")
