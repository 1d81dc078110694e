"""Skip-gram as a source. A user is the weighted mean of their latest items' input vectors."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.dlrasn.histories import Histories
from sparkrec.kernels.linear_algebra import all_dots, dots_at, unit_rows
from sparkrec.kernels.sparse import row_batches, scaled, with_values
from sparkrec.lists.scores import Batch, PoolScores, top_columns
from sparkrec.lists.sources import Role, strongest_entries
from sparkrec.runtime.threads import in_threads

SHIFT = 20  # makes the log probabilities that matter positive, as sources' scores are


@dataclass(frozen=True)
class InContext:
    """How likely an item is to be read near the user's latest."""

    inputs: np.ndarray  # [items, dimensions + 1]; the last is 1, and picks up an output's bias
    outputs: np.ndarray
    role: Role

    @staticmethod
    def of(vectors: np.ndarray, log_noise: np.ndarray, role: Role) -> "InContext":
        """Negative sampling learns odds against the noise, so the noise is added back."""
        bias = (log_noise + SHIFT).astype(np.float32)[:, None]
        inputs = np.hstack([vectors[:, 0], np.ones_like(bias)])
        return InContext(inputs, np.hstack([vectors[:, 1], bias]), role)

    def scores(self, users: Histories, batch: Batch) -> PoolScores:
        own = mean_vectors(users.recent(batch.users), self.inputs)
        return PoolScores(
            batch,
            all_dots(own, self.outputs[batch.shelf.pool], batch.device),
            lambda rows, items: np.vecdot(own[rows], self.outputs[items]),
            lambda items, scores: [np.exp(scores.clip(0, 2 * SHIFT) - SHIFT)],
        )

    def because_of(self, users: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return _closest(users.recent(rows), self.outputs[items], self.inputs)


@dataclass(frozen=True)
class ByCosine:
    """The paper's own order. Its baselines mix in the cosine of the titles, or use that alone."""

    directions: np.ndarray  # the input vectors, at unit length
    titles: csr_array | None
    title_weight: float
    role: Role = Role("similar_taste", candidates=20, blend=1.0)

    def scores(self, users: Histories, batch: Batch) -> PoolScores:
        recent, pool = users.recent(batch.users), batch.shelf.pool
        own = unit_rows(recent @ self.directions) * np.float32(1 - self.title_weight)
        values = all_dots(own, self.directions[pool], batch.device)
        if self.titles is not None:
            words = recent @ self.titles
            scale = self.title_weight / np.sqrt(words.power(2).sum(axis=1) + 1e-12)
            cosines = (words @ self.titles[pool].T).toarray() * scale[:, None]
            values += torch.from_numpy(cosines).to(batch.device)
        return PoolScores(
            batch, values, lambda rows, items: np.vecdot(own[rows], self.directions[items])
        )

    def because_of(self, users: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return _closest(users.recent(rows), self.directions[items], self.directions)


def mean_vectors(weights: csr_array, vectors: np.ndarray) -> np.ndarray:
    return (weights @ vectors) / (weights.sum(axis=1)[:, None] + 1e-9)


def folded_in(vectors: np.ndarray, nearby: csr_array) -> np.ndarray:
    """An item that training never saw gets the mean of the items that are read around it."""
    known, filled = np.count_nonzero(vectors[:, 0], axis=1) > 0, vectors.copy()
    means = mean_vectors(scaled(nearby[~known], 1.0, known), vectors.reshape(len(vectors), -1))
    filled[~known] = means.reshape(-1, *vectors.shape[1:])
    return filled


def nearest(
    directions: np.ndarray, pool: np.ndarray, count: int, device: torch.device
) -> csr_array:
    """[items, items]: the cosines of each item's `count` nearest others in the pool."""
    others, width = directions[pool], min(count + 1, len(pool))

    def of_batch(part: slice) -> tuple[np.ndarray, np.ndarray]:
        cosines, places = top_columns(all_dots(directions[part], others, device), width)
        found = pool[places.cpu().numpy()]
        return cosines.cpu().numpy() * (found != np.arange(part.start, part.stop)[:, None]), found

    batches = in_threads(of_batch, row_batches(len(directions), 256))
    cosines, found = (np.concatenate(each).ravel() for each in zip(*batches, strict=True))
    entries = cosines.clip(0, 1), found, np.arange(len(directions) + 1) * width
    return csr_array(entries, shape=(len(directions),) * 2).sorted_indices()


def _closest(own: csr_array, listed: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return strongest_entries(with_values(own, own.data * dots_at(own, listed, inputs)))
