"""Demotes what recent runs listed and the user ignored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.interactions import Interactions

FADE = 0.6  # of a listing's effect, with each later run
LEAST_FACTOR = 1e-3  # even at full strength, an item is demoted and not barred


@dataclass(frozen=True)
class Listing:
    """What one earlier run listed."""

    pairs: csr_array  # bool[users, items]
    age: int  # in runs; the newest has 0
    ago: float  # any event that is at most this old, in seconds, may have come after it


def demotions(
    listings: Sequence[Listing], rows: np.ndarray, events: Interactions, strength: float
) -> csr_array:
    """[rows, items]: the logarithms of the factors, for the users who have these `events`."""
    total = csr_array((len(rows), events.item_count), dtype=np.float32)
    for listing in listings:
        since = (events.ago <= listing.ago) | np.isinf(events.ago)  # for all that we know
        taken_up = events.matrix(since & (events.weight > 0))
        # With the root, a strength of a half changes about half of a list.
        factor = max((1 - strength * FADE**listing.age) ** 0.5, LEAST_FACTOR)
        total += (listing.pairs[rows] > taken_up) * np.float32(np.log(factor))
    return total
