"""Light_NGSR's propagation with nothing to train: a user's items and their trustees', passed from
item to user to item once for each layer, and then the mean of the layers."""

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.products import pruned_product
from sparkrec.kernels.sparse import prune, scaled, strongest_terms
from sparkrec.ranking.scores import Batch, ProductScores, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig

ITEMS_PER_LAYER = 20  # the strongest, which are all that is passed on
TRUST_WEIGHT = 0.5


class Propagation(Source):
    NAME, BORROWS = "propagation", ("item_knn",)

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        reason = Reason("nearby", "near them among users and items", "near {}", vague=True)
        return SourceConfig(reason, 20, 0.5) if spec.lasting and spec.layers else None

    def scores(self, batch: Batch) -> Scores:
        own, table = batch.events.interest, self.tables["neighbours"]
        layers, trusted = [_shares(own)], batch.users.rows.get("trusted.likes")
        if trusted is not None:
            layers[0] = layers[0] + TRUST_WEIGHT * _shares(prune(trusted, ITEMS_PER_LAYER))
        for _ in range(self.spec.layers - 1):
            layers.append(_shares(pruned_product(layers[-1], table, ITEMS_PER_LAYER, own)))
        signals = {"second": (layers[1], table)} if len(layers) > 1 else {}
        return ProductScores(batch, sum(layers[1:], layers[0]) / len(layers), table, signals)

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """By the first layer, the only one that can be traced to a single item."""
        return strongest_terms(batch.events.interest[rows], self.tables["neighbours"], items)


def _shares(matrix: csr_array) -> csr_array:
    return scaled(matrix, 1 / (matrix.sum(axis=1) + 1e-9), np.ones(matrix.shape[1], np.float32))
