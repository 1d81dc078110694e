"""One source's scores for a batch of users, in whichever shape is natural to it.

Items are catalogue numbers. -1 pads a short row, and so points at the unknown item, which is
never allowed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import best_entries, entry_rows, look_up
from sparkrec.lists.shelf import Shelf

TILE = 16


@dataclass(frozen=True)
class Batch:
    users: np.ndarray  # row numbers in their block
    blocked: csr_array  # [these users, items]: seen or excluded
    shelf: Shelf
    device: torch.device

    def first_open(self, items: np.ndarray, count: int) -> np.ndarray:
        """int[users, count]: the first of `items` that each user may be given."""
        items = items[: 4 * count]
        closed = self.blocked[:, items].toarray() != 0
        places = np.argsort(closed, axis=1, kind="stable")[:, :count]
        return np.where(np.take_along_axis(closed, places, 1), -1, items[places])


class Scores(Protocol):
    def best(self, count: int) -> np.ndarray:
        """int[users, up to count]: candidates, none of them blocked or off the shelf."""

    def at(self, items: np.ndarray) -> list[np.ndarray]:
        """float32[users, candidates]: the score, then any further signals for the ranker."""


@dataclass(frozen=True)
class PoolScores:
    """Dense scores over the shelf's pool. Only those above `floor` become candidates."""

    batch: Batch
    values: torch.Tensor  # [users, pool]
    # Scores (place in the batch, item) pairs outside the pool.
    elsewhere: Callable[[np.ndarray, np.ndarray], np.ndarray | float] = lambda rows, items: 0.0
    signals: Callable[[np.ndarray, np.ndarray], list[np.ndarray]] = lambda items, scores: []
    floor: float = 0.0

    def best(self, count: int) -> np.ndarray:
        shelf, values = self.batch.shelf, self.values
        blocked = self.batch.blocked[:, shelf.pool]
        values[self._tensor(entry_rows(blocked)), self._tensor(blocked.indices)] = -torch.inf
        if (shelf.factor[shelf.pool] != 1).any():
            factor = self._tensor(shelf.factor[shelf.pool])
            values = torch.where(values > 0, values * factor, values / factor)
        top, places = top_columns(values, min(count, len(shelf.pool)))
        return np.where(top.cpu().numpy() > self.floor, shelf.pool[places.cpu().numpy()], -1)

    def at(self, items: np.ndarray) -> list[np.ndarray]:
        shelf = self.batch.shelf
        place_of = np.full(len(shelf.factor), -1)
        place_of[shelf.pool] = np.arange(len(shelf.pool))
        places = place_of[items]
        scores = np.zeros(items.shape, np.float32)
        if len(shelf.pool):
            scores = self.values.gather(1, self._tensor(np.maximum(places, 0))).cpu().numpy()
        rows, columns = np.nonzero((places < 0) & (items >= 0))
        scores[rows, columns] = self.elsewhere(rows, items[rows, columns])
        return [scores, *self.signals(items, scores)]

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.values.device)


def top_columns(values: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`topk` along rows. The winners lie in the `count` tiles with the highest maxima."""
    rows, width = values.shape
    tiles = width // TILE
    if tiles < 4 * count:
        return values.topk(count, sorted=False)
    maxima = values[:, : tiles * TILE].view(rows, TILE, tiles).amax(1)
    winners = maxima.topk(count, sorted=False).indices
    steps = torch.arange(TILE, device=values.device) * tiles
    leftover = torch.arange(tiles * TILE, width, device=values.device).expand(rows, -1)
    columns = torch.cat([(winners[:, None, :] + steps[:, None]).flatten(1), leftover], 1)
    top, places = values.gather(1, columns).topk(count, sorted=False)
    return top, columns.gather(1, places)


@dataclass(frozen=True)
class SparseScores:
    """Positive scores for a few items a user, anywhere in the catalogue."""

    batch: Batch
    values: csr_array  # [users, items]
    signals: Sequence[csr_array] = ()

    def best(self, count: int) -> np.ndarray:
        values = self.values - self.values.multiply(self.batch.blocked)
        priority = values.data * self.batch.shelf.factor[values.indices]
        places = best_entries(values, count, priority)
        return np.append(np.where(priority > 0, values.indices, -1), -1)[places]

    def at(self, items: np.ndarray) -> list[np.ndarray]:
        return [
            look_up(each, np.arange(len(items))[:, None], items)
            for each in (self.values, *self.signals)
        ]


@dataclass(frozen=True)
class CommonScores:
    """The same scores for everyone."""

    batch: Batch
    values: np.ndarray  # [items]
    order: np.ndarray  # the items, highest score first
    signals: Sequence[np.ndarray] | np.ndarray = ()

    def best(self, count: int) -> np.ndarray:
        factor = self.batch.shelf.factor[self.order]
        order = self.order[factor > 0]
        if (factor[factor > 0] != 1).any():
            order = order[np.argsort(-self.batch.shelf.boosted(self.values[order], order))]
        return self.batch.first_open(order, count)

    def at(self, items: np.ndarray) -> list[np.ndarray]:
        return [each[items] for each in (self.values, *self.signals)]


@dataclass(frozen=True)
class OpinionScores:
    """From a source that proposes nothing, and only scores the other sources' candidates."""

    batch: Batch
    of_pairs: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def best(self, count: int) -> np.ndarray:
        return np.empty((len(self.batch.users), 0), int)

    def at(self, items: np.ndarray) -> list[np.ndarray]:
        return [self.of_pairs(self.batch.users, items)]
