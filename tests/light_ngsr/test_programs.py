"""The arithmetic of the whole model, on blocks in this process."""

import numpy as np
import pytest

from sparkrec.blocks.interface import Blocks
from sparkrec.light_ngsr import programs
from sparkrec.light_ngsr.biases import fit_biases
from sparkrec.light_ngsr.factors import fit_factors
from sparkrec.light_ngsr.hidden_slice import hidden_slice, measure_timeline
from sparkrec.light_ngsr.scale import measure_scale
from sparkrec.light_ngsr.settings import Settings
from tests.support import NO_ITEMS, local_graph, local_tables, low_rank_ratings

TRUST = [
    (user, (user * 7 + step) % 400)
    for user in range(400)
    for step in (1, 2)
    if (user * 6 + step) % 400
]


def run(ratings, blocks=1):
    settings = Settings().updated({"ratings.scale": [-3, 9], "light_ngsr.taste_dimensions": 16})
    parts = programs.for_training(local_tables(ratings, TRUST, blocks), NO_ITEMS, settings)
    return {name: part.collect() if isinstance(part, Blocks) else part for name, part in parts}


def records(parts, name):
    return np.concatenate([chunk for block in parts[name] for chunk in block.values])


@pytest.mark.parametrize("timed", [False, True])
def test_the_rankers_features_know_nothing_of_the_hidden_slice(timed):
    ratings, _ = low_rank_ratings()
    if timed:
        ratings = np.column_stack([ratings, np.random.default_rng(0).random(len(ratings)) * 1e6])
    design = run(ratings)["summary"]["design"]
    assert design.agreement
    assert bool(design.half_life) == timed
    graph = local_graph(ratings, TRUST)
    (block,), timeline = graph.blocks.collect(), measure_timeline(graph)
    hidden = hidden_slice(block, timeline)

    def lessons(kept, values):
        """With other hidden ratings, and the same slice hidden."""
        rows = np.column_stack([block.raters, block.rated.indices, values, block.times])[kept]
        found = programs.ranker_lessons(local_graph(rows, TRUST), design, timeline)
        return {
            each["features"][each["present"]].tobytes(): each["found"].sum()
            for each in found.collect()[0]
        }

    everything = lessons(np.ones(len(hidden), bool), np.where(hidden, 9, block.ratings))
    fewer = lessons(~hidden | (np.arange(len(hidden)) % 2 == 0), np.where(hidden, 8, block.ratings))
    assert len(fewer) > 300
    assert set(fewer) <= set(everything)
    assert sum(fewer.values()) < 0.7 * sum(everything.values())


def test_the_hidden_slice_is_the_newest_ratings_where_there_are_times():
    ratings = [(user, item, 1, item * 100 + user) for user in range(50) for item in range(10)]
    graph = local_graph(ratings)
    (block,) = graph.blocks.collect()
    assert set(block.rated.indices[hidden_slice(block, measure_timeline(graph))]) == {8, 9}


def test_a_training_rows_features_barely_move_with_its_own_rating():
    ratings, _ = low_rank_ratings()
    ratings = ratings[np.lexsort((ratings[:, 1], ratings[:, 0]))]
    changed = ratings.copy()
    changed[0, 2] += 4
    before, after = (records(run(each), "examples") for each in (ratings, changed))
    moved = np.abs(before["features"].astype("f4") - after["features"]).max(axis=1)
    # Only the overall mean reaches it. The same user's rows in other folds do see it.
    assert moved[0] < 0.02 < 0.1 < moved[1:40].max()


def test_several_blocks_give_the_examples_of_one():
    ratings, _ = low_rank_ratings()
    one, several = (np.sort(records(run(ratings, n), "examples")["missed"]) for n in (1, 3))
    np.testing.assert_allclose(one, several, atol=0.015)  # a lost block: 0.06 or more


def test_agreement_recovers_a_planted_low_rank_matrix_from_a_third_of_it():
    ratings, truth = low_rank_ratings(noise=0.3)
    graph = local_graph(ratings)
    scale = measure_scale(graph, None)
    biases = fit_biases(graph, scale, graph.blocks.map(lambda b: np.ones((b.rated.nnz, 1), "f4")))
    agreement = fit_factors(graph, biases)
    guess = biases.residuals.collect()[0].user_biases + biases.items.T
    guess = scale.restore(guess + agreement.users.collect()[0][0] @ agreement.items[0].T)
    assert np.sqrt(np.mean((guess[:-1, :-1] - truth) ** 2)) < 0.2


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
    scale = measure_scale(local_graph([(n, 0, value) for n, value in enumerate(values)]), None)
    assert (scale.low, scale.high, scale.liked) == (low, high, liked)
