"""Variational matrix factorisation, which sets its own regularisation from the data.

Every coordinate has a mean and a variance, and every dimension a prior variance, which shrinks to
nothing where the dimension explains nothing. Dimension 0 holds the users' biases and dimension 1
the items'. Each matrix in a list is factorised separately, in the same passes over the blocks.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.kernels.linear_algebra import dots_at
from sparkrec.kernels.sparse import column_counts, entry_rows, with_values
from sparkrec.runtime.threads import map_in_threads

ROUNDS = 10
USER_BIAS, ITEM_BIAS = 0, 1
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
    last_move: np.ndarray  # which the users' errors have yet to take in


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
    means[:, USER_BIAS] = 1
    zeros = np.zeros_like(means)
    return Items(means, zeros, np.full(means.shape[1], FIRST_PRIOR, np.float32), 0.5, zeros)


def _first_users(matrix: csr_array, width: int) -> Users:
    means = np.zeros((matrix.shape[0], width), np.float32)
    means[:, ITEM_BIAS] = 1
    return Users(means, np.zeros_like(means), matrix)


def _sums(errors: csr_array, other: Side) -> np.ndarray:
    """[nodes, 3, dimensions]: for each row, the sums over its ratings that a step is made of."""
    rated = type(errors)((np.ones_like(errors.data), errors.indices, errors.indptr), errors.shape)
    both = rated @ np.hstack([other.means**2, other.variances])
    return np.hstack([errors @ other.means, both]).reshape(len(both), 3, -1)


@dataclass(frozen=True)
class Step:
    """A Newton step for each node that ignores how dimensions interact, so it needs scaling."""

    direction: np.ndarray
    slope: np.ndarray
    bend: np.ndarray  # from the prior alone
    variances: np.ndarray

    @staticmethod
    def of(own: Side, sums: np.ndarray, prior: np.ndarray, noise: float, constant: int) -> "Step":
        shrinkage = sums[:, 2] + noise / prior
        gradient = sums[:, 0] - own.means * shrinkage
        inverse_curvature = 1 / (sums[:, 1] + shrinkage)
        inverse_curvature[:, constant] = 0
        direction = gradient * inverse_curvature
        bend = np.vecdot(direction, direction * shrinkage) + 1e-12
        return Step(direction, np.vecdot(direction, gradient), bend, noise * inverse_curvature)

    def lengths(self, squared_changes: np.ndarray) -> np.ndarray:
        """An exact line search, given how much a whole step changes each node's predictions."""
        return (self.slope / (self.bend + squared_changes)).astype(np.float32)


def _update_users(users: Blocks[list[Users]], items: list[Items]) -> Blocks[list[Users]]:
    def update(own: Users, other: Items) -> Users:
        errors, rows = own.errors, entry_rows(own.errors)
        errors = with_values(errors, errors.data - dots_at(errors, own.means, other.last_move))
        step = Step.of(own, _sums(errors, other), other.user_prior, other.noise, ITEM_BIAS)
        change = dots_at(errors, step.direction, other.means)
        lengths = step.lengths(np.bincount(rows, change**2, len(own.means)))
        errors = with_values(errors, errors.data - change * lengths[rows])
        return Users(own.means + step.direction * lengths[:, None], step.variances, errors)

    return users.map(lambda own: map_in_threads(update, own, items))


def _update_items(
    users: Blocks[list[Users]], items: list[Items], counts: list[np.ndarray]
) -> list[Items]:
    """An item's ratings are spread over the blocks, so its step and its length are two sums."""

    def statistics(own: Users) -> tuple[np.ndarray, ...]:
        active = np.diff(own.errors.indptr) > 0
        squares = (own.means**2 + own.variances)[active].sum(axis=0)
        totals = np.array([own.errors.data @ own.errors.data, active.sum()])
        return _sums(own.errors.T, own), squares, totals

    def squared_changes(own: Users, direction: np.ndarray) -> np.ndarray:
        change = dots_at(own.errors, own.means, direction)
        return np.bincount(own.errors.indices, change**2, len(direction))

    flat = users.sum(
        lambda own: [each for three in map_in_threads(statistics, own) for each in three]
    )
    items, steps = map(
        list, zip(*map(_plan, items, counts, flat[::3], flat[1::3], flat[2::3]), strict=True)
    )
    directions = [step.direction for step in steps]
    changes = users.sum(lambda own: map_in_threads(squared_changes, own, directions))
    return list(map(_move, items, steps, changes))


def _plan(
    own: Items, counts: np.ndarray, sums: np.ndarray, user_squares: np.ndarray, totals: np.ndarray
) -> tuple[Items, Step]:
    """Estimate the noise and the priors anew, and from them the items' step."""
    squared_error, users = totals
    squares = own.means**2 + own.variances
    doubt = np.sum(sums[:, 2] * squares + sums[:, 1] * own.variances)
    noise = max(float((squared_error + doubt) / max(counts.sum(), 1)), 1e-3)
    prior = squares[counts > 0].sum(axis=0) / max(int(np.count_nonzero(counts)), 1)
    prior[ITEM_BIAS] = prior[ITEM_BIAS] or FIRST_PRIOR
    user_prior = (user_squares / max(users, 1) + 1e-6).astype(np.float32)
    step = Step.of(own, sums, prior + 1e-6, noise, USER_BIAS)
    return replace(own, user_prior=user_prior, noise=noise), step


def _move(own: Items, step: Step, squared_changes: np.ndarray) -> Items:
    move = step.direction * step.lengths(squared_changes)[:, None]
    return replace(own, means=own.means + move, variances=step.variances, last_move=move)
