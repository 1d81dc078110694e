"""What people go on to from the user's latest items."""

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.dlrasn.transitions import count_transitions
from sparkrec.kernels.sparse import (
    keep_entries,
    prune,
    row_ranges,
    scaled,
    stack_rows,
    strongest_terms,
)
from sparkrec.ranking.scores import Batch, Scores, SparseScores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import ModelSpec, SourceConfig

DAMPING = 5
NEIGHBOURS = 24


class Transitions(Source):
    """They are counted anew in every run, as tomorrow's articles have none yet."""

    NAME = "transitions"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        quota = (25, 1.0) if spec.next_event else (10, 0.5)
        return SourceConfig(spec.by_sequence, *quota) if spec.skipgram else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        ranges = row_ranges(len(data.items), data.events.count)

        def send(events: Interactions) -> list[tuple[csr_array, np.ndarray]]:
            """Each block adds up the transitions from one range of items."""
            counts, degrees = count_transitions(events)
            return [(counts[items], degrees[items]) for items in ranges]

        def receive(messages: list[tuple[csr_array, np.ndarray]]) -> list[csr_array]:
            counts, degrees = (sum(rest, first) for first, *rest in zip(*messages, strict=True))
            kept, ones = prune(counts, NEIGHBOURS, counts.data.real), np.ones(counts.shape[1])
            both = kept.real, keep_entries(kept.imag, kept.data.imag > 0)
            return [scaled(each, 1 / (degrees + DAMPING), ones) for each in both]

        nearby, direct = zip(*data.events.exchange(send, receive).collect(), strict=True)
        return State({"nearby": stack_rows(list(nearby)), "direct": stack_rows(list(direct))})

    def scores(self, batch: Batch) -> Scores:
        direct = batch.events.last @ self.tables["direct"]
        return SparseScores(batch, batch.events.recent @ self.tables["nearby"], {"direct": direct})

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return strongest_terms(batch.events.recent[rows], self.tables["nearby"], items)
