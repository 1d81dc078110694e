from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from sparkrec.data.interactions import Interactions
from sparkrec.kernels.linear_algebra import top_columns, unit_rows
from sparkrec.ranking.candidates import gather
from sparkrec.ranking.caps import UNGROUPED, GroupCap
from sparkrec.ranking.eligible import EligibleItems
from sparkrec.ranking.orders import Blend, ByRanker
from sparkrec.ranking.ranker import Ranker
from sparkrec.ranking.reasons import NO_SOURCE, most_telling
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.source import State
from sparkrec.ranking.top_n import TopN
from sparkrec.ranking.users import Users
from sparkrec.ranking.vectors import ItemVectors
from sparkrec.sources.item_knn import ItemKNN
from sparkrec.sources.popularity import Popularity
from sparkrec.sources.svd import SVD
from sparkrec.sources.trusted import Trusted
from tests.local import Local

CPU = torch.device("cpu")
TASTE, NEIGHBOURS, POPULARITY, TRUSTED = range(4)
SPEC = Local(trust=[(0, 1)], events=pd.DataFrame({"user_id": [0], "item_id": [0]})).draft


def sides(seen, vectors, similar, popularity, friends_like):
    """Real sources over dense [users, items] and [items, ...] arrays."""
    own, popularity = csr_array(seen, dtype="f4"), np.asarray(popularity, "f4")
    knn = {"neighbours": csr_array(similar, dtype="f4")}
    svd = {"vectors": np.asarray(vectors, "f4"), "scale": np.ones((len(vectors), 1), "f4")}
    tables = {
        SVD: svd | ItemVectors.file(svd["vectors"], np.full(len(vectors), 9)),
        ItemKNN: knn | ItemKNN.count(None, SPEC, State(knn)).items,
        Popularity: {"likes": popularity, "count": popularity},
        Trusted: {},
    }
    sources = [(kind(SPEC, each, None), kind.config(SPEC)) for kind, each in tables.items()]
    ones, hashes = own.data, np.zeros(len(seen), "u8")
    columns = {"item": own.indices, "ago": ones, "type": ones, "weight": ones, "target": ones > 0}
    events = Interactions(own.indptr, hashes, own.shape[1], 0, False, **columns)
    rows = {
        "trusted.likes": csr_array(friends_like, dtype="f4"),
        "trusted.trustees": hashes[:, None],
    }
    return sources, Users(events, rows)


def stock(sources, factor, *more):
    return EligibleItems.of(sources[POPULARITY][0].tables["likes"], np.asarray(factor, "f4"), *more)


def untrained(sources, users, eligible, device=CPU):
    batch = Batch(np.arange(len(users.events)), users, users.events.barred(False), eligible, CPU)
    names = gather(sources, batch).feature_names
    torch.manual_seed(0)
    return ByRanker(Ranker(len(names), [8]).to(device), names, Blend([c for _, c in sources]))


def make_lists(sources, users, eligible, size, blocked=None, order=None, device=CPU):
    top_n = TopN(sources, eligible, order or Blend([each for _, each in sources]), size, device)
    found = [[] for _ in users.events.hashes]
    blocked = users.events.barred(False) if blocked is None else blocked
    for rows in top_n.lists(np.arange(len(found)), users, blocked):
        columns = rows.position, rows.rank, rows.item, rows.score, rows.source, rows.because_of
        for position, *entry in zip(*columns, strict=True):
            found[position].append(entry)
    return found


def random_sides(random, users, count):
    seen = random.random((users, count)) < random.choice([0, 0.05, 0.5, 0.98, 1], (users, 1))
    similar = random.random((count, count)) * (random.random((count, count)) < 0.05)
    friends_like = random.random((users, count)) < 0.05
    vectors, popularity = random.normal(size=(count, 4)), random.integers(0, 9, count)
    return seen, *sides(seen, vectors, similar, popularity, friends_like)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([2, 7, 40, 600]),
    size=st.sampled_from([1, 3, 10, 45]),
    allowed_share=st.sampled_from([0.03, 0.5, 1]),
    excluded_share=st.sampled_from([0, 0.3, 0.9]),
    boosts=st.booleans(),
    groups=st.lists(st.sampled_from([1, 3, 30]), max_size=3),
    cap=st.integers(1, 3),
    pool=st.sampled_from([1, 20, 15_000]),
    learned=st.booleans(),
)
def test_under_any_rules_lists_are_clean_and_as_long_as_they_can_be(
    seed, count, size, allowed_share, excluded_share, boosts, groups, cap, pool, learned
):
    random = np.random.default_rng(seed)
    seen, sources, users = random_sides(random, 6, count)
    blocked = seen | (random.random(seen.shape) < excluded_share)
    factor = (random.random(count) < allowed_share) * random.choice(
        [1e-3, 1, 50] if boosts else [1], count
    )
    factor[0], factor[-1] = 1, 0  # the last stands for unknown items
    caps = []
    for most in groups:  # skewed, so that some groups are rare
        group = np.minimum(random.geometric(0.6, count), most) - 1
        group[random.random(count) < 0.005] = UNGROUPED
        caps.append(GroupCap(group.astype("i4"), cap + len(caps)))
    eligible = stock(sources, factor.astype("f4"), pool, caps)
    order = untrained(sources, users, eligible) if learned else None

    for user, entries in enumerate(
        make_lists(sources, users, eligible, size, csr_array(blocked), order)
    ):
        ranks, listed, scores = ([entry[column] for entry in entries] for column in range(3))
        open_items = set(np.flatnonzero((factor > 0) & ~blocked[user]))
        assert ranks == list(range(1, len(listed) + 1))
        assert len(set(listed)) == len(listed) <= size
        assert set(listed) <= open_items
        assert np.isfinite(scores).all()
        assert scores == sorted(scores, reverse=True)
        assert all(entry[4] == -1 or seen[user, entry[4]] for entry in entries)
        room = open_items - set(listed)
        for each in caps:
            used = Counter(group for group in each.groups[listed] if group != UNGROUPED)
            assert max(used.values(), default=0) <= each.limit
            room = {item for item in room if used[each.groups[item]] < each.limit}
        assert len(listed) == size or not room


def one_cause_each():
    """The user has items 0 and 1. Each of 2 to 5 is backed by one source, and 6 by none."""
    seen, similar, vectors, friends_like = (
        np.zeros((1, 8)),
        np.zeros((8, 8)),
        np.zeros((8, 2)),
        np.zeros((1, 8)),
    )
    seen[0, :2] = 1
    vectors[0], vectors[1], vectors[2] = [1, 0], [0.1, 1], [1, 0]
    similar[0, 3], similar[1, 3] = 0.2, 0.7
    friends_like[0, 5] = 1
    return sides(seen, vectors, similar, [1, 1, 1, 1, 50, 1, 0, 0], friends_like)


def test_each_row_names_the_source_and_the_own_item_that_put_it_there():
    sources, users = one_cause_each()
    eligible = stock(sources, np.array([1] * 7 + [0], "f4"), 100)
    (entries,) = make_lists(sources, users, eligible, 10)
    assert {item: (source, cause) for _, item, _, source, cause in entries} == {
        2: (TASTE, 0),
        3: (NEIGHBOURS, 1),
        4: (POPULARITY, -1),
        5: (TRUSTED, -1),
        6: (-1, -1),
    }


def test_a_row_names_a_weaker_source_only_if_it_does_much_and_sets_the_item_apart():
    falls = [[8, 8, 8, 8, -np.inf], [0, 4, 1, -np.inf, -np.inf]]
    assert most_telling(np.array(falls)[:, None, :4]).tolist() == [[0, 1, 0, 0]]
    assert most_telling(np.array(falls)[:, None])[0, 4] == NO_SOURCE


def test_the_svd_finds_the_best_item_beyond_its_pool_unless_a_rule_bars_it():
    random, count = np.random.default_rng(0), 4000
    vectors, seen = unit_rows(random.normal(size=(count, 8))), np.eye(1, count)
    vectors[[3000, 3001]] = vectors[0]
    sources, users = sides(
        seen, vectors, csr_array((count, count)), np.arange(count, 0, -1), 0 * seen
    )
    factor = np.ones(count)
    factor[[3001, -1]] = 0
    (entries,) = make_lists(sources, users, stock(sources, factor, 100), 50)
    source_of = {item: source for _, item, _, source, _ in entries}
    assert source_of[3000] == TASTE
    assert 3001 not in source_of


def test_a_boost_lifts_an_item_that_would_not_even_have_been_a_candidate():
    count = 500
    nothing = np.zeros((1, count))
    sources, users = sides(
        nothing, np.zeros((count, 2)), np.zeros((count, count)), np.arange(count, 0, -1), nothing
    )
    factor = np.ones(count, "f4")
    factor[[0, 400, -1]] = 0.01, 100, 0
    (entries,) = make_lists(sources, users, stock(sources, factor, 50), 3)
    assert [entry[1] for entry in entries] == [400, 1, 2]


def test_a_ranker_is_never_fed_features_that_it_was_not_trained_on():
    sources, users = one_cause_each()
    eligible = stock(sources, [1] * 7 + [0], 100)
    order, reordered = untrained(sources, users, eligible), sources[::-1]
    with pytest.raises(ValueError, match="features differ from the sources' in their order"):
        make_lists(reordered, users, eligible, 10, order=order)


@given(st.integers(1, 3000), st.integers(1, 20), st.integers(0, 2**32))
def test_tiled_top_columns_equal_a_full_sort(width, count, seed):
    values = torch.from_numpy(np.random.default_rng(seed).normal(size=(3, width)))
    top, places = top_columns(values, min(count, width))
    assert torch.equal(top.sort().values, values.sort().values[:, -count:])
    assert torch.equal(values.gather(1, places), top)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_lists_equal_the_cpus():
    _, sources, users = random_sides(np.random.default_rng(0), 20, 3000)
    eligible = stock(sources, np.array([1] * 2999 + [0], "f4"), 2800)
    scores = []
    for device in (CPU, torch.device("cuda")):
        order = untrained(sources, users, eligible, device)
        found = make_lists(sources, users, eligible, 10, order=order, device=device)
        scores.append([entry[2] for entries in found for entry in entries])
    np.testing.assert_allclose(*scores, rtol=1e-3)
