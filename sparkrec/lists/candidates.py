"""Gathers the sources' candidates for a batch of users, and describes them for the ranker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.lists.scores import Batch
from sparkrec.lists.sources import Built, Source


@dataclass(frozen=True)
class ItemSide:
    """All that lists need to know about the catalogue."""

    sources: list[Source]
    facts: np.ndarray  # float32[items, facts]
    popularity: np.ndarray  # float32[items]


@dataclass(frozen=True)
class UserSide:
    """All that lists need to know about one block of users."""

    sources: list[Any]
    facts: np.ndarray  # float32[users, facts]
    seen: csr_array  # bool[users, items]


def bundle(
    built: Sequence[Built],
    item_facts: np.ndarray,
    popularity: np.ndarray,
    user_facts: Blocks[np.ndarray],
    seen: Blocks[csr_array],
) -> tuple[ItemSide, Blocks[UserSide]]:
    users = seen.map(
        lambda own, facts, *sources: UserSide(list(sources), facts, own.astype(bool)),
        user_facts,
        *(blocks for _, blocks in built),
    )
    return ItemSide([source for source, _ in built], item_facts, popularity), users


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray  # int[users, candidates], padded with -1
    scores: np.ndarray  # float32[signals, users, candidates]; the sources' scores come first
    owners: np.ndarray  # int[signals]: the source of each signal
    best: np.ndarray  # float32[signals, users, 1]: each signal's highest value for each user
    item_facts: np.ndarray  # float32[facts, users, candidates]
    user_facts: np.ndarray  # float32[facts, users, 1]
    has_history: np.ndarray  # bool[users, 1]

    @property
    def relative(self) -> np.ndarray:
        return np.maximum(self.scores / np.maximum(self.best, 1e-12), -1)

    def features(self) -> np.ndarray:
        """float32[features, users, candidates]"""
        relative = self.relative
        about_users = np.concatenate([np.log(self.best + 1e-3), self.user_facts])
        about_users = np.broadcast_to(about_users, (len(about_users), *self.items.shape))
        soft = np.log(np.maximum(relative, 0) + 0.02)
        return np.concatenate([relative, soft, self.item_facts, about_users])

    def only(self, places: np.ndarray) -> "Candidates":
        """The candidates at `places`, int[users, n]."""
        rows = np.arange(len(places))[:, None]
        scores, facts = self.scores[:, rows, places], self.item_facts[:, rows, places]
        return replace(self, items=self.items[rows, places], scores=scores, item_facts=facts)


def gather(
    items: ItemSide, users: UserSide, batch: Batch, breadth: float = 1, reserve: int = 0
) -> Candidates:
    """`breadth` multiplies each source's quota; `reserve` adds that many of the shelf's fillers."""
    scores = [s.scores(own, batch) for s, own in zip(items.sources, users.sources, strict=True)]
    quotas = (round(source.role.candidates * breadth) for source in items.sources)
    proposed = [score.best(quota) for score, quota in zip(scores, quotas, strict=True)]
    proposed.append(batch.first_open(batch.shelf.reserve, reserve))
    chosen = _distinct(np.concatenate(proposed, axis=1))
    found = [score.at(chosen) for score in scores]
    signals = [(owner, each[0]) for owner, each in enumerate(found)]
    signals += [(owner, extra) for owner, each in enumerate(found) for extra in each[1:]]
    values = np.stack([np.where(chosen >= 0, signal, 0) for _, signal in signals])
    return Candidates(
        items=chosen,
        scores=values,
        owners=np.array([owner for owner, _ in signals]),
        best=values.max(axis=2, keepdims=True, initial=0),
        item_facts=np.moveaxis(items.facts[chosen], 2, 0),
        user_facts=users.facts[batch.users].T[:, :, None],
        has_history=(users.seen.indptr[batch.users + 1] > users.seen.indptr[batch.users])[:, None],
    )


def _distinct(items: np.ndarray) -> np.ndarray:
    """Each row's distinct items, in order, then its padding."""
    ordered = np.sort(items.astype(np.int32).view(np.uint32), axis=1).view(np.int32)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = -1
    ordered = np.sort(ordered.view(np.uint32), axis=1).view(np.int32)
    return ordered[:, : max(1, (ordered >= 0).sum(axis=1).max(initial=0))]
