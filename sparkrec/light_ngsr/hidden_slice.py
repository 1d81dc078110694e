"""The ratings that are hidden from the sources, so that the ranker can learn to find them."""

from dataclasses import dataclass

import numpy as np

from sparkrec.graph.user_blocks import Graph, UserBlock
from sparkrec.kernels.ids import uniform

HIDDEN_SHARE = 0.2
RECENT_SHARE = 0.05  # "trending" halves a like's weight over the time that this share took


@dataclass(frozen=True)
class Timeline:
    """In Unix seconds."""

    newest: float
    cut: float  # the newest HIDDEN_SHARE of the ratings come after this
    half_life: float


def measure_timeline(graph: Graph) -> Timeline | None:
    """None unless most ratings have a time, and the times tell old from new."""
    share = 100_000 / graph.rating_count
    sample = graph.blocks.map(lambda block: block.times[uniform(block.hashes, 10) < share])
    times = np.concatenate(sample.collect())
    if np.isnan(times).mean() > 0.5:
        return None
    shares = [1 - HIDDEN_SHARE, 1 - RECENT_SHARE]
    cut, recent = np.nanquantile(times, shares, method="lower").tolist()
    newest = float(max(graph.blocks.map(lambda b: np.nanmax(b.times, initial=cut)).collect()))
    return Timeline(newest, cut, max(newest - recent, (newest - cut) / 4)) if cut < newest else None


def hidden_slice(block: UserBlock, timeline: Timeline | None) -> np.ndarray:
    """bool[ratings]: the newest where there are times, else a random slice."""
    if timeline is None:
        return uniform(block.hashes, 11) < HIDDEN_SHARE
    # Users who came after the cut keep their older half, so that they have something to teach.
    order = np.lexsort((block.hashes, block.times, block.raters))
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order)) - block.rated.indptr[block.raters]
    late = block.times > timeline.cut
    counts = np.diff(block.rated.indptr)
    newcomer = np.bincount(block.raters, late, len(counts)) == counts
    return late & (~newcomer[block.raters] | (place >= counts[block.raters] // 2))
