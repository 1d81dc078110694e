import numpy as np
import pandas as pd
import pytest

from sparkrec.pipeline import parts
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.users import Users
from sparkrec.sources import item_knn, svd
from tests.local import KEY, Local, rating_rows
from tests.support import low_rank_ratings


def fitted(source, ratings, trust=(), blocks=1, **spec):
    local = Local(trust=trust, blocks=blocks, events=rating_rows(ratings).drop(columns="rating"))
    data, spec = local.dataset(), local.draft.model_copy(update=spec)
    learned = source.learn(data, spec)
    counted = source.count(data, spec, learned)
    return data, source(spec, learned.items | counted.items, None), counted


@pytest.mark.parametrize("blocks", [1, 3])
def test_taste_scores_are_the_truncated_svd_of_items_and_trustees(blocks):
    random = np.random.default_rng(0)
    clan = np.arange(60) % 3
    rated = random.random((60, 30)) < np.where(clan[:, None] == np.arange(30) % 3, 0.8, 0.05)
    trusts = random.random((60, 60)) < np.where(clan[:, None] == clan, 0.3, 0)
    np.fill_diagonal(trusts, False)
    matrix = np.hstack([rated, svd.TRUST_WEIGHT * trusts])
    rows, columns = (np.sqrt(matrix.sum(axis) + svd.DAMPING) for axis in (1, 0))
    left, strength, right = np.linalg.svd(matrix / rows[:, None] / columns)
    expected = (left[:, :3] * strength[:3] @ right[:3] * columns)[:, :30]

    ratings = [(user, item, 1) for user, item in np.argwhere(rated)]
    data, source, counted = fitted(svd.SVD, ratings, np.argwhere(trusts), blocks, dimensions=3)
    by_block = (each.collect() for each in (data.users, data.events, counted.users["from_trust"]))
    for ids, events, from_trust in zip(*by_block, strict=True):
        vectors = source.user_vectors(Users(events, {"svd.from_trust": from_trust}))
        scores = vectors[:-1] @ source.item_vectors[:-1].T
        # Without the trustees, scores are off by 0.12 of the largest.
        np.testing.assert_allclose(scores, expected[ids.values], atol=0.04 * expected.max())


def neighbours(ratings, blocks=1):
    return fitted(item_knn.ItemKNN, ratings, blocks=blocks)[1].tables["neighbours"]


def test_neighbours_do_not_depend_on_the_blocks():
    ratings, _ = low_rank_ratings(items=40, each=10)
    np.testing.assert_allclose(*(neighbours(ratings, n).toarray() for n in (1, 4)), rtol=1e-4)


def test_substitutes_are_as_close_one_way_as_the_other():
    ratings, _ = low_rank_ratings(items=40, each=10)
    data, source, _ = fitted(item_knn.ItemKNN, ratings)
    table = source.substitutes(source.tables["neighbours"], data.counts).toarray()
    assert table.any()
    np.testing.assert_allclose(table, table.T, rtol=1e-4)


def test_a_robot_and_a_blockbuster_leave_the_neighbour_table_linear():
    count = 20_000
    robot = [(0, item, 1) for item in range(count)]
    blockbuster = [(user, item, 1) for user in range(1, count) for item in (0, user)]
    table = neighbours(robot + blockbuster)
    assert np.diff(table.indptr).max() <= item_knn.NEIGHBOURS + 1
    assert table.nnz < 3 * count


@pytest.mark.parametrize(
    ("layers", "trust", "reached"),
    [(0, [], [1]), (2, [], [1, 2]), (3, [], [1, 2, 3]), (1, [(99, 6)], [1, 5, 6, 7, 8])],
)
def test_each_layer_reaches_one_step_further_from_a_users_items_and_their_trustees(
    layers, trust, reached
):
    """User n has items n and n + 1, which makes a chain. User 99 has its first item."""
    events = pd.DataFrame([(n, n + step) for n in range(12) for step in (0, 1)], columns=KEY)
    events.loc[len(events)] = 99, 0
    builder, _ = Local({"light_ngsr.layers": layers}, trust, events=events).fit()
    users = builder.given.of(parts.USERS).take(np.array([12]))
    top_n = builder.lists()._top_n(10, [], builder.rules.factors)(0)
    batch = Batch(np.array([12]), users, users.events.barred(False), top_n.eligible, top_n.device)
    walks = [each for each, _ in top_n.sources if each.NAME in ("item_knn", "propagation")]
    assert sorted({*np.hstack([each.scores(batch).best(9)[0] for each in walks])} - {-1}) == reached


def test_an_item_far_outside_the_pool_is_listed_for_those_whom_it_suits():
    """Everyone has the hits. Each niche has six users, who each lack one of its six items."""
    hits = [(user, item) for user in range(300) for item in range(30) if (user + item) % 3]
    niches = [(u, 100 + u - u % 6 + n) for u in range(300) for n in range(6) if n != u % 6]
    events = pd.DataFrame(hits + niches, columns=KEY)
    lists = Local({"lists.pool_size": 20, "lists.size": 20}, events=events).lists()
    assert (lists.item_id == 100 + lists.user_id).sum() > 280
