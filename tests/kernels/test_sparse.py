import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import best_entries, look_up, prune

matrices = arrays(
    np.float32, array_shapes(min_dims=2, max_dims=2, max_side=8), elements=st.integers(0, 5)
)


@given(matrices, st.integers(1, 5))
def test_pruning_keeps_each_rows_largest_entries_and_the_first_of_equals(dense, count):
    expected = np.zeros_like(dense)
    top = np.argsort(-dense, axis=1, kind="stable")[:, :count]
    np.put_along_axis(expected, top, np.take_along_axis(dense, top, 1), 1)
    np.testing.assert_array_equal(prune(csr_array(dense), count).toarray(), expected)


@given(matrices, st.integers(1, 5))
def test_best_entries_come_in_order_and_short_rows_are_padded(dense, count):
    matrix = csr_array(dense)
    found = np.append(matrix.data, 0)[best_entries(matrix, count, matrix.data)]
    expected = -np.sort(-np.pad(dense, [(0, 0), (0, count)]), axis=1)[:, :count]
    np.testing.assert_array_equal(found, expected)


@given(matrices)
def test_looking_up_every_cell_gives_the_matrix_back(dense):
    np.testing.assert_array_equal(look_up(csr_array(dense), *np.indices(dense.shape)), dense)
