"""Operations on CSR matrices that SciPy lacks."""

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

type Matrix = np.ndarray | csr_array


def entry_rows(matrix: csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def keep_entries(matrix: csr_array, keep: np.ndarray) -> csr_array:
    kept_before = np.zeros(len(keep) + 1, matrix.indptr.dtype)
    np.cumsum(keep, out=kept_before[1:])
    entries = matrix.data[keep], matrix.indices[keep], kept_before[matrix.indptr]
    return csr_array(entries, shape=matrix.shape)


def as_rows(columns: np.ndarray, values: np.ndarray, width: int) -> csr_array:
    """From each row's columns, padded with -1, and their values."""
    kept = columns >= 0
    starts = np.append(0, np.cumsum(kept.sum(axis=1))).astype(np.int32)
    return csr_array((values[kept], columns[kept].astype(np.int32), starts), (len(kept), width))


def distinct(items: np.ndarray) -> np.ndarray:
    """Each row's distinct items, in order, then its padding."""
    ordered = np.sort(items.astype(np.int32).view(np.uint32), axis=1).view(np.int32)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = -1
    ordered = np.sort(ordered.view(np.uint32), axis=1).view(np.int32)
    return ordered[:, : max(1, (ordered >= 0).sum(axis=1).max(initial=0))]


def column_counts(matrix: csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1]).astype(np.float32)


def scaled(matrix: csr_array, by_row: np.ndarray | float, by_column: np.ndarray) -> csr_array:
    rows = np.repeat(np.broadcast_to(by_row, matrix.shape[0]), np.diff(matrix.indptr))
    return with_values(matrix, (matrix.data * rows * by_column[matrix.indices]).astype(np.float32))


def ranked_entries(matrix: csr_array, priority: np.ndarray) -> np.ndarray:
    """The entries' positions, row by row, with each row's highest priority first.

    Priorities must not be negative. Sorting keys that hold the row, the priority and the position
    is several times as fast as an argsort, and breaks ties the same way on every machine.
    """
    lengths = np.diff(matrix.indptr)
    place_bits = int(lengths.max(initial=0)).bit_length()
    priority_bits = min(31, 63 - place_bits - len(lengths).bit_length())
    descending = (2**31 - 1 - priority.astype(np.float32).view(np.int32)) >> (31 - priority_bits)
    starts = np.repeat(matrix.indptr[:-1], lengths)
    keys = np.repeat(np.arange(len(lengths), dtype=np.int64) << priority_bits, lengths)
    keys |= descending
    keys <<= place_bits
    keys |= np.arange(len(keys), dtype=starts.dtype) - starts
    keys.sort()
    keys &= (1 << place_bits) - 1
    keys += starts
    return keys


def best_entries(matrix: csr_array, count: int, priority: np.ndarray) -> np.ndarray:
    """int[rows, count]: the positions of each row's highest entries, best first, padded with -1."""
    ranked = np.append(ranked_entries(matrix, priority), -1)
    places = matrix.indptr[:-1, None] + np.arange(count)
    return ranked[np.where(places < matrix.indptr[1:, None], places, -1)]


def prune(matrix: csr_array, count: int, priority: np.ndarray | None = None) -> csr_array:
    """Keep each row's `count` highest entries."""
    lengths = np.diff(matrix.indptr)
    if lengths.max(initial=0) <= count:
        return matrix
    ranked = ranked_entries(matrix, matrix.data if priority is None else priority)
    keep = np.zeros(matrix.nnz, bool)
    keep[ranked[np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], lengths) < count]] = True
    return keep_entries(matrix, keep)


def look_up(matrix: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix[rows, columns]`, broadcast. Rows must not repeat a column."""
    if not matrix.has_sorted_indices:
        matrix = matrix.sorted_indices()
    rows, columns = np.broadcast_arrays(rows, columns)
    width = np.int64(matrix.shape[1])
    keys = np.append(entry_rows(matrix) * width + matrix.indices, np.iinfo(np.int64).max)
    wanted = rows * width + columns
    places = np.searchsorted(keys, wanted)
    values = np.append(matrix.data, matrix.dtype.type(0))
    return values[np.where(keys[places] == wanted, places, -1)]


def product(left: csr_array, right: csr_array) -> csr_array:
    """With sorted indices. Transposing twice is a counting sort, faster than `sort_indices`."""
    return (left @ right).tocsc().tocsr()


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` highest positive values, highest first."""
    positive = np.flatnonzero(values > 0)
    if len(positive) > count:
        positive = positive[values[positive] >= np.partition(values[positive], -count)[-count]]
    return positive[np.argsort(-values[positive], kind="stable")][:count]


def stack_rows(parts: list[Matrix]) -> Matrix:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def strongest_entries(matrix: csr_array) -> np.ndarray:
    """The column of each row's largest positive entry, or -1."""
    found = matrix.maximum(0)
    found.eliminate_zeros()
    return np.append(found.indices, -1)[best_entries(found, 1, found.data)[:, 0]]


def strongest_terms(left: csr_array, right: csr_array, columns: np.ndarray) -> np.ndarray:
    """For each row of `left`, its column that adds most to `left @ right` in that row's column."""
    used, places = np.unique(left.indices, return_inverse=True)
    factors = look_up(right[used], places, columns[entry_rows(left)])
    return strongest_entries(with_values(left, left.data * factors))


def row_ranges(count: int, parts: int) -> list[slice]:
    """Exactly that many, of about one size."""
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def row_batches(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]
