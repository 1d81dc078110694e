"""Why each item is on a list: a source that does much for it, and more than for the others."""

from dataclasses import replace

import numpy as np

from sparkrec.ranking.candidates import Candidates, Sources
from sparkrec.ranking.orders import Order
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.spec import SourceConfig

VAGUE_WEIGHT = 0.4
LEAST_SUPPORT = 0.25  # of what the item's strongest source does for it
COMMON_DISCOUNT = 0.9  # of what a source does for the list's items on average
NO_SOURCE = -1  # nothing speaks for the item; it is there to keep the list full


def main_sources(
    sources: Sources, everyone: Candidates, listed: Candidates, order: Order
) -> np.ndarray:
    """int[users, n]: a position in `sources`, or NO_SOURCE."""
    if len(sources) == 1:
        return np.zeros(listed.items.shape, int)
    whole, falls = order(listed), []
    for number, (_, config) in enumerate(sources):
        fall: np.ndarray | float = 1e35  # the first such source wins
        if not config.decisive:
            fall = whole - order(without_source(everyone, listed, number, config))
            fall *= VAGUE_WEIGHT if config.reason.vague else 1
        falls.append(np.where(listed.scores[number] > 0, fall, -np.inf))
    return most_telling(np.array(falls))


def most_telling(falls: np.ndarray) -> np.ndarray:
    """From how far each score falls without each source, as [sources, users, n]; -inf where the
    source has nothing to say. The strongest source alone would give a whole list one reason."""
    furthest = falls.max(axis=0)
    support = falls.clip(0) / furthest.clip(1e-30)
    telling = support - COMMON_DISCOUNT * support.mean(axis=2, keepdims=True)
    named = np.where((support >= LEAST_SUPPORT) | (falls == furthest), telling, -np.inf)
    return np.where(np.isfinite(furthest), named.argmax(axis=0), NO_SOURCE)


def without_source(
    everyone: Candidates, some: Candidates, number: int, config: SourceConfig
) -> Candidates:
    """A source is taken away by zeroing its scores. Every item has some popularity, so a source of
    that kind is taken away by giving the item the mean of the user's candidates."""
    scores, its, ceiling = some.scores.copy(), some.owners == number, np.zeros(1, np.float32)
    if config.scores_all:
        present = (everyone.items >= 0).sum(axis=1, keepdims=True).clip(1)
        ceiling = everyone.scores[its].sum(axis=2, keepdims=True) / present
    scores[its] = np.minimum(scores[its], ceiling)
    return replace(some, scores=scores)


def own_causes(
    sources: Sources, batch: Batch, rows: np.ndarray, listed: np.ndarray, main: np.ndarray
) -> np.ndarray:
    """For each (row, listed item), the user's item that added most in its main source, or -1."""
    causes = np.full(len(rows), -1)
    for number, (source, _) in enumerate(sources):
        if (its := main == number).any():
            causes[its] = source.because_of(batch, rows[its], listed[its])
    return causes
