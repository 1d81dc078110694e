"""The container's views and the hold-out, against the same worked out row by row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparkrec.data.holdout import Clock, Holdout
from sparkrec.data.interactions import Interactions
from sparkrec.kernels.ids import lexical_order
from tests.local import KEY, Local

EVENTS = st.lists(
    st.tuples(
        st.integers(0, 3),
        st.integers(0, 4),
        st.integers(0, 20),
        st.sampled_from(["view", "buy", "return"]),
    ),
    max_size=40,
).map(lambda rows: [*rows, (9, 9, 0, "buy")])


def encoded(rows, columns=("seconds", "event"), settings=()):
    events = pd.DataFrame(rows, columns=[*KEY, *columns])
    data = Local({"events.negative": "return", **dict(settings)}, events=events).dataset()
    return data, data.events.collect()[0]


def pairs(data, matrix):
    users, items = data.users.collect()[0].values.to_pylist(), data.items.values.to_pylist()
    return {(users[user], items[item]) for user, item in zip(*matrix.nonzero(), strict=True)}


@given(EVENTS)
def test_an_item_is_pushed_away_until_it_is_bought_again(rows):
    data, events = encoded(rows)
    bought, away, interest = set(), set(), set()
    for user, item, _, event in sorted(
        rows, key=lambda row: (row[2], row[3] == "return", row[3] == "buy")
    ):
        pair = {(user, item)}
        if event == "buy":
            bought, away = bought | pair, away - pair
        away |= pair if event == "return" else set()
        interest = (interest | pair) - away
    assert pairs(data, events.interest) == pairs(data, events.latest(99, 1)) == interest
    assert pairs(data, events.barred(repeats=True)) == away
    assert pairs(data, events.barred(repeats=False)) == bought | away


@given(EVENTS, st.randoms())
def test_the_order_of_rows_changes_nothing(rows, random):
    one, other = encoded(rows)[1], encoded(random.sample(rows, len(rows)))[1]
    np.testing.assert_equal(one.__getstate__(), other.__getstate__())


@given(EVENTS, st.integers(0, 5))
def test_users_can_be_taken_apart_and_joined_again(rows, place):
    _, events = encoded(rows)
    halves = map(events.of_users, np.split(np.arange(len(events)), [place]))
    np.testing.assert_equal(Interactions.join(list(halves)).__getstate__(), events.__getstate__())


@given(EVENTS)
def test_the_last_event_that_is_hidden_is_a_target_and_takes_what_followed_it_along(rows):
    data, events = encoded(rows)
    hidden = Holdout("last-event").hidden(events, data.item_hashes)
    for user in range(len(events)):
        own, target = (each[events.user == user] for each in (hidden, events.target))
        assert list(own) == sorted(own)
        assert list(target[own]) == ([True] + [False] * (own.sum() - 1) if target.any() else [])


@pytest.mark.parametrize("repeats", [False, True])
def test_a_random_slice_splits_a_pairs_purchases_only_if_lists_may_repeat(repeats):
    rows = [
        (user, item, event)
        for user in range(50)
        for item in range(9)
        for event in ("view", "buy", "buy")
    ]
    data, events = encoded(rows, ["event"])
    hidden = Holdout("random", repeats=repeats).hidden(events, data.item_hashes)
    assert hidden[events.target].mean() == pytest.approx(0.2, abs=0.05)
    assert not hidden[~events.target].any()
    split = pairs(data, events.matrix(hidden)) & pairs(data, events.matrix(events.target & ~hidden))
    assert bool(split) == repeats


@given(st.lists(st.floats(0, 1e29), min_size=1, max_size=20))
def test_weights_of_any_skew_keep_their_order_and_stay_bounded(weights):
    _, events = encoded([(0, item, w) for item, w in enumerate(sorted(weights))], ["weight"])
    assert list(events.weight) == sorted(events.weight)
    assert 0 < events.weight.min() <= events.weight.max() <= 2


@given(
    st.lists(
        st.tuples(
            st.integers(-(2**62), 2**62),
            st.floats(-9, 9),
            st.integers(0, 2**30),
            st.integers(0, 2**30),
            st.booleans(),
        )
    )
)
def test_packed_keys_sort_as_tuples_do(rows):
    keys = [np.array([row[place] for row in rows]) for place in range(5)]
    assert [rows[place] for place in lexical_order(*keys)] == sorted(rows)


def test_a_return_with_no_time_undoes_a_dated_purchase():
    data, events = encoded([(1, 1, 5, "buy"), (1, 1, None, "return"), (1, 2, 9, "buy")])
    assert pairs(data, events.barred(repeats=True)) == {(1, 1)}


@pytest.mark.parametrize(
    ("events", "is_barred"),
    [
        ([(55, 1, 0), (None, -1, 1)], True),
        ([(55, 1, 0), (None, -1, 1), (62, 1, 2)], False),
        ([(55, 1, 0), (None, -1, 0), (62, 1, 1)], False),
        ([(None, 1, 1), (62, -1, 2)], True),
        ([(None, -1, 1), (62, 1, 1)], True),
        ([(60, 1, 0), (None, -1, 1), (55, 1, 2)], True),
        ([(1, 1, 0), (2, -1, 0), (55, 1, 0)], False),
        ([(1, 1, 0), (2, -1, 0), (3, 1, 0)], False),
    ],
)
def test_an_event_with_no_time_follows_only_what_had_arrived_by_then(events, is_barred):
    """The steady stream begins at 50."""
    rows = pd.DataFrame(events, columns=["seconds", "weight", "arrival"])
    others = pd.DataFrame({"user_id": [0, 2], "seconds": [70, 50], "weight": 1, "arrival": [0, 3]})
    rows = pd.concat([rows.astype(float).assign(user_id=1), others]).assign(item_id=1)
    (own,) = Local(events=rows, clock=Clock(50, 71, 70, 70)).dataset().events.collect()
    assert own.barred(repeats=True).nnz == is_barred
