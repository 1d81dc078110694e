"""The graph of moves from item to item within sessions."""

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.interactions import Interactions

LAGS = 3
BACKWARD = 0.5  # the weight of a transition the other way


def count_transitions(events: Interactions) -> tuple[csr_array, np.ndarray]:
    """Nearby transitions, plus 1j for each direct one; and each item's out-degree.

    Only a move to something that is new to its user counts, so going in circles adds nothing.
    """
    places, session = events.sessions
    item, edges = events.item[places], []
    arrivals = np.flatnonzero(events.previous[places] < 0)
    for lag in range(1, LAGS + 1):
        arrivals = arrivals[arrivals >= lag]
        arrivals = arrivals[session[arrivals - lag] == session[arrivals]]
        before, after = item[arrivals - lag], item[arrivals]
        edges += [(before, after, 1 / lag + 1j * (lag == 1)), (after, before, BACKWARD / lag)]
    rows, columns, weights = zip(*edges, strict=True)
    values = np.repeat(np.array(weights, np.complex64), list(map(len, rows)))
    size, ends = events.item_count, (np.concatenate(rows), np.concatenate(columns))
    degrees = np.bincount(item[:-1][session[:-1] == session[1:]], minlength=size)
    return csr_array((values, ends), shape=(size, size)), degrees
