"""What sources have learned, as rows of Parquet and back: a row for each item, or each user.

`values` are little-endian float32. In a sparse matrix, `columns` are the int32 places of their
items among the sorted item ids of the rows with that `name`.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks, Tables
from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.kernels.ids import Ids
from sparkrec.kernels.sparse import Matrix, row_batches
from sparkrec.pipeline import parts
from sparkrec.ranking.source import State
from sparkrec.runtime.parts import Parts

ROWS_AT_A_TIME = 1 << 13


def item_rows(given: Parts, sources: Iterable[str]) -> Iterator[pa.RecordBatch]:
    ids = given.of(parts.ITEM_IDS)
    for source in sources:
        for name, matrix in (given.find(parts.learned(source)) or {}).items():
            for rows in row_batches(ids.unknown, ROWS_AT_A_TIME):
                yield _rows(f"{source}.{name}", "item_id", ids.values[rows], matrix[rows])


def user_rows(given: Parts, sources: Iterable[str]) -> Iterator[pa.RecordBatch]:
    """Dense matrices only. Rows of zeros are left out."""
    ids = given.of(parts.USER_IDS)
    for source in sources:
        for name, matrix in (given.find(parts.learned_of_users(source)) or {}).items():
            kept = np.flatnonzero(matrix[: ids.unknown].any(axis=1))
            for rows in (kept[part] for part in row_batches(len(kept), ROWS_AT_A_TIME)):
                yield _rows(f"{source}.{name}", "user_id", ids.name(rows), matrix[rows])


def read_state(tables: Blocks[Tables], data: Dataset, folder: Path | None) -> dict[str, State]:
    """By source, numbered as `data` is. Items and users that training never saw have zeros.

    The items' rows are in the `folder`, or else among the `tables`.
    """
    items, states = data.items, defaultdict[str, State](State)

    def of_items(state: pa.Table) -> dict[str, Matrix]:
        return {name: _item_matrix(rows, items) for name, rows in _by_name(state)}

    def widths(inputs: Tables) -> dict[str, int]:
        return {name: _width(rows) for name, rows in _by_name(inputs["user_state"])}

    def of_users(inputs: Tables, ids: Ids, own: Interactions, name: str, width: int) -> np.ndarray:
        rows = inputs["user_state"].filter(pc.field("name") == name)
        return _dense(rows, ids, "user_id", len(own), width)

    if folder:
        found = [of_items(pq.read_table(folder, partitioning=None))]
    else:
        found = tables.map(lambda inputs: of_items(inputs["item_state"])).collect()
    for name, matrix in ChainMap(*found).items():
        states[name.partition(".")[0]].items[name.partition(".")[2]] = matrix
    for name, width in sorted(ChainMap(*tables.map(widths).collect()).items()):
        vectors = tables.map(partial(of_users, name=name, width=width), data.users, data.events)
        states[name.partition(".")[0]].users[name.partition(".")[2]] = vectors
    return dict(states)


def _rows(name: str, id_column: str, ids: pa.Array, matrix: Matrix) -> pa.RecordBatch:
    if isinstance(matrix, np.ndarray):
        starts = np.arange(len(ids) + 1) * matrix.shape[1]
        columns, values = pa.nulls(len(ids), pa.binary()), _cells(matrix.astype("<f4"), starts)
    else:
        both = matrix.indices.astype("<i4"), matrix.data.astype("<f4")
        columns, values = (_cells(each, matrix.indptr) for each in both)
    names = pa.repeat(name, len(ids))
    return pa.record_batch({"name": names, id_column: ids, "columns": columns, "values": values})


def _cells(numbers: np.ndarray, starts: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer((4 * starts).astype(np.int32)), pa.py_buffer(numbers.ravel())]
    return pa.Array.from_buffers(pa.binary(), len(starts) - 1, buffers)


def _numbers(cells: pa.ChunkedArray, dtype: str) -> np.ndarray:
    return np.frombuffer(b"".join(cells.to_pylist()), dtype)


def _by_name(rows: pa.Table) -> list[tuple[str, pa.Table]]:
    return [(n, rows.filter(pc.field("name") == n)) for n in pc.unique(rows["name"]).to_pylist()]


def _width(rows: pa.Table) -> int:
    return len(rows["values"][0].as_py()) // 4


def _dense(rows: pa.Table, ids: Ids, id_column: str, size: int, width: int) -> np.ndarray:
    matrix = np.zeros((size, width), np.float32)
    matrix[ids.number(rows[id_column])] = _numbers(rows["values"], "<f4").reshape(-1, width)
    matrix[ids.unknown] = 0
    return matrix


def _item_matrix(rows: pa.Table, items: Ids) -> Matrix:
    if rows["columns"].null_count:
        return _dense(rows, items, "item_id", len(items), _width(rows))
    numbers = items.number(Ids.of([rows["item_id"]]).values)
    sizes = np.asarray(pc.binary_length(rows["values"])) // 4
    row = np.repeat(items.number(rows["item_id"]), sizes)
    column, values = numbers[_numbers(rows["columns"], "<i4")], _numbers(rows["values"], "<f4")
    known = (row != items.unknown) & (column != items.unknown)
    return csr_array((values[known], (row[known], column[known])), (len(items), len(items)))
