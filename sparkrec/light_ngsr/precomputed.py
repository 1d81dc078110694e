"""The `precomputed` mode: propagate once, then train only a head on what the biases miss."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from sparkrec.blocks.interface import Blocks
from sparkrec.data.scale import Scale
from sparkrec.kernels.ids import scramble, uniform
from sparkrec.kernels.sparse import row_batches
from sparkrec.light_ngsr.biases import Biases
from sparkrec.light_ngsr.factors import Factors
from sparkrec.light_ngsr.friends import Friends, gather_friends
from sparkrec.light_ngsr.graph import Graph, RatingBlock
from sparkrec.light_ngsr.layer_zero import BIAS, node_features
from sparkrec.runtime.threads import in_threads
from sparkrec.training.loop import Schedule, Trainer, train
from sparkrec.training.networks import Tower, weights_of
from sparkrec.training.results import Trained
from sparkrec.training.shards import Shard

FOLDS = 5
ENOUGH_EXAMPLES = 1_500_000  # for so small a network
HIDDEN = (64, 32, 16)
STRONGEST = (4, 6, 18)  # the factorisation's two biases, and its strongest 2, 4 and 16 directions
SCHEDULE = Schedule(epochs=30, patience=2, batch_size=4096, learning_rate=0.006, weight_decay=1e-5)


def folds(block: RatingBlock) -> np.ndarray:
    return (scramble(block.hashes, 8) % FOLDS).astype(np.int8)


def cross_fitted(block: RatingBlock, ratings: int = 1) -> np.ndarray:
    """Version 0 has every rating, for predicting. Version f + 1 lacks fold f, and trains on it.

    Each version repeats most of the work, so with many `ratings` only the first folds get one.
    """
    used = min(-(-FOLDS * ENOUGH_EXAMPLES // ratings), FOLDS)
    return (folds(block)[:, None] != np.arange(-1, used)).astype(np.float32)


@dataclass(frozen=True)
class Nodes:
    """Users or items, in every version."""

    features: np.ndarray  # [nodes, versions, features]
    factors: list[np.ndarray] | None
    friends: Friends | None = None  # users only

    def for_predicting(self) -> "Nodes":
        factors = self.factors and self.factors[:1]
        return Nodes(self.features[:, :1].copy(), factors, self.friends)


def describe_nodes(
    graph: Graph, scale: Scale, biases: Biases, factors: Factors | None, layers: int
) -> tuple[Blocks[Nodes], Nodes]:
    users, items = node_features(graph, scale, biases, layers)
    nothing = graph.blocks.map(lambda _: None)
    friends = gather_friends(graph, scale, biases)
    user_nodes = users.map(Nodes, factors.users if factors else nothing, friends)
    return user_nodes, Nodes(items, factors.items if factors else None)


def pair_features(
    users: Nodes,
    items: Nodes,
    rows: np.ndarray,
    columns: np.ndarray,
    versions: np.ndarray | int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The head's inputs for each pair, and the biases' own guess at its standardised rating."""
    own, its = users.features[rows, versions], items.features[columns, versions]
    assert users.friends is not None
    total, count = users.friends.on(rows, columns)
    beyond_bias = total - count * its[:, BIAS]
    others = [beyond_bias / (count + 1), beyond_bias / (count + 5), np.log1p(count)]
    guess = own[:, BIAS] + its[:, BIAS]
    if users.factors and items.factors:
        products = np.empty((len(rows), items.factors[0].shape[1]), np.float32)
        for version, (left, right) in enumerate(zip(users.factors, items.factors, strict=True)):
            pairs = np.broadcast_to(versions == version, len(rows))
            products[pairs] = left[rows[pairs]] * right[columns[pairs]]
        others += [products[:, :width].sum(axis=1) for width in (*STRONGEST, None)]
        guess += others[-1]
    return np.concatenate([own, its, np.stack([*others, guess], axis=1)], axis=1), guess


def head_examples(
    block: RatingBlock, users: Nodes, items: Nodes, scale: Scale, validation_share: float
) -> np.ndarray:
    versions, targets = folds(block) + 1, scale.standardise(block.ratings)

    taught = np.flatnonzero(versions < items.features.shape[1])

    def examples(batch: slice) -> np.ndarray:
        part = taught[batch]
        pairs = block.raters[part], block.rated.indices[part]
        features, guess = pair_features(users, items, *pairs, versions[part])
        fields = [("features", "f2", features.shape[1:]), ("missed", "f4"), ("validation", "?")]
        records = np.empty(len(features), fields)
        records["features"] = torch.from_numpy(features).half().numpy()
        records["missed"] = targets[part] - guess
        records["validation"] = uniform(block.hashes[part], 9) < validation_share
        return records

    return np.concatenate(list(in_threads(examples, row_batches(len(taught), 32768))))


class Head(Tower):
    def losses(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return (self(batch["features"].float()) - batch["missed"]).square() / 2


def fit_head(shard: Shard, trainer: Trainer, schedule: Schedule) -> Trained:
    head = Head(shard.records["features"].shape[1], HIDDEN)
    if len(shard.records):
        sample = np.concatenate([shard.training, shard.validation])
        head.standardise(
            shard.batch(sample[:: len(sample) // 20_000 + 1], head.device)["features"].float()
        )
    # It starts as the biases' guess, and stays so if training cannot improve on that.
    torch.nn.init.zeros_(head.output.weight)
    torch.nn.init.zeros_(head.output.bias)
    history = train(head, shard, schedule, trainer)
    return Trained(weights_of(head), history)


def predict(
    head: Tower, users: Nodes, items: Nodes, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Standardised ratings."""
    features, guess = pair_features(users, items, rows, columns)
    return guess + head(torch.from_numpy(features).to(head.device)).cpu().numpy()
