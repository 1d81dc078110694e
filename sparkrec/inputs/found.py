"""An input as it was found, under our column names."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, StructType

from sparkrec.inputs.columns import Rows, find_columns
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.settings import InputSettings

DAMAGED = "_damaged"  # the text of a row that could not be split into its columns
PLACE = "_place"  # sorts rows as they stand in the input
FILE, SPLIT = "_metadata.file_path", "_metadata.file_block_start"


@dataclass(frozen=True)
class Input:
    """`frame` has the kind's columns that are present, as found, and DAMAGED and PLACE."""

    kind: Kind
    source: str
    frame: DataFrame
    options: dict[str, Any] = field(default_factory=dict)  # how it was read
    plain_times: bool = False  # whether its first rows have only numbers and ISO 8601 for times


def from_frame(kind: Kind, frame: DataFrame, settings: InputSettings, source: str = "") -> Input:
    """A field of a struct, or of a list of structs, goes by a dotted name."""
    source = source or f"The {kind.name} DataFrame"
    fields = [each for each in frame.schema if each.name not in (DAMAGED, PLACE)]
    nested = [path for each in fields for path in _leaves(each.dataType, each.name) if path[1:]]
    own = [each.name for each in fields]
    names = own + [".".join(path) for path in nested]

    def sample() -> Rows:
        flat = _unnested(frame.limit(100), nested).limit(100)
        cells = (F.coalesce(quoted(name).cast("string"), F.lit("")) for name in names)
        holders = {path[0] for path in nested}
        return [
            ["" if name in holders else cell for name, cell in zip(names, row, strict=True)]
            for row in flat.select(*cells).collect()
        ]

    places = find_columns(kind, names, sample, settings, source)
    chosen = [path for place, path in enumerate(nested, len(own)) if place in places.values()]
    flat = _unnested(frame, chosen)
    for outer in {path[0] for path in chosen}:
        if isinstance(frame.schema[outer].dataType, ArrayType):  # a page view has no items
            damaged = F.isnotnull(DAMAGED) if DAMAGED in frame.columns else F.lit(False)
            flat = flat.where(quoted(outer).isNotNull() | damaged)
    cells = {column: quoted(names[place]) for column, place in places.items()}
    rows = renamed(flat, kind, cells, {name: quoted(name) for name in own})
    return Input(kind, source, rows, described(names, places))


def described(names: list[str], places: dict[str, int]) -> dict[str, Any]:
    return {"names": names, "columns": {column: names[place] for column, place in places.items()}}


def placed(files: DataFrame, is_all: bool = True) -> DataFrame:
    """A file's splits are numbered in order, but several files are not. Unless they
    are all of the input, their rows must sort among others'."""
    if is_all and len(files.inputFiles()) == 1:
        return files.withColumn(PLACE, place())
    return files.withColumn(PLACE, place(F.col(FILE), F.col(SPLIT)))


def place(file: Column | None = None, start: Column | None = None) -> Column:
    return F.struct(
        (F.lit("") if file is None else file).alias("file"),
        (F.lit(0) if start is None else start).cast("long").alias("start"),
        F.monotonically_increasing_id().alias("row"),
    )


def renamed(
    frame: DataFrame, kind: Kind, ours: dict[str, Column], every: dict[str, Column]
) -> DataFrame:
    """`ours` are the kind's columns, and `every` is all of them, by their names at source."""
    columns = {name: ours[name] for name in kind.columns if name in ours}
    if kind.keeps_other_columns:
        for name, cell in every.items():
            if name and name.lower() not in map(str.lower, columns):
                columns[name] = cell
    damaged = F.col(DAMAGED) if DAMAGED in frame.columns else F.lit(None).cast("string")
    order = F.col(PLACE) if PLACE in frame.columns else place()
    named = (column.alias(name) for name, column in columns.items())
    return frame.select(*named, damaged.alias(DAMAGED), order.alias(PLACE))


def compiled_apart(frame: DataFrame) -> DataFrame:
    """Spark makes one method of all the steps in a row, and the JVM will not compile a long one.
    This ends the method here, and neither moves a row nor merges a partition."""
    return frame.coalesce(2**31 - 1)


def unless_marker(text: Column, markers: Collection[str]) -> Column:
    """Null for the likes of NULL and \\N."""
    kept = ~is_among(F.trim(text), markers)
    if not any(marker[:1].isdigit() for marker in markers):  # so most cells need no search
        kept = text.between("0", "9~") | kept
    return F.when(kept, text)


def is_among(text: Column, values: Collection[str]) -> Column:
    """As one literal, since `isin` makes several calls to the JVM for each value."""
    listed = F.split(F.lit("\0".join(sorted(values))), "\0")
    return F.array_contains(listed, text) if values else F.lit(False)


def quoted(name: str) -> Column:
    return F.col(backquoted(name))


def backquoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _leaves(kind: DataType, *path: str) -> Iterator[tuple[str, ...]]:
    inner = kind.elementType if isinstance(kind, ArrayType) else kind
    if not isinstance(inner, StructType):
        yield path
        return
    for each in inner:
        yield from _leaves(each.dataType, *path, each.name)


def _unnested(frame: DataFrame, paths: list[tuple[str, ...]]) -> DataFrame:
    """With a column for each path. A list on the way gives a row for each of its elements."""
    for path in paths:
        for depth in range(1, len(path)):
            outer, inner = ".".join(path[:depth]), ".".join(path[: depth + 1])
            if isinstance(frame.schema[outer].dataType, ArrayType):
                frame = frame.withColumn(outer, F.explode_outer(quoted(outer)))
            if inner not in frame.columns:
                frame = frame.withColumn(inner, quoted(outer)[path[depth]])
    return frame
