"""All that a shop asks of one run, through the command line."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from sparkrec import InputError, Recommender
from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from tests.runs.nights import delivery, mentions, refresh
from tests.support import KEY, ROOT, manifest, read, table

ASKED = ["sku-001", "sku-051", "sku-101"]
CONFIG = """
horizon = "28d"
[lists]
where = '''in_stock AND (market IS NULL OR market = user.Country)
    AND (user.adult OR aisle <> 'coffee')'''
caps = [{ column = "aisle", items = 4 }, { column = "brand", items = 3 }]
group_by = "aisle"
groups = 3
size = 6
[audiences]
size = 40
"""


class Files:
    def __init__(self, shop, folder):
        random = np.random.default_rng(0)
        items = pd.read_csv(shop.folder / "products.csv").rename(columns={"sku": "item_id"})
        self.items = items.assign(
            brand=items.title.str.split().str[0],
            market=random.choice(["DE", "FR", None], len(items)),
            in_stock=(items.index % 10 != 9).astype(int),
        )
        self.items.loc[self.items.item_id.isin(ASKED), "market"] = ["DE", None, "FR"]
        count = len(shop.pets)
        self.users = pd.DataFrame(
            {
                "user_id": shop.pets.index,
                "country": random.choice(["DE", "FR", None], count),
                "adult": random.choice([0, 1], count, p=[0.2, 0.8]),
            }
        )
        (folder / "shop.toml").write_text(CONFIG)
        self.output, self.users_option = folder / "out", delivery(self.users, folder, "users")
        self.audiences_option = delivery(pd.DataFrame({"sku": ASKED}), folder, "audiences")
        lines, views = (pd.read_csv(shop.folder / f"{n}.csv") for n in ("invoices", "views"))
        events = pd.concat([lines.assign(event="purchase"), views.assign(event="view")])
        self.job = [
            *("train", delivery(events, folder, "events"), f"--config={folder}/shop.toml"),
            *(delivery(self.items, folder, "items"), self.audiences_option),
        ]

    def allowed(self, rows):
        both = rows.merge(self.items).merge(self.users)
        at_home = both.market.isna() | (both.market == both.country)
        return (both.in_stock == 1) & at_home & ((both.adult == 1) | (both.aisle != "coffee"))


@pytest.fixture(scope="module")
def files(spark, shop, tmp_path_factory):
    made = Files(shop, tmp_path_factory.mktemp("shop"))
    assert main([*made.job, made.users_option, f"--output={made.output}", "--run-id=first"]) == 0
    return made


@pytest.fixture
def output(files, tmp_path):
    return shutil.copytree(files.output, tmp_path / "out")


def test_every_table_keeps_to_the_rules_and_finds_the_planted_habits(shop, files):
    names = "recommendations", "grouped_recommendations", "audiences"
    lists, grouped, audiences = (read(files.output, name) for name in names)
    for rows in (lists, grouped, audiences):
        assert files.allowed(rows).sum() == len(rows)
    assert set(lists.groupby("user_id").size()) == {6}
    for column, most in (("aisle", 4), ("brand", 3)):
        assert lists.merge(files.items).groupby(["user_id", column]).size().max() == most

    aisles = files.items.set_index("item_id").aisle
    assert list(grouped) == ["user_id", "group", "group_rank", *list(lists)[1:]]
    assert (grouped.item_id.map(aisles) == grouped.group).all()
    assert set(grouped.groupby("user_id").group.nunique()) == {3}
    first = grouped.query("group_rank == 1")
    assert (first.user_id.map(shop.pets) == first.group).mean() > 0.8

    assert audiences.groupby("item_id").size().to_dict() == dict.fromkeys(ASKED, 40)
    top = audiences.query("rank <= 15")
    assert (top.user_id.map(shop.pets) == top.item_id.map(aisles)).mean() > 0.9

    in_stock = set(files.items.query("in_stock == 1").item_id)
    for name in ("similar", "related"):
        rows = read(files.output, f"{name}_items")
        assert set(others := rows[f"{name}_item_id"]) <= in_stock
        assert (rows.item_id.map(aisles) == others.map(aisles)).mean() > 0.9


def test_blocks_give_the_same_audiences_and_forgetting_reaches_every_table(files, output, tmp_path):
    before = read(output, "audiences")
    options = files.users_option, files.audiences_option
    assert refresh(output, "blocks", *options, "--set=graph.blocks=2") == 0
    after = read(output, "audiences")
    assert after.groupby("item_id")["rank"].agg(set).tolist() == [set(range(1, 41))] * 3
    assert len(before.merge(after, on=KEY)) > 0.95 * len(before)

    leaver = before.user_id[0]
    forget = delivery(pd.DataFrame({"user_id": [leaver]}), tmp_path, "forget")
    assert refresh(output, "forgets", *options, forget, "--set=graph.blocks=1") == 0
    assert not mentions(local_run(output), leaver)
    assert main(["publish", str(output), "first"]) == 0
    assert not mentions(local_run(output), leaver)
    assert read(output, "audiences").groupby("item_id")["rank"].min().tolist() == [1, 1, 1]


def test_rotation_moves_on_from_what_was_ignored_and_not_from_what_was_taken_up(
    files, output, tmp_path
):
    rotate = files.users_option, "--set=lists.rotation=1"
    first, grouped = read(output, "recommendations"), read(output, "grouped_recommendations")
    liked = first.query("rank == 1").head(30)[KEY]
    views = delivery(liked.assign(timestamp="2026-03-15 23:00", event="view"), tmp_path, "events")
    (empty := tmp_path / "empty.csv").touch()
    assert refresh(output, "second", *rotate, views, f"--audiences={empty}") == 0
    kept = read(output, "recommendations").merge(first[KEY])
    assert len(kept.merge(liked)) == len(liked) > 0.5 * len(kept)
    assert len(read(output, "grouped_recommendations").merge(grouped, on=KEY)) < 0.3 * len(grouped)
    assert manifest(output)["rows"]["audiences"] == len(read(output, "audiences")) == 0


def test_a_rolled_back_run_is_not_rotated_away_from(files, output):
    rotate = files.users_option, "--set=lists.rotation=0.5", "--set=lists.group_by="
    assert refresh(output, "undone", *rotate) == 0
    undone = read(output, "recommendations")
    assert main(["publish", str(output), "first"]) == refresh(output, "again", *rotate) == 0
    pd.testing.assert_frame_equal(read(output, "recommendations"), undone)


def test_baselines_obey_the_rules_that_the_lists_do(files, tmp_path, capsys):
    job = [word for word in files.job[1:] if word != files.audiences_option]
    options = files.users_option, "--folds=1", "--at=10", "--rivals", "favourites"
    rules = "--set=lists.where=market = user.country", "--set=lists.repeats=true"
    assert main(["evaluate", *job, *rules, f"--output={tmp_path}", *options]) == 0
    found = json.loads((tmp_path / "evaluation.json").read_text())["evaluations"][0]
    ndcg = pd.DataFrame(found["results"]).query("users == 'all' and metric == 'NDCG@10'")
    assert ndcg.set_index("system")["mean"].idxmax() == "sparkrec"
    assert ndcg["mean"].min() > 0


def test_show_and_the_report_speak_of_purchases(files, capsys):
    assert main(["show", str(files.output), "--user=customer-001"]) == 0
    assert main(["show", str(files.output), "--item=sku-001"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"customer-001 has \d+ purchases.* views?\b", shown)
    for heading in (
        "By aisle",
        "Similar to Everyday espresso",
        "bought together",
        "audience of 40",
    ):
        assert heading in shown
    page = (local_run(files.output) / "report.html").read_text()
    assert "Often bought together" in page
    assert not re.search("liked|rating|<script", page + shown)
    assert main(["show", str(files.output), "--item=nothing"]) == 2


def test_a_rule_that_sees_the_user_needs_their_columns(spark, files, tmp_path, capsys):
    assert main([*files.job, f"--output={tmp_path}/out"]) == 2
    assert "Give those columns with --users" in capsys.readouterr().err
    bare = delivery(files.users[["user_id", "adult"]], tmp_path, "users")
    assert main([*files.job, bare, f"--output={tmp_path}/out"]) == 2
    assert "Users have: user_id (string), adult (bigint)" in capsys.readouterr().err

    model, users = Recommender.load(spark, files.output), files.users.head(50)
    with pytest.raises(InputError, match="looks at the user"):
        model.recommend()
    published = read(files.output, "recommendations").merge(users[["user_id"]])
    assert len(table(model.recommend(users)).merge(published, on=[*KEY, "rank"])) == 300
    assert files.allowed(table(model.grouped_recommendations(users))).all()
    audience = table(model.audiences(pd.DataFrame({"item_id": ["sku-051"]}), users))
    assert 30 < len(audience) == files.allowed(audience).sum() == len(audience.merge(users))

    leaver = audience[["user_id"]].head(1)
    left = model.update(forget=leaver).audiences(pd.DataFrame({"item_id": ["sku-051"]}), users)
    assert set(audience.user_id) - set(table(left).user_id) == set(leaver.user_id)
    moved = pd.DataFrame({"user_id": "customer-001", "country": ["DE", "FR"], "adult": 1})
    for rows in (moved, moved[::-1]):
        markets = table(model.recommend(rows)).merge(files.items).market
        assert set(markets.dropna()) == {rows.country.iloc[-1]}


def test_views_of_a_run_that_lacks_the_newer_tables_are_empty(spark, tmp_path):
    output = shutil.copytree(ROOT / "tests/fixtures/format_3_run", tmp_path / "out")
    old = local_run(output).name
    assert refresh(output, "new", "--table=shop_views.old") == 0
    columns = spark.table("shop_views.old_grouped_recommendations").dtypes
    assert main(["publish", str(output), old]) == 0
    view = spark.table("shop_views.old_grouped_recommendations")
    assert (view.dtypes, view.count()) == (columns, 0)
    assert spark.table("shop_views.old_related_items").count() == 0
