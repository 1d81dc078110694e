"""The user's own history: what they might buy again, and what they looked at and did not buy."""

from abc import abstractmethod

import numpy as np

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.snapshot import fading
from sparkrec.inputs.event_types import UNTYPED, is_purchase
from sparkrec.kernels.sparse import column_counts, keep_entries, look_up, with_values
from sparkrec.ranking.scores import Batch, Features, Scores, SparseScores, described
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig

HALF_LIVES = (0.25, 1, 4)  # in horizons


class OwnItems(Source):
    """Scores the items that a user has had certain events with, by how often and how lately."""

    @staticmethod
    @abstractmethod
    def counted(events: Interactions) -> np.ndarray: ...

    def scores(self, batch: Batch) -> Scores:
        events = batch.events.live
        fade = fading(self._ages(events), HALF_LIVES[-1]) + 0.01
        return SparseScores(batch, events.matrix(events.weight * fade * self.counted(events)))

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        events = batch.events.live.only(self.counted(batch.events.live))
        pairs = events.matrix(np.ones(len(events.item), np.float32))
        numbered = with_values(pairs, np.arange(1, pairs.nnz + 1))  # 0 stands for any other pair
        of_event = look_up(numbered, events.user, events.item)

        def total(values: np.ndarray | None) -> np.ndarray:
            return np.log1p(np.bincount(of_event, values, pairs.nnz + 1), dtype=np.float32)

        found = {"events": total(None), "weight": total(events.weight)}
        codes, distinct = self.spec.type_codes, np.diff(pairs.indptr)
        users = {"items": np.log1p(distinct)}
        users["repeats"] = np.log1p(events.lengths) - users["items"]
        found |= {f"events_of_{name}": total(events.type == code) for name, code in codes.items()}
        if self.spec.timed:
            ages, newest = self._ages(events), np.full(pairs.nnz + 1, 1000, np.float32)
            np.minimum.at(newest, of_event, ages)
            found |= {f"faded_{life}": total(fading(ages, life)) for life in HALF_LIVES}
            found["age"] = np.log(newest + 0.02)
        of_candidate = look_up(numbered, np.arange(len(events))[:, None], items)
        pairwise = {name: each[of_candidate] for name, each in found.items()}
        return pairwise | described(users, dict(self.tables), items)

    def _ages(self, events: Interactions) -> np.ndarray:
        return self.now.in_horizons(events.ago) if self.spec.timed else np.zeros_like(events.ago)


class BuyAgain(OwnItems):
    NAME = "buy_again"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        targets = filter(spec.types.is_target, spec.types.names)
        is_shop = any(name == UNTYPED or is_purchase(name) for name in targets)
        reason = Reason("buy_again", "buy again") if is_shop else Reason("again", "chosen before")
        return SourceConfig(reason, 60, 2.0, decisive=True) if spec.repeats else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        def add_up(events: Interactions) -> list[np.ndarray]:
            times = events.live.matrix(events.live.liked.astype(np.float32))
            return [column_counts(times), column_counts(keep_entries(times, times.data > 1))]

        buyers, returning = data.events.sum(add_up)
        usual = (returning.sum() + 1) / (buyers.sum() + 2)
        return State({"repeat_rate": ((returning + 5 * usual) / (buyers + 5)).astype(np.float32)})

    @staticmethod
    def counted(events: Interactions) -> np.ndarray:
        return events.liked


class Viewed(OwnItems):
    NAME = "viewed"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        reason = Reason("you_viewed", "you viewed this")
        return SourceConfig(reason, 100, 2.0, decisive=True) if spec.has_lead_ups else None

    @staticmethod
    def counted(events: Interactions) -> np.ndarray:
        return ~events.target & ~events.is_rating
