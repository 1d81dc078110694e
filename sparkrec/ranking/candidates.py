"""Gathers the sources' candidates for a batch of users, and describes them for the ranker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparkrec.ranking.scores import Batch
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import SourceConfig

Sources = Sequence[tuple[Source, SourceConfig]]


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray  # int[users, candidates], padded with -1
    scores: np.ndarray  # float32[signals, users, candidates]; the sources' own scores come first
    signals: list[str]
    owners: np.ndarray  # int[signals]: the source of each
    best: np.ndarray  # float32[signals, users, 1]: each signal's highest value for each user
    statistics: dict[str, np.ndarray]  # each [users, candidates] or [users, 1]
    has_history: np.ndarray  # bool[users, 1]

    @property
    def relative(self) -> np.ndarray:
        return np.maximum(self.scores / np.maximum(self.best, 1e-12), -1)

    @property
    def feature_names(self) -> tuple[str, ...]:
        forms = (name + form for form in ("", ".log", ".best") for name in self.signals)
        return (*forms, *self.statistics)

    def features(self) -> np.ndarray:
        """float32[features, users, candidates]"""
        count = len(self.signals)
        features = np.empty((3 * count + len(self.statistics), *self.items.shape), np.float32)
        features[:count] = relative = self.relative
        np.log(np.maximum(relative, 0) + np.float32(0.02), out=features[count : 2 * count])
        features[2 * count : 3 * count] = np.log(self.best + 1e-3)
        for place, values in enumerate(self.statistics.values(), 3 * count):
            features[place] = values
        return features

    def only(self, places: np.ndarray) -> "Candidates":
        """The candidates at `places`, int[users, n]."""
        rows = np.arange(len(places))[:, None]
        taken = {n: v[rows, places] if v.shape[1] > 1 else v for n, v in self.statistics.items()}
        scores = self.scores[:, rows, places]
        return replace(self, items=self.items[rows, places], scores=scores, statistics=taken)


def gather(sources: Sources, batch: Batch, breadth: float = 1, fallback: int = 0) -> Candidates:
    """`breadth` multiplies each source's quota; `fallback` adds that many items to fill a list."""
    scores = [source.scores(batch) for source, _ in sources]
    quotas = (round(config.candidates * breadth) for _, config in sources)
    proposed = [score.best(quota) for score, quota in zip(scores, quotas, strict=True)]
    proposed.append(batch.first_open(batch.eligible.fallback, fallback))
    chosen = _distinct(np.concatenate(proposed, axis=1))
    signals = [(owner, *each) for owner, s in enumerate(scores) for each in s.at(chosen).items()]
    signals.sort(key=lambda signal: signal[1] != "score")
    values = np.stack([np.where(chosen >= 0, each, 0) for *_, each in signals], dtype=np.float32)
    return Candidates(
        items=chosen,
        scores=values,
        signals=[f"{sources[owner][0].NAME}.{name}" for owner, name, _ in signals],
        owners=np.array([owner for owner, *_ in signals]),
        best=values.max(axis=2, keepdims=True, initial=0),
        statistics={
            f"{source.NAME}.{name}": each
            for source, _ in sources
            for name, each in source.statistics(batch, chosen).items()
        },
        has_history=(batch.events.live.lengths > 0)[:, None],
    )


def _distinct(items: np.ndarray) -> np.ndarray:
    """Each row's distinct items, in order, then its padding."""
    ordered = np.sort(items.astype(np.int32).view(np.uint32), axis=1).view(np.int32)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = -1
    ordered = np.sort(ordered.view(np.uint32), axis=1).view(np.int32)
    return ordered[:, : max(1, (ordered >= 0).sum(axis=1).max(initial=0))]
