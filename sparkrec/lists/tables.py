"""Turns a block's arrays into rows of the published tables. This runs in tasks."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparkrec.kernels.ids import Ids
from sparkrec.kernels.sparse import best_entries, row_batches
from sparkrec.lists.reasons import FILLER
from sparkrec.lists.shelf import UNGROUPED, Shelf
from sparkrec.lists.top_n import Lister, Rows
from sparkrec.runtime.threads import in_threads

if TYPE_CHECKING:
    from sparkrec.lists.rules import Verdicts

USERS_AT_A_TIME = 1024
SIMILAR_ITEMS = 10


def stock_shelf(
    items: Ids, popularity: np.ndarray, verdicts: "Verdicts | None", pool_size: int, cap: int
) -> Shelf:
    factor, groups = np.full(len(items), verdicts is None, np.float32), None
    if verdicts:
        numbers = items.number(verdicts.items)
        factor[numbers] = verdicts.factors
        if verdicts.groups is not None:
            groups = np.full(len(items), UNGROUPED)
            groups[numbers] = pc.dictionary_encode(verdicts.groups).indices.fill_null(UNGROUPED)
    factor[items.unknown] = 0
    return Shelf.stock(popularity, factor, pool_size, groups, cap)


def recommendation_rows(
    lister: Lister,
    users: Ids,
    items: Ids,
    asked: Ids,
    exclude: pa.Table | None,
    more_columns: Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]],
) -> Iterator[pa.RecordBatch]:
    """Lists for the users in `asked`, of whom this block's `users` may never have heard."""
    rows = users.number(asked.values)
    excluded = csr_array((len(asked), len(items)), dtype=bool)
    if exclude is not None:
        pairs = asked.number(exclude["user_id"]), items.number(exclude["item_id"])
        excluded = csr_array((np.ones(len(exclude), bool), pairs), shape=excluded.shape)
    reasons = pa.array([*(source.role.reason for source in lister.items.sources), FILLER])

    def as_batch(part: slice, entries: Rows) -> pa.RecordBatch:
        positions = part.start + entries.position
        columns = {
            "user_id": asked.name(positions),
            "item_id": items.name(entries.item),
            "rank": entries.rank.astype(np.int32),
            "score": entries.score.astype(np.float32),
            "reason": reasons.take(entries.source % len(reasons)),
            "because_of": items.name(entries.because_of),
        }
        return pa.record_batch(columns | more_columns(rows[positions], entries.item))

    def lists(part: slice) -> list[pa.RecordBatch]:
        blocked = lister.users.seen[rows[part]] + excluded[part]
        found = lister.lists(rows[part], blocked)
        return [as_batch(part, entries) for entries in found if len(entries.item)]

    for batches in in_threads(lists, row_batches(len(rows), USERS_AT_A_TIME)):
        yield from batches


def similar_item_rows(items: Ids, table: csr_array, shelf: Shelf) -> Iterator[pa.RecordBatch]:
    """Each item's nearest neighbours among those that may be listed."""
    for part in row_batches(items.unknown, 1 << 14):
        near = table[part]
        allowed = np.append(near.data * (shelf.factor[near.indices] > 0), np.float32(0))
        places = best_entries(near, SIMILAR_ITEMS, allowed[:-1])
        row, rank = np.nonzero(allowed[places])
        yield pa.record_batch(
            {
                "item_id": items.name(part.start + row),
                "similar_item_id": items.name(near.indices[places[row, rank]]),
                "rank": (rank + 1).astype(np.int32),
                "score": allowed[places[row, rank]],
            }
        )


def embedding_rows(
    name: str, ids: Ids, vectors: np.ndarray, width: int = 0
) -> Iterator[pa.RecordBatch]:
    """Padded with zeros to `width`, so that the table's shape does not follow the data's size."""
    width = width or vectors.shape[1]
    for part in row_batches(ids.unknown, 1 << 13):
        padded = np.pad(vectors[part], [(0, 0), (0, width - vectors.shape[1])])
        starts = np.arange(len(padded) + 1, dtype=np.int32) * width
        embedding = pa.ListArray.from_arrays(starts, padded.ravel())
        yield pa.record_batch({name: ids.values[part], "embedding": embedding})
