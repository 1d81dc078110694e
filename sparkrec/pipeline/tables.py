"""Turns one block's stored parts into rows of the published tables. This runs in tasks."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sparkrec.kernels.ids import Ids
from sparkrec.kernels.sparse import (
    best_entries,
    keep_entries,
    look_up,
    row_batches,
    scaled,
    with_values,
)
from sparkrec.pipeline import parts
from sparkrec.pipeline.lists import Lists
from sparkrec.pipeline.opened import Batches, Opened
from sparkrec.pipeline.state import ROWS_AT_A_TIME
from sparkrec.ranking.similar import NEIGHBOURS, Likeness
from sparkrec.runtime.threads import in_threads
from sparkrec.sources.item_knn import ItemKNN

PAIRS_AT_A_TIME = 1 << 15
PAIR = ["user_id", "item_id"]


class TableBuilder(Opened):
    def lists(self) -> Lists:
        return Lists(self)

    def predictions(self) -> Batches:
        pairs = self.inputs["pairs"].group_by(PAIR, use_threads=False).aggregate([])
        pairs = pairs.sort_by([(name, "ascending") for name in PAIR]).combine_chunks()
        users = self.given.of(parts.USER_IDS).number(pairs["user_id"])
        items = self.items.number(pairs["item_id"])

        def predict(part: slice) -> pa.Table:
            ratings = pa.array(self.predict(users[part], items[part]))
            return pairs[part].append_column("predicted_rating", ratings)

        for table in in_threads(predict, row_batches(len(pairs), PAIRS_AT_A_TIME)):
            yield from table.to_batches()

    def similar_items(self) -> Batches:
        now, shared = self.now, None
        if self.learned.spec.lasting:
            shared = ItemKNN.substitutes(self.tables(ItemKNN.NAME)["neighbours"], now.counts)
        vectors, allowed = self.embedder.item_vectors, self.rules.for_anyone()
        about = now.counts, self.items.hashes(self.learned.spec.seed), allowed
        table = Likeness(shared, vectors, now.content, *about, self.device).table()
        return self._neighbours("similar_item_id", table)

    def related_items(self) -> Batches:
        if (related := self.given.find(parts.RELATED)) is None:
            return iter(())
        table = keep_entries(related, self.rules.for_anyone()[related.indices])
        sessions = with_values(table, table.data.imag.astype(np.int32))
        return self._neighbours("related_item_id", table.real, sessions=sessions)

    def user_embeddings(self) -> Batches:
        ids, users = self.given.of(parts.USER_IDS), self.given.of(parts.USERS)
        source = self.embedder
        return self._embeddings("user_id", ids, lambda rows: source.user_vectors(users.take(rows)))

    def item_embeddings(self) -> Batches:
        """An item that training never met gets the mean of those that are described like it."""
        vectors, content = self.embedder.item_vectors, self.now.content
        is_known = np.count_nonzero(vectors, axis=1) > 0

        def filled(items: np.ndarray) -> np.ndarray:
            own, new = vectors[items], ~is_known[items]
            if content and new.any():
                alike = scaled(content.neighbours[items[new]], 1.0, is_known)
                own[new] = alike @ vectors / (alike.sum(axis=1)[:, None] + 1e-9)
            return own

        return self._embeddings("item_id", self.items, filled)

    def _neighbours(self, name: str, table: csr_array, **more: csr_array) -> Batches:
        """Each item's highest entries, with a further column from each of `more`."""
        for part in row_batches(self.items.unknown, ROWS_AT_A_TIME):
            near = table[part]
            places = best_entries(near, NEIGHBOURS, near.data)
            row, rank = np.nonzero(places >= 0)
            other = near.indices[places[row, rank]]
            columns = {
                "item_id": self.items.name(part.start + row),
                name: self.items.name(other),
                "rank": (rank + 1).astype(np.int32),
                "score": near.data[places[row, rank]].astype(np.float32),
            }
            yield pa.record_batch(
                columns | {key: look_up(each[part], row, other) for key, each in more.items()}
            )

    def _embeddings(self, name: str, ids: Ids, vectors: Callable[..., np.ndarray]) -> Batches:
        """Padded with zeros, so that the table's shape does not follow the data's size."""
        model, by_svd = self.context.settings, self.learned.spec.lasting
        width = model.light_ngsr.taste_dimensions if by_svd else model.dlrasn.dimensions
        for part in row_batches(ids.unknown, ROWS_AT_A_TIME):
            own = vectors(np.arange(part.start, part.stop)).astype(np.float32)
            padded = np.pad(own, [(0, 0), (0, width - own.shape[1])])
            starts = np.arange(len(padded) + 1, dtype=np.int32) * width
            embedding = pa.ListArray.from_arrays(starts, padded.ravel())
            yield pa.record_batch({name: ids.values[part], "embedding": embedding})
