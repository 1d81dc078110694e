import json

import numpy as np
import pandas as pd
import pytest

from sparkrec import Recommender
from sparkrec.cli.main import main
from sparkrec.evaluation.plan import Plan
from sparkrec.evaluation.splits import as_one_table, split
from sparkrec.evaluation.study import read_study
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.settings import read_changes
from tests.support import KEY, ROOT, manifest, read


def results(output, users="all", part=0):
    found = json.loads((output / "evaluation.json").read_text())["evaluations"][part]
    return pd.DataFrame(found["results"]).query("users == @users").set_index(["system", "metric"])


def test_folds_partition_the_ratings_and_variants_share_their_stages(
    spark, sample, tmp_path, capsys
):
    inputs = [f"--{name}={sample.folder}/{name}.csv" for name in ("ratings", "trust")]
    options = ["--folds=2", "--vary=lists.order=ranker,model", "--save-splits", "--at", "3", "10"]
    assert (
        main(["evaluate", "light-ngsr", *inputs, f"--output={tmp_path}", *options, "--rivals"]) == 0
    )
    printed, found = capsys.readouterr().out, results(tmp_path)
    assert printed.count("prepare: done") == printed.count("train ranker: done") == 2
    assert f"{found['mean']['offsets', 'RMSE']:.4f} ±" in printed
    assert found["mean"]["order=ranker", "RMSE"] < 0.93 * found["mean"]["offsets", "RMSE"]
    assert found["mean"]["order=ranker", "NDCG@10"] > 2 * found["mean"]["most popular", "NDCG@10"]
    assert "order=ranker beats most popular by" in printed
    assert "<svg" in (tmp_path / "evaluation.html").read_text()

    train, test, other = (
        pd.read_parquet(tmp_path / name) for name in ("fold-0/train", "fold-0/test", "fold-1/test")
    )
    assert len(train) + len(test) == len(sample.train) + len(sample.test)
    assert train.merge(test, on=KEY).empty
    assert len(train.merge(other, on=KEY)) == len(train) == len(other)


def test_a_split_by_time_scores_other_lists_and_lets_no_future_in(spark, news, tmp_path):
    day = news.clicks.query("'2026-03-14' <= timestamp < '2026-03-15'")
    day[KEY].drop_duplicates().assign(score=1.0).to_csv(tmp_path / "oracle.csv", index=False)
    options = [f"--clicks={news.folder}/clicks.csv", f"--output={tmp_path}", "--cut=2026-03-14"]
    options += [f"--lists={tmp_path}/oracle.csv", "--save-splits"]
    assert main(["evaluate", "dlrasn", *options, "--rivals"]) == 0
    means = results(tmp_path)["mean"]
    assert means["your lists", "recall@20"] == 1
    assert means["sparkrec", "NDCG@10"] > 1.5 * means["trending, half-life 6 h", "NDCG@10"]
    assert means["trending, half-life 6 h", "NDCG@10"] > 3 * means["most popular", "NDCG@10"]
    assert str(pd.read_parquet(tmp_path / "fold-0/train").timestamp.max()) < "2026-03-14"


@pytest.mark.parametrize(
    ("log", "repeats"), [("events", True), ("events", False), ("ratings", False)]
)
def test_a_cut_scores_what_a_real_job_trained_until_then_scores(
    spark, shop, tmp_path, log, repeats
):
    """Customers buy the same things on both sides of the cut."""
    lines = shop.lines if log == "events" else shop.purchases[[*KEY, "date"]].assign(rating=1)
    lines.to_csv(tmp_path / "log.csv", index=False)
    job = [f"--{log}={tmp_path}/log.csv", "--horizon=14d", f"--set=lists.repeats={repeats}"]
    options = ["--cut=2026-03-01", "--at=10", f"--output={tmp_path}", "--rivals"]
    assert main(["evaluate", *job, *options]) == 0
    assert main(["train", *job, "--until=2026-03-01", f"--output={tmp_path}/out"]) == 0

    had, wanted = (
        shop.purchases.query(when).groupby("user_id").item_id.agg(set)
        for when in ("date < '2026-03-01'", "'2026-03-01' <= date < '2026-03-15'")
    )
    wanted = {
        user: items - (set() if repeats else had[user])
        for user, items in wanted.items()
        if user in had
    }
    lists = (
        read(tmp_path / "out", "recommendations")
        .sort_values("rank")
        .groupby("user_id")
        .item_id.agg(list)
    )
    gains = 1 / np.log2(np.arange(10) + 2)
    ndcg = [
        gains @ np.isin(lists[user], [*items]) / gains[: len(items)].sum()
        for user, items in wanted.items()
        if items
    ]
    means = results(tmp_path)["mean"]
    assert means["sparkrec", "NDCG@10"] == pytest.approx(np.mean(ndcg), abs=1e-6)
    assert means["sparkrec", "NDCG@10"] > 2 * means["most popular", "NDCG@10"]
    assert "RMSE" not in (tmp_path / "evaluation.html").read_text()
    assert "ratings" not in manifest(tmp_path / "out")["metrics"]


@pytest.mark.parametrize("kind", ["k-fold", "last-event"])
def test_only_targets_are_hidden_and_their_views_are_trained_on(spark, shop, tmp_path, kind):
    logs = [f"--events={shop.folder}/invoices.csv", f"--clicks={shop.folder}/views.csv"]
    options = [f"--split={kind}", "--first-folds=1", "--save-splits", "--set=events.target=event"]
    options += ["--set=training.epochs=1", f"--output={tmp_path}", "--rivals", "viewed"]
    assert main(["evaluate", *logs, *options]) == 0
    test, views, hidden_views = (
        pd.read_parquet(tmp_path / "fold-0" / name)
        for name in ("test", "train-clicks", "test-clicks")
    )
    assert test.user_id.notna().all()
    assert hidden_views.empty
    assert len(views.merge(test, on=KEY)) > 50
    assert results(tmp_path)["mean"]["recently viewed", "recall@10"] > 0.05
    means = results(tmp_path)["mean"]
    assert means["sparkrec", "NDCG@10"] > 2 * means["most popular", "NDCG@10"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split=time"], "needs timestamps"),
        (["--vary=seed=1,2", "--vary=seed=3,4"], "once for a key"),
        (["--folds=1"], "two folds or more"),
        (["--vary=light_ngsr.layer=1,2"], "Did you mean light_ngsr.layers"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(spark, sample, tmp_path, capsys, options, message):
    places = f"--ratings={sample.folder}/ratings.csv", f"--output={tmp_path}"
    assert main(["evaluate", "light-ngsr", *places, *options]) == 2
    assert message in capsys.readouterr().err


def test_a_study_runs_from_a_folder_and_titles_alone_find_the_desks(spark, news, tmp_path):
    (tmp_path / "paper.toml").write_text((ROOT / "conf/papers/dlrasn.toml").read_text())
    (tmp_path / "study.toml").write_text(
        'title = "T"\nmodel = "dlrasn"\nconfig = "paper.toml"\n'
        'data.news = { clicks = "clicks.*", items = "articles.*" }\n'
        '[[parts]]\ntitle = "P"\ndata = "news"\nquoted.Theirs = { "MAP@10" = 0.5 }\n'
        'variants = { DLRASN = {}, CR = { "dlrasn.title_weight" = 1 } }\n'
    )
    study = str(tmp_path / "study.toml")
    assert main(["reproduce", study, f"--data={news.folder}", f"--output={tmp_path}"]) == 0
    means = results(tmp_path)["mean"]
    assert means["DLRASN", "recall@20"] > 1.2 * means["CR", "recall@20"]
    assert means["CR", "recall@20"] > 2 * 20 / len(news.articles)  # twice chance
    assert means["Theirs (quoted)", "MAP@10"] == 0.5


@pytest.mark.parametrize("model", ["light_ngsr", "dlrasn"])
def test_the_papers_studies_hold_only_valid_settings(model):
    study = read_study(ROOT / f"conf/papers/{model}_study.toml")
    paper = read_changes(str(ROOT / "conf/papers" / study.config), [])
    for part in study.parts:
        assert part.data in study.data
        variants = (paper | part.settings | own for own in part.variants.values())
        assert len({Settings().updated(each) for each in variants}) == len(part.variants)


@pytest.mark.parametrize("repeats", [False, True])
def test_random_folds_part_a_pairs_invoices_only_if_lists_may_repeat(spark, repeats):
    lines = spark.createDataFrame([(1, 1, n) for n in range(30)], [*KEY, "invoice"])
    whole = Recommender().clean({"events": lines})
    rows = as_one_table({"events": whole.frame("events")}, whole.event_types(Settings()))
    _, [fold, *_] = split(rows, whole.times, Plan(split="k-fold", folds=2), Plan(), 0, repeats)
    assert (0 < fold.test.count() < 30) == repeats


def test_guests_alone_leave_nothing_to_measure(spark, shop, tmp_path, capsys):
    shop.lines.assign(user_id=None)[:2000].to_csv(tmp_path / "e.csv", index=False)
    options = [f"--events={tmp_path}/e.csv", f"--output={tmp_path}/out", "--folds=1"]
    assert main(["evaluate", *options]) == 2
    assert "nothing to measure" in capsys.readouterr().err


def test_the_verdict_tells_a_better_system_from_another_seed(spark, shop, tmp_path, capsys):
    job = [f"--events={shop.folder}/invoices.csv", "--set=lists.repeats=true", "--horizon=14d"]
    options = ["--folds=1", "--vary=seed=1,2", f"--output={tmp_path}"]
    assert main(["evaluate", *job, *options]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "evaluation.html").read_text()
    for text in (printed, page):
        assert text.index("no clear difference between seed=") < text.index("All users")
    means, repeats = results(tmp_path)["mean"], results(tmp_path, "repeats")["mean"]
    for rival in ("own favourites", "item kNN", "Spark ALS, implicit"):
        assert means[rival, "NDCG@10"] > means["most popular", "NDCG@10"]
    assert repeats["own favourites", "recall@20"] > 0.9
    assert results(tmp_path, "first times")["mean"]["own favourites", "recall@20"] == 0
    best = max((1, 2), key=lambda seed: means[f"seed={seed}", "NDCG@10"])
    written = read_changes(str(tmp_path / "best.toml"), [])
    assert written == {"seed": best, "horizon": "14d", "lists.repeats": True}
