"""Similar and related items. No Spark."""

from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkrec.ranking.related import related_items
from tests.local import KEY, Local, rows_of


def baskets(rows, blocks=1, **more):
    """From lists of items. Two baskets in a row are one user's."""
    lines = [(n // 2, item, n + 1) for n, items in enumerate(rows) for item in items]
    events = pd.DataFrame(lines, columns=[*KEY, "session"]).assign(**more)
    data = Local(blocks=blocks, events=events).dataset()
    table, names = related_items(data, 1).tocoo(), data.items.values.to_pylist()
    pairs = ((names[item], names[other]) for item, other in zip(*table.coords, strict=True))
    return dict(zip(pairs, table.data, strict=True))


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from([None, 5.0]))
def test_related_items_share_as_many_baskets_as_they_say_however_users_are_split(
    seed, blocks, seconds
):
    random = np.random.default_rng(seed)
    rows = [start + random.integers(0, 4, random.integers(1, 5)) for start in range(0, 400, 2)]
    rows = [each % 40 for each in rows]
    shared = Counter(pair for each in rows for pair in permutations(set(each), 2))
    found = baskets(rows, blocks, seconds=seconds)
    assert found.keys() == baskets(rows, seconds=seconds).keys() != set()
    assert all(value.imag == shared[pair] >= 3 for pair, value in found.items())


def test_what_is_in_every_other_basket_is_related_to_nothing_and_a_rare_pair_is_no_pair():
    bag, random = 99, np.random.default_rng(0)
    rows = [
        [n % 20] + [n % 20 + 20] * (n % 3 == 0) + [bag] * (random.random() < 0.6)
        for n in range(2000)
    ]
    found = baskets([*rows, [70, 71], [70, 71]])
    assert set(found) == {pair for n in range(20) for pair in permutations((n, n + 20))}


def test_events_with_neither_times_nor_sessions_make_no_baskets():
    assert baskets([[1, 2], [3, 4]] * 20)
    assert not baskets([[1, 2], [3, 4]] * 20, session=0)


def test_new_items_get_their_like_and_no_best_seller_is_on_every_page():
    """Users keep to one of 30 kinds, and all have item 0. The last 60 items have no events."""
    random, count = np.random.default_rng(0), 660
    user = np.repeat(np.arange(900), 6)
    item = (random.integers(0, 20, len(user)) * 30 + user % 30) * (np.arange(len(user)) % 6 > 0)
    items = pd.DataFrame(
        {
            "item_id": range(count),
            "kind": [f"kind{n % 30}" for n in range(count)],
            "warehouse": random.choice(list("abcde"), count),
            "price": random.integers(1, 99, count),
        }
    )
    events = pd.DataFrame({"user_id": user, "item_id": item})
    for described in (items, None):
        found = rows_of(Local(events=events, items=described).fit()[0].similar_items())
        assert set(found.groupby("item_id").size()) == {10}
        assert found.similar_item_id.value_counts().max() <= 45
        alike = found.item_id % 30 == found.similar_item_id % 30
        assert alike.mean() > 0.9
        assert described is None or alike[found.item_id >= 600].sum() == 600
