"""Dense arithmetic on the vectors of users and items."""

import warnings

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.kernels.sparse import row_batches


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


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.vecdot(vectors, vectors))[:, None] + 1e-12)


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


def all_dots(left: np.ndarray, right: np.ndarray, device: torch.device) -> torch.Tensor:
    """`left @ right.T`. On a CPU, NumPy's BLAS is up to twice as fast as torch's."""
    if device.type == "cpu":
        return torch.from_numpy(left @ right.T)
    return torch.from_numpy(left).to(device) @ torch.from_numpy(right).to(device).T
