"""Gathers the sources' candidates for a batch of users, and describes them for the ranker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparkrec.kernels.sparse import distinct
from sparkrec.ranking.scores import Batch, Scores
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import SourceConfig

Sources = Sequence[tuple[Source, SourceConfig]]


@dataclass(frozen=True)
class Candidates:
    items: np.ndarray  # int[users, candidates], padded with -1
    scores: np.ndarray  # float32[signals, users, candidates]: sources' own, others, then details
    signals: list[str]
    owners: np.ndarray  # int[signals]: the source of each
    best: np.ndarray  # float32[signals less the details, users, 1]: each user's highest value
    statistics: dict[str, np.ndarray]  # each [users, candidates]
    about_users: dict[str, np.ndarray]  # each [users, 1]
    has_history: np.ndarray  # bool[users, 1]

    def relative(self, count: int) -> np.ndarray:
        """The first so many scores, against each user's best."""
        return np.maximum(self.scores[:count] / np.maximum(self.best[:count], 1e-12), -1)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """Of `features`, and then of `user_features`."""
        logs, bests = (
            [n + end for n in self.signals[: len(self.best)]] for end in (".log", ".best")
        )
        return (*self.signals, *logs, *self.statistics, *bests, *self.about_users)

    def features(self) -> np.ndarray:
        """float32[features, users, candidates]"""
        count, signals = len(self.best), len(self.signals)
        features = np.empty((signals + count + len(self.statistics), *self.items.shape), "f4")
        features[:count] = relative = self.relative(count)
        features[count:signals] = self.scores[count:]
        np.log(np.maximum(relative, 0) + np.float32(0.02), out=features[signals : signals + count])
        for place, values in enumerate(self.statistics.values(), signals + count):
            features[place] = values
        return features

    def user_features(self) -> np.ndarray:
        """float32[users, features]: those that are the same for all of a user's candidates."""
        return np.hstack([*np.log(self.best + 1e-3), *self.about_users.values()], dtype=np.float32)

    def of_users(self, rows: np.ndarray | slice) -> "Candidates":
        return replace(
            self,
            items=self.items[rows],
            scores=self.scores[:, rows],
            best=self.best[:, rows],
            statistics={name: each[rows] for name, each in self.statistics.items()},
            about_users={name: each[rows] for name, each in self.about_users.items()},
            has_history=self.has_history[rows],
        )

    def only(self, places: np.ndarray) -> "Candidates":
        """The candidates at `places`, int[users, n]."""
        rows = np.arange(len(places))[:, None]
        taken = {n: v[rows, places] for n, v in self.statistics.items()}
        flat = self.scores.reshape(len(self.scores), -1)
        scores = flat.take(rows * self.items.shape[1] + places, axis=1)
        return replace(self, items=self.items[rows, places], scores=scores, statistics=taken)


def gather(
    sources: Sources, batch: Batch, breadth: float = 1, fallback: int = 0, *more: np.ndarray
) -> Candidates:
    scores = [source.scores(batch) for source, _ in sources]
    items = propose(sources, batch, scores, breadth, fallback, *more)
    return describe(sources, batch, scores, items)


def propose(
    sources: Sources,
    batch: Batch,
    scores: Sequence[Scores],
    breadth: float,
    fallback: int,
    *more: np.ndarray,
) -> np.ndarray:
    """`breadth` multiplies each source's quota; `fallback` adds that many items to fill a list.
    `more` are further candidates."""
    quotas = (round(config.candidates * breadth) for _, config in sources)
    proposed = [score.best(quota) for score, quota in zip(scores, quotas, strict=True)]
    proposed.append(batch.first_open(batch.eligible.fallback, fallback))
    return distinct(np.concatenate([*proposed, *more], axis=1))


def describe(
    sources: Sources,
    batch: Batch,
    scores: Sequence[Scores],
    items: np.ndarray,
    rows: np.ndarray | slice = np.s_[:],
) -> Candidates:
    """Of the users at `rows`. The others cost next to nothing, as their items are blanked."""
    chosen = np.full_like(items, -1)
    chosen[rows] = items[rows]
    found = [score.at(chosen) for score in scores]
    scaled = [(owner, *each) for owner, own in enumerate(found) for each in own.scores.items()]
    scaled.sort(key=lambda signal: signal[1] != "score")
    signals = scaled + [(n, *each) for n, own in enumerate(found) for each in own.details.items()]
    values = np.stack([each[rows] for *_, each in signals], dtype=np.float32)
    np.copyto(values, 0, where=items[rows] < 0)
    statistics = {
        f"{source.NAME}.{name}": each[rows]
        for source, _ in sources
        for name, each in source.statistics(batch, chosen).items()
    }
    return Candidates(
        items=items[rows],
        scores=values,
        signals=[f"{sources[owner][0].NAME}.{name}" for owner, name, _ in signals],
        owners=np.array([owner for owner, *_ in signals]),
        best=values[: len(scaled)].max(axis=2, keepdims=True, initial=0),
        statistics={name: each for name, each in statistics.items() if ".user." not in name},
        about_users={name: each for name, each in statistics.items() if ".user." in name},
        has_history=(batch.events.live.lengths > 0)[rows, None],
    )
