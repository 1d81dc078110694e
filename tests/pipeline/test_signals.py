"""What the whole pipeline makes of planted data, on blocks in this process."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from sparkrec.data.holdout import Clock, Holdout
from sparkrec.pipeline import parts
from sparkrec.pipeline.fit import ranker_examples
from sparkrec.ranking.source import State
from sparkrec.sources.item_knn import ItemKNN
from tests.local import KEY, Local, rows_of

USERS, GENRES, EACH = 900, 12, 20


def picks(random, genres, count):
    """`count` distinct items for each user, from their genre. Item i is of genre i % GENRES."""
    within = np.argsort(random.random((len(genres), EACH)), axis=1)[:, :count]
    items = within * GENRES + genres[:, None]
    return pd.DataFrame(
        {"user_id": np.repeat(np.arange(len(genres)), count), "item_id": items.ravel()}
    )


def recall(lists, wanted):
    return len(lists.merge(wanted[KEY])) / len(wanted)


def test_ratings_and_clicks_together_give_better_lists_than_either_alone():
    """Everyone has both. Each user shows their taste in one, and picks at random in the other."""
    random = np.random.default_rng(0)
    own = picks(random, random.integers(GENRES, size=USERS), 8)
    wanted, own = own[own.index % 8 == 0], own[own.index % 8 > 0]
    noise = own[::7].assign(item_id=random.integers(GENRES * EACH, size=USERS))
    ratings, clicks = (
        pd.concat([own[own.user_id % 2 == side], noise[noise.user_id % 2 != side]])
        for side in (0, 1)
    )
    logs = {
        "ratings": ratings.assign(rating=random.integers(4, 6, len(ratings))),
        "clicks": clicks.assign(seconds=random.random(len(clicks))),
    }
    by_ratings, by_clicks = (recall(Local(**{name: logs[name]}).lists(), wanted) for name in logs)
    assert recall(Local(**logs).lists(), wanted) > 1.5 * max(by_ratings, by_clicks) > 0.4


@pytest.mark.parametrize("skew", [3, 1e6])
def test_the_genre_that_gets_the_hours_wins_over_one_that_is_sampled_as_often(skew):
    random = np.random.default_rng(0)
    loved = random.integers(GENRES, size=USERS)
    played = [
        picks(random, genres, 5)
        for genres in (loved, (loved + random.integers(1, GENRES, USERS)) % GENRES)
    ]
    events = pd.concat([played[0].assign(weight=skew), played[1].assign(weight=1 / skew)])
    lists = Local({"lists.order": "model"}, events=events).lists()
    assert (lists.item_id % GENRES == loved[lists.user_id]).mean() > 0.9  # unweighted: a half


def test_guests_alone_can_teach_what_goes_together():
    random = np.random.default_rng(0)
    baskets = picks(random, random.integers(GENRES, size=USERS), 4).rename(
        columns={"user_id": "session"}
    )
    customers = pd.DataFrame({"user_id": range(GENRES), "item_id": range(GENRES)})
    events = pd.concat([customers.assign(session=0), baskets.assign(session=baskets.session + 1)])
    lists = Local(events=events).lists()
    assert set(lists.user_id) == set(customers.user_id)
    assert (lists.item_id % GENRES == lists.user_id).mean() > 0.9


def shop(seed):
    """Views, purchases and returns at random times, some of them repeated."""
    random = np.random.default_rng(seed)
    rows = pd.concat(
        [picks(random, np.arange(USERS) % GENRES, 6) for _ in range(3)], ignore_index=True
    )
    rows["seconds"] = random.integers(0, 100 * 86400, len(rows))
    return rows.assign(
        event=random.choice(["view", "buy", "return"], len(rows), p=[0.5, 0.45, 0.05])
    )


def examples_of(local):
    context, made = local.prepare()
    if context.spec.skipgram:
        before = made.of(parts.BEFORE_HOLDOUT)
        before.tables["skipgram"]["vectors"] = np.ones((len(before.counts), 4), "f4")
    return ranker_examples(made, context), made


@pytest.mark.parametrize("kind", ["random", "last-event", "time"])
def test_no_source_or_feature_knows_anything_of_the_held_out_events(kind, monkeypatch):
    """Hidden events get other weights, and half of those that are not needed are dropped."""
    monkeypatch.setattr("sparkrec.ranking.examples.VALIDATION_SHARE", 1)
    events, items = shop(0), np.arange(GENRES * (EACH + 1))
    holdout = Holdout(kind, 20 * 86400, (20 * 86400.0,) if kind == "time" else (0.0,))
    job = {
        "settings": {"events.negative": "return", "horizon": "20d"},
        "trust": [(n, n + GENRES) for n in range(99)],
        "holdout": holdout,
        "items": pd.DataFrame({"item_id": items, "genre": items % GENRES}),
        "clock": Clock(0, *[100 * 86400] * 3),
    }
    data = Local(events=events, **job).dataset()
    (block,) = data.events.collect()
    names = np.array(Local(events=events, **job).draft.types.names)
    rows = pd.DataFrame({"user_id": block.user, "item_id": block.item, "event": names[block.type]})
    rows["seconds"] = 100 * 86400 - block.ago.astype(float)
    hidden = holdout.hidden(block, data.item_hashes)
    spare = hidden & (rows.user_id % 2 == 0) & ~(block.target & (kind == "last-event"))

    def made_of(events):
        examples, made = examples_of(Local(events=events, **job))
        sums = [
            np.einsum("fuc,uc->uf", each.features(), each.items >= 0, dtype=float)
            for each in (outcomes.candidates for outcomes in examples.make().outcomes)
        ]
        return np.concatenate(sums), made.of(parts.EARLIER_WINDOWS)["items"]

    (whole, windows), (fewer, same) = map(
        made_of, (rows, rows.assign(weight=np.where(hidden, 9, 1))[~spare])
    )
    assert len(fewer) > 100
    # Each is one of the first examples. BLAS rounds a little differently in another batch.
    assert cdist(fewer, whole, "chebyshev").min(axis=1).max() < 0.02
    np.testing.assert_array_equal(windows, same)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("log", ["events", "ratings"])
def test_validation_counts_a_repeat_only_if_lists_may_hold_it(log, repeats):
    """After the cut, users only come back to what they had. Merged first, all would look new."""
    had = picks(np.random.default_rng(0), np.arange(USERS) % GENRES, 5)
    again = had.index % 5 == 0
    rows = pd.concat(
        [had.assign(seconds=0, superseded=again), had[again].assign(seconds=99, superseded=False)]
    )
    rows = rows.assign(rating=5) if log == "ratings" else rows.drop(columns="superseded")
    holdout = Holdout("time", 10, (10.0,), repeats)
    examples, _ = examples_of(Local({"lists.repeats": repeats}, holdout=holdout, **{log: rows}))
    assert examples.repeat_share() == 1
    assert len(examples.make().records) == USERS * repeats


def test_an_item_that_sold_only_after_training_can_be_bought_again():
    """In so small a shop every item has neighbours, so the ranker meets no other kind by itself."""
    random = np.random.default_rng(0)
    own = picks(random, np.arange(USERS) % GENRES, 3)
    events = pd.concat([own] * 8).assign(seconds=lambda rows: random.random(len(rows)) * 1e7)
    holdout = Holdout.by_time(1e6, 1e7, len(events), repeats=True)
    builder, _ = Local({"lists.repeats": True}, holdout=holdout, events=events).fit()
    is_met = np.arange(GENRES * EACH + 1) >= 10
    builder.given.of(parts.learned("svd"))["vectors"][~is_met] = 0
    learned = builder.given.of(parts.learned("item_knn"))
    learned["neighbours"] = csr_array(learned["neighbours"].toarray() * np.outer(is_met, is_met))
    builder.given.of(parts.counted("item_knn")).update(
        ItemKNN.count(None, None, State(learned)).items
    )
    lists = rows_of(builder.lists().recommendations())
    assert recall(lists, own[own.item_id < 10]) > 0.9
