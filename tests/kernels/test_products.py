"""The fused products, against the dense ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from sparkrec.kernels.products import best_products, dots_at_depths, products_at, sparse_dots_at

SHAPES = st.tuples(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 40))


def matrices(seed, rows, width):
    random = np.random.default_rng(seed)
    left, right = (
        (random.random(shape) * (random.random(shape) < 0.3)).astype("f4")
        for shape in ((rows, width), (width, width))
    )
    chosen = np.argsort(random.random((rows, width)), axis=1)[:, :7]
    return random, left, right, np.where(random.random(chosen.shape) < 0.2, -1, chosen)


def at(dense, chosen):
    return np.take_along_axis(dense, chosen, 1) * (chosen >= 0)


@given(SHAPES, st.integers(0, 12))
def test_best_products_are_the_highest_that_are_allowed(shape, count):
    random, left, right, _ = matrices(*shape)
    barred, factor = random.random(left.shape) < 0.3, random.choice([0, 1, 5], len(right))
    dense = left @ right * factor * ~barred
    columns, values = best_products(
        *map(csr_array, (left, right)), count, csr_array(barred), factor
    )
    np.testing.assert_allclose(values, at(dense, columns), rtol=1e-5)
    highest = -np.sort(-np.pad(dense, [(0, 0), (0, count)]))[:, :count]
    np.testing.assert_allclose(-np.sort(-values), highest, rtol=1e-5)
    assert ((columns >= 0) == (values > 0)).all()


@given(SHAPES)
def test_products_at_chosen_columns_give_the_sum_the_largest_term_and_their_number(shape):
    _, left, right, chosen = matrices(*shape)
    terms = left[:, :, None] * right
    expected = [at(each, chosen) for each in (terms.sum(1), terms.max(1), (terms > 0).sum(1))]
    found = products_at(csr_array(left), csr_array(right), chosen)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@given(SHAPES)
def test_dots_at_chosen_rows_equal_the_dense_ones(shape):
    _, left, right, chosen = matrices(*shape)
    depths = [len(right) // 2, len(right)]
    expected = [at(left[:, :depth] @ right[:, :depth].T, chosen) for depth in depths]
    np.testing.assert_allclose(dots_at_depths(left, right, chosen, depths), expected, rtol=1e-5)
    found = sparse_dots_at(csr_array(left), csr_array(right), chosen)
    np.testing.assert_allclose(found, expected[1], rtol=1e-5)
