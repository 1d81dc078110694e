"""The other networks on a GPU. Like every CUDA test, these need no Spark."""

from dataclasses import replace

import pytest
import torch

from sparkrec.light_ngsr import end_to_end
from sparkrec.light_ngsr.programs import for_training
from sparkrec.light_ngsr.settings import Settings
from sparkrec.lists.ranker import fit_ranker
from sparkrec.training.loop import Trainer
from sparkrec.training.shards import Shard
from tests.support import NO_ITEMS, local_tables, low_rank_ratings

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


def parts_of(ratings):
    settings = Settings().updated({"light_ngsr.mode": "end_to_end"})
    return dict(for_training(local_tables(ratings), NO_ITEMS, settings))


def train(parts, name, device, fit, *more):
    torch.manual_seed(0)
    chunks = enumerate(parts[name].collect()[0].values)
    return fit(
        Shard.spill(((0, n), c) for n, c in chunks), Trainer(device=torch.device(device)), *more
    )


@pytest.mark.parametrize("device", DEVICES)
def test_end_to_end_trains_as_on_the_cpu(device):
    ratings, _ = low_rank_ratings(users=1500)
    ratings[:, 2] += 4 * (ratings[:, 1] % 2)  # good and bad items, which two epochs tell apart
    parts, schedule = parts_of(ratings), replace(end_to_end.SCHEDULE, epochs=2, learning_rate=0.04)
    more = schedule, parts["graph"].collect()[0], 16, 2
    on_cpu, here = (
        train(parts, "examples", each, end_to_end.fit_end_to_end, *more)[0]["losses"]
        for each in ("cpu", device)
    )
    assert here == pytest.approx(on_cpu, rel=0.1)  # a GPU blanks other nodes
    assert here[-1] < 0.5 * here[0]


@pytest.mark.parametrize("device", DEVICES)
def test_the_ranker_trains_as_on_the_cpu(device):
    parts = parts_of(low_rank_ratings(users=1500)[0])
    on_cpu, here = (
        train(parts, "lessons", each, fit_ranker)["metrics"] for each in ("cpu", device)
    )
    assert here["validation_ndcg"] == pytest.approx(on_cpu["validation_ndcg"], rel=0.1)
    assert here["validation_ndcg"] > 1.3 * here["validation_ndcg_of_baseline"]
