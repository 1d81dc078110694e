"""An inverted file: vectors filed by direction, so that a search reads only a few of its cells."""

from dataclasses import dataclass

import numpy as np
import torch

from sparkrec.kernels.linear_algebra import all_dots, top_columns, unit_rows

SMALLEST_CELL, MOST_CELLS = 16, 4096
ROWS_READ, FEWEST_CELLS_READ = 512, 4
SAMPLE = 256  # of a group's vectors, which show how to halve it


@dataclass(frozen=True)
class Cells:
    centres: np.ndarray  # [cells, dimensions]
    members: np.ndarray  # int[cells, size]: rows of the vectors, padded with -1

    @staticmethod
    def of(vectors: np.ndarray, rows: np.ndarray) -> "Cells":
        """These `rows` are halved again and again, so that the cells are all of one size."""
        directions, groups = unit_rows(vectors[rows]), [np.arange(len(rows))]
        while len(groups[0]) >= 2 * SMALLEST_CELL and len(groups) < MOST_CELLS:
            groups = [half for group in groups for half in _halves(directions, group)]
        members = np.full((len(groups), len(groups[0])), -1, np.int32)
        for cell, group in zip(members, groups, strict=True):
            cell[: len(group)] = rows[group]
        return Cells(
            unit_rows(np.stack([directions[each].sum(axis=0) for each in groups])), members
        )

    def near(self, queries: np.ndarray, device: torch.device) -> np.ndarray:
        """int[queries, n]: the members of the cells that point most nearly as each query does."""
        cells, size = self.members.shape
        count = min(max(ROWS_READ // max(size, 1), FEWEST_CELLS_READ), cells)
        _, nearest = top_columns(all_dots(queries, self.centres, device), count)
        return self.members[nearest.cpu().numpy()].reshape(len(queries), count * size)


def _halves(directions: np.ndarray, group: np.ndarray) -> list[np.ndarray]:
    """Across the axis along which they differ most, as power iteration finds it."""
    sample = directions[group[:: len(group) // SAMPLE + 1]]
    sample = sample - sample.mean(axis=0)
    axis = sample[0]
    for _ in range(4):
        axis = sample @ axis @ sample
        axis /= np.linalg.norm(axis) + 1e-12
    return np.array_split(group[np.argsort(directions[group] @ axis, kind="stable")], 2)
