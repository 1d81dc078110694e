"""Which of the hot items will go on being chosen over the horizon.

The ranker sees too few moments to learn that. Counts by item and time give hundreds, so a small
network learns it from those alone, anew in every run.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sparkrec.data.dataset import Dataset
from sparkrec.data.snapshot import Snapshot
from sparkrec.data.votes import VoteCounts
from sparkrec.inputs.timeline import DAY
from sparkrec.ranking.scores import Batch, CommonScores, Scores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import BY_TREND, ModelSpec, SourceConfig
from sparkrec.training.loop import Adam
from sparkrec.training.process_groups import Alone

HOT_ITEMS = 64
WINDOWS = 2.0 ** np.arange(-8, 3)  # in horizons
COARSE = np.array([2, 4, 6, 8])  # of the windows
STRANGER_WEIGHT = 0.05  # lists are for users whom we know, and they choose differently
MOMENTS, MOMENTS_PER_HORIZON = 1024, 16
HIDDEN, STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 32, 300, 32, 0.02, 3e-4


class Forecast(Source):
    NAME = "forecast"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        wanted = spec.holdout.kind == "time"
        return SourceConfig(BY_TREND, 12, 0.5, scores_all=True) if wanted else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        horizon = spec.holdout.horizon
        steps = 1 + np.arange(MOMENTS) / MOMENTS_PER_HORIZON
        within = spec.holdout.cuts[-1] + (steps[-1] + WINDOWS[-1]) * horizon
        votes = VoteCounts.collect(data.events, spec.repeats, within)
        moments = votes.newest + steps * horizon
        moments = moments[moments + horizon < votes.oldest]
        hot = np.array([votes.hottest(ago, horizon / 4, HOT_ITEMS) for ago in moments], int)
        hot = hot.reshape(-1, HOT_ITEMS)
        ahead, regulars = moments[:, None] - [horizon, 0], _of_regulars(votes, horizon)
        later = regulars.between(hot, ahead) + STRANGER_WEIGHT * votes.between(hot, ahead)
        return State(
            _fit(_describe(votes, hot, moments, horizon, data.end), later[..., 0], spec.seed)
        )

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        assert now.votes
        votes, horizon = now.votes.counts, spec.holdout.horizon
        hot = votes.hottest(now.ago, horizon / 4, HOT_ITEMS)
        inputs = _describe(votes, hot[None], np.array([now.ago]), horizon, now.end)
        weights = {name: torch.tensor(each) for name, each in tables.items()}
        self.shares = np.zeros(len(now.counts), np.float32)
        self.shares[hot] = _logits(torch.from_numpy(inputs), weights)[0].softmax(0).numpy()
        self.shares[-1] = 0
        self._order = hot[np.argsort(-self.shares[hot], kind="stable")]
        self._order = self._order[self._order >= 0]

    def scores(self, batch: Batch) -> Scores:
        return CommonScores(batch, self.shares, self._order)


def _of_regulars(votes: VoteCounts, horizon: float) -> VoteCounts:
    return votes.with_tenure_over(horizon / 2)


def _describe(
    votes: VoteCounts, hot: np.ndarray, moments: np.ndarray, horizon: float, end: float
) -> np.ndarray:
    """[moments, items, inputs]: the log of each item's share of an hour or so; how its shares of
    the other windows differ from that; who votes for it, and how; and the time of day."""
    edges = moments[:, None] + np.append(0, WINDOWS) * horizon
    counts = votes.between(hot, edges).cumsum(2)
    coarse = edges[:, np.append(0, COARSE + 1)]
    kinds = _of_regulars(votes, horizon), votes.at_start_of_visits
    mix = [_lift(each.between(hot, coarse).cumsum(2), counts[..., COARSE]) for each in kinds]
    totals = counts.sum(axis=1, keepdims=True)
    shares = np.empty(counts.shape)
    prior = np.full((*hot.shape,), 1 / HOT_ITEMS)
    for window in reversed(range(len(WINDOWS))):  # a thin window leans on the next longer one
        shares[..., window] = prior = (counts[..., window] + 10 * prior) / (
            totals[..., window] + 10
        )
    logs = np.log(shares + 3e-4)
    usual = logs[..., 4:5]
    hour = np.broadcast_to(2 * np.pi * ((end - moments) % DAY)[:, None, None] / DAY, usual.shape)
    clock = np.concatenate([np.sin(hour), np.cos(hour)], axis=2) * (horizon < DAY)
    columns = [(usual + 4) / 2, np.diff(logs) * 2, logs - usual, *mix, clock]
    return np.concatenate(columns, 2, dtype="f4")


def _lift(some: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How much more of an item's votes than is usual are of one kind."""
    usual = (some.sum(axis=1, keepdims=True) + 1) / (counts.sum(axis=1, keepdims=True) + 2)
    return 2 * np.log((some + 10 * usual) / (counts + 10) / usual)


def _logits(inputs: torch.Tensor, weights: Mapping[str, torch.Tensor]) -> torch.Tensor:
    """With nothing learned, shares stay as they are."""
    hidden = torch.nn.functional.silu(inputs @ weights["hidden"] + weights["bias"])
    return 2 * inputs[..., 0] + inputs @ weights["direct"] + hidden @ weights["output"]


def _fit(inputs: np.ndarray, later: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """The softmax of the logits should be each item's share of the votes that came `later`."""
    random, width = np.random.default_rng(seed), inputs.shape[2]
    first = {"hidden": random.normal(0, width**-0.5, (width, HIDDEN)), "bias": np.zeros(HIDDEN)}
    first |= {"direct": np.zeros(width), "output": np.zeros(HIDDEN)}
    weights = {
        n: torch.tensor(w, dtype=torch.float32, requires_grad=True) for n, w in first.items()
    }
    shares = torch.tensor(later / (later.sum(axis=1, keepdims=True) + 10), dtype=torch.float32)
    optimiser = Adam(weights.values(), LEARNING_RATE, WEIGHT_DECAY)
    for step in range(STEPS if len(inputs) else 0):
        rows = random.integers(len(inputs), size=BATCH)
        guesses = _logits(torch.from_numpy(inputs[rows]), weights).log_softmax(1)
        (-(guesses * shares[rows]).sum() / BATCH).backward()
        optimiser.step(Alone(), 1 - step / STEPS)
    return {name: each.detach().numpy().copy() for name, each in weights.items()}
