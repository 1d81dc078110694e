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

    low, high = given or _without_strays(values, counts)
    values = values.clip(low, high).astype(np.float64)
    mean = float(np.average(values, weights=counts))
    spread = float(np.average((values - mean) ** 2, weights=counts)) ** 0.5
    # The top quarter of the scale, unless that is rare, as it is with play counts.
    above_lowest = float(values[values > values.min()].min(initial=high))
    common = float(np.quantile(values, 0.7, weights=counts, method="inverted_cdf"))
    liked = min(high - (high - low) / 4, max(common, above_lowest))
    return Scale(low, high, mean, spread if spread > 1e-9 else 1.0, liked)


def _without_strays(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The range of the ratings, leaving out a few that lie far from all the others."""
    total = counts.sum()
    few = min(max(0.005, 1.5 / total), 0.1)
    lower, upper = np.quantile(values, [few, 1 - few], weights=counts, method="inverted_cdf")
    reach = 3 * max(upper - lower, abs(upper), 1)
    usual = (values >= lower - reach) & (values <= upper + reach)
    # Where all the usual ratings are the same, rare ones are the signal rather than mistakes.
    if np.ptp(values[usual]) > 0 or counts[~usual].sum() == 1:
        values = values[usual]
    return float(values.min()), float(values.max())
