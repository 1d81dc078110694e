"""Full lists for a block of users, a batch at a time, so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import row_batches
from sparkrec.lists.candidates import ItemSide, UserSide, gather
from sparkrec.lists.orders import Order
from sparkrec.lists.reasons import main_sources, own_causes
from sparkrec.lists.scores import Batch
from sparkrec.lists.shelf import Shelf

BATCH_USERS = 512
USUAL_SIZE = 20  # sources' quotas suit lists up to this long
RESERVE = 10


@dataclass(frozen=True)
class Rows:
    """List entries; every array has one value an entry."""

    position: np.ndarray  # of the user, among those asked for
    item: np.ndarray
    rank: np.ndarray
    score: np.ndarray
    source: np.ndarray
    because_of: np.ndarray


@dataclass(frozen=True)
class Lister:
    items: ItemSide
    users: UserSide
    shelf: Shelf
    order: Order
    size: int
    device: torch.device

    def lists(self, rows: np.ndarray, blocked: csr_array) -> Iterator[Rows]:
        """Lists for the users at `rows`, none holding an item in its row of `blocked`.

        Users whose lists come out short go round again with four times the candidates.
        """
        attainable = np.minimum(self.shelf.longest_lists(blocked), self.size)
        waiting = np.flatnonzero(attainable)
        breadth = max(1.0, self.size / USUAL_SIZE)
        while len(waiting):
            short = []
            for part in row_batches(len(waiting), max(1, int(BATCH_USERS / breadth))):
                positions = waiting[part]
                batch = Batch(rows[positions], blocked[positions], self.shelf, self.device)
                entries, full = self._attempt(batch, positions, attainable[positions], breadth)
                short.append(positions[~full])
                yield entries
            waiting, breadth = np.concatenate(short), breadth * 4

    def _attempt(
        self, batch: Batch, positions: np.ndarray, attainable: np.ndarray, breadth: float
    ) -> tuple[Rows, np.ndarray]:
        reserve = int(RESERVE * breadth) if breadth > 1 else 1
        candidates = gather(self.items, self.users, batch, breadth, reserve)
        scores = self.shelf.boosted(self.order(candidates), candidates.items)
        places, filled = self._choose(candidates.items, scores)
        full = filled.sum(axis=1) >= attainable
        listed = candidates.only(places)
        user, place = np.nonzero(filled & full[:, None])
        item = listed.items[user, place]
        source = main_sources(self.items, candidates, listed, self.order)[user, place]
        because_of = own_causes(self.items, self.users, batch.users[user], item, source)
        score = scores[user, places[user, place]]
        return Rows(positions[user], item, place + 1, score, source, because_of), full

    def _choose(self, items: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of each user's best candidates within the caps, and which of them exist."""
        ranked = np.argsort(np.where(items >= 0, -scores, np.inf), axis=1, kind="stable")
        items = np.take_along_axis(items, ranked, 1)
        usable = (items >= 0) & self.shelf.within_caps(items)
        first = np.argsort(~usable, axis=1, kind="stable")[:, : self.size]
        return np.take_along_axis(ranked, first, 1), np.take_along_axis(usable, first, 1)
