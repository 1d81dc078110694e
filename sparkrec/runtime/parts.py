"""Carries arrays between Spark tasks, as named parts cut into the rows of a table."""

import dataclasses
import io
import itertools
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

SCHEMA = "part string, block int, piece int, data binary"
SHARED = -1  # the block number of a part that belongs to no block
SUMMARY = "summary"  # a small shared part that the driver gets with no further Spark job
PIECE_BYTES = 1 << 17

_ARROW = pa.schema(
    {"part": pa.string(), "block": pa.int32(), "piece": pa.int32(), "data": pa.binary()}
)
_REBUILDERS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("scipy.sparse._csr", "csr_array"),
    ("pyarrow.lib", "_restore_array"),
    ("pyarrow.lib", "decimal128"),
    ("pyarrow.lib", "py_buffer"),
    ("pyarrow.lib", "type_for_alias"),
}

Piece = tuple[str, int, int, bytes]


@dataclasses.dataclass(frozen=True)
class Separate:
    """Values that go one to a row, so that each row can be read without the others."""

    values: list[Any]


def cut(part: str, block: int, value: Any) -> Iterator[Piece]:
    if isinstance(value, Separate):
        for piece, each in enumerate(value.values):
            yield part, block, piece, pickle.dumps(each, protocol=5)
        return
    data = pickle.dumps(value, protocol=5)
    for piece, start in enumerate(range(0, len(data), PIECE_BYTES)):
        yield part, block, piece, data[start : start + PIECE_BYTES]


def as_batches(pieces: Iterable[Piece]) -> Iterator[pa.RecordBatch]:
    remaining = iter(pieces)
    while rows := list(itertools.islice(remaining, 32)):
        yield pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=_ARROW)


def join(pieces: Iterable[tuple[int, Any]]) -> Any:
    """The value that these numbered pieces were cut from."""
    ordered = sorted(pieces, key=lambda piece: piece[0])
    return _DataOnly(io.BytesIO(b"".join(data for _, data in ordered))).load()


def join_all(rows: pa.Table) -> dict[str, Any]:
    """The parts in the rows of one block, by name."""
    pieces: dict[str, list[tuple[int, Any]]] = {}
    for part, piece, data in zip(rows["part"], rows["piece"], rows["data"], strict=True):
        pieces.setdefault(part.as_py(), []).append((piece.as_py(), data.as_buffer()))
    return {part: join(numbered) for part, numbered in pieces.items()}


class _DataOnly(pickle.Unpickler):
    """A resumed run reads parts back from shared storage, so they may hold only data."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _REBUILDERS:
            return super().find_class(module, name)
        if module.startswith("sparkrec.") and "." not in name:
            found = super().find_class(module, name)
            if dataclasses.is_dataclass(found) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"a stored stage may not refer to {module}.{name}")
