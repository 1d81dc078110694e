"""The other networks on a GPU. Like every CUDA test, these need no Spark."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from sparkrec.data.holdout import Holdout
from sparkrec.light_ngsr import end_to_end
from sparkrec.pipeline import parts
from sparkrec.pipeline.fit import train_ranker
from sparkrec.training.loop import Task, Trainer
from sparkrec.training.shards import Shard
from tests.local import KEY, Local, rating_rows, rows_of
from tests.support import low_rank_ratings

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


def on(device):
    torch.manual_seed(0)
    return Trainer(device=torch.device(device))


@pytest.mark.parametrize("device", DEVICES)
def test_end_to_end_trains_as_on_the_cpu(device):
    ratings, _ = low_rank_ratings(users=1500)
    ratings[:, 2] += 4 * (ratings[:, 1] % 2)  # good and bad items, which two epochs tell apart
    settings = {"light_ngsr": {"mode": "end_to_end", "dimensions": 16, "layers": 2}}
    context, made = Local(settings, ratings=rating_rows(ratings)).prepare()
    schedule = replace(end_to_end.SCHEDULE, epochs=2, learning_rate=0.04)
    more = schedule, made.of(parts.WHOLE_GRAPH), context.settings.light_ngsr
    on_cpu, here = (
        end_to_end.fit_end_to_end(Shard.of(made.of(parts.RATING_EXAMPLES)), on(each), *more)[
            0
        ].losses
        for each in ("cpu", device)
    )
    assert here == pytest.approx(on_cpu, rel=0.1)  # a GPU blanks other nodes
    assert here[-1] < 0.5 * here[0]


@pytest.mark.parametrize("device", DEVICES)
def test_the_ranker_trains_as_on_the_cpu(device):
    local = Local(ratings=rating_rows(low_rank_ratings(users=1500)[0]))
    context, made = local.prepare()
    on_cpu, here = (
        train_ranker(Task(None, on(each), made), context).metrics for each in ("cpu", device)
    )
    assert here["validation_ndcg"] == pytest.approx(on_cpu["validation_ndcg"], rel=0.1)
    assert here["validation_ndcg"] > 1.3 * here["validation_ndcg_of_baseline"]


def every_signal(device, holdout):
    """Ratings, trust, dated clicks and item text, so that each source has something to say."""
    random, (ratings, _) = np.random.default_rng(0), low_rank_ratings(users=600, each=24)
    rows = rating_rows(ratings).assign(seconds=random.uniform(0, 30 * 86400, len(ratings)))
    clicks = rows[1::2].drop(columns="rating")
    clicks["seconds"] = clicks.seconds // 864000 * 864000 + random.uniform(0, 900, len(clicks))
    items = rows[["item_id"]].drop_duplicates()
    items["kind"] = "kind " + (items.item_id % 7).astype(str)
    trust = {(user, (user * 7 + 1) % 600) for user in range(600)}
    settings = {"training.device": device, "lists.pool_size": 60}
    return Local(settings, trust, holdout=holdout, items=items, ratings=rows[::2], clicks=clicks)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "holdout",
    [Holdout("random"), Holdout("time", 864000, (864000.0,))],
    ids=lambda each: each.kind,
)
def test_a_model_trained_on_either_device_gives_the_same_tables_on_both(device, holdout):
    here, _ = every_signal(device, holdout).fit()
    settings = here.context.settings.updated({"training.device": "cpu"})
    on_cpu = replace(here, context=replace(here.context, settings=settings))
    ours, theirs = (rows_of(each.lists().recommendations()) for each in (here, on_cpu))
    both = ours.merge(theirs, on=KEY)
    assert len(both) > 0.99 * len(theirs) > 5000  # rounding may part two close scores differently
    np.testing.assert_allclose(both.predicted_rating_x, both.predicted_rating_y, atol=1e-4)
    assert np.isclose(both.score_x, both.score_y, rtol=1e-2).mean() > 0.99
    asked = {"audiences": pa.table({"item_id": range(5)})}
    for make in (lambda b: replace(b, inputs=asked).lists().audiences(), type(here).similar_items):
        ours, theirs = (rows_of(make(each)).iloc[:, :2] for each in (here, on_cpu))
        assert len(ours.merge(theirs)) > 0.98 * len(theirs) > 1000
