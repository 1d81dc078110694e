"""The ranker's lessons: at each cut, the candidates of that moment and what was then read."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.dlrasn.design import Design
from sparkrec.dlrasn.panel import Moment, Panel
from sparkrec.dlrasn.sides import Articles, item_side, pool_size, user_facts, with_source
from sparkrec.dlrasn.sources.transitions import Transitions
from sparkrec.kernels.ids import scramble
from sparkrec.lists.candidates import UserSide
from sparkrec.lists.lessons import make_lessons
from sparkrec.lists.shelf import Shelf
from sparkrec.lists.sources import Source

MOST_USERS = 24_000  # over all the cuts


@dataclass(frozen=True)
class Practice:
    """`readers` and `transitions` are from before the oldest cut, as Skip-gram must be."""

    design: Design
    end: float
    panel: Panel
    readers: np.ndarray
    transitions: Transitions
    articles: Articles | None

    def lessons(self, skipgram: Source) -> np.ndarray:
        return np.concatenate([self._at(ago, skipgram) for ago in self.design.cuts])

    def _at(self, ago: float, skipgram: Source) -> np.ndarray:
        design, panel, size = self.design, self.panel, len(self.readers)
        moment, wanted = Moment.at_cut(panel, design, ago)
        since = panel.histories.item[panel.reads_between(ago, design.cuts[-1])]
        readers = self.readers + np.bincount(since, None, size).astype(np.float32) / panel.share
        items = with_source(item_side(moment, readers, self.transitions, self.articles), skipgram)
        # An item that nobody could have known of would give itself away by having no readers.
        known = readers > 0
        if design.articles and self.articles:
            known |= ~np.isnan(self.articles.ages(moment))
        known[0] |= not known.any()
        shelf = Shelf.stock(items.popularity, known.astype(np.float32), pool_size(items.popularity))

        rows = np.unique(panel.user[wanted])
        rows = rows[moment.histories.lengths[rows] > 0]
        draws = scramble(panel.hashes[rows], int(ago))
        rows = np.sort(rows[np.argsort(draws)[: MOST_USERS // len(design.cuts)]])
        histories, sample = moment.histories.only(rows), np.arange(len(rows))
        users = UserSide(
            [histories] * len(items.sources),
            user_facts(histories, sample, items.facts, design, self.end, ago),
            histories.latest(sample, len(histories.item), 1).astype(bool),
        )
        places = panel.user[wanted], panel.histories.item[wanted]
        found = csr_array((np.ones(len(wanted), bool), places), (len(panel.hashes), size))
        return make_lessons(items, users, shelf, found[rows], panel.hashes[rows], sample)
