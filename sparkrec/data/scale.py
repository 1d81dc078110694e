"""The rating scale, and how it is found from the ratings."""

from dataclasses import dataclass

import numpy as np

from sparkrec.blocks.interface import Blocks
from sparkrec.inputs.rating_values import usual_range

# A rating that is no like still shows what kind of item a user picks; the lower, the less.
UNLIKED_INTEREST = (0.3, 0.8)


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    mean: float
    spread: float  # the standard deviation, or 1 if every rating is the same
    liked: float  # a rating of at least this is a like
    disliked: float | None = None  # and one below this pushes its item away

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
        interest = np.where(ratings >= self.liked, 1, unliked)
        return (
            interest if self.disliked is None else np.where(ratings < self.disliked, -1, interest)
        )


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

    low, high = given or usual_range(values, counts)
    values = values.clip(low, high).astype(np.float64)
    mean = float(np.average(values, weights=counts))
    spread = float(np.average((values - mean) ** 2, weights=counts)) ** 0.5
    # The top quarter of the scale, unless that is rare, as it is with play counts.
    above_lowest = float(values[values > values.min()].min(initial=high))
    common = float(np.quantile(values, 0.7, weights=counts, method="inverted_cdf"))
    liked = min(high - (high - low) / 4, max(common, above_lowest))
    # A low star still shows what a user picks. A thumb down, or a minus, says "not this".
    is_thumbs = len(np.unique(values)) == 2 and {low, high} == set(values) and low <= 0 < high
    disliked = high if is_thumbs else 0 if low < 0 < high else None
    varied = spread > 1e-9
    return Scale(low, high, mean, spread if varied else 1.0, liked, disliked), varied
