"""Skip-gram's examples: the sessions end to end, cut into passages of equal length."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sparkrec.dlrasn.negatives import FILTER_WORDS, read_filters
from sparkrec.dlrasn.stream import ClickBlock
from sparkrec.kernels.sparse import entry_rows

PASSAGE = 16  # clicks; the `window` clicks before them come too, as context


def passages(block: ClickBlock, window: int, practice: bool = False) -> np.ndarray:
    """One record a passage. A lone click has no context, and is left out. For `practice`, so are
    the hidden clicks, and they do not count as read."""
    clicks, (users, items) = block.sessions, block.seen.shape
    shown = np.flatnonzero(~(clicks.hidden & practice))
    read = (clicks.user[shown], clicks.item[shown]) if practice else _entries(block)
    shown = shown[np.bincount(clicks.number[shown])[clicks.number[shown]] > 1]
    count, width = -(-len(shown) // PASSAGE), PASSAGE + window
    fields = [("items", "i4", width), ("sessions", "i1", width), ("read", "i4", FILTER_WORDS)]
    records = np.zeros(count, [*fields, ("validation", "?")])
    if not count:
        return records

    def cut(values: np.ndarray, padding: int) -> np.ndarray:
        padded = np.pad(values, (window, count * PASSAGE - len(values)), constant_values=padding)
        return sliding_window_view(padded, width)[::PASSAGE]

    records["items"] = cut(clicks.item[shown], items - 1)
    # Padding is numbered -1. Elsewhere, equal numbers mean the same session.
    sessions = cut(clicks.number[shown], -1)
    numbers = np.cumsum(np.diff(sessions, prepend=-1) != 0, axis=1)
    records["sessions"] = np.where(sessions < 0, -1, numbers)
    filters, readers = read_filters(*read, users), cut(clicks.user[shown], users - 1)
    passage, place = np.nonzero(np.diff(readers, prepend=-1))
    each = filters[readers[passage, place]]
    records["read"] = np.bitwise_or.reduceat(each, np.flatnonzero(place == 0))
    return records


def _entries(block: ClickBlock) -> tuple[np.ndarray, np.ndarray]:
    return entry_rows(block.seen), block.seen.indices
