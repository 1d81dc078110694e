"""Full lists for a block of users, a batch at a time, so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import row_batches
from sparkrec.ranking.candidates import Sources, gather
from sparkrec.ranking.caps import within_caps
from sparkrec.ranking.eligible import EligibleItems, boosted
from sparkrec.ranking.orders import Order
from sparkrec.ranking.reasons import main_sources, own_causes
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.slant import Slant
from sparkrec.ranking.users import Users

BATCH_USERS = 512
USUAL_SIZE = 20  # sources' quotas suit lists up to this long
FALLBACK = 10


@dataclass(frozen=True)
class Entries:
    """List entries; every array has one value an entry."""

    position: np.ndarray  # of the user, among those asked for
    item: np.ndarray
    rank: np.ndarray
    score: np.ndarray
    source: np.ndarray
    because_of: np.ndarray


@dataclass(frozen=True)
class TopN:
    sources: Sources
    eligible: EligibleItems
    order: Order
    size: int
    device: torch.device

    def lists(
        self,
        numbers: np.ndarray,
        users: Users,
        blocked: csr_array,
        slant: Slant | None = None,
    ) -> Iterator[Entries]:
        """Lists for the `users` with these `numbers`, none holding an item in its row of `blocked`.

        Users whose lists come out short go round again with four times the candidates.
        """
        attainable = np.minimum(self.eligible.longest_lists(blocked), self.size)
        waiting, eligible = np.flatnonzero(attainable), self.eligible
        breadth = max(1.0, self.size / USUAL_SIZE)
        while len(waiting):
            short = []
            for part in row_batches(len(waiting), max(1, int(BATCH_USERS / breadth))):
                positions = waiting[part]
                own = users if len(positions) == len(numbers) else users.take(positions)
                batch = Batch(numbers[positions], own, blocked[positions], eligible, self.device)
                theirs = slant and slant.take(positions)
                entries, full = self._attempt(batch, theirs, attainable[positions], breadth)
                short.append(positions[~full])
                yield replace(entries, position=positions[entries.position])
            waiting, breadth = np.concatenate(short), breadth * 4

    def _attempt(
        self, batch: Batch, slant: Slant | None, attainable: np.ndarray, breadth: float
    ) -> tuple[Entries, np.ndarray]:
        fallback = int(FALLBACK * breadth) if breadth > 1 else 1
        raised = [slant.raised(batch)] if slant else []
        candidates = gather(self.sources, batch, breadth, fallback, *raised)
        scores = self.eligible.boosted(self.order(candidates), candidates.items)
        if slant:
            scores = boosted(scores, slant.factors(candidates.items))
        places, filled = self._choose(candidates.items, scores)
        listed, full = candidates.only(places), filled.sum(axis=1) >= attainable
        for row in np.flatnonzero(~full) if len(self.eligible.caps) > 1 and breadth > 1 else ():
            blocked = batch.blocked[row : row + 1].indices
            full[row] = not self.eligible.has_room(listed.items[row, filled[row]], blocked)
        user, place = np.nonzero(filled & full[:, None])
        item = listed.items[user, place]
        source = main_sources(self.sources, candidates, listed, self.order)[user, place]
        because_of = own_causes(self.sources, batch, user, item, source)
        score = scores[user, places[user, place]]
        return Entries(user, item, place + 1, score, source, because_of), full

    def _choose(self, items: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of each user's best candidates within the caps, and which of them exist."""
        ranked = np.argsort(np.where(items >= 0, -scores, np.inf), axis=1, kind="stable")
        items = np.take_along_axis(items, ranked, 1)
        usable = within_caps(self.eligible.caps, items)
        first = np.argsort(~usable, axis=1, kind="stable")[:, : self.size]
        return np.take_along_axis(ranked, first, 1), np.take_along_axis(usable, first, 1)
