"""Skip-gram's examples: the sessions end to end, cut into windows of equal length."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparkrec.data.interactions import Interactions
from sparkrec.dlrasn.negatives import FILTER_WORDS, read_filters

LENGTH = 16  # events; the `context` events before them come too


def cut_windows(events: Interactions, context: int) -> np.ndarray:
    """One record a window. An event that is alone in its session is left out."""
    assert events.session is not None
    shown, users, items = events.in_sessions(), len(events), events.item_count
    shown = shown[np.bincount(events.session[shown])[events.session[shown]] > 1]
    count, width = -(-len(shown) // LENGTH), LENGTH + context
    fields = [("items", "i4", width), ("sessions", "i1", width), ("read", "i4", FILTER_WORDS)]
    records = np.zeros(count, [*fields, ("validation", "?")])
    if not count:
        return records

    def cut(values: np.ndarray, padding: int) -> np.ndarray:
        padded = np.pad(
            values[shown], (context, count * LENGTH - len(shown)), constant_values=padding
        )
        return sliding_window_view(padded, width)[::LENGTH]

    records["items"] = cut(events.item, items - 1)
    # Padding is numbered -1. Elsewhere, equal numbers mean the same session.
    sessions = cut(events.session, -1)
    numbers = np.cumsum(np.diff(sessions, prepend=-1) != 0, axis=1)
    records["sessions"] = np.where(sessions < 0, -1, numbers)
    filters, readers = read_filters(events.user, events.item, users + 1), cut(events.user, users)
    window, place = np.nonzero(np.diff(readers, prepend=-1))
    each = filters[readers[window, place]]
    records["read"] = np.bitwise_or.reduceat(each, np.flatnonzero(place == 0))
    return records
