"""A small network that learns which candidates users go on to like."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from sparkrec.ranking.spec import ModelSpec
from sparkrec.training.loop import Schedule, Trainer, train
from sparkrec.training.networks import Tower, weights_of
from sparkrec.training.results import Trained
from sparkrec.training.shards import Shard

FEWEST_USERS = 200
DISCOUNT = 1 / np.log2(np.arange(10) + 2)  # of NDCG@10


@dataclass(frozen=True)
class RankerConfig:
    hidden: tuple[int, ...]
    schedule: Schedule
    # A feature that hardly varies in the examples would be magnified, and so would its later drift.
    least_spread: float = 0


def ranker_config(spec: ModelSpec) -> RankerConfig:
    """Examples from a few days hold many users but few distinct best sellers, and several types of
    event make many features. Either calls for a smaller network, more heavily decayed."""
    usual = Schedule(epochs=20, patience=2, batch_size=64, learning_rate=0.006, weight_decay=2.5e-4)
    if spec.holdout.kind == "time" or not spec.lasting:
        brief = replace(usual, epochs=8, batch_size=128, weight_decay=4e-3)
        return RankerConfig((24, 8), brief, 0.5)
    if spec.type_codes:
        return RankerConfig((24, 8), replace(usual, patience=3, weight_decay=1e-3), 0.3)
    return RankerConfig((48, 16), usual)


class Ranker(Tower):
    def losses(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Softmax cross-entropy over each user's candidates, weighted as NDCG weighs them."""
        logits = self(batch["features"].float()).masked_fill(~batch["present"], -1e9)
        return -(logits.log_softmax(1) * batch["found"]).sum(1) / batch["ideal"]


def fit_ranker(shard: Shard, trainer: Trainer, config: RankerConfig) -> Trained:
    """The weights and how they did. There are none if the sources' blend should stay."""
    users = len(shard.records)
    if users < FEWEST_USERS:
        why = f"too little data to learn from: {users} users, of the {FEWEST_USERS} needed"
        return Trained({}, [], {"order": "blend", "why": why, "users": users})
    sample = shard.records[shard.training[:2000]]
    ranker = Ranker(sample["features"].shape[2], config.hidden)
    ranker.standardise(torch.from_numpy(sample["features"][sample["present"]]).float())
    ranker.spread.clamp_(min=config.least_spread)
    history = train(ranker, shard, config.schedule, trainer)

    held_out = shard.records[shard.validation]
    with torch.no_grad():
        logits = ranker.cpu()(torch.from_numpy(held_out["features"].copy()).float()).numpy()
    gains = [_ndcg(each, held_out) for each in (logits, held_out["blend"], held_out["baseline"])]
    means = [round(float(each.sum() / held_out["stands_for"].sum()), 5) for each in gains]
    metrics = {
        "order": "ranker",
        "users": users,
        "validation_ndcg": means[0],
        "validation_ndcg_of_blend": means[1],
        "validation_ndcg_of_baseline": means[2],
        "validation_users": len(held_out),
        "validation_loss_by_epoch": history,
    }
    lead = gains[0] - gains[1]
    if lead.mean() < -2 * lead.std() / np.sqrt(len(lead)):
        why = "the ranker did clearly worse than the blend on users that it had not learned from"
        return Trained({}, history, metrics | {"order": "blend", "why": why})
    return Trained(weights_of(ranker), history, metrics)


def _ndcg(scores: np.ndarray, records: np.ndarray) -> np.ndarray:
    ranked = np.argsort(np.where(records["present"], -scores, np.inf), axis=1)[:, : len(DISCOUNT)]
    gain = np.take_along_axis(records["found"], ranked, 1) @ DISCOUNT[: ranked.shape[1]]
    return gain / records["ideal"]
