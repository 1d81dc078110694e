"""Matrix products that are never built whole: only each row's best entries, or some chosen ones."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.compiling import compiled, fixed
from sparkrec.kernels.sparse import as_rows

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's starts, columns and values


def best_products(
    left: csr_array,
    right: csr_array,
    count: int,
    barred: csr_array,
    factor: np.ndarray,
    turns: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values, each [rows, count], of the highest positive entries of
    `left @ right * factor`, less those that `barred` stores. In no order; padding is -1, 0.
    Ties go to the entry met first, and a row begins its `turns`, 0 to 1, of the way round."""
    shape = left.shape[0], count
    columns, values = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    if count:
        totals, touched = np.zeros(right.shape[1], "f4"), np.empty(right.shape[1] + 1, "u4")
        closed, scale = _rows(barred), fixed(factor, "f4")
        turned = fixed(np.zeros(shape[0]) if turns is None else turns, "f4")
        _best(_rows(left), _rows(right), closed, scale, turned, totals, touched, columns, values)
    return columns, values


def pruned_product(
    left: csr_array,
    right: csr_array,
    count: int,
    barred: csr_array | None = None,
    turns: np.ndarray | None = None,
) -> csr_array:
    """`best_products` as a matrix."""
    shape = left.shape[0], right.shape[1]
    barred = csr_array(shape, dtype=bool) if barred is None else barred
    columns, values = best_products(left, right, count, barred, np.ones(shape[1], "f4"), turns)
    return as_rows(columns, values, shape[1])


def products_at(left: csr_array, right: csr_array, columns: np.ndarray) -> np.ndarray:
    """float32[3, rows, n]: the entries of `left @ right` at each row's distinct `columns`, then
    the largest term of each, then how many terms it has. Column -1 has none."""
    found = np.zeros((len(columns), columns.shape[1] + 1, 3), np.float32)
    places = np.zeros(right.shape[1], np.uint32)
    _at(_rows(left), _rows(right), fixed(columns, "i4"), places, found)
    return found[:, 1:].transpose(2, 0, 1)


def sparse_dots_at(left: csr_array, right: csr_array, chosen: np.ndarray) -> np.ndarray:
    """float32[rows, n]: each row of `left` times its `chosen` rows of `right`; 0 for row -1."""
    found, spread = np.zeros(chosen.shape, np.float32), np.zeros(left.shape[1], np.float32)
    _sparse_dots(_rows(left), _rows(right), fixed(chosen, "i4"), spread, found)
    return found


def dots_at_depths(
    left: np.ndarray, right: np.ndarray, chosen: np.ndarray, depths: Sequence[int]
) -> np.ndarray:
    """float32[depths, rows, n]: the same for dense rows, over their first so many columns."""
    found, edges = np.zeros((len(depths), *chosen.shape), np.float32), fixed([0, *depths], "i4")
    _dots(fixed(left, "f4"), fixed(right, "f4"), fixed(chosen, "i4"), edges, found)
    return found


def _rows(matrix: csr_array) -> Rows:
    """Unsigned, so that indexing needs no check for a negative."""
    starts, columns = (fixed(each, "i4").view("u4") for each in (matrix.indptr, matrix.indices))
    return starts, columns, fixed(matrix.data, "f4")


@compiled()
def _best(
    left: Rows,
    right: Rows,
    barred: Rows,
    factor: np.ndarray,
    turns: np.ndarray,
    totals: np.ndarray,
    touched: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    (starts, middle, weights), (right_starts, right_columns, right_values) = left, right
    count = columns.shape[1]
    for row in range(len(columns)):
        used = 0
        for at in range(starts[row], starts[row + 1]):
            for term in range(right_starts[middle[at]], right_starts[middle[at] + 1]):
                column = right_columns[term]
                touched[used] = column
                used += totals[column] == 0
                totals[column] += max(weights[at] * right_values[term], np.float32(1e-30))
        for at in range(barred[0][row], barred[0][row + 1]):
            totals[barred[1][at]] = 0
        first = int(turns[row] * used)
        for at in range(first, first + used):
            column = touched[np.uint32(at if at < used else at - used)]
            value, totals[column] = totals[column] * factor[column], 0
            if value > values[row, 0] and value > 1e-25:  # it replaces the root of a min-heap
                place, child = 0, 1
                while child < count:
                    child += child + 1 < count and values[row, child + 1] < values[row, child]
                    if values[row, child] >= value:
                        break
                    columns[row, place], values[row, place] = (
                        columns[row, child],
                        values[row, child],
                    )
                    place, child = child, 2 * child + 1
                columns[row, place], values[row, place] = column, value


@compiled()
def _at(
    left: Rows, right: Rows, columns: np.ndarray, places: np.ndarray, found: np.ndarray
) -> None:
    (starts, middle, weights), (right_starts, right_columns, right_values) = left, right
    for row in range(len(columns)):
        wanted = False
        for at in range(columns.shape[1]):
            if columns[row, at] >= 0:
                places[columns[row, at]], wanted = at + 1, True
        if not wanted:
            continue
        for at in range(starts[row], starts[row + 1]):
            for term in range(right_starts[middle[at]], right_starts[middle[at] + 1]):
                place = places[right_columns[term]]
                if place:
                    value = weights[at] * right_values[term]
                    found[row, place, 0] += value
                    found[row, place, 1] = max(found[row, place, 1], value)
                    found[row, place, 2] += 1
        for at in range(columns.shape[1]):
            places[columns[row, at]] = 0


@compiled()
def _sparse_dots(
    left: Rows, right: Rows, chosen: np.ndarray, spread: np.ndarray, found: np.ndarray
) -> None:
    (starts, columns, values), (right_starts, right_columns, right_values) = left, right
    for row in range(len(chosen)):
        for at in range(starts[row], starts[row + 1]):
            spread[columns[at]] += values[at]
        for place in range(chosen.shape[1]):
            other = chosen[row, place]
            if other >= 0:
                total = np.float32(0)
                for at in range(right_starts[other], right_starts[other + 1]):
                    total += spread[right_columns[at]] * right_values[at]
                found[row, place] = total
        for at in range(starts[row], starts[row + 1]):
            spread[columns[at]] = 0


@compiled(fastmath=True)
def _dots(
    left: np.ndarray, right: np.ndarray, chosen: np.ndarray, edges: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(chosen)):
        for place in range(chosen.shape[1]):
            other = chosen[row, place]
            if other >= 0:
                total = np.float32(0)
                for depth in range(len(found)):
                    for at in range(np.uint32(edges[depth]), np.uint32(edges[depth + 1])):
                        total += left[row, at] * right[other, at]
                    found[depth, row, place] = total
