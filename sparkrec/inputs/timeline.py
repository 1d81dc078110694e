"""When the events happened, in a way that neither one user nor a burst of wrong dates can move."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

HOUR, DAY = 3600, 86400
ABSURD_GAP, ABSURD_GAP_OF_CLICKS = 30 * DAY, 2 * DAY
LONGEST_BURST = 7 * DAY
DAYS_KEPT = 400


@dataclass(frozen=True)
class Hours:
    """The hours that have events, in order. Times are Unix seconds."""

    counts: np.ndarray
    lasts: np.ndarray  # the time of each hour's last event
    users: np.ndarray  # [hours, 2]: the lowest and the highest hash of its users

    def __getitem__(self, which: slice | np.ndarray) -> "Hours":
        return Hours(self.counts[which], self.lasts[which], self.users[which])

    @property
    def starts(self) -> np.ndarray:
        return self.lasts // HOUR * HOUR

    def core(self, share: float = 0.01) -> tuple[int, int, int]:
        """The first and last hour but for a few events at each end, and the usual gap between."""
        total, gaps = self.counts.sum(), np.diff(self.starts)
        few = min(max(5, int(total * share)), total // 4)
        first, last = np.searchsorted(self.counts.cumsum(), [few + 1, total - few])
        usual = np.quantile(gaps[first:last], 0.98, method="lower") if last > first else HOUR
        return int(first), int(last), int(usual)


def describe_timeline(
    hours: Hours, absurd: int, now: float, until: float | None = None
) -> dict[str, Any]:
    """`oldest` and `newest` leave out dates in the future, bursts far from the rest, what one user
    does after all the others, and a few events that lie more than `absurd` from the others.
    `steady_until` also leaves out a few that trail the steady stream by unusually long.
    `last` is the last event that is near enough to `newest` to be used."""
    past = hours[hours.starts <= now + DAY]  # a wrong time zone is less than that out
    hours = past if 10 * past.counts.sum() >= hours.counts.sum() else hours  # or all is invented
    # A lone user may hide behind a burst, or outweigh all the others.
    crowd = _without_lone_tail(_without_bursts(_without_lone_tail(hours), until or now))
    starts, gaps = crowd.starts, np.diff(crowd.starts)
    first, last, usual_gap = crowd.core()

    def reach(tolerance: int, steps: np.ndarray) -> int:
        """How many of the steps can be taken before one that is too long."""
        return int(np.append(steps > tolerance, True).argmax())

    far = max(absurd, 3 * usual_gap)
    begin, end = first - reach(far, gaps[:first][::-1]), last + reach(far, gaps[last:])
    newest = int(_without_lone_tail(crowd[: end + 1]).lasts[-1])
    steady = crowd.lasts[last + reach(max(6 * HOUR, 3 * usual_gap), gaps[last:])]
    days, places = np.unique(starts[begin : end + 1] // DAY, return_inverse=True)
    by_day = zip(days, np.bincount(places, crowd.counts[begin : end + 1]), strict=True)
    return {
        "oldest": int(starts[begin]),
        "newest": newest,
        "last": int(hours.lasts[hours.starts <= newest // HOUR * HOUR + absurd].max()),
        "steady_until": min(int(steady), newest),
        "usual_gap": usual_gap,
        "by_day": {
            f"{datetime.fromtimestamp(int(day) * DAY, UTC):%Y-%m-%d}": int(count)
            for day, count in list(by_day)[-DAYS_KEPT:]
        },
    }


def _without_lone_tail(hours: Hours) -> Hours:
    """Someone is always last, so a user may go on alone for three usual gaps."""
    others = np.flatnonzero((hours.users != hours.users[-1, 0]).any(axis=1))
    if not len(others):
        return hours
    usual_gap = hours[: others[-1] + 1].core(0.25)[2]
    return hours[hours.starts <= hours.starts[others[-1]] + 3 * usual_gap]


def _without_bursts(hours: Hours, present: float) -> Hours:
    """Events that lie a month from the rest count only if they go on for a week, are a quarter of
    all, or reach the `present`, as after a real pause."""
    starts, far = hours.starts, max(ABSURD_GAP, 3 * hours.core(0.25)[2])
    firsts = np.append(0, np.flatnonzero(np.diff(starts) > far) + 1)
    lasts = np.append(firsts[1:], len(starts)) - 1
    counts = np.add.reduceat(hours.counts, firsts)
    lasting = (starts[lasts] - starts[firsts] >= LONGEST_BURST) & (100 * counts > counts.sum())
    recent = np.abs(present - starts[lasts]) < ABSURD_GAP_OF_CLICKS
    real = np.flatnonzero(lasting | recent | (4 * counts > counts.sum()) | (counts == counts.max()))
    return hours[firsts[real[0]] : lasts[real[-1]] + 1]
