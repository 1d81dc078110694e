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
from sparkrec.data.holdout import Clock, Holdout
from sparkrec.dlrasn.settings import DLRASNSettings
from sparkrec.dlrasn.skipgram import fit_skipgram
from sparkrec.inputs.event_types import RATING, EventTypes
from sparkrec.kernels.linear_algebra import all_dots, top_columns
from sparkrec.light_ngsr import end_to_end, precomputed
from sparkrec.pipeline import parts
from sparkrec.pipeline.fit import ranker_examples
from sparkrec.pipeline.program import prepare
from sparkrec.pipeline.settings import Context, Settings
from sparkrec.ranking.ranker import fit_ranker, ranker_config
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.parts import SUMMARY, Parts
from sparkrec.training.loop import Trainer
from sparkrec.training.shards import Shard

USERS, ITEMS, RATINGS, CLICKS = 20_000, 15_000, 500_000, 2_000_000
NO_TIMES = Clock(0, 0, 0, 0)
RANDOM = np.random.default_rng(0)


def popular_items(*shape: int) -> np.ndarray:
    return (RANDOM.random(shape) ** 3 * ITEMS).astype(np.int32)


def prepared(mode: str) -> Parts:
    pairs = {"user_id": RANDOM.integers(USERS, size=RATINGS), "item_id": popular_items(RATINGS)}
    ratings = pd.DataFrame(pairs).drop_duplicates().assign(edge_weight=0.02, superseded=False)
    rows = pa.table(ratings.assign(rating=RANDOM.integers(1, 6, len(ratings))))
    spec = ModelSpec(
        seed=0, inputs=("ratings",), types=EventTypes((RATING,), (1,), None, ()), repeats=False,
        holdout=Holdout("random"), timed=False, published=False, dimensions=128, skipgram=None,
    )  # fmt: skip
    settings, tables = (
        Settings().updated({"light_ngsr.mode": mode}),
        LocalBlocks([{"ratings": rows}]),
    )
    return Parts(prepare(tables, Context(spec, settings, NO_TIMES), rows[:0], is_new=True))


def shard(part: Any) -> Shard:
    return Shard.of(np.concatenate(part.collect()[0].values))


def kernels() -> dict[str, Callable[[Trainer], Any]]:
    head, whole = prepared("precomputed"), prepared("end_to_end")
    for_head, ratings = (shard(each.of(parts.RATING_EXAMPLES)) for each in (head, whole))
    spec = ModelSpec.model_validate(head.of(SUMMARY)[0])
    examples = ranker_examples(head, Context(spec, Settings(), NO_TIMES)).make().records
    fields = [("items", "i4", 19), ("sessions", "i1", 19), ("read", "i4", 32), ("validation", "?")]
    windows = np.zeros(CLICKS // 16, fields)
    windows["items"] = popular_items(len(windows), 19)
    views, graph = np.bincount(windows["items"].ravel()), whole[parts.WHOLE_GRAPH.name].collect()[0]
    users, items = (RANDOM.random((count, 128), np.float32) for count in (USERS, ITEMS))
    usual = ranker_config(spec, len(examples))
    of_head, of_whole, of_ranker = (
        replace(each, epochs=1)
        for each in (precomputed.SCHEDULE, end_to_end.SCHEDULE, usual.schedule)
    )
    config = replace(usual, schedule=of_ranker)
    return {
        "rating head, one epoch": lambda t: precomputed.fit_head(for_head, t, of_head),
        "end_to_end, one epoch": lambda t: end_to_end.fit_end_to_end(
            ratings, t, of_whole, graph, Settings().light_ngsr
        ),
        "ranker, one epoch": lambda t: fit_ranker(examples, np.arange(len(examples)), t, config),
        "Skip-gram, one epoch": lambda t: fit_skipgram(
            Shard.of(windows), t, views, DLRASNSettings(), {}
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
