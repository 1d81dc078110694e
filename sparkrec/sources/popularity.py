"""What everyone likes."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.ranking.scores import Batch, CommonScores, Features, Scores, described
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig


class Popularity(Source):
    NAME = "popularity"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        reason = Reason("popular", "widely liked")
        return SourceConfig(reason, 20, 0.3, scores_all=True) if spec.lasting else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        def add_up(events: Interactions) -> list[np.ndarray]:
            activity = np.log1p(np.diff(events.interest.indptr)) @ events.interest.astype(bool)
            return [activity, *(each.sum(axis=0, dtype="f8") for each in _tallies(events, spec))]

        activity, *totals = data.events.sum(add_up)
        tables = _describe(data.counts, totals, spec)
        tables["activity"] = activity / np.maximum(data.counts, 1)
        columns = {"likes": totals[0]} | tables
        return State({name: each.astype(np.float32) for name, each in columns.items()})

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.tables["likes"], kind="stable")

    def scores(self, batch: Batch) -> Scores:
        return CommonScores(batch, self.tables["likes"], self._order)

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        own, tallies = batch.events.interest, _tallies(batch.events, self.spec)
        counts = np.diff(own.indptr)
        users = _describe(counts, [each.sum(axis=1) for each in tallies], self.spec)
        users["mainstream"] = own.astype(bool) @ self.tables["count"] / np.maximum(counts, 1)
        return described(users, {n: t for n, t in self.tables.items() if n != "likes"}, items)


def _tallies(events: Interactions, spec: ModelSpec) -> list[csr_array]:
    """[users, items]: the likes, then the ratings if there are any, then each type of event."""
    live = events.live
    tallies = [live.matrix(live.liked)]
    if spec.scale and live.rating is not None:
        tallies.append(live.matrix(np.nan_to_num(spec.scale.standardise(live.rating))))
    return tallies + [events.matrix(events.type == code) for code in spec.type_codes.values()]


def _describe(counts: np.ndarray, totals: list[np.ndarray], spec: ModelSpec) -> Features:
    """Users or items, from the sums of their tallies."""
    likes, *others = totals
    found = {"count": np.log1p(counts), "liked_share": (likes + 1) / (counts + 2)}
    if spec.scale:
        found["mean_rating"] = others.pop(0) / (counts + 3)
    types = zip(spec.type_codes, others, strict=True)
    return found | {f"count_of_{name}": np.log1p(each) for name, each in types}
