"""A small network that learns which candidates users go on to like."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sparkrec.training.loop import Schedule, Trainer, train
from sparkrec.training.networks import Tower, weights_of
from sparkrec.training.shards import Shard

HIDDEN = (48, 16)
SCHEDULE = Schedule(epochs=20, patience=2, batch_size=64, learning_rate=0.006, weight_decay=2.5e-4)
FEWEST_USERS = 200
DISCOUNT = 1 / np.log2(np.arange(10) + 2)  # of NDCG@10


class Ranker(Tower):
    def losses(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Softmax cross-entropy over each user's candidates, weighted as NDCG weighs them."""
        logits = self(batch["features"].float()).masked_fill(~batch["present"], -1e9)
        return -(logits.log_softmax(1) * batch["found"]).sum(1) / batch["ideal"]


def fit_ranker(shard: Shard, trainer: Trainer) -> dict[str, Any]:
    """The weights and how they did. There are none if the sources' blend should stay."""
    users = len(shard.records)
    if users < FEWEST_USERS:
        why = f"too little data to learn from: {users} users, of the {FEWEST_USERS} needed"
        return {"weights": {}, "metrics": {"order": "blend", "why": why, "users": users}}
    sample = shard.records[shard.training[:2000]]
    ranker = Ranker(sample["features"].shape[2], HIDDEN)
    ranker.standardise(torch.from_numpy(sample["features"][sample["present"]]).float())
    history = train(ranker, shard, SCHEDULE, trainer)

    held_out = shard.records[shard.validation]
    with torch.no_grad():
        logits = ranker.cpu()(torch.from_numpy(held_out["features"].copy()).float()).numpy()
    gains = _ndcg(logits, held_out), _ndcg(held_out["blend"], held_out)
    metrics = {
        "order": "ranker",
        "users": users,
        "validation_ndcg": float(gains[0].mean()),
        "validation_ndcg_of_blend": float(gains[1].mean()),
        "validation_loss_by_epoch": history,
    }
    lead = gains[0] - gains[1]
    if lead.mean() < -2 * lead.std() / np.sqrt(len(lead)):
        why = "the ranker did clearly worse than the blend on users that it had not learned from"
        return {"weights": {}, "metrics": metrics | {"order": "blend", "why": why}}
    return {"weights": weights_of(ranker), "metrics": metrics}


def _ndcg(scores: np.ndarray, records: np.ndarray) -> np.ndarray:
    ranked = np.argsort(np.where(records["present"], -scores, np.inf), axis=1)[:, : len(DISCOUNT)]
    gain = np.take_along_axis(records["found"], ranked, 1) @ DISCOUNT[: ranked.shape[1]]
    return gain / records["ideal"]
