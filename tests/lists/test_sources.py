import numpy as np
import pytest

from sparkrec.kernels.sparse import column_counts
from sparkrec.lists.sources import Evidence, neighbours, taste
from tests.support import local_graph, low_rank_ratings


def evidence_of(ratings, trust=(), blocks=1):
    graph = local_graph(ratings, trust, blocks)
    interest = graph.blocks.map(lambda block: block.matrix(np.ones(block.rated.nnz, "f4")))
    return Evidence(graph, interest, *interest.sum(lambda own: [column_counts(own)]))


@pytest.mark.parametrize("blocks", [1, 3])
def test_taste_scores_are_the_truncated_svd_of_items_and_trustees(blocks):
    random = np.random.default_rng(0)
    clan = np.arange(60) % 3
    rated = random.random((60, 30)) < np.where(clan[:, None] == np.arange(30) % 3, 0.8, 0.05)
    trusts = (random.random((60, 60)) < np.where(clan[:, None] == clan, 0.3, 0)) & ~np.eye(
        60, dtype=bool
    )
    matrix = np.hstack([rated, taste.TRUST_WEIGHT * trusts])
    rows, columns = (np.sqrt(matrix.sum(axis) + taste.DAMPING) for axis in (1, 0))
    left, strength, right = np.linalg.svd(matrix / rows[:, None] / columns)
    expected = (left[:, :3] * strength[:3] @ right[:3] * columns)[:, :30]

    evidence = evidence_of([(u, i, 1) for u, i in np.argwhere(rated)], np.argwhere(trusts), blocks)
    source, users = taste.build_taste(evidence, dimensions=3, seed=0)
    for block, own in zip(evidence.graph.blocks.collect(), users.collect(), strict=True):
        scores = own.vectors[:-1] @ source.vectors[:-1].T
        # Without the trustees, scores are off by 0.12 of the largest.
        np.testing.assert_allclose(scores, expected[block.users.values], atol=0.04 * expected.max())


def test_neighbours_do_not_depend_on_the_blocks():
    ratings, _ = low_rank_ratings(items=40, each=10)
    one, several = (neighbours.build_neighbours(evidence_of(ratings, blocks=n))[0] for n in (1, 4))
    np.testing.assert_allclose(one.table.toarray(), several.table.toarray(), rtol=1e-4)


def test_a_robot_and_a_blockbuster_leave_the_neighbour_table_linear():
    count = 20_000
    robot = [(0, item, 1) for item in range(count)]
    blockbuster = [(user, item, 1) for user in range(1, count) for item in (0, user)]
    source, users = neighbours.build_neighbours(evidence_of(robot + blockbuster))
    assert np.diff(source.table.indptr).max() <= neighbours.NEIGHBOURS + 1
    assert source.table.nnz < 3 * count
    assert np.diff(users.collect()[0].indptr).max() == neighbours.ITEMS_PER_USER
