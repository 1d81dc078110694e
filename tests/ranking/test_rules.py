import pytest

from sparkrec import InputError
from tests.support import KEY, table


def test_a_filter_a_cap_and_exclusions_together_still_give_full_lists(spark, sample, model, lists):
    excluded = lists[lists["rank"] <= 3][KEY]
    rules = {
        "lists.where": "in_stock AND genre <> 'horror'",
        "lists.cap": {"column": "genre", "items": 2},
    }
    ruled = table(model.update(exclude=spark.createDataFrame(excluded), settings=rules).recommend())
    described = ruled.merge(sample.items)
    assert (ruled.groupby("user_id").size() == 10).all()
    assert described.in_stock.all()
    assert set(described.groupby(["user_id", "genre"]).size()) == {2}
    assert "horror" not in set(described.genre)
    assert ruled.merge(excluded).empty
    assert ruled.merge(sample.train[KEY]).empty


def test_a_narrow_filter_still_gives_personal_lists(sample, model):
    rules = {
        "lists": {"where": "title LIKE 'The W%' OR title LIKE 'The R%'", "size": 2, "pool_size": 40}
    }
    ruled = table(model.update(settings=rules).recommend())
    can_be_pleased = ruled.user_id.map(sample.pets).isin(["nature", "romance"])
    assert sample.share_in_pet_genre(ruled[can_be_pleased]) > 0.9


def test_demoted_items_give_way_and_boosted_ones_rise(sample, model, lists):
    boosts = [
        {"where": "genre = 'horror'", "factor": 1e-4},
        {"where": "item_id = 'film-001'", "factor": 1e5},
    ]
    ruled = table(model.update(settings={"lists.boosts": boosts}).recommend())
    horror_before, horror = (
        (each.item_id.map(sample.genres) == "horror").mean() for each in (lists, ruled)
    )
    assert horror < 0.3 * horror_before
    have_seen = sample.train[sample.train.item_id == "film-001"].user_id
    firsts = ruled[(ruled["rank"] == 1) & ~ruled.user_id.isin(have_seen)]
    assert (firsts.item_id == "film-001").mean() > 0.8


def test_only_listed_items_are_listed_even_those_that_nobody_has_rated(spark, model):
    catalogue = spark.createDataFrame([("film-001",), ("brand-new",)], ["item_id"])
    ruled = table(
        model.update(items=catalogue, settings={"lists.only_listed_items": True}).recommend()
    )
    assert set(ruled.item_id) == {"film-001", "brand-new"}
    assert set(ruled[ruled.item_id == "brand-new"].reason) == {"filler"}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"lists.where": "in_stock AND"}, "Syntax error"),
        ({"lists.where": "adult"}, "`adult` cannot be resolved"),
        ({"lists.where": "length(title)"}, "lists.where cannot be used"),
        ({"lists.where": "CAST(title AS INT) > 1"}, "fails on the items"),
        ({"lists.where": "genre = 'opera'"}, "allows no item"),
        ({"lists.where": "java_method('java.lang.Math', 'random') > ''"}, "may not call Java"),
        ({"lists.where": "(SELECT try_reflect('java.lang.Math', 'random')) > ''"}, "may not call"),
        ({"lists.cap.column": "brand"}, "Items have: item_id"),
        ({"lists.boosts": [{"where": "nope", "factor": 2}]}, "lists.boosts cannot be used"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(model, rules, message):
    with pytest.raises(InputError, match=message):
        model.update(settings=rules)
