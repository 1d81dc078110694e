"""Time each torch kernel on generated arrays. It needs no Spark.

kernels.py [cpu] [cuda]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from sparkrec.blocks.interface import LocalBlocks
from sparkrec.dlrasn.settings import ModelSettings
from sparkrec.dlrasn.skipgram import fit_skipgram
from sparkrec.kernels.linear_algebra import all_dots
from sparkrec.light_ngsr import end_to_end, precomputed
from sparkrec.light_ngsr.programs import for_training
from sparkrec.light_ngsr.settings import Settings
from sparkrec.lists.ranker import USUAL, fit_ranker
from sparkrec.lists.scores import top_columns
from sparkrec.training.loop import Trainer
from sparkrec.training.shards import Shard

USERS, ITEMS, RATINGS, CLICKS = 20_000, 15_000, 500_000, 2_000_000
RANDOM = np.random.default_rng(0)


def popular_items(*shape: int) -> np.ndarray:
    return (RANDOM.random(shape) ** 3 * ITEMS).astype(np.int32)


def prepare(mode: str) -> dict[str, Any]:
    pairs = {"user_id": RANDOM.integers(USERS, size=RATINGS), "item_id": popular_items(RATINGS)}
    ratings = pd.DataFrame(pairs).drop_duplicates().assign(seconds=np.nan, weight=0.02)
    ratings["rating"] = RANDOM.integers(1, 6, len(ratings))
    trust = ratings[:0].assign(trustee_id=0, trustee_block=0, strength=1.0)
    tables = LocalBlocks([{"ratings": pa.table(ratings), "trust": pa.table(trust)}])
    settings = Settings().updated({"light_ngsr.mode": mode})
    return dict(for_training(tables, pa.array([], pa.int32()), settings))


def shard(part: Any) -> Shard:
    return Shard.of(np.concatenate(part.collect()[0].values))


def kernels() -> dict[str, Callable[[Trainer], Any]]:
    head, whole = prepare("precomputed"), prepare("end_to_end")
    for_head, lessons, ratings = map(shard, (head["examples"], head["lessons"], whole["examples"]))
    fields = [("items", "i4", 19), ("sessions", "i1", 19), ("read", "i4", 32), ("validation", "?")]
    passages = np.zeros(CLICKS // 16, fields)
    passages["items"] = popular_items(len(passages), 19)
    views, graph = np.bincount(passages["items"].ravel()), whole["graph"].collect()[0]
    users, items = (RANDOM.random((count, 128), np.float32) for count in (USERS, ITEMS))
    of_head, of_whole, of_ranker = (
        replace(each, epochs=1)
        for each in (precomputed.SCHEDULE, end_to_end.SCHEDULE, USUAL.schedule)
    )
    course = replace(USUAL, schedule=of_ranker)
    return {
        "rating head, one epoch": lambda t: precomputed.fit_head(for_head, t, of_head),
        "end_to_end, one epoch": lambda t: end_to_end.fit_end_to_end(
            ratings, t, of_whole, graph, 64, 3
        ),
        "ranker, one epoch": lambda t: fit_ranker(lessons, t, course),
        "Skip-gram, one epoch": lambda t: fit_skipgram(
            Shard.of(passages), t, views, ModelSettings(), {}
        ),
        "top-N scoring": lambda t: [
            top_columns(all_dots(some, items, t.device), 40)[1].cpu()
            for some in np.split(users, 40)
        ],
    }


def main() -> None:
    devices = sys.argv[1:] or ["cpu", *["cuda"] * torch.cuda.is_available()]
    for name, kernel in kernels().items():
        for device in devices:
            for _ in ("warming up", "timed"):  # each kernel ends by copying its result to the CPU
                start = time.perf_counter()
                kernel(Trainer(device=torch.device(device)))
            print(f"{name:<24}{device:<6}{time.perf_counter() - start:7.2f} s")


if __name__ == "__main__":
    main()
