"""A small network that learns which candidates users go on to like."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from sparkrec.ranking.spec import ModelSpec
from sparkrec.training.loop import Schedule, Trainer, train
from sparkrec.training.networks import Tower
from sparkrec.training.shards import Shard

FEWEST_USERS = 200
MANY_EXAMPLES = 10_000
DISCOUNT = 1 / np.log2(np.arange(10) + 2)  # of NDCG@10


@dataclass(frozen=True)
class RankerConfig:
    hidden: tuple[int, ...]
    schedule: Schedule
    # A feature that hardly varies in the examples would be magnified, and so would its later drift.
    least_spread: float


def ranker_config(spec: ModelSpec, examples: int) -> RankerConfig:
    """Examples from a few days hold many users but few distinct best sellers, and several types of
    event make many features. Either calls for a smaller network, more heavily decayed."""
    epochs, size = (4, 128) if examples > MANY_EXAMPLES else (5, 64)
    usual = Schedule(
        epochs=epochs,
        patience=5,
        batch_size=size,
        learning_rate=0.012,
        weight_decay=3e-4,
        anneals=True,
    )
    if spec.holdout.kind == "time" or not (spec.lasting or spec.next_event):
        return RankerConfig(
            (24, 8), replace(usual, epochs=5, batch_size=128, weight_decay=4e-3), 0.5
        )
    if spec.type_codes:
        return RankerConfig((24, 8), replace(usual, epochs=8, weight_decay=1e-3), 0.3)
    return RankerConfig((48, 16), usual, 0.3)


class Ranker(Tower):
    @staticmethod
    def activate(values: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(values, inplace=True)

    def logits(self, features: torch.Tensor, users: torch.Tensor) -> torch.Tensor:
        """[users, candidates], from [users, candidates, features] and [users, their features]."""
        (weight, bias), count = self.first_layer(), features.shape[2]
        values = features.flatten(0, 1) @ weight[:, :count].T
        own = torch.nn.functional.linear(users, weight[:, count:], bias)
        return self.after_first_layer(values.unflatten(0, features.shape[:2]) + own[:, None])

    def losses(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Softmax cross-entropy over each user's candidates, weighted as NDCG weighs them."""
        logits = self.logits(batch["features"].float(), batch["users"])
        total = (logits + batch["log_weight"]).logsumexp(1, keepdim=True)
        return ((total - logits) * batch["gain"]).sum(1)


def fit_ranker(
    records: np.ndarray, among: np.ndarray, trainer: Trainer, config: RankerConfig
) -> tuple[Ranker, list[float]]:
    """On the records at the positions `among`. With its loss before and after each epoch."""
    aside = records["validation"][among]
    shard = Shard(records, among[~aside], among[aside])
    sample = records[shard.training[:: len(shard.training) // 1000 + 1]]
    rows, places = np.nonzero(np.isfinite(sample["log_weight"]))
    inputs = np.hstack([sample["features"][rows, places], sample["users"][rows]], dtype=np.float32)
    ranker = Ranker(inputs.shape[1], config.hidden)
    ranker.standardise(torch.from_numpy(inputs))
    ranker.spread.clamp_(min=config.least_spread)
    return ranker, train(ranker, shard, config.schedule, trainer)
