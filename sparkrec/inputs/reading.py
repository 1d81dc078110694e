"""Opens an input, wherever and however it is stored, as a DataFrame with our column names."""

import re
from dataclasses import dataclass, field
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkrec.inputs import delimited
from sparkrec.inputs.columns import find_columns, unnamed_columns
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.settings import InputSettings
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.storage import Location, literal_glob, without_credentials

DAMAGED = "_damaged"  # the text of a row that could not be split into its columns
PLACE = "_place"  # sorts rows as they stand in the input
FILES_SAMPLED = 50


@dataclass(frozen=True)
class Input:
    """`frame` has the kind's columns that are present, as found, and DAMAGED and PLACE."""

    kind: Kind
    source: str
    frame: DataFrame
    options: dict[str, Any] = field(default_factory=dict)


def from_frame(kind: Kind, frame: DataFrame, settings: InputSettings, source: str = "") -> Input:
    source = source or f"The {kind.name} DataFrame"
    names = [name for name in frame.columns if name not in (DAMAGED, PLACE)]
    places = find_columns(kind, names, settings, source)
    return Input(kind, source, _renamed(frame, kind, names, places))


def read_input(spark: SparkSession, kind: Kind, path: str, settings: InputSettings) -> Input:
    """`path` is a file, a folder, a glob or `table:DB.NAME`."""
    source = f"--{kind.name} {without_credentials(path)}"
    try:
        if path.startswith("table:"):
            return from_frame(kind, spark.read.table(path.removeprefix("table:")), settings, source)
        return _read_files(spark, kind, path, settings, source)
    except (PySparkException, Py4JJavaError) as error:
        if "PATH_NOT_FOUND" in str(error) or "TABLE_OR_VIEW_NOT_FOUND" in str(error):
            raise InputError(f"{source} does not exist.") from None
        raise InputError(f"{source} cannot be read: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    java = getattr(error, "java_exception", None)
    return without_credentials((java.toString() if java else str(error)).strip().splitlines()[0])


def _read_files(
    spark: SparkSession, kind: Kind, path: str, settings: InputSettings, source: str
) -> Input:
    glob = literal_glob(path) if Location(spark, path).exists() else path
    listing = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(glob)
    files = [Location.from_url(spark, url) for url in sorted(listing.inputFiles())]
    sampled = files[:: len(files) // FILES_SAMPLED + 1]
    starts = [
        start for file in sampled if (start := file.read_start(delimited.SAMPLE_BYTES)).strip()
    ]
    if not starts:
        return _empty(spark, kind, source)
    if starts[0].startswith(b"PAR1"):
        frame = spark.read.option("mergeSchema", len(files) > 1).parquet(glob)
        found = from_frame(kind, _placed(frame), settings, source)
        return Input(kind, source, found.frame, {"format": "parquet"})
    texts = [_whole_lines(start, kind, settings, source) for start in starts]
    if re.match(r'\s*\{\s*"', texts[0]):
        frame = spark.read.json(glob, columnNameOfCorruptRecord=DAMAGED)
        found = from_frame(kind, _placed(frame), settings, source)
        return Input(kind, source, found.frame, {"format": "json"})
    layouts = [each for text in texts if (each := delimited.find_layout(text, kind, settings))]
    if not layouts:
        return _empty(spark, kind, source)
    return _read_delimited(spark, kind, glob, layouts, settings, source)


def _whole_lines(start: bytes, kind: Kind, settings: InputSettings, source: str) -> str:
    text = delimited.decode(start, kind, settings, source)
    return text if len(start) < delimited.SAMPLE_BYTES else re.sub(r"[\r\n][^\r\n]*\Z", "", text)


def _read_delimited(
    spark: SparkSession,
    kind: Kind,
    glob: str,
    layouts: list[delimited.Layout],
    settings: InputSettings,
    source: str,
) -> Input:
    layout = layouts[0]
    if len({(each.separator, each.width, str(each.header).lower()) for each in layouts}) > 1:
        raise InputError(
            f"The files of {source} differ in their header, separator or number of columns. "
            "Name a folder or glob whose files are alike."
        )
    if layout.header:
        names, places = layout.header, find_columns(kind, layout.header, settings, source)
    else:
        names = [f"column_{place + 1}" for place in range(layout.width)]
        places = unnamed_columns(kind, layout.width, layout.ends_in_a_grade, settings, source)

    cells = [f"_{place}" for place in range(layout.width)]
    frame = _split(spark, glob, cells, layouts, kind, settings)
    not_data = [row for each in layouts for row in (*each.titles, each.header or [], [])]
    texts = {"\x1f".join(cell for cell in row[: layout.width] if cell) for row in not_data}
    frame = frame.where(~F.concat_ws("\x1f", *cells).isin(sorted(texts)))
    # A row that only stops early is judged by the cells that it has.
    overlong = F.when(F.col(cells[-1]).isNotNull(), F.col(DAMAGED)).alias(DAMAGED)
    frame = _renamed(frame.select(*cells, overlong, PLACE), kind, names, places)
    if kind.keeps_other_columns:
        frame = _with_inferred_types(frame, kind)
    options = {"format": "delimited", "separator": layout.separator, "header": layout.header}
    return Input(
        kind,
        source,
        frame,
        options | {"multiline": layout.multiline, "encoding": settings.encoding},
    )


def _split(
    spark: SparkSession,
    glob: str,
    cells: list[str],
    layouts: list[delimited.Layout],
    kind: Kind,
    settings: InputSettings,
) -> DataFrame:
    """Every row of the files, headers too, as text cells. Empty cells are null."""
    separator = layouts[0].separator
    schema = ", ".join(f"{name} string" for name in [*cells, DAMAGED])
    options = {
        "sep": separator,
        "escape": '"',
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
        "columnNameOfCorruptRecord": DAMAGED,
    }
    # Files that may break a line inside a field cannot be split between tasks.
    whole = kind.keeps_other_columns or any(each.multiline for each in layouts)
    reader = spark.read.options(
        encoding=settings.encoding, multiLine=whole or settings.encoding == "utf-16"
    )
    if separator != delimited.SPACES:
        return _placed(reader.options(**options).csv(glob, schema))
    lines = _placed(reader.options(sep="\0", quote="").csv(glob, "line string"))
    evened = F.trim(F.regexp_replace("line", r"[ \t]+", delimited.SPACES))
    row = F.explode(F.array(F.from_csv(evened, schema, options)))  # a generator parses only once
    return lines.select(row.alias("row"), PLACE).select("row.*", PLACE)


def _placed(files: DataFrame) -> DataFrame:
    """A file's splits are numbered in order, but several files are not."""
    if len(files.inputFiles()) == 1:
        return files.withColumn(PLACE, _place(F.lit(""), F.lit(0)))
    return files.withColumn(
        PLACE, _place(F.col("_metadata.file_path"), F.col("_metadata.file_block_start"))
    )


def _place(file: Column, start: Column) -> Column:
    row = F.monotonically_increasing_id()
    return F.struct(file.alias("file"), start.cast("long").alias("start"), row.alias("row"))


def _renamed(frame: DataFrame, kind: Kind, names: list[str], places: dict[str, int]) -> DataFrame:
    """`names` are what the frame's columns, other than DAMAGED and PLACE, are called at source."""
    cells = [quoted(name) for name in frame.columns if name not in (DAMAGED, PLACE)]
    columns = {column: cells[places[column]] for column in kind.columns if column in places}
    if kind.keeps_other_columns:
        for name, cell in zip(names, cells, strict=True):
            if name and name.lower() not in map(str.lower, columns):
                columns[name] = cell
    damaged = F.col(DAMAGED) if DAMAGED in frame.columns else F.lit(None).cast("string")
    place = F.col(PLACE) if PLACE in frame.columns else _place(F.lit(""), F.lit(0))
    named = (column.alias(name) for name, column in columns.items())
    return frame.select(*named, damaged.alias(DAMAGED), place.alias(PLACE))


def _with_inferred_types(frame: DataFrame, kind: Kind) -> DataFrame:
    """So that rules can say `price < 10 AND in_stock`. A column keeps any value that it has."""
    others = [name for name in frame.columns if name not in (*kind.columns, DAMAGED, PLACE)]
    types = ("bigint", "double", "boolean")
    checks = [
        F.every(quoted(name).isNull() | _as(quoted(name), to).isNotNull())
        for name in others
        for to in types
    ]
    fits = iter(frame.agg(*checks).head(1)[0] if checks else [])
    fitting = {name: [to for to in types if next(fits)] for name in others}
    return frame.withColumns({name: _as(quoted(name), to[0]) for name, to in fitting.items() if to})


def _as(text: Column, to: str) -> Column:
    """Null unless `text` plainly is such a value: 007 is a code, and F need not mean false."""
    if to == "boolean":
        return F.when(text.rlike("(?i)^(true|false|yes|no)$"), text.try_cast(to))
    return F.when(
        ~text.rlike(r"^0\d|[dDfF]$|,\d{3}$"), F.replace(text, F.lit(","), F.lit(".")).try_cast(to)
    )


def quoted(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def _empty(spark: SparkSession, kind: Kind, source: str) -> Input:
    if not kind.may_be_empty:
        raise InputError(f"{source} is empty.")
    frame = spark.range(0).select(*(F.lit("").alias(name) for name in kind.required))
    return Input(
        kind,
        source,
        _renamed(
            frame, kind, frame.columns, {name: place for place, name in enumerate(kind.required)}
        ),
    )
