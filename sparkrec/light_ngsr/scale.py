"""Finds the rating scale from the ratings."""

import numpy as np

from sparkrec.graph.user_blocks import Graph, UserBlock
from sparkrec.light_ngsr.design import Scale


def measure_scale(graph: Graph, given: tuple[float, float] | None) -> Scale:
    def tally(block: UserBlock) -> tuple[np.ndarray, np.ndarray]:
        values, counts = np.unique(block.ratings, return_counts=True)
        # Continuous ratings are binned, so that what reaches the driver stays small.
        starts = np.unique(np.linspace(0, len(values) - 1, min(len(values), 1000)).astype(int))
        return values[starts], np.add.reduceat(counts, starts)

    values, counts = map(np.concatenate, zip(*graph.blocks.map(tally).collect(), strict=True))

    def quantile(share: float) -> float:
        return float(np.quantile(values, share, weights=counts, method="inverted_cdf"))

    low, high = given or _without_strays(values, quantile(0.05), quantile(0.95))
    values = values.clip(low, high).astype(np.float64)
    mean = float(np.average(values, weights=counts))
    spread = float(np.average((values - mean) ** 2, weights=counts)) ** 0.5
    # The top quarter of the scale, unless that is rare, as it is with play counts.
    above_lowest = float(values[values > values.min()].min(initial=high))
    liked = min(high - (high - low) / 4, max(quantile(0.7), above_lowest))
    return Scale(low, high, mean, spread if spread > 1e-9 else 1.0, liked)


def _without_strays(values: np.ndarray, lower: float, upper: float) -> tuple[float, float]:
    """The range of the ratings, leaving out any that lie far from nine tenths of them."""
    reach = 3 * max(upper - lower, abs(upper), 1)
    usual = values[(values >= lower - reach) & (values <= upper + reach)]
    return float(usual.min()), float(usual.max())
