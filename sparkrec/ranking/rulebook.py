"""What the business rules came to, in the form that tasks use."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sparkrec.kernels.ids import Ids
from sparkrec.ranking.caps import UNGROUPED

SEGMENT = "_segment"  # the column that has a user's key


@dataclass(frozen=True)
class Segments:
    """Of the rules that see the user. They treat a segment of users alike, and a class of items."""

    keys: Ids  # hashes of the users' values, in the columns that those rules name
    of_key: np.ndarray
    factors: np.ndarray  # float32[segments, classes]


@dataclass(frozen=True)
class RuleResults:
    """Each array has a value for each of the `items`."""

    items: pa.Array
    factors: np.ndarray  # its boost by the rules that see no user, or 0 if it may not be listed
    labels: dict[str, pa.Array] = field(default_factory=dict)  # as text, by which to cap or group
    classes: np.ndarray | None = None
    segments: Segments | None = None


class Rulebook:
    """The results, by the catalogue's own numbers."""

    def __init__(self, items: Ids, results: RuleResults | None) -> None:
        self._results = results or RuleResults(items.values, np.ones(items.unknown, np.float32))
        self._numbers = items.number(results.items) if results else np.arange(items.unknown)
        self._size, segments = len(items), self._results.segments
        self._common = self._spread(self._results.factors, 0)
        self._personal = segments.factors if segments else np.ones((1, 1), np.float32)
        classes = self._results.classes
        self._classes = np.zeros(len(items), int) if classes is None else self._spread(classes, 0)

    def segments_of(self, keys: pa.ChunkedArray) -> np.ndarray:
        segments = self._results.segments
        assert segments
        return segments.of_key[segments.keys.number(keys)]

    def factors(
        self, segments: np.ndarray | int, items: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        """float32[*segments, items]: the boosts, with 0 for what may not be listed."""
        return self._common[items] * self._personal[segments][..., self._classes[items]]

    def for_anyone(self) -> np.ndarray:
        """bool[items]: what at least one user may be given."""
        return (self._common > 0) & self._personal.any(axis=0)[self._classes]

    def groups(self, column: str) -> tuple[np.ndarray, Ids]:
        """Each item's group, and their names."""
        labels = self._results.labels[column]
        names = Ids.of([labels.drop_null()])
        numbers = names.number(labels)
        return self._spread(np.where(numbers < names.unknown, numbers, UNGROUPED), UNGROUPED), names

    def _spread(self, values: np.ndarray, otherwise: int) -> np.ndarray:
        spread = np.full(self._size, otherwise, values.dtype)
        spread[self._numbers] = values
        spread[-1] = otherwise  # the unknown item
        return spread
