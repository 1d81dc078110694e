"""The events that count towards what is current, from a capped sample of the users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sparkrec.blocks.interface import Blocks
from sparkrec.data.interactions import Interactions
from sparkrec.inputs.timeline import DAY
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.sparse import highest

MOST_EVENTS = 2_500_000
FEWEST_HOT_VOTES = 2000
VISIT_GAP = 1800  # seconds; an event after a longer pause came by way of the front page


@dataclass(frozen=True)
class UserSample:
    events: Interactions
    share: float  # of the active users

    @staticmethod
    def draw(blocks: Blocks[Interactions], within: float) -> "UserSample":
        """Of the users who were active `within` that many seconds."""

        def active(events: Interactions) -> np.ndarray:
            rows = np.flatnonzero(events.lengths)
            return rows[events.ago[events.starts[rows + 1] - 1] < within]

        def members(events: Interactions) -> Interactions:
            rows = active(events)
            return events.for_lists().of_users(rows[uniform(events.hashes[rows], 12) < share])

        (total,) = blocks.sum(lambda own: [own.lengths[active(own)].sum(keepdims=True)])
        share = min(1.0, MOST_EVENTS / max(int(total[0]), 1))
        return UserSample(Interactions.join(blocks.map(members).collect()), share)


@dataclass(frozen=True)
class Votes:
    """The sample's events that count towards what is current, newest first. A user has one vote
    for an item, or where lists may repeat, one a day."""

    sample: UserSample
    places: np.ndarray
    ago: np.ndarray
    debuts: np.ndarray  # how long ago each item's first event was; 0 if it has had none

    @staticmethod
    def of(sample: UserSample, repeats: bool) -> "Votes":
        events = sample.events
        places = _vote_places(events, repeats)
        places = places[np.argsort(events.ago[places], kind="stable")]
        debuts = np.zeros(events.item_count, np.float32)
        np.maximum.at(debuts, events.item[places], events.ago[places])
        return Votes(sample, places, events.ago[places], debuts)

    @cached_property
    def counts(self) -> "VoteCounts":
        return VoteCounts.of(self.sample.events, self.places)

    def between(self, newest: float, oldest: float) -> np.ndarray:
        start, stop = np.searchsorted(self.ago, np.array([newest, oldest], np.float32))
        return self.places[start:stop]

    def newcomers(self, newest: float, oldest: float) -> np.ndarray:
        """About how many users, sampled or not, first showed interest in each item between then."""
        events, places = self.sample.events, self.between(newest, oldest)
        firsts = events.item[places[events.previous[places] < 0]]
        return np.bincount(firsts, None, events.item_count).astype(np.float32) / self.sample.share


@dataclass(frozen=True)
class VoteCounts:
    """Votes by item and time, without their users."""

    items: np.ndarray
    ago: np.ndarray  # float32, ascending
    begin_visits: np.ndarray  # bool
    tenures: np.ndarray  # how long the voter had been around

    @staticmethod
    def of(events: Interactions, places: np.ndarray) -> "VoteCounts":
        ago, first = events.ago[places], events.starts[events.user[places]]
        tenures = events.ago[first] - ago
        return VoteCounts(events.item[places], ago, begins_visit(events, places), tenures)

    @staticmethod
    def collect(blocks: Blocks[Interactions], repeats: bool, within: float) -> "VoteCounts":
        def some(events: Interactions) -> tuple[np.ndarray, ...]:
            places = _vote_places(events, repeats)
            drawn = (uniform(events.hashes, 12) < share)[events.user[places]]
            return VoteCounts.of(events, places[drawn & (events.ago[places] < within)]).columns

        (total,) = blocks.sum(lambda own: [(own.ago < within).sum(keepdims=True)])
        share = MOST_EVENTS / max(int(total[0]), 1)
        found = VoteCounts(*map(np.concatenate, zip(*blocks.map(some).collect(), strict=True)))
        return found.only(np.argsort(_packed(found.ago.view(np.int32), found.items)))

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        return self.items, self.ago, self.begin_visits, self.tenures

    def only(self, chosen: np.ndarray) -> "VoteCounts":
        return VoteCounts(*(column[chosen] for column in self.columns))

    @cached_property
    def at_start_of_visits(self) -> "VoteCounts":
        return self.only(self.begin_visits)

    @cached_property
    def with_tenure_over(self) -> Callable[[float], "VoteCounts"]:
        """Each answer is kept, as it takes a sort and cut after cut asks for the same one."""
        return cache(lambda seconds: self.only(self.tenures > seconds))

    @property
    def newest(self) -> float:
        return float(self.ago[0]) if len(self.ago) else 0

    @property
    def oldest(self) -> float:
        return float(self.ago[-1]) if len(self.ago) else 0

    def hottest(self, ago: float, window: float, count: int) -> np.ndarray:
        """Padded with -1. On a thin stream the window before that moment grows."""
        start, stop = np.searchsorted(self.ago, np.array([ago, ago + window], np.float32))
        found = highest(np.bincount(self.items[start : max(stop, start + FEWEST_HOT_VOTES)]), count)
        return np.append(found, np.full(count - len(found), -1))

    def between(self, items: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """[moments, items, edges - 1]: the votes from each of a moment's edges to its next."""
        times = edges.clip(0).astype(np.float32).view(np.int32)
        return np.diff(np.searchsorted(self._by_item, _packed(items[..., None], times[:, None])))

    @cached_property
    def _by_item(self) -> np.ndarray:
        return np.sort(_packed(self.items, self.ago.view(np.int32)))


def _packed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Floats that are not negative sort as their bits do."""
    return first.astype(np.int64) << 32 | second


def begins_visit(events: Interactions, places: np.ndarray) -> np.ndarray:
    is_first = places == events.starts[events.user[places]]
    return is_first | (events.ago[places - 1] - events.ago[places] > VISIT_GAP)


def _vote_places(events: Interactions, repeats: bool) -> np.ndarray:
    dated = np.isfinite(events.ago) & (events.weight > 0) & (events.liked | ~events.is_rating)
    places = np.flatnonzero(dated)
    before = events.previous[places]
    again = (events.ago[before] - events.ago[places] >= DAY) if repeats else False
    return places[(before < 0) | again]
