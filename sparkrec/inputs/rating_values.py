"""Tells ratings from strays among them, and from numbers that are no ratings at all."""

import numpy as np

from sparkrec.runtime.errors import InputError

FEW = 0.005  # so many strays count as the end of the scale
STARS, USUAL_TOPS, MOST_CODES = 5, (5, 10, 100), 3


def usual_range(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The ends of the scale, from ratings and how often each is given."""
    values, places = np.unique(values, return_inverse=True)
    counts, total = np.bincount(places, counts), counts.sum()
    if len(values) <= 2 and counts.min() > 1:  # as with thumbs, however they are numbered
        return float(values[0]), float(values[-1])
    few = min(max(FEW, 1.5 / total), 0.1)
    lower, quarter, upper = np.quantile(
        values, [few, 0.25, 1 - few], weights=counts, method="inverted_cdf"
    )
    reach = 3 * max(upper - lower, abs(upper), 1)
    near = values[(values >= lower - reach) & (values <= upper + reach)]
    # Where all the usual ratings are the same, rare ones are the signal rather than mistakes.
    if len(near) > 1 or counts[values != near[0]].sum() == 1:
        values = near
    tops = [top for top in USUAL_TOPS if top == upper and total * FEW >= 1]
    steps = np.diff(positive := values[values >= 0])
    for place in range(2, len(steps)):  # a code for "no answer" lies past a gap
        step, below = steps[place], positive[place]
        wide = step >= 0.4 * below and step > 1.5 * steps[:place].max() and below + step > STARS
        tops += [below] * bool(wide and (below >= quarter or len(steps) - place <= MOST_CODES))
    high, negative = min(tops, default=values[-1]), values[values < 0]
    if 0 < len(negative) <= MOST_CODES < len(positive) and -negative[0] != high:
        apart = positive[0] - negative[-1] > 1.5 * steps[0]
        return float(positive[0] if apart else negative[0]), float(high)
    return float(values[0]), float(high)


def count_strays(values: np.ndarray, counts: np.ndarray, source: str, name: str) -> int:
    """Refuses more than a few, and times, quantities and play counts. `name` is their column's."""
    low, high = usual_range(values, counts)
    stray = (values < low) | (values > high)
    given = ~stray & (values != 0)
    upper_half = counts[given & (values > (low + high) / 2)].sum()
    if high > USUAL_TOPS[-1] or (high > STARS and upper_half < 0.1 * counts[given].sum()):
        middle = np.quantile(values, 0.5, weights=counts, method="inverted_cdf")
        like, column = ("times", "timestamp") if low > 1e7 else ("quantities or counts", "weight")
        raise InputError(
            f"{source} has ratings around {middle:.12g} and up to {high:.12g}, which look like "
            f"{like}.\nGive the file to jobs/train.py as --events, with "
            f"--set events.columns.{column}={name}\n"
            "If they are ratings, give their scale: --set 'ratings.scale=[LOW,HIGH]'"
        )
    strays = int(counts[stray].sum())
    if strays > max(FEW * counts.sum(), 1):
        raise InputError(
            f"{source} has {strays:,} ratings such as {values[stray][counts[stray].argmax()]:g}, "
            f"far from the others.\nTo set them aside, --set 'ratings.scale=[{low:g},{high:g}]'. "
            "To keep them, give a scale that holds them."
        )
    return strays


def count_delivered_strays(
    values: np.ndarray, counts: np.ndarray, is_new: np.ndarray, source: str
) -> int:
    """The saved ratings need not have reached the ends of their scale."""
    if is_new.all():
        return 0
    low, high = usual_range(values[~is_new], counts[~is_new])
    top = min((each for each in USUAL_TOPS if each >= high), default=np.inf)
    stray = is_new & ((values > top) | (values < (min(low, -top) if low < 0 else 0)))
    if (strays := int(counts[stray].sum())) > max(4 * FEW * counts[is_new].sum(), 5):
        raise InputError(
            f"{source} has {strays:,} ratings such as {values[stray][0]:g}, and the model's scale "
            f"is {low:g} to {high:g}.\nMend them, or train anew with ratings.scale"
        )
    return strays
