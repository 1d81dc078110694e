"""A shop's invoices and views, through the command line and the Python API."""

import re

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from sparkrec import InputError, Recommender
from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from tests.runs.nights import delivery, history, refresh
from tests.support import KEY, manifest, read, table


@pytest.fixture(scope="module")
def output(spark, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop") / "out"
    inputs = [f"--events={shop.folder}/invoices.csv", f"--items={shop.folder}/products.csv"]
    assert main(["train", *inputs, "--set=lists.repeats=true", f"--output={folder}"]) == 0
    return folder


def test_staples_are_listed_to_buy_again_and_what_lasts_is_not(shop, output):
    lists = read(output, "recommendations")
    assert lists.groupby("user_id").size().to_dict() == dict.fromkeys(shop.pets.index, 10)
    assert "predicted_rating" not in lists
    again = lists.merge(shop.purchases[KEY].drop_duplicates())
    assert set(again.reason) == {"buy_again"}
    assert len(again) == (lists.reason == "buy_again").sum() > 0.3 * len(lists)
    assert again.item_id.map(shop.products.staple).mean() > 0.8  # of what they have bought: 0.6
    assert manifest(output)["metrics"].keys() == {
        "ranker",
        "skipgram",
        "users",
        "items",
        "sessions",
    }


def test_a_returned_item_is_neither_listed_nor_a_reason(shop, output):
    lists, last = (
        read(output, "recommendations"),
        shop.lines.dropna().sort_values("date").groupby(KEY).tail(1),
    )
    returned = last[last.quantity < 0][KEY]
    assert len(returned) > 100
    assert lists.merge(returned).empty
    assert lists.merge(returned.rename(columns={"item_id": "because_of"})).empty


def test_guests_are_counted_and_are_no_faults(shop, output):
    counts = manifest(output)["inputs"]["events"]
    assert (counts["guests"], counts["rejected"]) == (shop.lines.user_id.isna().sum(), 0)
    assert len(read(output, "user_embeddings")) == len(shop.pets)


def test_the_report_and_show_speak_of_repeats_and_of_no_ratings(output, capsys):
    share = manifest(output)["metrics"]["ranker"]["repeat_share"]
    page = (local_run(output) / "report.html").read_text()
    assert 0.3 < share < 0.7
    assert f"{share:.0%} of the held-out purchases were repeats" in page
    assert main(["show", str(output), "--user=customer-001"]) == 0
    shown = capsys.readouterr().out
    assert "buy again" in shown
    assert not any(word in text for word in ("RMSE", "predicted") for text in (page, shown))


def test_a_refresh_folds_new_events_into_the_saved_sources(shop, output, tmp_path, capsys):
    copy, before = tmp_path / "out", read(output, "recommendations")
    assert main(["recommend", f"--model={output}", f"--output={copy}"]) == 0
    assert_frame_equal(read(copy, "recommendations"), before, check_exact=True)

    top = before.iloc[0]
    coffee = shop.products.query("aisle == 'coffee'").index[:3]
    rows = [(top.user_id, top.item_id, -1), *(("new", item, 1) for item in [*coffee, "novelty"])]
    lines = pd.DataFrame(rows, columns=[*KEY, "quantity"]).assign(date="2026-03-15 23:00")
    overlap = shop.lines[-50:]
    assert refresh(copy, "next", delivery(pd.concat([overlap, lines]), tmp_path, "events")) == 0
    assert len(history(copy, "events")) == len(history(output, "events")) + len(lines)
    lists = read(copy, "recommendations")
    assert top.item_id not in set(lists[lists.user_id == top.user_id].item_id)
    assert (lists[lists.user_id == "new"].item_id.map(shop.products.aisle) == "coffee").mean() > 0.6
    vectors = [
        read(each, "item_embeddings").set_index("item_id").embedding for each in (output, copy)
    ]
    assert (vectors[0]["sku-001"] == vectors[1]["sku-001"]).all()

    assert refresh(copy, "no", "--set=lists.repeats=false") == 2
    assert refresh(copy, "no", f"--clicks={shop.folder}/views.csv") == 2
    complaints = capsys.readouterr().err
    assert "once a model is trained: lists.repeats" in complaints
    assert "takes no --clicks" in complaints


def test_with_purchases_as_the_target_viewed_items_are_listed_and_bought_ones_are_not(
    spark, shop, tmp_path
):
    typed = [shop.purchases[KEY].assign(Action=" Purchase"), shop.views[KEY].assign(Action="VIEW")]
    model = Recommender({"graph.blocks": 2}).fit(spark.createDataFrame(pd.concat(typed)))
    lists = table(model.recommend())
    assert lists.merge(shop.purchases[KEY]).empty
    viewed = lists.merge(shop.views[KEY].drop_duplicates())
    assert set(viewed.reason) == {"you_viewed"}
    assert len(viewed) == (lists.reason == "you_viewed").sum() > len(shop.pets) / 2
    assert model.metrics["ranker"]["repeat_share"] > 0.2

    model.save(tmp_path)
    loaded = Recommender.load(spark, tmp_path)
    assert_frame_equal(table(loaded.recommend()), lists, check_exact=True)
    with pytest.raises(InputError, match="takes no --pairs"):
        loaded.predict(spark.createDataFrame(lists[KEY]))
    with pytest.raises(InputError, match="has no column for event"):
        loaded.update(spark.createDataFrame(lists[KEY]))


@pytest.mark.parametrize("columns", [KEY, [*KEY, "date"]], ids=["untimed", "timed"])
def test_deliveries_with_no_time_count_in_the_order_they_came(spark, shop, columns):
    """Training met no return, and no type at all."""
    bought = shop.purchases[:1500]
    pair = bought[KEY].value_counts().index[0]
    model = Recommender({"lists.repeats": True, "events.negative": "return"}).fit(
        spark.createDataFrame(bought[columns])
    )

    def is_listed(model):
        return pair in table(model.recommend()).set_index(KEY).index

    assert is_listed(model)
    returned = model.update(spark.createDataFrame([(*pair, "return")], [*KEY, "event"]))
    assert not is_listed(returned)
    assert is_listed(returned.update(spark.createDataFrame([pair] * 5, KEY)))
    if columns != KEY:
        tomorrow = [(*pair, str(pd.Timestamp(bought.date.max()) + pd.Timedelta(days=1)))]
        assert is_listed(returned.update(spark.createDataFrame(tomorrow, columns)))
    refund = spark.createDataFrame([(*pair, "refund", -1)], [*KEY, "event", "weight"])
    assert not is_listed(model.update(refund))
    with pytest.raises(InputError, match="never met: view"):
        model.update(spark.createDataFrame([(*pair, "view")], [*KEY, "event"]))


def test_a_delivery_may_not_change_what_is_a_purchase(spark):
    estimator, typed = Recommender(), [*KEY, "event"]
    saved = estimator.clean({"events": spark.createDataFrame([(1, 1, "purchase")], typed)})

    def deliver(row, columns):
        rows = {"events": spark.createDataFrame([row], columns)}
        return saved.clean(rows, estimator.settings, estimator.stages, saved)

    assert deliver((1, 2, "view"), typed).facts("events")["rows"] == 2
    with pytest.raises(InputError, match="has no column for event"):
        deliver((1, 2), KEY)
    with pytest.raises(InputError, match="never met: order"):
        deliver((1, 2, "order"), typed)


def test_every_input_at_once_gives_lists_and_ratings(spark, sample, shop):
    """The shop's customers are the viewers, and the lists are to lead to what they buy."""

    def as_viewers(rows):
        return spark.createDataFrame(
            rows.assign(user_id=rows.user_id.str.replace("customer", "viewer"))
        )

    model = Recommender({"events.target": "event"}).fit(
        as_viewers(shop.purchases),
        clicks=as_viewers(shop.views),
        ratings=spark.createDataFrame(sample.train),
        trust=spark.createDataFrame(sample.trust),
    )
    lists = table(model.recommend())
    assert len(lists) == 10 * len(sample.pets)
    assert lists.merge(sample.train[KEY]).empty
    assert lists.predicted_rating.between(1, 5).all()
    assert sample.rmse(model) < 0.7


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "user,item,event\n1,2,view\n1,3,view\n1,3,cart\n",
            [],
            r"view \(2\), cart \(1\).\n.* --set events.target=cart",
        ),
        (
            "user,item,event\n1,2,view\n1,3,buy\n",
            ["--set=events.target=order"],
            "There is no order",
        ),
        (
            "user,item,event\n1,2,return\n1,3,buy\n",
            ["--set=events.negative=returns"],
            "Did you mean return?",
        ),
        ("user,item,quantity\n1,2,-1\n", [], "all of them are negative"),
        ("user,item\n,2\n", [], "empty user_id"),
        ("user,item,hours\n1,2,many\n", [], "weight is not a finite number"),
        ("1,2,350\n1,3,12\n", [], "--set events.columns.weight=3"),
        ("user,item\n1,2\n", ["--pairs=p.csv"], "need --ratings"),
        ("user,item\n1,2\n", ["dlrasn"], "dlrasn takes no --events"),
    ],
)
def test_events_that_leave_a_doubt_are_refused(spark, tmp_path, capsys, text, options, message):
    (tmp_path / "e.csv").write_text(text)
    assert main(["train", f"--events={tmp_path}/e.csv", f"--output={tmp_path}/out", *options]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_events_with_no_time_all_count_but_a_history_that_comes_twice_counts_once(spark):
    from sparkrec.pipeline.carrying import Unseen, carried

    plays = spark.createDataFrame([(1, "a"), (1, "a"), (2, "b")], KEY)
    estimator = Recommender()
    first = estimator.clean({"events": plays})
    second = first.clean({"events": plays}, estimator.settings, estimator.stages, first)
    twice, changed = carried(second, second, 0, Unseen(None, 0, 0))
    again = twice.cleaned_again(changed, estimator.settings, estimator.stages)
    assert [each.frame("events").count() for each in (first, second, twice, again)] == [3, 6, 9, 6]


def test_columns_of_any_type_describe_the_items(spark):
    """Item 9 has no events, and only its tags tie it to item 0."""
    events = spark.createDataFrame([(n, item) for n in range(6) for item in (n, 6)], KEY)
    items = spark.range(10).selectExpr(
        "id AS item_id",
        "IF(id % 9 = 0, array('tea', NULL), array(string(id))) AS `ta.gs`",
        "struct(X'FFFE') AS bytes",
        "map('a', 1) AS pairs",
        "string(NULL) AS nothing",
    )
    lists = table(Recommender().fit(events, items=items).recommend()).set_index(KEY)
    assert lists.loc[(0, 9), ["reason", "because_of"]].tolist() == ["similar_content", 0]
