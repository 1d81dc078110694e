import numpy as np
import pytest
import torch

from sparkrec.light_ngsr.precomputed import fit_head
from sparkrec.training.loop import Schedule, Trainer
from sparkrec.training.shards import Shard, in_chunks

SCHEDULE = Schedule(epochs=30, patience=2, batch_size=256, learning_rate=0.01, weight_decay=0)


def examples(signal, count=4000):
    random = np.random.default_rng(0)
    records = np.empty(count, [("features", "f2", 3), ("missed", "f4"), ("validation", "?")])
    records["features"] = random.normal(5, 2, (count, 3))
    records["missed"] = signal * np.abs(records["features"][:, 0] - 5) + random.normal(
        0, 0.1, count
    )
    records["validation"] = np.arange(count) % 5 == 0
    return [((0, number), chunk) for number, chunk in enumerate(in_chunks(records))]


def fit(chunks, device="cpu"):
    torch.manual_seed(0)
    return fit_head(Shard.spill(chunks), Trainer(device=torch.device(device)), SCHEDULE)


def test_training_reaches_the_noise_floor():
    assert min(fit(examples(signal=1)).losses) == pytest.approx(0.1**2 / 2, rel=0.4)


def test_with_nothing_to_learn_it_stops_early():
    assert len(fit(examples(signal=0)).losses) < SCHEDULE.epochs / 2


def test_the_order_in_which_chunks_arrive_changes_nothing():
    assert fit(examples(signal=1)).losses == fit(examples(signal=1)[::-1]).losses


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_trains_as_the_cpu_does():
    on_cpu, on_gpu = (min(fit(examples(signal=1), device).losses) for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.2)
