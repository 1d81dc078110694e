"""What the business rules came to, in the form that tasks use."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sparkrec.kernels.ids import Ids, distinct_rows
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

    @property
    def for_anyone(self) -> np.ndarray:
        """Whether at least one user may be given each."""
        wanted = self.segments.factors.any(axis=0)[self.classes] if self.segments else True
        return (self.factors > 0) & wanted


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
        # Segments that differ only in their boosts share a filter, and so can share a batch.
        self._filters, self.filter_of = distinct_rows(self._personal > 0)

    def segments_of(self, keys: pa.ChunkedArray) -> np.ndarray:
        segments = self._results.segments
        assert segments
        return segments.of_key[segments.keys.number(keys)]

    def factors(self, filter_number: int) -> np.ndarray:
        """float32[items]: the boosts that see no user, and 0 for what this filter bars."""
        return self._common * self._filters[filter_number][self._classes]

    def personal(self, segments: np.ndarray, items: np.ndarray) -> np.ndarray:
        """float32[users, n]: by the rules that see the user, for their own or common items."""
        return self._personal[segments[:, None], self._classes[items]]

    def overall(self, segments: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Likewise, by all the rules."""
        return self._common[items] * self.personal(segments, items)

    def boosts(self, segments: np.ndarray) -> tuple[csr_array, np.ndarray]:
        """[segments, classes]: their own factors above 1. With each item's class."""
        own = self._personal[segments]
        return csr_array(own * (own > 1)), self._classes

    def for_anyone(self) -> np.ndarray:
        """bool[items]: what at least one user may be given."""
        return self._spread(self._results.for_anyone, 0)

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
