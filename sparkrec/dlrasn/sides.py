"""Puts the sources together for one moment, with what else the ranker knows of items and users."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from sparkrec.dlrasn.design import DAY, Design
from sparkrec.dlrasn.histories import Histories
from sparkrec.dlrasn.panel import Moment
from sparkrec.dlrasn.sources.affinity import KNOWN_ITEMS, audience, by_title
from sparkrec.dlrasn.sources.common import fading, fresh, measure_heat, trending
from sparkrec.dlrasn.sources.transitions import Transitions
from sparkrec.kernels.sparse import highest
from sparkrec.lists.candidates import ItemSide
from sparkrec.lists.sources import Role, Source

VISIT_GAP = 1800  # seconds; a click after a longer pause came by way of the front page
LOG_READERS, LOG_AGE = 0, 1  # their columns among the items' facts
POOL_SHARE, SMALLEST_POOL, LARGEST_POOL = 0.97, 300, 15_000

# Each source's candidates and its weight in the blend: for a horizon, and for the next click.
_ROLES = {
    "read_next": ((10, 0.5), (25, 1.0)),
    "similar_taste": ((6, 0.2), (15, 0.3)),
    "trending": ((24, 1.0), (8, 0.1)),
    "similar_readers": ((8, 0.5), (8, 0.1)),
    "fresh": ((8, 0.3), (4, 0.1)),
    "similar_title": ((8, 0.7), (6, 0.3)),
}


def role(reason: str, design: Design) -> Role:
    sparse = reason in ("read_next", "similar_title")
    return Role(reason, *_ROLES[reason][design.next_click], scores_all=not sparse)


@dataclass(frozen=True)
class Articles:
    published: np.ndarray  # float32[items]: seconds before as_of; NaN where unknown
    titles: csr_array

    def ages(self, moment: Moment) -> np.ndarray:
        """In horizons; NaN where unknown or yet to be published."""
        return np.where(self.published >= moment.ago, moment.in_horizons(self.published), np.nan)


def item_side(
    moment: Moment, readers: np.ndarray, transitions: Transitions, articles: Articles | None
) -> ItemSide:
    """All but Skip-gram, which is trained later and goes last. `readers` counts all so far."""
    design, heat = moment.design, measure_heat(moment)
    lately = moment.per_item(None)
    popularity = readers if design.next_click else lately + readers / (readers.max() + 1)
    known = highest(popularity, KNOWN_ITEMS)
    hot = trending(heat, readers, role("trending", design))
    sources: list[Source] = [
        transitions,
        hot,
        audience(moment, hot.totals, known, role("similar_readers", design)),
    ]
    debut = moment.in_horizons(moment.panel.debut)
    facts = [np.log1p(readers), np.log(debut + 0.01), *_how_it_is_read(moment, lately)]
    if design.articles and articles:
        ages = articles.ages(moment)
        newest = fresh(ages, role("fresh", design))
        titled = by_title(articles.titles, newest.totals, known, role("similar_title", design))
        sources += [newest, titled]
        facts.append(np.log(np.where(np.isnan(ages), debut, ages) + 0.01))
    return ItemSide(sources, np.stack(facts, axis=1, dtype=np.float32), popularity)


def _how_it_is_read(moment: Moment, lately: np.ndarray) -> list[np.ndarray]:
    """How long ago; and lately, how often to begin a visit, by strangers, and by heavy readers."""
    histories, reads, weights = moment.histories, moment.reads, fading(moment.ages, 0.5)
    earlier = reads - histories.starts[moment.panel.user[reads]]
    entering = (earlier == 0) | (histories.ago[reads - 1] - histories.ago[reads] > VISIT_GAP)
    total = moment.per_item(weights) + 3
    return [
        np.log((moment.per_item(moment.ages) + 0.1) / (lately + 0.02)),
        (moment.per_item(weights * entering) + 1) / total,
        (moment.per_item(weights * (earlier == 0)) + 0.5) / total,
        (moment.per_item(weights * np.log1p(earlier, dtype=np.float32)) + 6) / total,
    ]


def user_facts(
    users: Histories, rows: np.ndarray, items: np.ndarray, design: Design, end: float, ago: float
) -> np.ndarray:
    """float32[rows, facts], `ago` seconds before the Unix time `end`. `items` are their facts."""
    last, before = (users.ago_of(rows, back).clip(max=1e9) for back in (1, 2))
    broad = users.broad(rows)
    hour = np.full(len(rows), 0 if design.next_click else 2 * np.pi * ((end - ago) % DAY) / DAY)
    facts = [
        np.log1p(users.lengths[rows]),
        np.log(((last - ago) / design.horizon).clip(0, 30) + 0.003),
        np.log((before - last).clip(1, 1e7)),
        broad @ items[:, LOG_READERS] / (broad.sum(axis=1) + 1e-9),
        np.sin(hour),
        np.cos(hour),
    ]
    return np.stack(facts, axis=1, dtype=np.float32)


def with_source(items: ItemSide, source: Source) -> ItemSide:
    return replace(items, sources=[*items.sources, source])


def pool_size(popularity: np.ndarray) -> int:
    """Skip-gram scores the items that take nearly all of the clicks. In news, those are few."""
    totals = np.sort(popularity)[::-1].cumsum(dtype=np.float64)
    needed = int(np.searchsorted(totals, POOL_SHARE * totals[-1])) + 1
    return min(max(needed, SMALLEST_POOL), LARGEST_POOL)
