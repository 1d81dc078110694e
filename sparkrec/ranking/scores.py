"""One source's scores for a batch of users, in whichever shape is natural to it.

Items are catalogue numbers. -1 pads a short row, and so points at the unknown item, which is
never allowed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.data.interactions import Interactions
from sparkrec.kernels.linear_algebra import all_dots, top_columns
from sparkrec.kernels.products import best_products, products_at
from sparkrec.kernels.sparse import best_entries, entry_rows, look_up
from sparkrec.ranking.eligible import EligibleItems
from sparkrec.ranking.users import Users

Features = dict[str, np.ndarray]
Derived = Callable[[np.ndarray, np.ndarray], Features]  # of the candidates and their scores


@dataclass(frozen=True)
class Batch:
    numbers: np.ndarray  # of the users, in their block
    users: Users
    blocked: csr_array  # [these users, items]: barred or excluded
    eligible: EligibleItems
    device: torch.device

    @property
    def events(self) -> Interactions:
        return self.users.events

    def first_open(self, items: np.ndarray, count: int) -> np.ndarray:
        """int[users, count]: the first of `items` that each user may be given."""
        items = items[: 4 * count]
        closed = self.blocked[:, items].toarray() != 0
        places = np.argsort(closed, axis=1, kind="stable")[:, :count]
        return np.where(np.take_along_axis(closed, places, 1), -1, items[places])


class Signals(NamedTuple):
    """What a source says of the candidates. Each is [users, candidates], and 0 says nothing."""

    scores: Features  # its `score` and any others; the ranker sees them against the user's best
    details: Features = {}  # noqa: RUF012 (never changed); the ranker sees these as they are


class Scores(Protocol):
    def best(self, count: int) -> np.ndarray:
        """int[users, up to count]: candidates, none of them blocked or ineligible."""

    def at(self, items: np.ndarray) -> Signals: ...


@dataclass(frozen=True)
class PoolScores:
    """Dense scores over the pool of eligible items. Only those above `floor` become candidates."""

    batch: Batch
    values: torch.Tensor  # [users, pool]
    # Scores (place in the batch, item) pairs outside the pool.
    elsewhere: Callable[[np.ndarray, np.ndarray], np.ndarray | float] = lambda rows, items: 0.0
    signals: Derived = lambda items, scores: {}
    floor: float = 0.0

    @staticmethod
    def of_vectors(
        batch: Batch, users: np.ndarray, items: np.ndarray, signals: Derived = lambda *_: {}
    ) -> "PoolScores":
        values = all_dots(users, items[batch.eligible.pool], batch.device)
        return PoolScores(
            batch, values, lambda rows, at: np.vecdot(users[rows], items[at]), signals
        )

    def best(self, count: int) -> np.ndarray:
        eligible, values = self.batch.eligible, self.values
        blocked = self.batch.blocked[:, eligible.pool]
        values[self._tensor(entry_rows(blocked)), self._tensor(blocked.indices)] = -torch.inf
        if (eligible.factor[eligible.pool] != 1).any():
            factor = self._tensor(eligible.factor[eligible.pool])
            values = torch.where(values > 0, values * factor, values / factor)
        top, places = top_columns(values, min(count, len(eligible.pool)))
        return np.where(top.cpu().numpy() > self.floor, eligible.pool[places.cpu().numpy()], -1)

    def at(self, items: np.ndarray) -> Signals:
        eligible = self.batch.eligible
        place_of = np.full(len(eligible.factor), -1)
        place_of[eligible.pool] = np.arange(len(eligible.pool))
        places = place_of[items]
        scores = np.zeros(items.shape, np.float32)
        if len(eligible.pool):
            scores = self.values.gather(1, self._tensor(np.maximum(places, 0))).cpu().numpy()
        rows, columns = np.nonzero((places < 0) & (items >= 0))
        scores[rows, columns] = self.elsewhere(rows, items[rows, columns])
        return Signals({"score": scores} | self.signals(items, scores))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.values.device)


@dataclass(frozen=True)
class ProductScores:
    """A view of the users' events times a table of each item's neighbours, wherever they are in
    the catalogue."""

    batch: Batch
    view: csr_array  # [users, items]
    table: csr_array  # [items, items]
    others: dict[str, tuple[csr_array, csr_array]] = field(default_factory=dict)
    details: Callable[[np.ndarray], Features] = lambda items: {}

    def best(self, count: int) -> np.ndarray:
        batch = self.batch
        return best_products(self.view, self.table, count, batch.blocked, batch.eligible.factor)[0]

    def at(self, items: np.ndarray) -> Signals:
        found = Signals({}, self.details(items))
        for name, (view, table) in ({"score": (self.view, self.table)} | self.others).items():
            found.scores[name], most, terms = products_at(view, table, items)
            if view is not self.batch.events.last:  # which has one term at most
                found.details[f"{name}.most"] = np.log1p(1000 * most)
                found.details[f"{name}.terms"] = np.log1p(terms)
        return found


@dataclass(frozen=True)
class SparseScores:
    """Positive scores for a few items a user, anywhere in the catalogue."""

    batch: Batch
    values: csr_array  # [users, items]
    signals: dict[str, csr_array] = field(default_factory=dict)

    def best(self, count: int) -> np.ndarray:
        values = self.values - self.values.multiply(self.batch.blocked)
        priority = values.data * self.batch.eligible.factor[values.indices]
        places = best_entries(values, count, priority)
        return np.append(np.where(priority > 0, values.indices, -1), -1)[places]

    def at(self, items: np.ndarray) -> Signals:
        rows, matrices = np.arange(len(items))[:, None], {"score": self.values} | self.signals
        return Signals({name: look_up(each, rows, items) for name, each in matrices.items()})


@dataclass(frozen=True)
class CommonScores:
    """The same scores for everyone."""

    batch: Batch
    values: np.ndarray  # [items]
    order: np.ndarray  # the items, highest score first
    signals: Features = field(default_factory=dict)

    def best(self, count: int) -> np.ndarray:
        factor = self.batch.eligible.factor[self.order]
        order = self.order[factor > 0]
        if (factor[factor > 0] != 1).any():
            order = order[np.argsort(-self.batch.eligible.boosted(self.values[order], order))]
        return self.batch.first_open(order, count)

    def at(self, items: np.ndarray) -> Signals:
        every = {"score": self.values} | self.signals
        return Signals({name: each[items] for name, each in every.items()})


@dataclass(frozen=True)
class PairScores:
    """From a source that proposes nothing, and only scores the other sources' candidates."""

    batch: Batch
    of_candidates: Callable[[np.ndarray], np.ndarray]

    def best(self, count: int) -> np.ndarray:
        return np.empty((len(self.batch.numbers), 0), int)

    def at(self, items: np.ndarray) -> Signals:
        return Signals({"score": self.of_candidates(items)})


def described(users: Features, items: Features, candidates: np.ndarray) -> Features:
    """Statistics for the ranker, from some with a value for each user and some for each item."""
    found = {f"item.{name}": each[candidates] for name, each in items.items()}
    return found | {f"user.{name}": each[:, None] for name, each in users.items()}


def familiar_log(values: np.ndarray, offset: float) -> np.ndarray:
    """Of a statistic that is 0 for the items that training never met. Those get the others' least,
    as a ranker that had seen no such item would bury them."""
    known = values[values > offset / 1000]
    return np.log(np.maximum(values, known.min() if len(known) else 0) + offset)
