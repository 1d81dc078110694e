"""What is current at one moment: now, or at a cut of the hold-out.

It comes from a capped sample of the active users, which can be replayed to any recent moment.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.data.holdout import Holdout
from sparkrec.data.interactions import Interactions
from sparkrec.inputs.timeline import DAY
from sparkrec.kernels.ids import uniform

MOST_EVENTS = 2_500_000
HALF_LIVES = (96, 24, 8, 2)  # in parts of a horizon


@dataclass(frozen=True)
class Catalogue:
    """What --items says."""

    published: np.ndarray  # float32[items]: seconds before as_of; NaN where unknown
    titles: csr_array  # [items, terms]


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
        dated = np.isfinite(events.ago) & (events.weight > 0) & (events.liked | ~events.is_rating)
        places = np.flatnonzero(dated)
        before = events.previous[places]
        again = (events.ago[before] - events.ago[places] >= DAY) if repeats else False
        places = places[(before < 0) | again]
        places = places[np.argsort(events.ago[places], kind="stable")]
        debuts = np.zeros(events.item_count, np.float32)
        np.maximum.at(debuts, events.item[places], events.ago[places])
        return Votes(sample, places, events.ago[places], debuts)

    def between(self, newest: float, oldest: float) -> np.ndarray:
        start, stop = np.searchsorted(self.ago, np.array([newest, oldest], np.float32))
        return self.places[start:stop]

    def newcomers(self, newest: float, oldest: float) -> np.ndarray:
        """About how many users, sampled or not, first showed interest in each item between then."""
        events, places = self.sample.events, self.between(newest, oldest)
        firsts = events.item[places[events.previous[places] < 0]]
        return np.bincount(firsts, None, events.item_count).astype(np.float32) / self.sample.share


@dataclass(frozen=True)
class Snapshot:
    """Things as they stood `ago` seconds before `end`, the Unix time at which the log ends."""

    holdout: Holdout
    end: float
    counts: np.ndarray  # float32[items]: the users who had shown interest in each
    catalogue: Catalogue | None = None
    votes: Votes | None = None  # None where there are no times
    ago: float = 0

    @cached_property
    def sample(self) -> Interactions:
        assert self.votes
        return self.votes.sample.events

    @cached_property
    def recent(self) -> np.ndarray:
        """The positions in `sample` of the votes that are within the hold-out's reach."""
        assert self.votes
        return self.votes.between(self.ago, self.ago + self.holdout.reach)

    @cached_property
    def items(self) -> np.ndarray:
        """Of the recent votes."""
        return self.sample.item[self.recent]

    @cached_property
    def ages(self) -> np.ndarray:
        """Of the recent votes."""
        return self.in_horizons(self.sample.ago[self.recent])

    def in_horizons(self, ago: np.ndarray) -> np.ndarray:
        """How long before this moment; 0 for what came later."""
        return ((ago - np.float32(self.ago)) / np.float32(self.holdout.horizon)).clip(0, 1000)

    def per_item(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The sum over each item's recent votes."""
        return np.bincount(self.items, weights, len(self.counts)).astype(np.float32)

    def histories(self, rows: np.ndarray, most: int) -> Interactions:
        """The newest events that these users of the sample had had by then."""
        sample = self.sample
        later = np.bincount(sample.user[sample.ago < np.float32(self.ago)], None, len(sample))
        return sample.of_users(rows, most, sample.starts[1:] - later)

    @cached_property
    def shares(self) -> dict[str, np.ndarray]:
        """Each item's share of the votes, faded at each of HALF_LIVES."""
        heats = {f"share_{n}": self.per_item(fading(self.ages, 1 / n)) for n in HALF_LIVES}
        return {name: heat / (heat.sum() + 1) for name, heat in heats.items()}

    @cached_property
    def trend(self) -> np.ndarray:
        """Where nobody has been active lately, what was always popular comes first."""
        always = 1e-3 * self.counts / (self.counts.sum() + 1)
        return np.mean(list(self.shares.values()), axis=0) + always

    @cached_property
    def popularity(self) -> np.ndarray:
        """The order in which items join a pool, and fill a short list."""
        if self.holdout.kind != "time" or not self.votes:
            return self.counts
        return self.per_item() + self.counts / (self.counts.max() + 1)

    @cached_property
    def item_ages(self) -> np.ndarray:
        """In horizons since publication; NaN where that is unknown, or yet to come."""
        if self.catalogue is None:
            return np.full(len(self.counts), np.nan, np.float32)
        published = self.catalogue.published
        return np.where(published >= self.ago, self.in_horizons(published), np.nan)

    @cached_property
    def freshness(self) -> np.ndarray:
        return np.nan_to_num(1 / (1 + self.item_ages))


def fading(ages: np.ndarray, half_life: float) -> np.ndarray:
    """It stops short of the denormal numbers, whose arithmetic is slow."""
    return np.exp2(-np.minimum(ages / np.float32(half_life), 60))
