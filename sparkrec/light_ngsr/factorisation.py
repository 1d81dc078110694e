"""Variational matrix factorisation, which sets its own regularisation from the data.

Every coordinate has a mean and a variance, and every dimension a prior variance, which shrinks to
nothing where the dimension explains nothing. Dimension 0 holds the users' biases and dimension 1
the items'. A prior is centred on what the node's implicit feedback predicts: which pairs were
rated, high or low. Each matrix in a list is factorised separately, in the same passes.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.kernels.linear_algebra import dots_at, gram
from sparkrec.kernels.sparse import column_counts, entry_rows, with_values
from sparkrec.runtime.threads import map_in_threads

ROUNDS = 10
USER_BIAS, ITEM_BIAS = 0, 1
FIRST_PRIOR = 0.02
RIDGE = 300  # in nodes


@dataclass(frozen=True)
class Side:
    means: np.ndarray  # [nodes, dimensions]
    variances: np.ndarray


@dataclass(frozen=True)
class Users(Side):
    errors: csr_array  # [users, items]
    implicit: np.ndarray  # [users, directions]


@dataclass(frozen=True)
class Items(Side):
    """With all else that is shared."""

    user_prior: np.ndarray  # [dimensions]
    user_regression: np.ndarray  # [directions, dimensions]: from `implicit` to the prior's centre
    noise: float
    last_move: np.ndarray  # which the users' errors have yet to take in


@dataclass(frozen=True)
class Implicit:
    """Users and items, described by which pairs were rated. A node with no ratings has zeros."""

    users: Blocks[np.ndarray]
    items: np.ndarray


def factorise(
    matrices: Blocks[list[csr_array]], starts: list[np.ndarray], implicit: Implicit
) -> tuple[Blocks[list[np.ndarray]], list[np.ndarray]]:
    """User and item vectors for each matrix, from a first guess at the items' directions."""
    counts = matrices.sum(lambda own: [column_counts(matrix) for matrix in own])
    directions = implicit.items.shape[1]
    items = [_first_items(*each, directions) for each in zip(starts, counts, strict=True)]
    width = items[0].means.shape[1]
    users = matrices.map(
        lambda own, rated: [_first_users(matrix, width, rated) for matrix in own], implicit.users
    )
    for _ in range(ROUNDS):
        users = _update_users(users, items)
        items = _update_items(users, items, counts, implicit.items)
    users = _update_users(users, items)
    return users.map(lambda own: [each.means for each in own]), [each.means for each in items]


def _first_items(directions: np.ndarray, counts: np.ndarray, implicit: int) -> Items:
    size = np.sqrt(counts @ directions**2 / max(counts.sum(), 1)) + 1e-9
    means = np.pad(directions / size, [(0, 0), (2, 0)]).astype(np.float32)
    means[:, USER_BIAS] = 1
    zeros, prior = np.zeros_like(means), np.full(means.shape[1], FIRST_PRIOR, np.float32)
    return Items(means, zeros, prior, np.zeros((implicit, len(prior)), np.float32), 0.5, zeros)


def _first_users(matrix: csr_array, width: int, implicit: np.ndarray) -> Users:
    means = np.zeros((matrix.shape[0], width), np.float32)
    means[:, ITEM_BIAS] = 1
    return Users(means, np.zeros_like(means), matrix, implicit)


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
    def of(
        own: Side, sums: np.ndarray, centres: np.ndarray, pull: np.ndarray, noise: float, fixed: int
    ) -> "Step":
        """`pull` is the noise over the prior's variance. Dimension `fixed` holds a constant."""
        shrinkage = sums[:, 2] + pull
        gradient = sums[:, 0] - own.means * shrinkage + centres * pull
        inverse_curvature = 1 / (sums[:, 1] + shrinkage)
        inverse_curvature[:, fixed] = 0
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
        centres, pull = own.implicit @ other.user_regression, other.noise / other.user_prior
        step = Step.of(own, _sums(errors, other), centres, pull, other.noise, ITEM_BIAS)
        change = dots_at(errors, step.direction, other.means)
        lengths = step.lengths(np.bincount(rows, change**2, len(own.means)))
        errors = with_values(errors, errors.data - change * lengths[rows])
        means = own.means + step.direction * lengths[:, None]
        return Users(means, step.variances, errors, own.implicit)

    return users.map(lambda own: map_in_threads(update, own, items))


def _update_items(
    users: Blocks[list[Users]], items: list[Items], counts: list[np.ndarray], implicit: np.ndarray
) -> list[Items]:
    """An item's ratings are spread over the blocks, so its step and its length are two sums."""

    def statistics(own: Users) -> tuple[np.ndarray, ...]:
        active = np.diff(own.errors.indptr) > 0
        totals = np.array([own.errors.data @ own.errors.data, active.sum()])
        return _sums(own.errors.T, own), _moments(own, own.implicit, active), totals

    def squared_changes(own: Users, direction: np.ndarray) -> np.ndarray:
        change = dots_at(own.errors, own.means, direction)
        return np.bincount(own.errors.indices, change**2, len(direction))

    flat = users.sum(
        lambda own: [each for three in map_in_threads(statistics, own) for each in three]
    )
    plans = map(partial(_plan, implicit), items, counts, flat[::3], flat[1::3], flat[2::3])
    items, steps = map(list, zip(*plans, strict=True))
    directions = [step.direction for step in steps]
    changes = users.sum(lambda own: map_in_threads(squared_changes, own, directions))
    return list(map(_move, items, steps, changes))


def _moments(own: Side, implicit: np.ndarray, active: np.ndarray) -> np.ndarray:
    """The expected Gram matrix of the active nodes' implicit feedback and vectors, side by side."""
    doubts = np.pad(own.variances[active].sum(axis=0), (implicit.shape[1], 0))
    return gram(np.hstack([implicit, own.means])[active]) + np.diag(doubts)


def _prior(moments: np.ndarray, directions: int, nodes: float) -> tuple[np.ndarray, np.ndarray]:
    """A ridge regression of the vectors on the implicit feedback, and the variances left."""
    among, across = np.hsplit(moments[:directions], [directions])
    regression = np.linalg.solve(
        among + np.diag(among.diagonal() * RIDGE / max(nodes, 1) + 1e-9), across
    )
    left = moments.diagonal()[directions:] - np.sum(regression * across, axis=0)
    return regression.astype(np.float32), (left / max(nodes, 1) + 1e-6).astype(np.float32)


def _plan(
    implicit: np.ndarray,
    own: Items,
    counts: np.ndarray,
    sums: np.ndarray,
    user_moments: np.ndarray,
    totals: np.ndarray,
) -> tuple[Items, Step]:
    """Estimate the noise and the priors anew, and from them the items' step."""
    (squared_error, users), directions, rated = totals, implicit.shape[1], counts > 0
    doubt = np.sum(sums[:, 2] * (own.means**2 + own.variances) + sums[:, 1] * own.variances)
    noise = max(float((squared_error + doubt) / max(counts.sum(), 1)), 1e-3)
    regression, prior = _prior(_moments(own, implicit, rated), directions, int(rated.sum()))
    if not own.variances.any():  # the first round, in which every item's bias is still 0
        prior[ITEM_BIAS] = FIRST_PRIOR
    user_regression, user_prior = _prior(user_moments, directions, users)
    step = Step.of(own, sums, implicit @ regression, noise / prior, noise, USER_BIAS)
    return replace(own, user_prior=user_prior, user_regression=user_regression, noise=noise), step


def _move(own: Items, step: Step, squared_changes: np.ndarray) -> Items:
    move = step.direction * step.lengths(squared_changes)[:, None]
    return replace(own, means=own.means + move, variances=step.variances, last_move=move)
