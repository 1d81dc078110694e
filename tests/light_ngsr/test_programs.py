"""The arithmetic of the whole model, on blocks in this process."""

import numpy as np
import pytest

from sparkrec.blocks.interface import LocalBlocks
from sparkrec.data.scale import measure_scale
from sparkrec.light_ngsr.factors import biases_of_all, fit_factors
from sparkrec.pipeline.parts import RATING_EXAMPLES
from tests.local import Local, local_graph, rating_rows
from tests.support import low_rank_ratings

TRUST = [
    (user, (user * 7 + step) % 400)
    for user in range(400)
    for step in (1, 2)
    if (user * 6 + step) % 400
]


def examples(ratings, blocks=1):
    settings = {"ratings.scale": [-3, 9], "light_ngsr.taste_dimensions": 16}
    return (
        Local(settings, TRUST, blocks, ratings=rating_rows(ratings))
        .prepare()[1]
        .of(RATING_EXAMPLES)
    )


def scale_of(values):
    return measure_scale(LocalBlocks([np.asarray(values, "f4")]), None)[0]


def test_a_training_rows_features_barely_move_with_its_own_rating():
    ratings, _ = low_rank_ratings()
    ratings = ratings[np.lexsort((ratings[:, 1], ratings[:, 0]))]
    changed = ratings.copy()
    changed[0, 2] += 4
    before, after = (examples(each) for each in (ratings, changed))
    moved = np.abs(before["features"].astype("f4") - after["features"]).max(axis=1)
    # Only the overall mean reaches it. The same user's rows in other folds do see it.
    assert moved[0] < 0.02 < 0.1 < moved[1:40].max()


def test_several_blocks_give_the_examples_of_one():
    ratings, _ = low_rank_ratings()
    one, several = (np.sort(examples(ratings, n)["missed"]) for n in (1, 3))
    np.testing.assert_allclose(one, several, atol=0.015)  # a lost block: 0.06 or more


def test_factorisation_recovers_a_planted_low_rank_matrix_from_a_third_of_it():
    ratings, truth = low_rank_ratings(noise=0.3)
    graph = local_graph(ratings)
    scale = scale_of(ratings[:, 2])
    biases = biases_of_all(graph, scale)
    agreement = fit_factors(graph, biases, implicit=True)
    guess = biases.residuals.collect()[0].user_biases + biases.items.T
    guess = scale.restore(guess + agreement.users.collect()[0][0] @ agreement.items[0].T)
    assert np.sqrt(np.mean((guess[:-1, :-1] - truth) ** 2)) < 0.2


def test_which_items_a_user_rated_tells_how_they_would_rate_others():
    """Two camps each rate mostly their own half of the items, and like it better."""
    random = np.random.default_rng(0)
    is_own = np.arange(3000)[:, None] % 2 == np.arange(60) % 2
    pairs = np.argwhere(random.random(is_own.shape) < np.where(is_own, 0.2, 0.04))
    ratings = 3 + is_own[*pairs.T] + random.normal(size=len(pairs))
    graph, scale = local_graph(np.column_stack([pairs, ratings])), scale_of(ratings)
    biases, errors = biases_of_all(graph, scale), []
    for implicit in (False, True):
        factors = fit_factors(graph, biases, implicit)
        guess = biases.residuals.collect()[0].user_biases + biases.items.T
        guess = scale.restore(guess + factors.users.collect()[0][0] @ factors.items[0].T)
        errors.append((guess[:-1, :-1] - 3 - is_own[np.unique(pairs[:, 0])]).std())
    assert errors[1] < 0.9 * errors[0]


@pytest.mark.parametrize(
    ("values", "low", "high", "liked"),
    [
        ([1, 2, 3, 4, 5] * 20 + [999], 1, 5, 4),
        ([0.5, 2, 3, 3.5, 4] * 20, 0.5, 4, 3.125),
        ([1] * 50, 1, 1, 1),
        ([0] * 90 + [1] * 10, 0, 1, 0.75),
        ([0] * 960 + [10] * 40, 0, 10, 7.5),
        ([0] * 997 + [10] * 3, 0, 10, 7.5),
        ([1] * 50 + [999], 1, 1, 1),
        ([5] * 200 + [1], 1, 5, 4),
    ],
)
def test_the_scale_ignores_a_stray_rating_and_finds_what_counts_as_a_like(values, low, high, liked):
    scale = scale_of(values)
    assert (scale.low, scale.high, scale.liked) == (low, high, liked)
