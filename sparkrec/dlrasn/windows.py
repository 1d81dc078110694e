"""Skip-gram's examples: the sessions end to end, cut into windows of equal length."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparkrec.data.interactions import Interactions
from sparkrec.dlrasn.negatives import FILTER_WORDS, read_filters

LENGTH = 16  # events; the `context` events before them come too


def cut_windows(events: Interactions, context: int) -> np.ndarray:
    """One record a window. An event that is alone in its session is left out."""
    (shown, session), users, items = events.sessions, len(events), events.item_count
    shown, session = (each[np.bincount(session)[session] > 1] for each in (shown, session))
    count, width = -(-len(shown) // LENGTH), LENGTH + context
    fields = [("items", "i4", width), ("sessions", "i1", width), ("read", "i4", FILTER_WORDS)]
    records = np.zeros(count, [*fields, ("validation", "?")])
    if not count:
        return records

    def cut(values: np.ndarray, padding: int) -> np.ndarray:
        padded = np.pad(values, (context, count * LENGTH - len(shown)), constant_values=padding)
        return sliding_window_view(padded, width)[::LENGTH]

    records["items"] = cut(events.item[shown], items - 1)
    # Padding is numbered -1. Elsewhere, equal numbers mean the same session.
    sessions = cut(session, -1)
    numbers = np.cumsum(np.diff(sessions, prepend=-1) != 0, axis=1)
    records["sessions"] = np.where(sessions < 0, -1, numbers)
    filters = read_filters(events.user, events.item, users + 1)
    readers = cut(events.user[shown], users)
    window, place = np.nonzero(np.diff(readers, prepend=-1))
    each = filters[readers[window, place]]
    records["read"] = np.bitwise_or.reduceat(each, np.flatnonzero(place == 0))
    return records
