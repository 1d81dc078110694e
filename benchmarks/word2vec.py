"""Skip-gram by the peers, with lists in the paper's order. Run alone, it races ours with gensim's:

word2vec.py CASE    on the clicks of a case, with each user's last one hidden
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from scipy import sparse

DIMENSIONS, WINDOW, GAP = 64, 3, 86400


class Clicks:
    def __init__(self, rows: pd.DataFrame) -> None:
        rows = rows.sort_values(["user_id", "timestamp"], kind="stable")
        (self.user, self.users), (self.item, self.items) = (
            rows[name].factorize(sort=True) for name in ("user_id", "item_id")
        )
        self.seconds = rows.timestamp.to_numpy(float)
        self.opens = (np.diff(self.user, prepend=-1) != 0) | (
            np.diff(self.seconds, prepend=0) > GAP
        )
        self.age = rows.groupby("user_id").cumcount(ascending=False).to_numpy(np.int32) + 1

    def sentences(self) -> list[list[str]]:
        words, bounds = list(map(str, self.item.tolist())), np.flatnonzero(self.opens).tolist()
        return [words[a:b] for a, b in zip(bounds, [*bounds[1:], len(words)], strict=True)]

    def cosine_lists(self, vectors: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        directions = torch.nn.functional.normalize(torch.from_numpy(vectors))
        weights = np.exp2(-self.age.clip(max=60), dtype=np.float32)
        history, tops = sparse.csr_array((weights, (self.user, self.item)))[rows], []
        for start in range(0, len(rows), 1000):
            own = history[start : start + 1000]
            scores = torch.from_numpy(own @ directions.numpy()) @ directions.T
            scores.numpy()[own.nonzero()] = -np.inf
            tops.append(scores.topk(10).indices.numpy())
        user, place = np.indices((len(rows), 10)).reshape(2, -1)
        items = self.items[np.concatenate(tops).ravel()]
        return pd.DataFrame(
            {"user_id": self.users[rows][user], "item_id": items, "rank": place + 1}
        )


def by_gensim(clicks: Clicks, epochs: int) -> Callable[[], np.ndarray]:
    from gensim.models import Word2Vec

    sentences = clicks.sentences()

    def train() -> np.ndarray:
        options = {"sg": 1, "min_count": 1, "workers": 2, "sample": 0, "epochs": epochs}
        model = Word2Vec(sentences, vector_size=DIMENSIONS, window=WINDOW, **options)
        return model.wv[list(map(str, range(len(clicks.items))))]

    return train


def by_sparkrec(clicks: Clicks, every: int = 1) -> Callable[[], np.ndarray]:
    """On `every` nth window."""
    from sparkrec.blocks.interface import LocalBlocks
    from sparkrec.data.dataset import build_dataset
    from sparkrec.data.encoding import Encoding
    from sparkrec.data.holdout import Clock
    from sparkrec.dlrasn.settings import DLRASNSettings
    from sparkrec.dlrasn.skipgram import fit_skipgram
    from sparkrec.dlrasn.windows import cut_windows
    from sparkrec.inputs.event_types import CLICK, EventTypes
    from sparkrec.training.loop import Trainer
    from sparkrec.training.shards import Shard

    rows = pa.table({"user_id": clicks.user, "item_id": clicks.item, "seconds": clicks.seconds})
    types, clock = EventTypes((CLICK,), (1,), None, ()), Clock(0, *[clicks.seconds.max()] * 3)
    data = build_dataset(
        LocalBlocks([{"clicks": rows}]), [], Encoding(types, None, clock, 86400, 0)
    )
    (events,) = data.events.collect()

    def train() -> np.ndarray:
        shard = Shard.of(cut_windows(events, WINDOW)[::every].copy())
        vectors, _ = fit_skipgram(shard, Trainer(), data.counts, DLRASNSettings(), {})
        return vectors[:-1, :DIMENSIONS]

    return train


def race(case: Path) -> None:
    """Each clock starts with the sessions already cut."""
    rows = pd.read_csv(case / "clicks.csv").sort_values("timestamp", kind="stable")
    last = ~rows.user_id.duplicated(keep="last")
    clicks = Clicks(rows[~last])
    sample = np.arange(len(clicks.users))[:: len(clicks.users) // 10_000 + 1]
    ours = {"sparkrec": by_sparkrec(clicks), "sparkrec, half": by_sparkrec(clicks, 2)}
    trainers = {f"gensim, {n} epoch(s)": by_gensim(clicks, n) for n in (1, 2, 5)}
    for name, train in (ours | trainers).items():
        start = time.perf_counter()
        vectors = train()
        seconds, hits = (
            time.perf_counter() - start,
            clicks.cosine_lists(vectors, sample).merge(rows[last]),
        )
        ndcg = (1 / np.log2(hits["rank"] + 1)).sum() / len(sample)
        print(f"{name:<20}{seconds:6.1f} s   NDCG@10 {ndcg:.4f}")


if __name__ == "__main__":
    race(Path(sys.argv[1]))
