"""Numbers for opaque ids, and repeatable randomness drawn from them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pandas.util import hash_array


@dataclass(frozen=True)
class Ids:
    """Sorted ids, numbered from 0. One last number stands for every id that is not among them."""

    values: pa.Array

    @staticmethod
    def of(columns: Iterable[pa.Array | pa.ChunkedArray]) -> "Ids":
        distinct = pc.unique(pa.chunked_array([pc.unique(column) for column in columns]))
        return Ids(distinct.sort())

    def __len__(self) -> int:
        """The rows that a matrix needs, the unknown id's included."""
        return len(self.values) + 1

    @property
    def unknown(self) -> int:
        return len(self.values)

    def number(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        return np.asarray(pc.index_in(ids, self.values).fill_null(self.unknown)).astype(np.int32)

    def name(self, numbers: np.ndarray) -> pa.Array:
        """The ids with these numbers; null for -1."""
        return self.values.take(pa.array(numbers, mask=numbers < 0))

    def hashes(self, seed: int) -> np.ndarray:
        """uint64[len]. An id's hash does not depend on its block or on the other ids."""
        plain = hash_array(self.values.to_numpy(zero_copy_only=False), categorize=False)
        return scramble(np.append(plain, np.uint64(0)), seed)


def scramble(hashes: np.ndarray, salt: int) -> np.ndarray:
    """Hashes that are independent of these, and of those with another salt."""
    return hash_array(hashes + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64))


def uniform(hashes: np.ndarray, salt: int) -> np.ndarray:
    return (scramble(hashes, salt) >> 40).astype(np.float32) / 2**24


def lexical_order(*keys: np.ndarray) -> np.ndarray:
    """The order by the first key, then the second, and so on. Packing them into one number is
    several times as fast as `np.lexsort`."""
    packed = np.zeros(len(keys[0]), np.int64)
    for key in (key for key in keys if len(key) and key.min() < key.max()):
        if key.dtype.kind == "f" or key.min() < 0 or key.max() >= 2**31:
            key = np.unique(key, return_inverse=True)[1]
        size = int(key.max()) + 1
        if (int(packed.max()) + 1) * size >= 2**63:
            packed = np.unique(packed, return_inverse=True)[1]
        packed = packed * size + key
    return np.argsort(packed)


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each row's place among them. As bytes, since `axis` is very slow on long rows."""
    whole = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, firsts, places = np.unique(whole, return_index=True, return_inverse=True)
    return table[firsts], places


def random_signs(hashes: np.ndarray, width: int) -> np.ndarray:
    """float32[len, width] of -1 and 1, which finds a matrix's range as well as Gaussians do."""
    words = np.stack([scramble(hashes, salt) for salt in range(-(-width // 64))], axis=1)
    bits = np.unpackbits(words.view(np.uint8), axis=1, count=width)
    return bits.astype(np.float32) * 2 - 1
