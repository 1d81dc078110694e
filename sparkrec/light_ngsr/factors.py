"""Whether a user likes an item's kind: vectors whose dot product predicts what biases miss.

Random vectors, propagated over the signed residuals, settle into their strongest directions.
A few rounds of variational matrix factorisation then fit them to the observed ratings alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.data.scale import Scale
from sparkrec.kernels.ids import random_signs
from sparkrec.kernels.linear_algebra import dots_at, gram, orthonormaliser, unit_rows
from sparkrec.kernels.sparse import column_counts, keep_entries, scaled
from sparkrec.light_ngsr.biases import Biases, Residuals, fit_biases
from sparkrec.light_ngsr.factorisation import Implicit, factorise
from sparkrec.light_ngsr.graph import Graph, RatingBlock
from sparkrec.runtime.threads import in_threads

DIMENSIONS = 32
DAMPING = 20
ROUNDS = 3
DENSE = 6  # ratings for each user and item; data this dense always gets the vectors
WORTHWHILE = 0.002  # the share of held-out residual variance that the directions must explain


@dataclass(frozen=True)
class Factors:
    users: Blocks[list[np.ndarray]]  # for each version, [users, dimensions]
    items: list[np.ndarray]


def is_worthwhile(graph: Graph, biases: Biases, version: int) -> bool:
    """On very sparse data the directions are noise. The fold that `version` lacks shows that."""
    counts = biases.item_counts[:, 0]
    if counts.sum() >= DENSE * (graph.user_count + np.count_nonzero(counts)):
        return True
    matrices = _matrices(graph, biases, [version])
    (items,) = strongest_directions(graph, matrices)

    def moments(block: RatingBlock, own: Residuals, known: list[csr_array]) -> list[np.ndarray]:
        users = (known[0] @ items) * _user_scale(known[0])[:, None] ** 2
        held_out = keep_entries(block.matrix(own.values[:, version]), own.included[:, version] == 0)
        guesses = [dots_at(held_out, users[:, :k], items[:, :k]) for k in (2, 8, DIMENSIONS)]
        columns = np.stack([held_out.data, *guesses]).astype(np.float64)
        return [columns @ columns.T]

    (sums,) = graph.blocks.sum(moments, biases.residuals, matrices)
    correlations = sums[0, 1:] / np.sqrt(sums[0, 0] * sums.diagonal()[1:] + 1e-12)
    return bool(correlations.max() > WORTHWHILE**0.5)


def biases_of_all(graph: Graph, scale: Scale) -> Biases:
    """The one version that has every rating."""
    return fit_biases(graph, scale, graph.blocks.map(lambda b: np.ones((b.rated.nnz, 1), "f4")))


def fit_factors(graph: Graph, biases: Biases, implicit: bool) -> Factors:
    matrices = _matrices(graph, biases, range(biases.items.shape[1]))
    feedback = _who_rated_what(graph) if implicit else _no_feedback(graph)
    return Factors(*factorise(matrices, strongest_directions(graph, matrices), feedback))


def _who_rated_what(graph: Graph) -> Implicit:
    """Each node's direction in an SVD. It knows no rating's value, so the versions share it."""
    rated = graph.blocks.map(lambda block: [block.matrix(np.ones(block.rated.nnz, np.float32))])
    (items,) = strongest_directions(graph, rated)
    return Implicit(rated.map(lambda own: unit_rows(own[0] @ items)), unit_rows(items))


def _no_feedback(graph: Graph) -> Implicit:
    users = graph.blocks.map(lambda block: np.zeros((block.rated.shape[0], 0), np.float32))
    return Implicit(users, np.zeros((len(graph.item_hashes), 0), np.float32))


def _matrices(graph: Graph, biases: Biases, versions: Sequence[int]) -> Blocks[list[csr_array]]:
    return graph.blocks.map(
        lambda block, own: [
            keep_entries(block.matrix(own.values[:, v]), own.included[:, v] > 0) for v in versions
        ],
        biases.residuals,
    )


def strongest_directions(graph: Graph, matrices: Blocks[list[csr_array]]) -> list[np.ndarray]:
    """For each matrix, [items, DIMENSIONS]."""
    counts = matrices.sum(lambda own: [column_counts(matrix) for matrix in own])
    item_scales = [1 / np.sqrt(each + DAMPING) for each in counts]

    def normalise(own: list[csr_array]) -> list[csr_array]:
        return [scaled(m, _user_scale(m), s) for m, s in zip(own, item_scales, strict=True)]

    def there_and_back(items: list[np.ndarray]) -> list[np.ndarray]:
        sums = normalised.sum(
            lambda own: list(in_threads(lambda v: own[v].T @ (own[v] @ items[v]), range(len(own))))
        )
        return [each @ orthonormaliser(gram(each))[0] for each in sums]

    normalised = matrices.map(normalise)
    items = [random_signs(graph.item_hashes, DIMENSIONS)] * len(counts)
    for _ in range(ROUNDS):
        items = there_and_back(items)
    # Unrated pairs counted as zeros, in proportion to the two degrees. This undoes that.
    size = np.float32(counts[0].sum() ** 0.5)
    return [v * s[:, None] * size for v, s in zip(items, item_scales, strict=True)]


def _user_scale(matrix: csr_array) -> np.ndarray:
    return 1 / np.sqrt(np.diff(matrix.indptr) + DAMPING, dtype=np.float32)
