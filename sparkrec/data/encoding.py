"""Turns one block's rows of events, ratings and clicks into `Interactions`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkrec.data.holdout import Clock
from sparkrec.data.interactions import Interactions
from sparkrec.data.scale import Scale
from sparkrec.inputs.event_types import TYPE_OF_LOG, EventTypes
from sparkrec.kernels.ids import Ids, lexical_order

LEAST_WEIGHT = 0.1


@dataclass(frozen=True)
class Encoding:
    """A log has user_id, item_id and seconds, and may have event, weight, session (a hash) and, for
    what came after training, arrival. Ratings have rating, edge_weight and
    superseded."""

    types: EventTypes
    scale: Scale | None
    clock: Clock
    session_gap: float
    seed: int

    def encode(self, logs: Mapping[str, pa.Table], users: Ids, items: Ids) -> Interactions:
        """The rows are the `users`, their unknown one, and then a row for each guest's session."""
        typed = (self._with_types(name, rows) for name, rows in logs.items())
        rows = pa.concat_tables(typed, promote_options="default")

        def column(name: str, default: float, dtype: str) -> np.ndarray:
            if name not in rows.column_names:
                return np.full(len(rows), default, dtype)
            return np.asarray(rows[name].cast(pa.from_numpy_dtype(dtype)).fill_null(default)).copy()

        user, item = users.number(rows["user_id"]), items.number(rows["item_id"])
        session, is_guest = column("session", 0, "i8"), user == users.unknown
        guests = Ids.of([pa.array(session[is_guest])])
        user[is_guest] = len(users) + guests.number(pa.array(session[is_guest]))
        kind, rating = column("type", 0, "i1"), column("rating", np.nan, "f4")
        weight, target = self._weigh(kind, column("weight", np.nan, "f8"), rating)
        unrated = column("superseded", False, "?") & np.isnan(rating)
        weight[unrated], target[unrated] = 0, False  # it only bars
        seconds, too_late = column("seconds", -np.inf, "f8"), self.clock.last + 1
        undated = np.isinf(seconds)
        seconds[seconds >= too_late] = -np.inf
        weight[(seconds < self.clock.oldest) & column("is_click", False, "?")] = 0  # it only bars
        arrival, own_weight = column("arrival", 0, "i8"), weight * np.isnan(rating)
        # With no time, what came after training or undoes a purchase follows all that was there.
        follows = (undated & (arrival > 0)) | (np.isinf(seconds) & (own_weight < 0))
        if follows.any() and self.clock.span:
            seconds[follows] = _times_of_arrival(user, seconds, arrival, too_late)[follows]
        turn = (arrival + 1) * follows if self.clock.span else arrival

        order = lexical_order(user, seconds, turn, own_weight < 0, item, kind, session, own_weight)
        seconds[seconds < self.clock.oldest] = -np.inf
        superseded = (column("superseded", False, "?") & ~unrated)[order]
        count, rated = len(users) + guests.unknown, "ratings" in logs
        events = Interactions(
            starts=np.searchsorted(user[order], np.arange(count + 1, dtype="i4")).astype("i4"),
            hashes=np.append(users.hashes(self.seed), guests.hashes(self.seed)[:-1]),
            item_count=len(items),
            session_gap=self.session_gap,
            has_reversals=bool(superseded.any() or (weight <= 0).any()),
            item=item[order],
            ago=(self.clock.end - seconds[order]).clip(0).astype(np.float32),
            type=kind[order],
            weight=weight[order],
            target=target[order],
            rating=rating[order] if rated else None,
            edge_weight=column("edge_weight", 0, "f4")[order] if rated else None,
            session=session[order] if session.any() else None,
        )
        if not superseded.any():
            return events
        # The rating that stands must be its pair's newest, even if its own date is impossible.
        standing = events.newest_of_pair(events.is_rating & ~superseded)
        return events.only(~superseded | (np.arange(len(order)) < standing))

    def _with_types(self, log: str, rows: pa.Table) -> pa.Table:
        known, usual = Ids(pa.array(self.types.known)), TYPE_OF_LOG[log]
        if "event" in rows.column_names:
            codes = known.number(pc.fill_null(rows["event"], usual))
        else:
            codes = np.repeat(known.number(pa.array([usual])), len(rows))
        rows = rows.append_column("type", pa.array(codes))
        return rows.append_column("is_click", pa.repeat(log == "clicks", len(rows)))

    def _weigh(
        self, kind: np.ndarray, given: np.ndarray, rating: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A thousand plays count for twice the usual number, and no more."""
        types, weight = self.types, np.ones(len(kind), np.float32)
        has = ~np.isnan(given)
        usual = np.array([*types.usual_weights, 1]).take(kind[has], mode="clip")
        size = np.abs(given[has]) / usual
        weight[has] = np.maximum(2 * size / (size + 1), LEAST_WEIGHT)
        target = np.array([*map(types.is_target, types.known), not types.targets])[kind]
        if self.scale and (rated := ~np.isnan(rating)).any():
            weight[rated] = self.scale.interest(rating[rated])
            target &= ~rated | (rating >= self.scale.liked)
        negative = np.array([*(name in types.negatives for name in types.known), False])[kind]
        negative |= (given < 0) | (weight < 0)
        return np.where(negative, -np.abs(weight), weight), target & ~negative


def _times_of_arrival(
    user: np.ndarray, seconds: np.ndarray, arrival: np.ndarray, now: float
) -> np.ndarray:
    """For each row, its user's newest time when it arrived; `now`, if nothing newer came since."""
    order = lexical_order(user, arrival, -seconds)
    times, ranks = np.unique(seconds[order], return_inverse=True)
    floor = user[order].astype(np.int64) * len(times)  # starts the running maximum anew
    by_then, newest = np.empty_like(seconds), np.full(user.max() + 1, -np.inf)
    by_then[order] = times[np.maximum.accumulate(floor + ranks) - floor]
    np.maximum.at(newest, user, seconds)
    return np.where(by_then < newest[user], by_then, now)
