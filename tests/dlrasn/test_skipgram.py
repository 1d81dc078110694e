from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import logsigmoid

from sparkrec.dlrasn import skipgram
from sparkrec.dlrasn.negatives import NegativeSampler, read_filters
from sparkrec.dlrasn.settings import DLRASNSettings, NegativeSettings
from sparkrec.dlrasn.windows import cut_windows
from sparkrec.kernels.linear_algebra import unit_rows
from sparkrec.training.loop import Trainer
from sparkrec.training.shards import Shard
from tests.local import local_clicks

CPU = torch.device("cpu")


def topical_block(topics=6, each=30, users=1500, hot=0.0):
    """Item i is of topic i % topics. A `hot` share of the clicks goes to item 0."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(users), 6)
    item = user % topics + topics * random.integers(each, size=len(user))
    item[random.random(len(item)) < hot] = 0
    return local_clicks(np.column_stack([user, item, np.arange(len(user))])).events.collect()[0]


def fit(block, device="cpu", page_views=True, **changes):
    views = np.bincount(block.item, minlength=block.item_count)
    shard, trainer = Shard.of(cut_windows(block, 3)), Trainer(device=torch.device(device))
    settings = DLRASNSettings(dimensions=16, page_views=page_views)
    return skipgram.fit_skipgram(shard, trainer, views, settings, {"epochs": 5} | changes)


def share_of_nearest_in_topic(vectors):
    directions = unit_rows(vectors[:-1, :16])
    nearest = np.argsort(-directions @ directions.T, axis=1)[:, 1:6]
    return (nearest % 6 == np.arange(len(directions))[:, None] % 6).mean()


@pytest.mark.parametrize("page_views", [True, False])
def test_planted_topics_are_recovered(page_views):
    vectors, losses = fit(topical_block(), page_views=page_views)
    assert share_of_nearest_in_topic(vectors) > 0.99
    assert losses[-1] < 0.75 * losses[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_trains_as_the_cpu_does():
    (_, on_cpu), (vectors, on_gpu) = (fit(topical_block(), device) for device in ("cpu", "cuda"))
    assert share_of_nearest_in_topic(vectors) > 0.99
    # A GPU draws other negatives, which moves the loss by a tenth. Untrained, it is double.
    assert on_gpu[-1] == pytest.approx(on_cpu[-1], rel=0.3)


@pytest.mark.parametrize("batch_size", [1, 10**9])
def test_vectors_stay_small_at_any_batch_size_even_with_a_blockbuster(batch_size):
    vectors, _ = fit(topical_block(hot=0.5, users=600), batch_size=batch_size)
    assert np.abs(vectors).max() < 20


@given(uses=st.integers(1, 5000), size=st.floats(1e-3, 1e12))
def test_one_step_moves_a_row_by_at_most_the_learning_rate(uses, size):
    rows = skipgram.Embeddings(torch.zeros(2, 4))
    rows.step(torch.zeros(uses, dtype=torch.long), torch.full((uses, 4), size), rate=0.5)
    assert rows.vectors[0].square().mean().sqrt() <= 0.501
    assert not rows.vectors[1].any()


def test_the_gradients_match_autograd_on_the_papers_objective():
    torch.manual_seed(0)
    sessions, window = [-1, -1, 1, 1, 1, 1, 2, 2, 3], 2
    usable, buckets = [True, False, True], [0, 0, 2, 1, 0, 2, 2, 1, 0]
    centres, others, views = (
        torch.randn(rows, 5, dtype=torch.float64, requires_grad=True) for rows in (9, 12, 3)
    )
    objective = 0
    for i in range(2, 9):
        for j in range(9):
            if sessions[i] == sessions[j] and 0 < abs(i - j) <= window:
                negatives = sum(logsigmoid(-centres[i] @ others[9 + n]) for n in (0, 2)) / 2
                nearness = (window + 1 - abs(i - j)) / window
                objective += nearness * (logsigmoid(centres[i] @ others[j]) + negatives)
        for bucket in range(3):
            logit = centres[i] @ views[bucket]
            objective += logsigmoid(logit) if bucket == buckets[i] else logsigmoid(-logit) / 2
    (-objective).backward()

    with torch.no_grad():
        context = skipgram.context_targets(torch.tensor([sessions]), torch.tensor([usable]), window)
        pages = skipgram.page_view_targets(torch.tensor(buckets), torch.tensor(sessions) >= 0, 3)
        for_centres, for_others = skipgram.gradients(centres[None], others[None], context)
        more, for_views = skipgram.gradients(centres, views, pages)
        loss = context.loss(centres @ others.T) + pages.loss(centres @ views.T)
    found = for_centres[0] + more, for_others[0], for_views, loss
    torch.testing.assert_close(found, (centres.grad, others.grad, views.grad, -objective.detach()))


@given(lengths=st.lists(st.integers(1, 40), min_size=1, max_size=8), window=st.integers(1, 5))
def test_windows_hold_every_pair_of_neighbours_exactly_once(lengths, window):
    user = np.repeat(np.arange(len(lengths)), lengths)
    places = np.arange(len(user))
    (block,) = local_clicks(np.column_stack([user, places, places])).events.collect()
    records = cut_windows(block, window)
    usable = torch.ones(len(records), 1, dtype=torch.bool)
    pairs = skipgram.context_targets(torch.tensor(records["sessions"].copy()), usable, window)
    items = records["items"]
    found = Counter((items[p, i], items[p, j]) for p, i, j in pairs.positive.nonzero().tolist())
    near = (
        (i, j) for i in places for j in places if user[i] == user[j] and 0 < abs(i - j) <= window
    )
    assert found == Counter(near)


def draw(views, filters):
    bands = NegativeSampler.of(views, NegativeSettings(), CPU)
    items, usable = bands.draw(torch.from_numpy(filters), torch.Generator().manual_seed(0))
    return items.numpy(), usable.numpy()


def test_a_quarter_of_negatives_are_popular_the_rest_rare_and_none_read():
    views = np.tile([0, 1, 2, 20, 21, 500], 500)
    read = np.random.default_rng(0).integers(len(views), size=(4000, 100))
    items, usable = draw(views, read_filters(np.repeat(np.arange(4000), 100), read.ravel(), 4000))
    assert usable.mean() > 0.99
    assert (views[items[usable]] > 20).mean() == pytest.approx(0.25, abs=0.02)
    assert set(views[items[usable]]) == {2, 20, 21, 500}
    assert not ((items[:, :, None] == read[:, None]).any(axis=2) & usable).any()


def test_no_window_is_given_a_negative_that_one_of_its_users_read():
    block = topical_block()
    records = cut_windows(block, 3)
    items, usable = draw(np.full(block.item_count, 5), records["read"].copy())
    for number in range(len(records)):
        users = block.user[max(16 * number - 3, 0) : 16 * number + 16]
        assert not block.interest[users][:, items[number][usable[number]]].nnz


@pytest.mark.parametrize(("views", "drawn"), [([1, 5], {1}), ([1, 50], {1}), ([1, 0], {0, 1})])
def test_an_empty_band_leaves_its_share_to_the_other(views, drawn):
    assert set(draw(np.array(views), np.zeros((20, 32), np.int32))[0].ravel()) == drawn
