"""A capped sample of the active users, from which any recent moment can be replayed.

What is being read now comes from the panel, and so do the ranker's lessons.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparkrec.dlrasn.design import Design
from sparkrec.dlrasn.histories import Histories
from sparkrec.dlrasn.stream import ClickBlock, Stream
from sparkrec.kernels.ids import uniform

MOST_CLICKS = 2_500_000


@dataclass(frozen=True)
class Panel:
    histories: Histories
    hashes: np.ndarray  # of its users
    share: float  # of the active users

    @cached_property
    def user(self) -> np.ndarray:
        """Of each click."""
        lengths = self.histories.lengths
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    @cached_property
    def reads(self) -> np.ndarray:
        """The places of the first reads, newest first."""
        places = np.flatnonzero(self.histories.first)
        return places[np.argsort(self.histories.ago[places], kind="stable")]

    @cached_property
    def debut(self) -> np.ndarray:
        """How long ago each item was first read; 0 if it never was."""
        debut = np.zeros(self.histories.item_count, np.float32)
        np.maximum.at(debut, self.histories.item, self.histories.ago)
        return debut

    def reads_between(self, newest: float, oldest: float) -> np.ndarray:
        start, stop = np.searchsorted(self._ago, np.array([newest, oldest], np.float32))
        return self.reads[start:stop]

    @cached_property
    def _ago(self) -> np.ndarray:
        return self.histories.ago[self.reads]


@dataclass(frozen=True)
class Moment:
    """The panel as it stood `ago` seconds before the end of the stream."""

    panel: Panel
    design: Design
    ago: float
    histories: Histories
    reads: np.ndarray  # the places of the first reads within the design's reach

    @staticmethod
    def now(panel: Panel, design: Design) -> "Moment":
        return Moment(panel, design, 0, panel.histories, panel.reads_between(0, design.reach))

    @staticmethod
    def at_cut(panel: Panel, design: Design, ago: float) -> tuple["Moment", np.ndarray]:
        """With the places of the first reads that a list made then should have found."""
        whole, reads = panel.histories, panel.reads_between(ago, ago + design.reach)
        if design.next_click:
            is_last = reads + 1 == whole.ends[panel.user[reads]]
            hidden, reads, wanted = np.ones_like(whole.ends), reads[~is_last], reads[is_last]
        else:
            hidden = np.bincount(panel.user[whole.ago < np.float32(ago)], None, len(whole.ends))
            wanted = panel.reads_between(ago - design.horizon, ago)
        return Moment(panel, design, ago, whole.without(hidden), reads), wanted

    @cached_property
    def items(self) -> np.ndarray:
        return self.histories.item[self.reads]

    @cached_property
    def ages(self) -> np.ndarray:
        """Of the reads, in horizons."""
        return self.in_horizons(self.histories.ago[self.reads])

    def in_horizons(self, ago: np.ndarray) -> np.ndarray:
        """How long before this moment; 0 for what came later."""
        return ((ago - np.float32(self.ago)) / np.float32(self.design.horizon)).clip(0, 1000)

    def per_item(self, weights: np.ndarray | None) -> np.ndarray:
        """The sum over each item's reads."""
        return np.bincount(self.items, weights, self.histories.item_count).astype(np.float32)


def draw_panel(stream: Stream, design: Design) -> Panel:
    def active(block: ClickBlock) -> np.ndarray:
        idle = block.histories.ago_of(np.arange(len(block.users)), 1)
        return np.flatnonzero(idle < design.cuts[-1] + design.reach)

    def members(block: ClickBlock) -> tuple[Histories, np.ndarray]:
        rows, hashes = active(block), block.users.hashes(design.seed)
        rows = rows[uniform(hashes[rows], 12) < share]
        return block.histories.only(rows), hashes[rows]

    (clicks,) = stream.blocks.sum(lambda b: [b.histories.lengths[active(b)].sum(keepdims=True)])
    share = min(1.0, MOST_CLICKS / max(int(clicks[0]), 1))
    histories, hashes = zip(*stream.blocks.map(members).collect(), strict=True)
    return Panel(Histories.join(histories), np.concatenate(hashes), share)
