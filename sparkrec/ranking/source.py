"""What a candidate source is. `sparkrec/sources/` has a file for each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from sparkrec.blocks.interface import Blocks
from sparkrec.data.dataset import Dataset
from sparkrec.data.snapshot import Snapshot
from sparkrec.kernels.sparse import Matrix
from sparkrec.ranking.scores import Batch, Features, Scores
from sparkrec.ranking.spec import ModelSpec, SourceConfig
from sparkrec.ranking.users import Users


@dataclass(frozen=True)
class State:
    """Named float32 matrices, dense or sparse, with a row for each item or each user."""

    items: dict[str, Matrix] = field(default_factory=dict)
    users: dict[str, Blocks[Any]] = field(default_factory=dict)


class Source(ABC):
    """The class methods run on the blocks. An instance scores users, inside a task."""

    NAME: ClassVar[str]  # begins the names of its features and of what it saves
    BORROWS: ClassVar[tuple[str, ...]] = ()  # other sources, whose tables it reads too

    @classmethod
    @abstractmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        """None unless the data has what it needs."""

    @classmethod
    def learn(cls, data: Dataset, spec: ModelSpec) -> State:
        """What is saved with the model, and stays as it is until the next training."""
        return State()

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        """What is cheap and must be fresh, so that every run works it out."""
        return State()

    def __init__(self, spec: ModelSpec, tables: Mapping[str, Any], now: Snapshot) -> None:
        """`tables` are the `items` of both states. For the `users`, there is `rows_of`."""
        self.spec, self.tables, self.now = spec, tables, now

    @abstractmethod
    def scores(self, batch: Batch) -> Scores: ...

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        """More for the ranker, each as [users, candidates] or [users, 1]."""
        return {}

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For each (row of the batch, item), the user's own item that adds most to it, or -1."""
        return np.full(len(rows), -1)

    def rows_of(self, users: Users, name: str) -> Any:
        """These users' rows of a matrix that it counted, or None if there is none."""
        return users.rows.get(f"{self.NAME}.{name}")
