"""What is current at one moment: now, or at a cut of the hold-out.

It comes from a capped sample of the active users, which can be replayed to any recent moment.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkrec.data.catalogue import Catalogue, Content
from sparkrec.data.holdout import Holdout
from sparkrec.data.interactions import Interactions
from sparkrec.data.votes import Votes

HALF_LIVES = (96, 24, 8, 2)  # in parts of a horizon


@dataclass(frozen=True)
class Snapshot:
    """Things as they stood `ago` seconds before `end`, the Unix time at which the log ends."""

    holdout: Holdout
    end: float
    counts: np.ndarray  # float32[items]: the users who had shown interest in each
    catalogue: Catalogue | None = None
    votes: Votes | None = None  # None where there are no times
    ago: float = 0
    content: Content | None = None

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

    @property
    def is_known(self) -> np.ndarray:
        """Any other item would give its later events away by being there at all."""
        known = (self.counts > 0) | ~np.isnan(self.item_ages)
        undated = np.isnan(self.catalogue.published) if self.catalogue else True
        return known | (self.content.is_described & undated) if self.content else known

    @cached_property
    def freshness(self) -> np.ndarray:
        return np.nan_to_num(1 / (1 + self.item_ages))


def fading(ages: np.ndarray, half_life: float) -> np.ndarray:
    """It stops short of the denormal numbers, whose arithmetic is slow."""
    return np.exp2(-np.minimum(ages / np.float32(half_life), 60))
