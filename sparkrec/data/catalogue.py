"""What --items says: when each item was published, and what it is like."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.kernels.ids import Ids, uniform
from sparkrec.kernels.linear_algebra import unit_sparse_rows
from sparkrec.kernels.products import pruned_product
from sparkrec.kernels.sparse import entry_rows, keep_entries, prune, row_batches
from sparkrec.kernels.terms import holds_numbers, term_vectors
from sparkrec.kernels.text import title_vectors
from sparkrec.runtime.threads import in_threads

COLUMNS_TOLD_APART = 5
NEIGHBOURS = 30
# These caps keep the work linear, however long a description or common a word.
TERMS_PER_ITEM, ITEMS_PER_TERM = 20, 400


@dataclass(frozen=True)
class Catalogue:
    published: np.ndarray  # float32[items]: seconds before as_of; NaN where unknown
    titles: csr_array  # [items, n-grams]

    @staticmethod
    def of(described: pa.Table, items: Ids, as_of: float) -> "Catalogue":
        rows = _in_order(described, items)
        published = (as_of - np.asarray(rows["published"], np.float64)).astype(np.float32)
        return Catalogue(published, title_vectors(rows["title"].combine_chunks()))


@dataclass(frozen=True)
class Descriptions:
    columns: dict[str, csr_array]  # each [items, terms] at unit length
    whole: csr_array  # the strongest terms of all the columns
    numeric: frozenset[str]  # the names of the columns of numbers

    @staticmethod
    def of(described: pa.Table, names: Sequence[str], items: Ids) -> "Descriptions":
        """`described` has the columns with these `names` as a list, `content`."""
        cells = _in_order(described.select(["item_id", "content"]), items)["content"]
        texts = [pc.list_element(cells, place).combine_chunks() for place in range(len(names))]
        each = list(map(term_vectors, texts))
        numeric = frozenset(compress(names[:COLUMNS_TOLD_APART], map(holds_numbers, texts)))
        columns = dict(zip(names[:COLUMNS_TOLD_APART], each, strict=False))
        if others := each[COLUMNS_TOLD_APART:]:
            columns["(others)"] = _joined(others)
        return Descriptions(columns, prune(_joined(each), TERMS_PER_ITEM), numeric)

    def neighbours(self, counts: np.ndarray, hashes: np.ndarray) -> csr_array:
        """[items, items]: cosines. Each item is linked, both ways, with those most like it that
        have users, or a new range would be linked only with itself. Ties fall differently for each
        item, or a whole category would crowd around the same few."""
        holders = holders_of(self.whole, counts > 0, hashes)
        itself, turns = sparse.eye_array(len(hashes), dtype=bool, format="csr"), uniform(hashes, 16)

        def nearest(rows: slice) -> csr_array:
            return pruned_product(self.whole[rows], holders, NEIGHBOURS, itself[rows], turns[rows])

        table = sparse.vstack(list(in_threads(nearest, row_batches(len(hashes), 4096))), "csr")
        table = table.maximum(table.T)
        draws = uniform(hashes[entry_rows(table)] + hashes[table.indices], 17)
        best = table.max(axis=1).toarray()  # each item's closest link is the last to go
        return prune(table, 3 * NEIGHBOURS, table.data / best[table.indices] * (1 + draws / 100))


@dataclass(frozen=True)
class Content:
    columns: dict[str, csr_array]  # of the `Descriptions`
    numeric: frozenset[str]
    neighbours: csr_array

    @property
    def is_described(self) -> np.ndarray:
        return np.diff(self.neighbours.indptr) > 0


def holders_of(terms: csr_array, among: np.ndarray, hashes: np.ndarray) -> csr_array:
    """[terms, items]: for each term, a sample of the items that have it."""
    holders = keep_entries(terms, among[entry_rows(terms)]).T.tocsr()
    return prune(holders, ITEMS_PER_TERM, uniform(hashes, 13)[holders.indices])


def _in_order(described: pa.Table, items: Ids) -> pa.Table:
    places = np.full(len(items), -1)
    places[items.number(described["item_id"])] = np.arange(len(described))
    return described.take(pa.array(places, mask=places < 0))


def _joined(columns: Sequence[csr_array]) -> csr_array:
    return unit_sparse_rows(sparse.hstack(columns, "csr"))
