"""Dense arithmetic on the vectors of users and items."""

import warnings

import numpy as np
import torch
from scipy.sparse import csr_array


def gram(vectors: np.ndarray) -> np.ndarray:
    precise = torch.from_numpy(vectors).double()
    return (precise.T @ precise).numpy()


def orthonormaliser(gram_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A matrix that makes the vectors orthonormal, and their singular values, largest first.

    Directions that the vectors lack become columns of zeros.
    """
    strength, directions = (part[..., ::-1] for part in np.linalg.eigh(gram_matrix))
    present = strength > max(strength[0] * 1e-10, 1e-30)
    # An eigenvector's sign is arbitrary. Fixing it keeps rounding from flipping a column.
    scale = np.sign(directions.sum(axis=0) + 1e-9) / np.sqrt(np.where(present, strength, np.inf))
    return (directions * scale).astype(np.float32), np.sqrt(strength * present)


def as_tensor(matrix: csr_array) -> torch.Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR support beta
        parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(*parts, size=matrix.shape, check_invariants=False)


def dots_at(pattern: csr_array, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left[row] @ right[column]` for each stored entry, without gathering the vectors."""
    vectors = torch.from_numpy(left), torch.from_numpy(right).T
    return torch.sparse.sampled_addmm(as_tensor(pattern), *vectors, beta=0).values().numpy()


def times(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """In torch, so that one library's thread pool does all the dense work."""
    return (torch.from_numpy(vectors) @ torch.from_numpy(matrix)).numpy()
