"""Has Spark read delimited text, once its dialect is known."""

import re
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkrec.inputs import delimited
from sparkrec.inputs.columns import find_columns, unnamed_columns
from sparkrec.inputs.found import DAMAGED, PLACE, Input, placed, quoted, renamed
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.settings import InputSettings
from sparkrec.runtime.errors import InputError

UNCLOSED_QUOTE = "a quote is never closed"


def read_delimited(
    spark: SparkSession,
    kind: Kind,
    globs: list[str],
    dialects: list[delimited.Dialect],
    settings: InputSettings,
    source: str,
) -> Input:
    dialect = dialects[0]
    if len({(each.separator, each.width, str(each.header).lower()) for each in dialects}) > 1:
        raise InputError(
            f"The files of {source} differ in their header, separator or number of columns. "
            "Name a folder or glob whose files are alike."
        )
    if dialect.header:
        names, places = dialect.header, find_columns(kind, dialect.header, settings, source)
    else:
        names = [f"column_{place + 1}" for place in range(dialect.width)]
        places = unnamed_columns(kind, dialect.width, dialect.grades, settings, source)

    cells = [f"_{place}" for place in range(dialect.width)]
    frame = _split(spark, globs, cells, dialects, settings)
    not_data = [row for each in dialects for row in (*each.titles, each.header or [], [])]
    texts = {"\x1f".join(cell for cell in row[: dialect.width] if cell) for row in not_data}
    frame = frame.where(~F.concat_ws("\x1f", *cells).isin(sorted(texts)))
    # A row that only stops early is judged by the cells that it has.
    overlong = F.when(F.col(cells[-1]).isNotNull(), F.col(DAMAGED)).alias(DAMAGED)
    frame = renamed(frame.select(*cells, overlong, PLACE), kind, names, places)
    if kind.keeps_other_columns:
        frame = _with_inferred_types(frame, kind)
    options = {"format": "delimited", "separator": dialect.separator, "header": dialect.header}
    return Input(
        kind,
        source,
        frame,
        options | {"multiline": dialect.multiline, "encoding": settings.encoding},
    )


def _split(
    spark: SparkSession,
    globs: list[str],
    cells: list[str],
    dialects: list[delimited.Dialect],
    settings: InputSettings,
) -> DataFrame:
    """Every row of the files, headers too, as text cells. Empty cells are null."""
    separator = dialects[0].separator
    schema = ", ".join(f"{name} string" for name in [*cells, DAMAGED])
    options = {
        "sep": separator,
        "escape": '"',
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
        "columnNameOfCorruptRecord": DAMAGED,
    }
    multiline = any(each.multiline for each in dialects)  # such files are not split between tasks
    reader = spark.read.options(
        encoding=settings.encoding,
        multiLine=multiline or settings.encoding == "utf-16",
        recursiveFileLookup=True,
    )
    if multiline and separator != delimited.SPACES:
        rows = reader.options(**options, unescapedQuoteHandling="RAISE_ERROR").csv(globs, schema)
        swallowed = reduce(or_, (_runs_to_the_end(name, separator, len(cells)) for name in cells))
        complaint = F.concat(
            F.lit(f"{UNCLOSED_QUOTE}, in the row of "), F.left(cells[0], F.lit(60))
        )
        return placed(rows).where(F.when(swallowed, F.raise_error(complaint)).otherwise(True))
    if separator != delimited.SPACES:
        return placed(reader.options(**options).csv(globs, schema))
    lines = placed(reader.options(sep="\0", quote="").csv(globs, "line string"))
    evened = F.trim(F.regexp_replace("line", r"[ \t]+", delimited.SPACES))
    row = F.explode(F.array(F.from_csv(evened, schema, options)))  # a generator parses only once
    return lines.select(row.alias("row"), PLACE).select("row.*", PLACE)


def _runs_to_the_end(cell: str, separator: str, width: int) -> Column:
    """Whether a cell is really the rest of the file: whole lines, each with a row's separators."""
    lines, cells = (F.size(F.split(cell, re.escape(mark))) for mark in ("\n", separator))
    return F.col(cell).endswith("\n") & (lines > 2) & (cells > (lines - 2) * (width - 1))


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
