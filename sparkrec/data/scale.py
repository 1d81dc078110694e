"""The rating scale, and how it is found from the ratings."""

from dataclasses import dataclass

import numpy as np

from sparkrec.blocks.interface import Blocks

# A rating that is no like still shows what kind of item a user picks; the lower, the less.
UNLIKED_INTEREST = (0.3, 0.8)


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    mean: float
    spread: float  # the standard deviation, or 1 if every rating is the same
    liked: float  # a rating of at least this is a like

    def standardise(self, ratings: np.ndarray) -> np.ndarray:
        return (ratings.clip(self.low, self.high) - self.mean) / self.spread

    def restore(self, standardised: np.ndarray) -> np.ndarray:
        return standardised * self.spread + self.mean

    def fraction(self, ratings: np.ndarray) -> np.ndarray:
        """0 at the bottom of the scale and 1 at the top."""
        if self.low == self.high:
            return np.ones_like(ratings)
        return ((ratings - self.low) / (self.high - self.low)).clip(0, 1)

    def interest(self, ratings: np.ndarray) -> np.ndarray:
        unliked = np.interp(self.fraction(ratings), [0, 1], UNLIKED_INTEREST)
        return np.where(ratings >= self.liked, 1, unliked)


def measure_scale(
    ratings: Blocks[np.ndarray], given: tuple[float, float] | None
) -> tuple[Scale, bool]:
    """With whether the ratings differ, and so leave anything to predict."""

    def tally(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, counts = np.unique(own, return_counts=True)
        # Continuous ratings are binned, so that what reaches the driver stays small.
        starts = np.unique(np.linspace(0, len(values) - 1, min(len(values), 1000)).astype(int))
        return values[starts], np.add.reduceat(counts, starts)

    values, counts = map(np.concatenate, zip(*ratings.map(tally).collect(), strict=True))

    low, high = given or _without_strays(values, counts)
    values = values.clip(low, high).astype(np.float64)
    mean = float(np.average(values, weights=counts))
    spread = float(np.average((values - mean) ** 2, weights=counts)) ** 0.5
    # The top quarter of the scale, unless that is rare, as it is with play counts.
    above_lowest = float(values[values > values.min()].min(initial=high))
    common = float(np.quantile(values, 0.7, weights=counts, method="inverted_cdf"))
    liked = min(high - (high - low) / 4, max(common, above_lowest))
    return Scale(low, high, mean, spread if spread > 1e-9 else 1.0, liked), spread > 1e-9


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
