"""Candidate sources. Each is one file: a class like `Source`, and a function that builds it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.graph.user_blocks import Graph
from sparkrec.kernels.sparse import best_entries
from sparkrec.lists.scores import Batch, Scores


@dataclass(frozen=True)
class Role:
    reason: str  # what a row says when this source put the item there
    candidates: int  # how many it proposes for each user
    blend: float  # its weight when there is no ranker
    scores_all: bool = False  # every item gets some score from it, so 0 is no neutral value


class Source(Protocol):
    """Holds what is the size of the catalogue. `users` is its builder's value for one block."""

    @property
    def role(self) -> Role: ...

    def scores(self, users: Any, batch: Batch) -> Scores: ...

    def because_of(self, users: Any, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """For each (row, item), the user's own item that adds most to its score, or -1."""


Built = tuple[Source, Blocks[Any]]


@dataclass(frozen=True)
class Evidence:
    """What sources are built from."""

    graph: Graph
    interest: Blocks[csr_array]  # [users, items] in (0, 1]: how much each event says about taste
    counts: np.ndarray  # float32[items]: the users with any interest


def strongest_entries(contributions: csr_array) -> np.ndarray:
    """The column of each row's largest positive entry, or -1."""
    found = contributions.maximum(0)
    found.eliminate_zeros()
    places = best_entries(found, 1, found.data)[:, 0]
    return np.append(found.indices, -1)[places]
