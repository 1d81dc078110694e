"""Dense arithmetic on vectors."""

import warnings

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import row_batches, strongest_entries, with_values

TILE = 16


def gram(vectors: np.ndarray) -> np.ndarray:
    """In double precision, a few rows at a time."""
    pieces = (vectors[rows].astype(np.float64) for rows in row_batches(len(vectors), 4096))
    return sum((piece.T @ piece for piece in pieces), np.zeros((vectors.shape[1],) * 2))


def orthonormaliser(gram_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix that makes the vectors orthonormal, and their singular values, largest first.

    Directions that the vectors lack become columns of zeros.
    """
    strength, directions = (part[..., ::-1] for part in np.linalg.eigh(gram_matrix))
    present = strength > max(strength[0] * 1e-10, 1e-30)
    # An eigenvector's sign is arbitrary. Fixing it keeps rounding from flipping a column.
    scale = np.sign(directions.sum(axis=0) + 1e-9) / np.sqrt(np.where(present, strength, np.inf))
    return (directions * scale).astype(np.float32), np.sqrt(strength * present)


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (lengths_of(vectors)[:, None] + 1e-12)


def unit_sparse_rows(matrix: csr_array) -> csr_array:
    lengths = np.sqrt(matrix.power(2).sum(axis=1)) + np.float32(1e-12)
    return with_values(matrix, matrix.data / np.repeat(lengths, np.diff(matrix.indptr)))


def as_tensor(matrix: csr_array) -> torch.Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR support beta
        starts, columns, values = map(
            torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data)
        )
        return torch.sparse_csr_tensor(
            starts, columns, values, matrix.shape, check_invariants=False
        )


def dots_at(pattern: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left[row] @ right[column]` for each stored entry, without gathering the vectors."""
    vectors = torch.from_numpy(left), torch.from_numpy(right).T
    return torch.sparse.sampled_addmm(as_tensor(pattern), *vectors, beta=0).values().numpy()


def closest_entries(weights: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each row, the column whose weighted dot product is largest, or -1 if none is positive."""
    return strongest_entries(with_values(weights, weights.data * dots_at(weights, left, right)))


def all_dots(left: np.ndarray, right: np.ndarray, device: torch.device) -> torch.Tensor:
    """`left @ right.T`. On a CPU, NumPy's BLAS is up to twice as fast as torch's."""
    if device.type == "cpu":
        return torch.from_numpy(left @ right.T)
    return torch.from_numpy(left).to(device) @ torch.from_numpy(right).to(device).T


def top_columns(values: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`topk` along rows. The winners lie in the `count` tiles with the highest maxima."""
    rows, width = values.shape
    tiles = width // TILE
    if tiles < 4 * count:
        return values.topk(count, sorted=False)
    maxima = values[:, : tiles * TILE].view(rows, TILE, tiles).amax(1)
    winners = maxima.topk(count, sorted=False).indices
    steps = torch.arange(TILE, device=values.device) * tiles
    leftover = torch.arange(tiles * TILE, width, device=values.device).expand(rows, -1)
    columns = torch.cat([(winners[:, None, :] + steps[:, None]).flatten(1), leftover], 1)
    top, places = values.gather(1, columns).topk(count, sorted=False)
    return top, columns.gather(1, places)


def nearest(rows: np.ndarray, others: np.ndarray, count: int, device: torch.device) -> np.ndarray:
    """int[rows, up to count]: the `others` with the highest positive dot products, or -1."""
    dots, places = top_columns(all_dots(rows, others, device), min(count, len(others)))
    return np.where(dots.cpu().numpy() > 0, places.cpu().numpy(), -1)
