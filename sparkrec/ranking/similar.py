"""Each item's substitutes, from who chose it and how it is described."""

from dataclasses import dataclass
from functools import cached_property
from operator import mul

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.data.catalogue import TERMS_PER_ITEM, Content, holders_of
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.linear_algebra import nearest, unit_rows
from sparkrec.kernels.products import best_products, dots_at_depths, sparse_dots_at
from sparkrec.kernels.sparse import (
    as_rows,
    distinct,
    highest,
    look_up,
    prune,
    row_batches,
    with_values,
)
from sparkrec.runtime.threads import in_threads

NEIGHBOURS = 10
CANDIDATES = 30  # from each kind of evidence
POOL, SPARE_POOL = 8192, 1000  # of the most chosen items: to search by vector, and to fill from
SHARED_WEIGHT, VECTOR_WEIGHT = 0.35, 0.15  # beside 1 for the descriptions
SURE_USERS = 10  # with this many, an item's vector is half believed
SAMPLE = 2048  # the items that show which columns matter
NUMBERS_WEIGHT = 0.25  # a like price or size does not make a like thing
MOST_PAGES, ROUNDS, CROWDED = 40, 12, 0.01


@dataclass(frozen=True)
class Likeness:
    shared: csr_array | None  # [items, items]: cosines by their users, where tastes last
    vectors: np.ndarray
    content: Content | None
    counts: np.ndarray
    hashes: np.ndarray
    allowed: np.ndarray  # bool[items]
    device: torch.device

    def table(self) -> csr_array:
        """[items, items]: scores. Each item has NEIGHBOURS or more, if so many are allowed."""
        size = len(self.counts)
        if not self.allowed.any():
            return csr_array((size, size), dtype=np.float32)
        _ = self._holders, self._pooled  # once, and not in each thread
        table = sparse.vstack(list(in_threads(self._scored, row_batches(size, 1024))), "csr")
        return _spread(table, MOST_PAGES * size // self.allowed.sum())

    def _scored(self, part: slice) -> csr_array:
        others, own = self._candidates(part), self._directions
        sure = [
            counts / (counts + SURE_USERS) for counts in (self.counts[part], self.counts[others])
        ]
        cosines = dots_at_depths(own[part], own, others, [own.shape[1]])[0].clip(0, 1)
        scores = VECTOR_WEIGHT * cosines * np.sqrt(sure[0][:, None] * sure[1])
        if self.shared is not None:
            shared = look_up(self.shared[part], np.arange(len(others))[:, None], others.clip(0))
            scores += SHARED_WEIGHT * shared / (shared + self._usual_best)
        scores += sparse_dots_at(self._terms[part], self._terms, others)
        most = VECTOR_WEIGHT + SHARED_WEIGHT * (self.shared is not None) + bool(self.content)
        return prune(as_rows(others, scores / most, len(own)), CANDIDATES)

    def _candidates(self, part: slice) -> np.ndarray:
        """int[items, n]. An item that its users and description leave short looks by its vector,
        and last of all among popular items, starting from a place of its own."""
        items, turns = np.arange(part.start, part.stop)[:, None], uniform(self.hashes[part], 19)
        itself = as_rows(items, np.ones(items.shape, np.float32), len(self.counts))
        links = [(prune(self._terms[part], TERMS_PER_ITEM), self._holders)]
        links += [] if self.shared is None else [(itself, self.shared)]
        found = [best_products(*each, CANDIDATES, itself, self.allowed, turns)[0] for each in links]
        short = ((distinct(np.hstack(found)) >= 0).sum(axis=1) < NEIGHBOURS) | (self.shared is None)
        near = nearest(self._directions[part][short], self._pooled, CANDIDATES, self.device)
        more = np.full((len(items), near.shape[1]), -1)
        more[short] = np.where(near >= 0, self._pool[near], -1)
        popular = self._pool[:SPARE_POOL]
        places = (turns[:, None] * len(popular)).astype(int) + np.arange(NEIGHBOURS + 1)
        every = np.hstack([*found, more, popular.take(places, mode="wrap")])
        return distinct(np.where(every == items, -1, every))

    @cached_property
    def _terms(self) -> csr_array:
        """[items, terms]. A column counts by how much more alike in it are the items that the same
        people choose, so that a stock count or a warehouse says next to nothing."""
        if not self.content:
            return csr_array((len(self.counts), 1), dtype=np.float32)
        some = highest(self.counts + 1, SAMPLE)
        near = nearest(self._directions[some], self._directions[some], NEIGHBOURS, self.device)
        near = np.where((near < 0) | (near == np.arange(len(some))[:, None]), -1, some[near])

        def weight(name: str, terms: csr_array) -> float:
            alike = sparse_dots_at(terms[some], terms, near).sum() / max((near >= 0).sum(), 1)
            gain = max(alike - np.square(terms[some].mean(axis=0)).sum(), 0) + 0.01
            return gain * (NUMBERS_WEIGHT if name in numeric else 1) * bool(terms.nnz)

        columns, numeric = self.content.columns, self.content.numeric
        weights = np.array([weight(*each) for each in columns.items()], np.float32)
        if "title" in columns:  # it says what a thing is, even where people pay that no heed
            weights = np.maximum(weights, np.equal(list(columns), "title") * weights.max() / 2)
        scales = np.sqrt(weights / weights.sum().clip(1e-9))
        return sparse.hstack(list(map(mul, columns.values(), scales)), "csr")

    @cached_property
    def _holders(self) -> csr_array:
        return holders_of(self._terms, self.allowed, self.hashes)

    @cached_property
    def _usual_best(self) -> float:
        assert self.shared is not None
        best = self.shared.max(axis=1).data
        return float(np.median(best)) if len(best) else 1.0

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit_rows(self.vectors)

    @cached_property
    def _pool(self) -> np.ndarray:
        return highest((self.counts + 1) * self.allowed, POOL)

    @cached_property
    def _pooled(self) -> np.ndarray:
        return self._directions[self._pool]


def _spread(table: csr_array, limit: int) -> csr_array:
    """An item that is on over `limit` pages goes to the end of the queue on those that it suits
    least, which then turn to their next best."""
    scores = table.data.copy()
    for _ in range(ROUNDS):
        shown = prune(with_values(table, np.arange(table.nnz)), NEIGHBOURS, scores).T.tocsr()
        kept = prune(shown, limit, scores[shown.data])
        if kept.nnz == shown.nnz:
            break
        scores[np.setdiff1d(shown.data, kept.data, assume_unique=True)] *= CROWDED
    return with_values(table, scores)
