"""The other networks on a GPU. Like every CUDA test, these need no Spark."""

from dataclasses import replace

import pytest
import torch

from sparkrec.light_ngsr import end_to_end
from sparkrec.pipeline import parts
from sparkrec.pipeline.fit import train_ranker
from sparkrec.training.loop import Task, Trainer
from sparkrec.training.shards import Shard
from tests.local import Local, rating_rows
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
