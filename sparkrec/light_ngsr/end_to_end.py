"""The paper's own model: layer 0 is learned, through the propagation. It needs a single block."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csr_array
from torch import nn

from sparkrec.data.scale import Scale
from sparkrec.data.trust import TrustBlock
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.linear_algebra import as_tensor
from sparkrec.kernels.sparse import column_counts
from sparkrec.light_ngsr.graph import RatingBlock
from sparkrec.light_ngsr.settings import LightNGSRSettings
from sparkrec.training.loop import Schedule, Trainer, train
from sparkrec.training.networks import Tower, weights_of
from sparkrec.training.results import Trained
from sparkrec.training.shards import Shard

SCHEDULE = Schedule(epochs=20, patience=3, batch_size=16384, learning_rate=0.003, weight_decay=5e-6)
FIRST_SPREAD = 0.01
# In training, a node with n ratings is blanked with a chance of DROPOUT / n. Otherwise the tower
# would never meet the unrated items and users that it is later asked about.
DROPOUT = 0.75


@dataclass(frozen=True)
class WholeGraph:
    adjacency: csr_array  # the users, then the items
    users: int

    def final_vectors(self, layer_zero: np.ndarray, layers: int) -> list[np.ndarray]:
        """The users' and the items'."""
        total, layer = layer_zero.copy(), layer_zero
        for _ in range(layers):
            layer = self.adjacency @ layer
            total += layer
        return np.split(total / (layers + 1), [self.users])


def whole_graph(block: RatingBlock, trust: TrustBlock) -> WholeGraph:
    users, trusts = block.rated.shape[0], trust.normalised
    entries = trusts.data, trust.trusted_from[0][trusts.indices], trusts.indptr
    social = csr_array(entries, shape=(users, users))
    return WholeGraph(
        sparse.block_array([[social, block.rated], [block.rated.T, None]], format="csr"), users
    )


def rating_examples(block: RatingBlock, scale: Scale, validation_share: float) -> np.ndarray:
    fields = [("user", "i4"), ("item", "i4"), ("rating", "f4"), ("validation", "?")]
    records = np.empty(block.rated.nnz, fields)
    records["user"], records["item"] = block.raters, block.rated.indices
    records["rating"] = scale.standardise(block.ratings)
    records["validation"] = uniform(block.hashes, 9) < validation_share
    return records


class _Spread(torch.autograd.Function):
    """`matrix @ vectors`. Left to itself, torch would transpose the matrix at every step."""

    @staticmethod
    def forward(
        ctx: Any, vectors: torch.Tensor, matrix: torch.Tensor, transposed: torch.Tensor
    ) -> Any:
        ctx.transposed = transposed
        return matrix @ vectors

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return ctx.transposed @ gradients[0], None, None


class EndToEnd(nn.Module):
    def __init__(
        self, graph: WholeGraph, dimensions: int, layers: int, device: torch.device
    ) -> None:
        super().__init__()
        self.users, self.layers = graph.users, layers
        both = graph.adjacency, graph.adjacency.T.tocsr()
        self.matrices = [as_tensor(matrix).to(device) for matrix in both]
        rated = graph.adjacency[: graph.users, graph.users :]
        counts = np.append(np.diff(rated.indptr), column_counts(rated))
        self.dropout = torch.from_numpy(DROPOUT / counts.clip(1)).float().to(device)
        self.layer_zero = nn.Parameter(torch.randn(both[0].shape[0], dimensions) * FIRST_SPREAD)
        self.tower = Tower(2 * dimensions, [max(dimensions // part, 4) for part in (1, 2, 4)])

    def final_vectors(self) -> torch.Tensor:
        total = layer = self.layer_zero.view_as(self.layer_zero)
        for _ in range(self.layers):
            layer = _Spread.apply(layer, *self.matrices)
            total = total + layer
        return total / (self.layers + 1)

    def losses(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        nodes = torch.stack([batch["user"], batch["item"] + self.users], dim=1)
        pairs = nn.functional.embedding(nodes, self.final_vectors())
        if torch.is_grad_enabled():
            chances = self.dropout[nodes]
            pairs = pairs * (torch.rand_like(chances) > chances)[..., None]
        return (self.tower(pairs.flatten(1)) - batch["rating"]).square() / 2


def fit_end_to_end(
    shard: Shard, trainer: Trainer, schedule: Schedule, graph: WholeGraph, size: LightNGSRSettings
) -> tuple[Trained, np.ndarray]:
    """The tower, and layer 0 as [users + items, dimensions]. A node with no edges has zeros."""
    model = EndToEnd(graph, size.dimensions, size.layers, trainer.device)
    history = train(model, shard, schedule, trainer)
    linked = np.diff(graph.adjacency.indptr) + column_counts(graph.adjacency) > 0
    layer_zero = model.layer_zero.detach().cpu().numpy() * linked[:, None]
    return Trained(weights_of(model.tower), history), layer_zero


def predict(
    tower: Tower, users: np.ndarray, items: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Standardised ratings, from the final vectors."""
    pairs = np.concatenate([users[rows], items[columns]], axis=1)
    return tower(torch.from_numpy(pairs).to(tower.device)).cpu().numpy()
