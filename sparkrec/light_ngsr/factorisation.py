"""Variational matrix factorisation, which sets its own regularisation from the data.

Every coordinate has a mean and a variance, and every dimension a prior variance, which shrinks to
nothing where the dimension explains nothing. Dimension 0 holds the users' offsets and dimension 1
the items'. Each matrix in a list is factorised separately, in the same passes over the blocks.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.graph.blocks import Blocks
from sparkrec.graph.directions import dots_at
from sparkrec.graph.sparse import column_counts, entry_rows, with_values
from sparkrec.runtime.threads import map_in_threads

ROUNDS = 10
USER_OFFSET, ITEM_OFFSET = 0, 1
FIRST_PRIOR = 0.02


@dataclass(frozen=True)
class Side:
    means: np.ndarray  # [nodes, dimensions]
    variances: np.ndarray


@dataclass(frozen=True)
class Users(Side):
    errors: csr_array  # [users, items]


@dataclass(frozen=True)
class Items(Side):
    """With all else that is shared."""

    user_prior: np.ndarray  # [dimensions]
    noise: float
    last_move: np.ndarray


def factorise(
    matrices: Blocks[list[csr_array]], starts: list[np.ndarray]
) -> tuple[Blocks[list[np.ndarray]], list[np.ndarray]]:
    """User and item vectors for each matrix, from a first guess at the items' directions."""
    counts = matrices.sum(lambda own: [column_counts(matrix) for matrix in own])
    items = [_first_items(start, count) for start, count in zip(starts, counts, strict=True)]
    width = items[0].means.shape[1]
    users = matrices.map(lambda own: [_first_users(matrix, width) for matrix in own])
    for _ in range(ROUNDS):
        users = _update_users(users, items)
        items = _update_items(users, items, counts)
    users = _update_users(users, items)
    return users.map(lambda own: [each.means for each in own]), [each.means for each in items]


def _first_items(directions: np.ndarray, counts: np.ndarray) -> Items:
    size = np.sqrt(counts @ directions**2 / max(counts.sum(), 1)) + 1e-9
    means = np.pad(directions / size, [(0, 0), (2, 0)]).astype(np.float32)
    means[:, USER_OFFSET] = 1
    zeros = np.zeros_like(means)
    return Items(means, zeros, np.full(means.shape[1], FIRST_PRIOR, np.float32), 0.5, zeros)


def _first_users(matrix: csr_array, width: int) -> Users:
    means = np.zeros((matrix.shape[0], width), np.float32)
    means[:, ITEM_OFFSET] = 1
    return Users(means, np.zeros_like(means), matrix)


def _sums(errors: csr_array, other: Side) -> np.ndarray:
    """[nodes, 3, dimensions]: sums over each node's ratings, of which a move is made."""
    rated = with_values(errors, np.ones_like(errors.data))
    return np.stack([errors @ other.means, rated @ other.means**2, rated @ other.variances], axis=1)


def _direction(
    own: Side, sums: np.ndarray, prior: np.ndarray, noise: float, constant: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A Newton step that ignores how dimensions interact, and what its line search needs."""
    shrinkage = sums[:, 2] + noise / prior
    gradient, inverse_curvature = sums[:, 0] - own.means * shrinkage, 1 / (sums[:, 1] + shrinkage)
    inverse_curvature[:, constant] = 0
    step = gradient * inverse_curvature
    slope, bend = np.vecdot(step, gradient), np.vecdot(step, step * shrinkage) + 1e-12
    return step, slope, bend, noise * inverse_curvature


def _update_users(users: Blocks[list[Users]], items: list[Items]) -> Blocks[list[Users]]:
    def update(own: Users, other: Items) -> Users:
        errors, rows = own.errors, entry_rows(own.errors)
        errors = with_values(errors, errors.data - dots_at(errors, own.means, other.last_move))
        sums = _sums(errors, other)
        step, slope, bend, variances = _direction(
            own, sums, other.user_prior, other.noise, ITEM_OFFSET
        )
        change = dots_at(errors, step, other.means)
        length = (slope / (bend + np.bincount(rows, change**2, len(step)))).astype(np.float32)
        errors = with_values(errors, errors.data - change * length[rows])
        return Users(own.means + step * length[:, None], variances, errors)

    return users.map(lambda own: map_in_threads(update, own, items))


def _update_items(
    users: Blocks[list[Users]], items: list[Items], counts: list[np.ndarray]
) -> list[Items]:
    def statistics(own: Users) -> list[np.ndarray]:
        active = np.diff(own.errors.indptr) > 0
        squares = (own.means**2 + own.variances)[active].sum(axis=0)
        totals = np.array([own.errors.data @ own.errors.data, active.sum()])
        return [_sums_by_item(own), squares, totals]

    def bends(own: Users, step: np.ndarray) -> np.ndarray:
        change = dots_at(own.errors, own.means, step)
        return np.bincount(own.errors.indices, change**2, len(step))

    flat = users.sum(
        lambda own: [each for three in map_in_threads(statistics, own) for each in three]
    )
    noises, user_priors, directions = [], [], []
    for own, count, sums, squares, totals in zip(
        items, counts, flat[::3], flat[1::3], flat[2::3], strict=True
    ):
        doubt = np.sum(sums[:, 2] * (own.means**2 + own.variances) + sums[:, 1] * own.variances)
        noises.append(max(float((totals[0] + doubt) / max(count.sum(), 1)), 1e-3))
        user_priors.append((squares / max(totals[1], 1) + 1e-6).astype(np.float32))
        prior = (own.means**2 + own.variances)[count > 0].mean(axis=0)
        prior[ITEM_OFFSET] = prior[ITEM_OFFSET] or FIRST_PRIOR
        directions.append(_direction(own, sums, prior + 1e-6, noises[-1], USER_OFFSET))
    steps = [direction[0] for direction in directions]
    fitted = users.sum(lambda own: map_in_threads(bends, own, steps))
    updated = []
    for own, (step, slope, bend, variances), more, prior, noise in zip(
        items, directions, fitted, user_priors, noises, strict=True
    ):
        move = step * (slope / (bend + more)).astype(np.float32)[:, None]
        updated.append(Items(own.means + move, variances, prior, noise, move))
    return updated


def _sums_by_item(own: Users) -> np.ndarray:
    errors = own.errors.T
    rated = with_values(own.errors, np.ones_like(own.errors.data)).T
    return np.stack([errors @ own.means, rated @ own.means**2, rated @ own.variances], axis=1)
