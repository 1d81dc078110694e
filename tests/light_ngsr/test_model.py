import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sparkrec import InputError, LightNGSR, LightNGSRModel
from tests.support import KEY, error_before_training, table


def fit(spark, ratings, trust=None, **settings):
    trust = None if trust is None else spark.createDataFrame(trust)
    return LightNGSR(settings).fit(spark.createDataFrame(ratings), trust)


def test_planted_tastes_are_recovered(sample, model, lists):
    assert sample.share_in_pet_genre(lists) > 0.95
    assert sample.rmse(model) < 0.67 < 1 < sample.test.rating.std() + 0.1  # untrained: 0.73
    assert model.metrics["ranker"]["order"] == "ranker"
    similar = table(model.similar_items())
    assert (
        similar.item_id.map(sample.genres) == similar.similar_item_id.map(sample.genres)
    ).mean() > 0.9


def test_everyone_gets_a_full_list_of_unseen_items(sample, lists):
    assert lists.groupby("user_id")["rank"].agg(tuple).to_dict() == dict.fromkeys(
        sample.pets.index, tuple(range(1, 11))
    )
    assert not lists.duplicated(KEY).any()
    assert lists.merge(sample.train[KEY]).empty


def test_users_who_only_trust_get_vectors_and_their_trustees_tastes(sample, model, lists):
    only_trust = set(sample.pets.index) - set(sample.train.user_id)
    assert sample.share_in_pet_genre(lists[lists.user_id.isin(only_trust)]) > 0.6  # chance: 1/6
    vectors = table(model.user_embeddings()).set_index("user_id").embedding
    assert all(np.linalg.norm(vectors[user]) > 0 for user in only_trust)


def test_because_of_is_one_of_the_users_own_items_of_the_same_kind(sample, lists):
    explained = lists.dropna(subset="because_of")
    own = sample.train[KEY].rename(columns={"item_id": "because_of"})
    assert len(explained.merge(own)) == len(explained) > 0.5 * len(lists)
    assert set(explained.reason) <= {"similar_taste", "similar_item", "nearby", "similar_content"}
    assert (
        explained.because_of.map(sample.genres) == explained.item_id.map(sample.genres)
    ).mean() > 0.95


def test_a_stranger_gets_what_is_widely_liked(spark, sample, model):
    listed = table(model.recommend(spark.createDataFrame([("stranger",)] * 2, ["user_id"])))
    likes = sample.train[sample.train.rating >= 4].item_id.value_counts()
    assert list(likes[listed.item_id]) == list(likes[:10])
    assert set(listed.reason) == {"popular"}


def test_every_distinct_pair_gets_a_prediction_inside_the_scale(spark, model, lists):
    pairs = [("viewer-001", "?"), ("?", "film-001"), ("?", "?"), ("?", "?"), ("!", "?")]
    predicted = table(model.predict(spark.createDataFrame(pairs, KEY)))
    assert len(predicted) == 4
    assert predicted.predicted_rating.between(1, 5).all()
    again = table(model.predict(spark.createDataFrame(lists[KEY]))).merge(lists, on=KEY)
    np.testing.assert_allclose(again.predicted_rating_x, again.predicted_rating_y, atol=1e-5)


def test_the_same_seed_gives_the_same_tables_whatever_the_order_of_rows(
    spark, sample, model, lists
):
    frames = (sample.train.sample(frac=1, random_state=1), sample.trust[::-1], sample.items)
    ratings, trust, items = (spark.createDataFrame(frame).repartition(3) for frame in frames)
    again = LightNGSR().fit(ratings, trust, items=items)
    assert_frame_equal(table(again.recommend()), lists, check_exact=True)
    assert_frame_equal(
        table(again.item_embeddings()), table(model.item_embeddings()), check_exact=True
    )


@pytest.mark.parametrize("held", [3, 0], ids=["in a team of tasks", "on disk"])
def test_several_blocks_in_spark_do_as_well_as_one(spark, sample, model, monkeypatch, held):
    monkeypatch.setattr("sparkrec.blocks.layout.BLOCKS_PER_TASK", held)
    split = fit(spark, sample.train, sample.trust, graph={"blocks": 2})
    listed = table(split.recommend())
    assert len(listed) == 10 * len(sample.pets)
    assert sample.share_in_pet_genre(listed) > 0.95
    assert error_before_training(split) == pytest.approx(error_before_training(model), abs=0.002)
    # Other batches move the error by up to 0.02. An untrained head adds 0.1.
    assert sample.rmse(split) == pytest.approx(sample.rmse(model), abs=0.05)


def test_the_models_own_order_is_by_predicted_rating(spark, sample, model):
    user = spark.createDataFrame([("viewer-001",)], ["user_id"])
    listed = table(model.update(settings={"lists.order": "model"}).recommend(user))
    unseen = set(sample.items.item_id) - set(
        sample.train[sample.train.user_id == "viewer-001"].item_id
    )
    every = table(
        model.predict(spark.createDataFrame([("viewer-001", item) for item in unseen], KEY))
    )
    np.testing.assert_allclose(
        listed.predicted_rating, every.predicted_rating.nlargest(10), atol=1e-5
    )
    assert set(listed.reason) == {"predicted_rating"}


def test_a_saved_model_gives_the_same_lists(spark, model, lists, tmp_path):
    model.save(tmp_path / "a [model] 100%")
    loaded = LightNGSRModel.load(spark, tmp_path / "a [model] 100%")
    assert_frame_equal(table(loaded.recommend()), lists, check_exact=True)
    with pytest.raises(InputError, match="not empty"):
        model.save(tmp_path)


def test_newer_ratings_bring_in_a_new_user_and_leave_out_what_is_now_seen(
    spark, sample, model, lists
):
    westerns = sample.genres.index[sample.genres == "western"]
    just_seen = lists[lists.user_id == "viewer-001"].item_id.iloc[0]
    rows = [("newcomer", item, 5) for item in westerns[:6]] + [("viewer-001", just_seen, 5)]
    updated = table(model.update(spark.createDataFrame(rows, [*KEY, "rating"])).recommend())
    newcomers = updated[updated.user_id == "newcomer"].item_id
    assert newcomers.isin(westerns[6:]).sum() >= 7  # of 10; chance gives 1 or 2
    assert not newcomers.isin(westerns[:6]).any()
    assert just_seen not in set(updated[updated.user_id == "viewer-001"].item_id)
    assert len(updated) == len(lists) + 10
    with pytest.raises(InputError, match="fixed once a model is trained"):
        model.update(settings={"light_ngsr.layers": 2})


@pytest.mark.parametrize("with_trust", [True, False])
def test_end_to_end_learns_the_planted_ratings_and_survives_saving(
    spark, sample, tmp_path, with_trust
):
    model = fit(
        spark,
        sample.train,
        sample.trust if with_trust else None,
        light_ngsr={"mode": "end_to_end"},
        training={"learning_rate": 0.01, "patience": 6},
    )
    assert (rmse := sample.rmse(model)) < 0.75
    model.save(tmp_path)
    assert sample.rmse(LightNGSRModel.load(spark, tmp_path)) == rmse


def test_likes_alone_with_times_and_without_trust_still_find_the_tastes(spark, sample):
    likes = sample.train[sample.train.rating >= 4]
    times = np.random.default_rng(0).integers(1_700_000_000, 1_710_000_000, len(likes))
    model = fit(spark, likes.assign(rating=1, timestamp=times))
    listed = table(model.recommend())
    assert sample.share_in_pet_genre(listed) > 0.85  # chance: 1/6
    assert set(listed.predicted_rating) == {1}

    # Trust that arrives only now counts, and an undated rating is newer than a saved one.
    first = likes.iloc[0]
    again = spark.createDataFrame([(first.user_id, first.item_id, 2)], [*KEY, "rating"])
    updated = model.update(
        again, spark.createDataFrame([("fan", "viewer-002")], ["truster", "trustee"])
    )
    assert updated.history.frame("ratings").where("rating = 2").count() == 1
    fans = table(updated.recommend().where("user_id = 'fan'"))
    trusted = set(fans[fans.reason == "trusted_users"].item_id)
    assert trusted
    assert trusted <= set(likes[likes.user_id == "viewer-002"].item_id)


@pytest.mark.parametrize(
    "as_id",
    [lambda n: 2**62 + n, lambda n: f"0{n} '/../é", lambda n: uuid.UUID(int=n).bytes, Decimal],
)
def test_tiny_data_with_any_kind_of_id_keeps_the_blend_and_lists_what_is_left(spark, as_id):
    rows = [(1, 1, 5.0), (1, 2, 3.0), (2, 1, 4.0), (3, 1, 2.0), (3, 2, 5.0), (3, 3, 4.0)]
    model = fit(
        spark, pd.DataFrame([(as_id(u), as_id(i), r) for u, i, r in rows], columns=[*KEY, "rating"])
    )
    listed = {(row.user_id, row.item_id) for row in model.recommend().collect()}
    assert listed == {(as_id(u), as_id(i)) for u, i in [(1, 3), (2, 2), (2, 3)]}
    assert "too little data" in model.metrics["ranker"]["why"]


@pytest.mark.parametrize("user", ["a", "b"])  # one rating falls in the hidden slice, one outside
def test_a_single_rating_is_enough_to_run(spark, user):
    model = fit(spark, pd.DataFrame([(user, "x", 3.0)], columns=[*KEY, "rating"]))
    listed = model.recommend(spark.createDataFrame([(user,), ("new",)], ["user_id"])).collect()
    assert [(row.user_id, row.predicted_rating) for row in listed] == [("new", 3)]


def test_a_catalogue_past_the_limit_is_refused(spark, sample):
    with pytest.raises(InputError, match=r"graph\.max_items is 50"):
        fit(spark, sample.train, graph={"max_items": 50})


def test_the_very_newest_likes_count_towards_trending(spark, sample):
    times = np.random.default_rng(0).integers(1_700_000_000, 1_710_000_000, len(sample.train))
    old = sample.train.assign(
        timestamp=times, item_id=sample.train.item_id + (times % 40).astype(str)
    )
    fans = sample.pets.index[: len(old) // 1500]
    fresh = old[: len(fans)].assign(
        user_id=fans, item_id="premiere", rating=5, timestamp=1_710_000_060
    )
    model = fit(spark, pd.concat([old, fresh]))
    stranger = spark.createDataFrame([("stranger",)], ["user_id"])
    assert "premiere" in set(table(model.recommend(stranger)).item_id)
