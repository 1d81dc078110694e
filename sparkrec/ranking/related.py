"""What is bought or read together: items that share far more baskets than chance would have."""

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.snapshot import fading
from sparkrec.data.together import Sides, item_by_item
from sparkrec.kernels.products import best_products, products_at
from sparkrec.kernels.sparse import as_rows, column_counts, keep_entries, prune, scaled, with_values

FEWEST_BASKETS, LEAST_LIFT = 3, 1.2
LARGEST_BASKET = 1000  # a larger one is a robot's or a stock-take, and its pairs are many
CANDIDATES, KEPT = 50, 25  # more than are published, as rules may bar some
SIZE_POWER = 0.4  # a pair says less in a large basket
# Plain lift favours rare items, which are seldom in the next basket. So an item's share of the
# baskets counts as larger by this many times the best seller's.
SHRINKAGE = 3
TREND_POWER, HALF_LIVES = 0.6, 24  # in the time that the events cover


def related_items(data: Dataset, span: float) -> csr_array:
    """[items, items], complex: the score, and as the imaginary part, their shared baskets."""

    def add_up(own: tuple[csr_array, np.ndarray]) -> list[np.ndarray]:
        baskets, ago = own
        weights = _weights(baskets)
        lately = weights * fading(ago / np.float32(max(span, 1)), 1 / HALF_LIVES)
        totals = np.array([len(weights), weights.sum(), lately.sum()])
        return [column_counts(baskets), weights @ baskets, lately @ baskets, totals]

    found = data.events.map(_baskets)
    counts, weights, recent, (count, weight, recent_weight) = found.sum(add_up)
    if counts.max() < FEWEST_BASKETS:
        return csr_array((len(counts), len(counts)), dtype=np.complex64)
    share = weights / weight
    usual = share[share > 0].mean()
    trend = ((recent / recent_weight + usual) / (share + usual)) ** TREND_POWER
    factor = trend / (share + SHRINKAGE * share.max())

    def sides(own: tuple[csr_array, np.ndarray]) -> Sides:
        baskets = keep_entries(own[0], counts[own[0].indices] >= FEWEST_BASKETS)
        return scaled(baskets, _weights(own[0]), 1 / weights.clip(1e-9)).T.tocsr(), baskets

    def best(items: np.ndarray, baskets_of: csr_array, items_of: csr_array) -> csr_array:
        itself = as_rows(items[:, None], np.ones((len(items), 1), bool), len(counts))
        others, scores = best_products(baskets_of, items_of, CANDIDATES, itself, factor)
        shared = products_at(baskets_of, items_of, others)[2]
        by_chance = counts[items, None] * counts[others] / count
        sure = (shared >= FEWEST_BASKETS) & (shared - shared**0.5 > LEAST_LIFT * by_chance)
        table = as_rows(np.where(sure, others, -1), scores + 1j * shared, len(counts))
        return prune(table, KEPT, table.data.real).sorted_indices()

    return item_by_item(found, len(counts), sides, best)


def _baskets(events: Interactions) -> tuple[csr_array, np.ndarray]:
    """[baskets, items] of ones: the target events of each session. With how long ago each began."""
    events = events.live
    known = np.isfinite(events.ago) | (False if events.session is None else events.session != 0)
    places, numbers = events.in_sessions(events.target & ~events.is_rating & known)
    starts = np.append(np.flatnonzero(np.diff(numbers, prepend=0)), len(places)).astype(np.int32)
    entries = np.ones(len(places), np.float32), events.item[places], starts
    baskets = csr_array(entries, shape=(len(starts) - 1, events.item_count), copy=True)
    baskets.sum_duplicates()
    kept = np.flatnonzero(np.diff(baskets.indptr) <= LARGEST_BASKET)
    ones = with_values(baskets, np.ones(baskets.nnz, np.float32))
    return ones[kept], events.ago[places[starts[kept]]]


def _weights(baskets: csr_array) -> np.ndarray:
    return np.diff(baskets.indptr) ** -SIZE_POWER
