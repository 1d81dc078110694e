from math import log2

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from sparkrec.evaluation import baselines, metrics
from sparkrec.evaluation.rivals import Rivals
from sparkrec.evaluation.splits import LOG, NEGATIVE, TARGET
from sparkrec.evaluation.verdict import judge
from tests.support import KEY, table


def frame(spark, rows, *more):
    return spark.createDataFrame(rows, [*KEY, *more]).withColumn("fold", F.lit(0))


def by_name(found, users):
    return found[found.users == users].set_index("metric").value.to_dict()


def test_list_metrics_worked_out_by_hand(spark):
    train = frame(spark, [*(("old", item) for item in "vwxyz"), ("new", "v"), ("unlisted", "v")])
    liked = [("old", "a"), ("old", "c"), ("old", "e"), ("old", "f"), ("old", "v"), ("old", "a")]
    liked += [("new", "b"), ("unlisted", "a"), ("stranger", "a")]
    lists = [(user, item, rank) for user in ("old", "new") for rank, item in enumerate("abcd", 1)]
    lists = frame(spark, lists, "rank").withColumn("system", F.lit("s"))
    hits = metrics.Hits.of(lists, frame(spark, liked), train, None)
    found = metrics.list_metrics(hits, lists, train, [3])

    old = {
        "NDCG@3": (1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2),
        "MAP@3": (1 + 2 / 3) / 3,
        "precision@3": 2 / 3,
        "recall@3": 2 / 4,
    }
    new = {"NDCG@3": 1 / log2(3), "MAP@3": 1 / 2, "precision@3": 1 / 3, "recall@3": 1}
    assert by_name(found, "established") == pytest.approx(old | {"F1@3": 4 / 7})
    assert by_name(found, "new") == pytest.approx(
        {k: v / 2 for k, v in new.items()} | {"F1@3": 1 / 4}
    )
    everyone = {name: (old[name] + new[name]) / 3 for name in old}
    assert by_name(found, "all") == pytest.approx(everyone | {"F1@3": 0.4, "coverage@3": 3 / 5})


def test_rating_errors_worked_out_by_hand(spark):
    rows = [("a", "x", 5.0, 4.0), ("b", "x", 1.0, 4.0)]
    predicted = frame(spark, rows, "rating", "predicted_rating").withColumn("system", F.lit("s"))
    found = metrics.rating_errors(predicted, frame(spark, [("a", item) for item in "abcde"]))
    assert by_name(found, "all") == pytest.approx({"RMSE": 5**0.5, "MAE": 2})
    assert by_name(found, "new") == pytest.approx({"RMSE": 3, "MAE": 3})


def test_the_popular_list_skips_what_each_user_has(spark):
    train = frame(spark, [(1, "a"), (2, "a"), (3, "a"), (1, "b"), (2, "c"), (3, "c"), (4, "d")])
    lists = table(baselines.same_for_all(train, F.lit(1), 2)).groupby("user_id").item_id.sum()
    assert lists.to_dict() == {1: "cd", 2: "bd", 3: "bd", 4: "ac"}


def test_offsets_agree_with_pandas(spark, sample):
    train, pairs = sample.train, sample.test[KEY]
    rest, users = train.rating - train.rating.mean(), pd.Series(0.0, train.user_id.unique())
    for _ in range(baselines.ROUNDS):
        groups = (rest - train.user_id.map(users)).groupby(train.item_id)
        items = groups.sum() / (groups.size() + 3)
        groups = (rest - train.item_id.map(items)).groupby(train.user_id)
        users = groups.sum() / (groups.size() + 8)
    found = table(baselines.offsets(frame(spark, train, "rating"), frame(spark, pairs)))
    expected = train.rating.mean() + found.user_id.map(users) + found.item_id.map(items)
    assert found.predicted_rating.tolist() == pytest.approx(expected.tolist())


def test_the_interval_is_paired_and_counts_a_user_once_over_the_folds(spark):
    random = np.random.default_rng(0)
    base, lead = random.random(200), random.normal(0.05, 0.1, 200)
    systems = {"ours": base + lead, "theirs": base, "worst": base / 2}
    rows = [
        (name, f, u, float(own[u]))
        for name, own in systems.items()
        for f in (0, 1)
        for u in range(200)
    ]
    scores = spark.createDataFrame(rows, ["system", "fold", "user_id", "score"])
    means = {name: float(own.mean()) for name, own in systems.items()}
    (found,) = judge(means, ["ours"], scores, scores.select("fold", "user_id").distinct())
    margin = 1.96 * lead.std(ddof=1) / 200**0.5
    assert found["interval"] == pytest.approx(
        [lead.mean() - margin, lead.mean() + margin], abs=1e-6
    )
    assert (found["systems"], found["users"], found["clear"]) == (["ours", "theirs"], 200, True)


def test_the_rivals_list_nothing_that_is_barred(spark):
    bought = [(1, "a"), (1, "b"), (2, "a"), (2, "b"), (2, "c"), (3, "a"), (4, "d")]
    rows = [(*pair, True, n) for n, pair in enumerate(bought)] + [
        (3, "d", False, 8),
        (3, "c", False, 9),
        (3, "a", False, 10),
    ]
    train = frame(spark, rows, TARGET, "timestamp").withColumns(
        {NEGATIVE: F.lit(False), LOG: F.lit("events")}
    )
    rivals = Rivals(train, frame(spark, [(1, ""), (3, "")]), 2, F.col(TARGET), lambda pairs: pairs)

    def listed(lists):
        return table(lists).groupby("user_id").item_id.sum().to_dict()

    assert listed(rivals.own_favourites()) == {}
    assert listed(rivals.recently_viewed()) == {3: "cd"}
    assert listed(rivals.item_knn()) == {1: "cd", 3: "bc"}  # a tie, at 2 shared users and 1
