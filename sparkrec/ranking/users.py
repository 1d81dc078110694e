"""Some users, with all that lists need to know of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkrec.data.interactions import Interactions
from sparkrec.kernels.sparse import stack_rows


@dataclass(frozen=True)
class Users:
    events: Interactions
    rows: dict[str, Any]  # what the sources counted: each gives a matrix when indexed by users

    def take(self, rows: np.ndarray) -> "Users":
        return Users(self.events.of_users(rows), {n: each[rows] for n, each in self.rows.items()})

    @staticmethod
    def join(parts: Sequence["Users"]) -> "Users":
        rows = {name: stack_rows([part.rows[name] for part in parts]) for name in parts[0].rows}
        return Users(Interactions.join([part.events for part in parts]), rows)
