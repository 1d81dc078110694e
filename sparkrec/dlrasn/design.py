"""What a model settles when it first sees its clicks. Its ranker fits only that design."""

from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

HOUR, DAY = 3600.0, 86400.0
CLICKS_PER_USER = 300  # a user's newest clicks teach Skip-gram and the transitions
MOST_CUTS, MOST_CUTS_OF_MUCH_DATA = 56, 32  # each takes a pass over the recent clicks


@dataclass(frozen=True, kw_only=True)
class Design:
    networks: ClassVar = ("ranker",)
    learned_tables: ClassVar = ("vectors",)

    seed: int
    next_click: bool
    horizon: float  # in seconds; for next-click, only the unit that times are counted in
    cuts: tuple[float, ...]  # the ranker learns what followed each, in seconds before the end
    articles: bool  # whether items have publication times

    @staticmethod
    def of(horizon: float | None, span: float, clicks: int, seed: int, articles: bool) -> "Design":
        """One cut would teach the ranker a day's top stories by heart, so there are many. They
        leave the older half of the `span` that the clicks cover."""
        length = max(min(horizon or DAY, span / 4), 1)
        stride = min(max(3 * HOUR, length / 8), length / 2)
        most = MOST_CUTS if clicks < 1_000_000 else MOST_CUTS_OF_MUCH_DATA
        count = min(int(max(span / 2 - length, 0) / stride) + 1, most)
        cuts = tuple(length + stride * number for number in range(count)) if horizon else (0.0,)
        return Design(
            seed=seed, next_click=horizon is None, horizon=length, cuts=cuts, articles=articles
        )

    @property
    def reach(self) -> float:
        """How far back, in seconds, a click still counts towards what is read now."""
        return float("inf") if self.next_click else 6 * self.horizon


@dataclass(frozen=True)
class Clock:
    """In Unix seconds. Clicks dated outside `oldest` to `last` only count as read."""

    oldest: float
    end: float  # of the steady stream; the few clicks after it are taken to have come then
    as_of: float
    last: float


@dataclass(frozen=True)
class Catalogue:
    """What the driver knows of the items."""

    described: pa.Table | None  # item_id, title and published (in Unix seconds)
    degrees: pa.Table  # item_id, hidden and degree, in the transition graph
    vectors: pa.Table | None  # item_id and vector, if the model is already trained
