"""The one container of events, and the views of it that sources ask for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparkrec.kernels.ids import lexical_order, scramble
from sparkrec.kernels.sparse import keep_entries

SESSION_EVENTS_PER_USER = 300  # the newest, so that a robot cannot dominate
_PER_EVENT = ("item", "ago", "type", "weight", "target", "rating", "edge_weight", "session")


@dataclass(frozen=True)
class Interactions:
    """User u's events lie at `starts[u]:starts[u + 1]`, oldest first, repeats included."""

    starts: np.ndarray
    hashes: np.ndarray  # of the users
    item_count: int
    session_gap: float  # in seconds
    has_reversals: bool  # whether any event may be void, or undo an earlier one
    item: np.ndarray
    ago: np.ndarray  # float32 seconds before the end of the log; infinite where unknown
    type: np.ndarray  # a place in `EventTypes.known`
    weight: np.ndarray  # 1 for a usual event, and at most 2; negative if it pushes the item away
    target: np.ndarray  # whether it is what lists should lead to
    rating: np.ndarray | None = None  # NaN for other events
    edge_weight: np.ndarray | None = None  # of a rating, in the normalised adjacency
    session: np.ndarray | None = None  # a hash of its id, or 0

    def __len__(self) -> int:
        return len(self.hashes)

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached views."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def join(parts: Sequence["Interactions"]) -> "Interactions":
        return replace(
            parts[0]._mapped(lambda name: np.concatenate([getattr(p, name) for p in parts])),
            starts=_starts(np.concatenate([part.lengths for part in parts])),
            hashes=np.concatenate([part.hashes for part in parts]),
            has_reversals=any(part.has_reversals for part in parts),
        )

    def of_users(
        self, rows: np.ndarray, most: int | None = None, ends: np.ndarray | None = None
    ) -> "Interactions":
        """Each one's newest `most` events before their position in `ends`, or all of them."""
        stops = (self.starts[1:] if ends is None else ends)[rows]
        counts = (stops - self.starts[rows]).clip(0, most)
        starts = _starts(counts)
        places = np.repeat(stops - starts[1:], counts) + np.arange(starts[-1])
        taken = self._mapped(lambda name: getattr(self, name)[places])
        return replace(taken, starts=starts, hashes=self.hashes[rows])

    def only(self, keep: np.ndarray) -> "Interactions":
        """The same users, with fewer events."""
        kept = self._mapped(lambda name: getattr(self, name)[keep])
        return replace(kept, starts=_starts(keep)[self.starts])

    def for_lists(self) -> "Interactions":
        """Without what only training needs."""
        return replace(self, edge_weight=None, session=None)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def user(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def newer(self) -> np.ndarray:
        """How many of its user's events follow each."""
        return np.repeat(self.starts[1:] - 1, self.lengths) - np.arange(len(self.item))

    @property
    def is_rating(self) -> np.ndarray:
        return np.zeros(len(self.item), bool) if self.rating is None else ~np.isnan(self.rating)

    @property
    def liked(self) -> np.ndarray:
        return self.target | (self.is_rating & (self.weight >= 1))

    @cached_property
    def previous(self) -> np.ndarray:
        """The position of the user's event before this one with the same item, or -1."""
        order, opens = self._by_pair
        previous = np.empty(len(order), np.int32)
        previous[order] = np.where(opens, -1, np.roll(order, 1))
        return previous

    def users_with(self, among: np.ndarray) -> np.ndarray:
        """bool[users]: who has any of these events."""
        return np.bincount(self.user[among], minlength=len(self)) > 0

    def pair_hashes(self, rows: np.ndarray, item_hashes: np.ndarray) -> np.ndarray:
        """For users and their items' hashes. They do not depend on the blocks."""
        return scramble(scramble(self.hashes, 1)[rows] ^ item_hashes, 2)

    def newest_of_pair(self, among: np.ndarray) -> np.ndarray:
        """For each event, the position of the newest of `among` with its user and item, or -1."""
        order, opens = self._by_pair
        newest = np.maximum.reduceat(np.where(among[order], order, -1), np.flatnonzero(opens))
        found = np.empty(len(order), np.int32)
        found[order] = newest[np.cumsum(opens) - 1]
        return found

    @cached_property
    def turned_down(self) -> np.ndarray:
        """Whether the user has pushed the event's item away, with no target event since."""
        return self.newest_of_pair(self.weight < 0) > self.newest_of_pair(self.target)

    @property
    def live(self) -> "Interactions":
        """What still speaks for an item: nothing that was returned, disliked or rated anew."""
        return self._live if self.has_reversals else self

    def matrix(self, values: np.ndarray) -> csr_array:
        """[users, items]: the sum of one value for each event. Zeros are not stored."""
        every = csr_array((values, self.item, self.starts), shape=(len(self), self.item_count))
        summed = keep_entries(every, values != 0)
        summed.sum_duplicates()
        return summed

    def strengths(self, among: np.ndarray | bool = True) -> csr_array:
        """The weights of each user's events with an item, which add less and less past 1."""
        summed = self.matrix(np.abs(self.weight) * among)
        summed.data = np.minimum(summed.data, 1) + np.log(np.maximum(summed.data, 1)) / 4
        return summed

    @cached_property
    def interest(self) -> csr_array:
        return self.live.strengths()

    @cached_property
    def dislikes(self) -> csr_array:
        """The ratings that push their items away."""
        return self.strengths(self.is_rating & (self.weight < 0) & self.turned_down)

    @cached_property
    def recent(self) -> csr_array:
        """What each user is busy with."""
        return self.latest(6, 0.5)

    @cached_property
    def last(self) -> csr_array:
        return self.latest(1, 1)

    @cached_property
    def lately(self) -> csr_array:
        return self.latest(20, 0.7)

    @cached_property
    def broad(self) -> csr_array:
        """The kind of thing that they have been after."""
        return self.latest(20, 0.9)

    def latest(self, count: int, decay: float) -> csr_array:
        """[users, items]: weights that fall from 1 for the newest event, and may repeat an item."""
        events = self.live
        newer = events.newer
        weights = (decay ** np.arange(count + 1, dtype=np.float32))[newer.clip(max=count)]
        entries = weights * events.weight.clip(max=1), events.item, events.starts
        return keep_entries(csr_array(entries, shape=(len(self), self.item_count)), newer < count)

    def barred(self, repeats: bool) -> csr_array:
        """bool[users, items]: what may not be listed."""
        events = self.live if repeats else self
        had = events.is_rating & ~events.liked if repeats else events.is_rating | events.target
        barred = events.matrix(had)
        if not self.has_reversals:
            return barred
        return barred + self.matrix(self.turned_down | ((self.weight == 0) & (not repeats)))

    @cached_property
    def sessions(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the events that teach what follows what."""
        taken = np.isfinite(self.ago) & (self.weight > 0) & ~self.is_rating
        return self.in_sessions(taken & (self.newer < SESSION_EVENTS_PER_USER))

    def in_sessions(self, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of these events, by session and then time; and their sessions, numbered
        from 1. One that has no id ends after a pause of over the gap."""
        places = np.flatnonzero(among)
        if self.session is not None:  # those with ids may interleave
            places = places[lexical_order(self.user[places], self.session[places], places)]
        opens = -np.diff(np.nan_to_num(self.ago[places]), prepend=0) > self.session_gap
        if self.session is not None:
            ids = self.session[places]
            opens = (opens & (ids == 0)) | (np.diff(ids, prepend=0) != 0)
        return places, np.cumsum(opens | (np.diff(self.user[places], prepend=-1) != 0), dtype="i4")

    @cached_property
    def _live(self) -> "Interactions":
        place, rated = np.arange(len(self.item)), self.is_rating
        stands = (place > self.newest_of_pair(self.weight < 0)) & ~self.turned_down
        stands &= (self.weight > 0) & (~rated | (place == self.newest_of_pair(rated)))
        return replace(self.only(stands), has_reversals=False)

    @cached_property
    def _by_pair(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions by item, user and time, and which of them open a pair. Transposing is a
        counting sort by item, which keeps the events' own order."""
        places = np.arange(len(self.item) + 1, dtype=np.int32)
        by_item = csr_array((places[:-1], self.item, places), (len(self.item), self.item_count))
        order = by_item.tocsc().data
        user, item = self.user[order], self.item[order]
        return order, (np.diff(user, prepend=-1) != 0) | (np.diff(item, prepend=-1) != 0)

    def _mapped(self, column: Callable[[str], Any]) -> "Interactions":
        return replace(self, **{n: column(n) for n in _PER_EVENT if getattr(self, n) is not None})


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.append(np.int32(0), np.cumsum(counts, dtype=np.int32))
