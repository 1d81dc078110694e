"""What is popular right now."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparkrec.data.snapshot import Snapshot, fading
from sparkrec.data.votes import begins_visit
from sparkrec.inputs.timeline import DAY
from sparkrec.ranking.scores import Batch, CommonScores, Features, Scores, described
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import BY_TREND, ModelSpec, SourceConfig


class Trending(Source):
    NAME = "trending"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        quota = (8, 0.1) if spec.next_event else (20, 0.3) if spec.lasting else (24, 1.0)
        return SourceConfig(BY_TREND, *quota, scores_all=True) if spec.timed else None

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        super().__init__(spec, tables, now)
        self._order, self._items = np.argsort(-now.trend, kind="stable"), _describe_items(now)

    def scores(self, batch: Batch) -> Scores:
        return CommonScores(batch, self.now.trend, self._order, self.now.shares)

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        events, now, broad = batch.events.live, self.now, batch.events.broad
        horizon, agos = now.holdout.horizon, np.append(events.ago, np.inf).clip(max=1e9)
        places = (np.where(events.lengths >= n, events.starts[1:] - n, -1) for n in (1, 2))
        last, before = (agos[each] for each in places)
        users = {
            "events": np.log1p(events.lengths),
            "idle": np.log(((last - now.ago) / horizon).clip(0, 30) + 0.003),
            "last_pause": np.log((before - last).clip(1, 1e7)),
            "mainstream": broad @ self._items["users"] / (broad.sum(axis=1) + 1e-9),
        }
        if now.holdout.kind == "time" and horizon <= 2 * DAY:
            hour = np.full(len(events), 2 * np.pi * ((now.end - now.ago) % DAY) / DAY)
            users |= {"hour_sine": np.sin(hour), "hour_cosine": np.cos(hour)}
        return described(users, self._items, items)


def _describe_items(now: Snapshot) -> Features:
    """How old; and lately, how often chosen to begin a visit, by strangers, and by heavy users."""
    assert now.votes
    sample, recent, weights = now.sample, now.recent, fading(now.ages, 0.5)
    earlier = recent - sample.starts[sample.user[recent]]
    total, debut = now.per_item(weights) + 3, now.in_horizons(now.votes.debuts)
    found = {
        "users": np.log1p(now.counts),
        "debut": np.log(debut + 0.01),
        "age_of_votes": np.log((now.per_item(now.ages) + 0.1) / (now.per_item() + 0.02)),
        "begins_visits": (now.per_item(weights * begins_visit(sample, recent)) + 1) / total,
        "draws_strangers": (now.per_item(weights * (earlier == 0)) + 0.5) / total,
        "activity": (now.per_item(weights * np.log1p(earlier, dtype=np.float32)) + 6) / total,
    }
    if now.catalogue:
        found["age"] = np.log(np.where(np.isnan(now.item_ages), debut, now.item_ages) + 0.01)
    return found
