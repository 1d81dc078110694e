"""What people read next: the edges of the item transition graph, added up over the blocks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from sparkrec.dlrasn.histories import Histories
from sparkrec.dlrasn.stream import ClickBlock, Stream
from sparkrec.kernels.sparse import keep_entries, prune, scaled
from sparkrec.lists.scores import Batch, SparseScores
from sparkrec.lists.sources import Role
from sparkrec.lists.sources.neighbours import strongest_neighbours

LAGS = 3
BACKWARD = 0.5  # the weight of a transition the other way
DAMPING = 5
NEIGHBOURS = 24


@dataclass(frozen=True)
class Transitions:
    nearby: csr_array  # [items, items]: within LAGS clicks, either way
    direct: csr_array  # the very next click
    role: Role

    def scores(self, users: Histories, batch: Batch) -> SparseScores:
        next_up = users.latest(batch.users, 1, 1) @ self.direct
        return SparseScores(batch, users.recent(batch.users) @ self.nearby, [next_up])

    def because_of(self, users: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return strongest_neighbours(users.recent(rows), self.nearby, items)


def build_transitions(stream: Stream, degrees: np.ndarray, role: Role) -> list[Transitions]:
    """Without the hidden clicks, and with them. `degrees` is [2, items]: the out-degrees in the
    graph of the shown clicks, and in that of the hidden ones."""
    bounds = list(pairwise(np.linspace(0, len(stream.items), stream.blocks.count + 1).astype(int)))
    scales = 1 / (degrees.cumsum(axis=0) + DAMPING)

    def send(block: ClickBlock) -> list[tuple]:
        """Each block adds up the transitions from one range of items."""
        both = _count(block, hidden=False), _count(block, hidden=True)
        return [(scales[:, a:b], both[0][a:b], both[1][a:b]) for a, b in bounds]

    def receive(messages: list[tuple]) -> list[tuple[csr_array, csr_array]]:
        scale, shown, hidden = zip(*messages, strict=True)
        earlier = sum(shown[1:], shown[0])
        return list(map(_strongest, (earlier, sum(hidden, earlier)), scale[0]))

    ranges = stream.blocks.exchange(send, receive).collect()
    stacked = (
        [sparse.vstack(parts, "csr") for parts in zip(*each, strict=True)]
        for each in zip(*ranges, strict=True)
    )
    return [Transitions(nearby, direct, role) for nearby, direct in stacked]


def _count(block: ClickBlock, hidden: bool) -> csr_array:
    """Nearby transitions, plus 1j for each direct one.

    Only a move to something that its user had not read counts, so going in circles adds nothing.
    """
    clicks, edges = block.sessions, []
    arrivals = np.flatnonzero(clicks.first & (clicks.hidden == hidden))
    for lag in range(1, LAGS + 1):
        arrivals = arrivals[arrivals >= lag]
        arrivals = arrivals[clicks.number[arrivals - lag] == clicks.number[arrivals]]
        before, after = clicks.item[arrivals - lag], clicks.item[arrivals]
        edges += [(before, after, 1 / lag + 1j * (lag == 1)), (after, before, BACKWARD / lag)]
    rows, columns, weights = zip(*edges, strict=True)
    values = np.repeat(np.array(weights, np.complex64), list(map(len, rows)))
    places = np.concatenate(rows), np.concatenate(columns)
    return csr_array((values, places), shape=(block.seen.shape[1],) * 2)


def _strongest(counts: csr_array, scale: np.ndarray) -> tuple[csr_array, csr_array]:
    kept, ones = prune(counts, NEIGHBOURS, counts.data.real), np.ones(counts.shape[1])
    direct = keep_entries(kept.imag, kept.data.imag > 0)
    return scaled(kept.real, scale, ones), scaled(direct, scale, ones)
