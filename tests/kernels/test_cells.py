import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparkrec.kernels.cells import ROWS_READ, Cells

CPU = torch.device("cpu")


@given(st.integers(0, 2**32), st.integers(0, 1500), st.sampled_from([0, 1]))
def test_each_row_is_in_one_cell_and_a_search_reads_a_bounded_number(seed, count, spread):
    random = np.random.default_rng(seed)
    vectors = spread * random.standard_normal((2 * count + 1, 5), np.float32)
    rows = np.arange(count) * 2
    cells = Cells.of(vectors, rows)
    assert sorted(cells.members[cells.members >= 0]) == rows.tolist()
    assert cells.near(vectors[:3], CPU).shape[1] <= ROWS_READ


def test_a_search_finds_most_of_a_querys_cluster():
    random, cluster = np.random.default_rng(0), np.arange(20_000) % 200
    centres = random.standard_normal((200, 16), np.float32)
    vectors = centres[cluster] + 0.2 * random.standard_normal((len(cluster), 16), np.float32)
    near = Cells.of(vectors, np.arange(len(vectors))).near(centres, CPU)
    assert ((near >= 0) & (cluster[near] == np.arange(200)[:, None])).sum() > 0.9 * len(cluster)
