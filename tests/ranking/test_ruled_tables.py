"""Properties of the tables that rules shape, on one small model and any rules. No Spark."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from sparkrec.kernels.ids import Ids
from sparkrec.ranking.audiences import best_users
from sparkrec.ranking.rulebook import SEGMENT, RuleResults, Segments
from tests.local import KEY, Local, rows_of

USERS, ITEMS, STRANGERS = 260, 60, 3


@cache
def fitted():
    """Each user keeps to the items that share their number's remainder by 4."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(USERS), 8)
    item = np.append(random.integers(0, ITEMS // 4, len(user)) * 4 + user % 4, np.arange(ITEMS))
    events = pd.DataFrame({"user_id": np.append(user, np.arange(ITEMS)), "item_id": item})
    return events, Local(events=events).fit()[0]


class Ruled:
    """Random rules, and `open`: every pair that they allow, with its item's labels."""

    def __init__(self, seed, segments, allowed_share, changes):
        random, (events, builder) = np.random.default_rng(seed), fitted()
        users = np.append(random.choice(USERS, 12, replace=False), USERS + np.arange(STRANGERS))
        segment, classes = random.integers(0, segments, len(users)), random.integers(0, 5, ITEMS)
        common = (random.random(ITEMS) < allowed_share) * random.choice([0.1, 1, 9], ITEMS)
        personal = random.choice([0, 0.5, 1, 20], (segments, 5))
        self.labels = pd.DataFrame(
            {
                "item_id": range(ITEMS),
                "aisle": random.choice([*"aaaabbcde", None], ITEMS),
                "brand": random.choice([*"uvwxyz", None], ITEMS),
            }
        )
        results = RuleResults(
            pa.array(range(ITEMS)),
            common.astype("f4"),
            {name: pa.array(self.labels[name], pa.string()) for name in ("aisle", "brand")},
            classes,
            Segments(Ids(pa.array(range(segments))), np.arange(segments), personal.astype("f4")),
        )
        exclude = pd.DataFrame(
            {"user_id": random.choice(users, 80), "item_id": random.integers(0, ITEMS, 80)}
        )
        self.asked = random.choice(ITEMS + 5, 9)
        inputs = {
            "users": pa.table({"user_id": users, SEGMENT: segment}),
            "exclude": pa.Table.from_pandas(exclude),
            "audiences": pa.table({"item_id": self.asked}),
        }
        context = replace(builder.context, settings=builder.context.settings.updated(changes))
        self.builder = replace(builder, context=context, results=results, inputs=inputs)
        row, item = np.nonzero(common * personal[segment][:, classes])
        pairs = set(zip(users[row], item, strict=True)) - pairs_in(events) - pairs_in(exclude)
        self.open = pd.DataFrame(sorted(pairs), columns=KEY, dtype=int).merge(self.labels)


def pairs_in(rows):
    return set(zip(rows.user_id, rows.item_id, strict=True)) if len(rows) else set()


def check_ranks(rows, keys, rank="rank"):
    ordered = rows.sort_values([*keys, rank])
    assert (ordered[rank] == ordered.groupby(keys).cumcount() + 1).all()
    assert rank != "rank" or not (ordered.groupby(keys).score.diff() > 0).any()


def longest(rows, keys, cap, size):
    """Of the lists that can be made of these rows, with at most `cap` of a brand."""
    of_brand = rows.groupby([*keys, "brand"], dropna=False).size().rename("n").reset_index()
    of_brand["n"] = of_brand.n.where(of_brand.brand.isna(), of_brand.n.clip(upper=cap))
    return of_brand.groupby(keys).n.sum().clip(upper=size)


RULES = {
    "seed": st.integers(0, 2**32),
    "segments": st.sampled_from([1, 2, 6]),
    "allowed_share": st.sampled_from([0.1, 0.6, 1]),
}
LISTS = {"size": st.sampled_from([1, 4, 30]), "cap": st.sampled_from([1, 2, 99])}


@settings(max_examples=30)
@given(**RULES, **LISTS)
def test_each_user_gets_a_full_list_of_what_the_rules_allow_them(size, cap, **rules):
    changes = {"lists.size": size, "lists.caps": [{"column": "brand", "items": cap}]}
    ruled = Ruled(**rules, changes=changes)
    lists = rows_of(ruled.builder.lists().recommendations(), [*KEY, "rank", "score"])
    assert len(pairs_in(lists) & pairs_in(ruled.open)) == len(lists)
    check_ranks(lists, ["user_id"])
    full = longest(ruled.open, ["user_id"], cap, size)
    assert lists.groupby("user_id").size().to_dict() == full.to_dict()


@settings(max_examples=30)
@given(**RULES, **LISTS, groups=st.sampled_from([1, 3, 9]))
def test_each_user_gets_all_the_groups_they_can_and_a_full_list_in_each(size, cap, groups, **rules):
    caps = [{"column": "brand", "items": cap}, {"column": "aisle", "items": 1}]
    changes = {"size": size, "caps": caps, "group_by": "aisle", "groups": groups}
    ruled = Ruled(**rules, changes={"lists": changes})
    names = [*KEY, "group", "group_rank", "rank", "score"]
    lists = rows_of(ruled.builder.lists().grouped_recommendations(), names)
    stock = ruled.open.dropna(subset="aisle").rename(columns={"aisle": "group"})
    headings = lists[["user_id", "group", "group_rank"]].drop_duplicates()
    possible = stock.groupby("user_id").group.nunique().clip(upper=groups)
    assert headings.groupby("user_id").group.nunique().to_dict() == possible.to_dict()
    if len(lists):
        assert len(lists.drop_duplicates(KEY).merge(stock)) == len(lists)
        check_ranks(headings, ["user_id"], "group_rank")
        check_ranks(lists, ["user_id", "group"])
        full = longest(stock.merge(headings), ["user_id", "group"], cap, size)
        assert lists.groupby(["user_id", "group"]).size().to_dict() == full.to_dict()


@settings(max_examples=30)
@given(**RULES, size=st.sampled_from([1, 5, 99]))
def test_an_audience_is_full_of_users_who_may_be_given_the_item(size, **rules):
    ruled = Ruled(**rules, changes={"audiences.size": size})
    found = rows_of(ruled.builder.lists().audiences(), [*KEY, "rank", "score"])
    stock = ruled.open[ruled.open.item_id.isin(ruled.asked)]
    assert len(pairs_in(found) & pairs_in(stock)) == len(found)
    check_ranks(found, ["item_id"])
    full = stock.groupby("item_id").size().clip(upper=size)
    assert found.groupby("item_id").size().to_dict() == full.to_dict()


@settings(max_examples=15)
@given(**RULES)
def test_every_item_has_its_similar_items_among_those_that_someone_may_be_given(**rules):
    builder = Ruled(**rules, changes={}).builder
    found = rows_of(builder.similar_items(), ["item_id", "similar_item_id", "rank", "score"])
    allowed = set(np.flatnonzero(builder.rules.for_anyone()))
    check_ranks(found, ["item_id"])
    for item in range(ITEMS):
        others = set(found[found.item_id == item].similar_item_id)
        assert others <= allowed - {item}
        assert len(others) == min(10, len(allowed - {item}))


def test_an_audience_is_of_those_with_a_taste_for_the_item_whichever_others_are_asked_for():
    _, builder = fitted()

    def audiences(items):
        asked = replace(builder, inputs={"audiences": pa.table({"item_id": items})})
        found = rows_of(asked.lists().audiences())
        return found[(found["rank"] <= 20) & (found.item_id == 5)]

    alone = audiences([5])
    assert set(alone.user_id % 4) == {1}
    assert len(alone.merge(audiences(range(ITEMS)), on=KEY)) >= 19


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 9))
def test_the_best_users_do_not_depend_on_the_batches(seed, size, batches):
    scores = np.random.default_rng(seed).integers(0, 9, (30, 4)).astype("f4")
    _, users = best_users(np.array_split(scores, batches), size)
    assert (users == np.argsort(-scores, axis=0, kind="stable")[:size]).all()


def test_a_boost_for_one_user_brings_in_an_item_and_leaves_the_other_users_alone():
    events, builder = fitted()
    before = rows_of(builder.lists().recommendations()).query("user_id < 2")
    had = pd.concat([events, before]).query("user_id == 0").item_id
    classes = np.arange(ITEMS) == (odd := max(set(range(1, ITEMS, 4)) - set(had)))
    segments = Segments(Ids(pa.array([0, 1])), np.arange(2), np.array([[1, 1e9], [1, 1]], "f4"))
    results = RuleResults(pa.array(range(ITEMS)), np.ones(ITEMS, "f4"), {}, classes * 1, segments)
    users = pa.table({"user_id": [0, 1], SEGMENT: [0, 1]})
    ruled = replace(builder, results=results, inputs={"users": users})
    lists = rows_of(ruled.lists().recommendations())
    assert lists.query("user_id == 0 and rank == 1").item_id.item() == odd
    assert pairs_in(lists.query("user_id == 1")) == pairs_in(before.query("user_id == 1"))


def test_rotation_demotes_what_was_ignored_and_wears_off():
    _, builder = fitted()

    def lists(strength, **listing):
        changed = builder.context.settings.updated({"lists.rotation": strength, "lists.size": 60})
        context = replace(builder.context, settings=changed)
        listed = pa.Table.from_pandas(first.assign(**listing)) if listing else None
        own = replace(builder, context=context, inputs={"listed": listed} if listing else {})
        return rows_of(own.lists().recommendations()).set_index(KEY).score

    before = lists(0)
    first = before.groupby("user_id").head(1).index.to_frame(index=False)
    for age, factor in [(0, 0.7071), (1, 0.8367), (4, 0.9671)]:
        ratio = lists(0.5, age=age, ago=-1.0) / before
        np.testing.assert_allclose(ratio[pd.MultiIndex.from_frame(first)], factor, rtol=1e-4)
        assert np.isclose(ratio, 1).sum() == len(before) - len(first)
