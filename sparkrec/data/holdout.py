"""The events that are hidden from the sources, so that the ranker can learn to find them.

The hold-out is shaped like the future that the lists will serve.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from sparkrec.inputs.timeline import DAY, HOUR
from sparkrec.kernels.ids import scramble, uniform

if TYPE_CHECKING:
    from sparkrec.data.interactions import Interactions

RANDOM_SHARE = 0.2
MOST_CUTS, MOST_CUTS_OF_MUCH_DATA = 56, 32  # each takes a pass over the recent events


@dataclass(frozen=True)
class Clock:
    """In Unix seconds. An event dated outside `oldest` to `last` counts as having no time."""

    oldest: float
    end: float  # of the steady stream; the few events after it are taken to have come then
    as_of: float
    last: float

    @property
    def span(self) -> float:
        return self.end - self.oldest


@dataclass(frozen=True)
class Holdout:
    kind: Literal["random", "last-event", "time"]
    horizon: float = DAY  # in seconds; ages are counted in this unit, whatever the kind
    cuts: tuple[float, ...] = (0.0,)  # in seconds before the end of the log, the newest first
    repeats: bool = False  # whether an event may be hidden while its user's like ones are not
    new_share: float = 0  # of the items, which lose all their events to stand in for new ones

    @staticmethod
    def by_time(horizon: float, span: float, events: int, repeats: bool) -> "Holdout":
        """One cut would teach the ranker a day's top stories by heart, so there are many. They
        leave the older half of the `span` that the events cover."""
        length = max(min(horizon, span / 4), 1)
        stride = min(max(3 * HOUR, length / 8), length / 2)
        room = min(max(span / 2 - length, 0), max(7 * DAY, 2 * length))
        most = MOST_CUTS if events < 1_000_000 else MOST_CUTS_OF_MUCH_DATA
        count = min(int(room / stride) + 1, most)
        return Holdout("time", length, tuple(length + stride * n for n in range(count)), repeats)

    @property
    def reach(self) -> float:
        """How far back, in seconds, an event still counts towards what is current."""
        return 6 * self.horizon if self.kind == "time" else 1e18

    @property
    def validation_cuts(self) -> tuple[int, int]:
        """How many of the newest cuts validate the ranker, and the first whose horizon was over by
        then, from which on it learns. (0, 0) where there are not cuts enough for both."""
        newest = len(self.cuts) // 6 + 1
        first = int(np.searchsorted(self.cuts, self.cuts[newest - 1] + self.horizon - 1e-3))
        return (
            (newest, first) if self.kind == "time" and 4 * first <= 3 * len(self.cuts) else (0, 0)
        )

    def hidden(self, events: "Interactions", item_hashes: np.ndarray, cut: int = -1) -> np.ndarray:
        """bool[events], at one of the cuts. The oldest, which is the default, hides the most."""
        ahead = self._ahead(events, item_hashes, cut)
        if not self.new_share:
            return ahead
        return ahead | (uniform(item_hashes, 14) < self.new_share)[events.item]

    def due(self, events: "Interactions", item_hashes: np.ndarray, cut: int) -> np.ndarray:
        """The target events, of those hidden at a cut, that a list made then should lead to."""
        due = self._ahead(events, item_hashes, cut) & events.target
        if self.kind == "last-event" and cut:
            return due & ~self._ahead(events, item_hashes, cut - 1)
        return due & (events.ago >= self.cuts[cut] - self.horizon) if self.kind == "time" else due

    def users_to_learn_from(self, events: "Interactions", item_hashes: np.ndarray) -> np.ndarray:
        """bool[users]: those who, at some cut, have both a history and a target event ahead."""
        if self.kind == "time":
            shown_at = np.searchsorted(np.array(self.cuts, "f4"), events.ago, side="right")
        else:
            shown_at = (~self._ahead(events, item_hashes, 0)).astype(int)
        most = np.zeros(len(events), int)
        np.maximum.at(most, events.user, shown_at)
        return events.users_with(events.target & (shown_at < most[events.user]))

    def _ahead(self, events: "Interactions", item_hashes: np.ndarray, cut: int) -> np.ndarray:
        if self.kind == "time":
            return events.ago < np.float32(self.cuts[cut])
        if self.kind == "last-event":
            targets = np.append(0, np.cumsum(events.target))
            earlier = targets[1:] - targets[events.starts[events.user]]  # with itself
            total = np.diff(targets[events.starts])[events.user]
            return (earlier > 0) & (total - earlier <= cut % len(self.cuts))
        draws = events.pair_hashes(events.user, item_hashes[events.item])
        if self.repeats:
            place = np.arange(len(events.item)) - events.starts[events.user]
            draws = scramble(draws + place.astype(np.uint64), 0)
        # The views that led to a purchase stay, and its return would give it away.
        hideable = events.target | events.is_rating | (events.weight < 0)
        return hideable & (uniform(draws, 11) < RANDOM_SHARE)
