"""Opens an input, wherever and however it is stored, as a DataFrame with our column names."""

import re
from dataclasses import replace
from datetime import timedelta

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from sparkrec.inputs import delimited
from sparkrec.inputs.found import DAMAGED, Input, from_frame, placed, renamed
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.settings import InputSettings
from sparkrec.inputs.text_files import read_delimited
from sparkrec.inputs.window import DAY, Window, partition_day
from sparkrec.runtime.credentials import without_credentials
from sparkrec.runtime.errors import InputError, blame
from sparkrec.runtime.storage import SparkPlace, literal_glob

FILES_SAMPLED = 50


def read_input(
    spark: SparkSession,
    kind: Kind,
    path: str,
    settings: InputSettings,
    window: Window | None = None,
    option: str = "",
) -> Input:
    """`path` is a file, a folder, a glob or `table:DB.NAME`."""
    source = f"--{option or kind.name} {without_credentials(path)}"
    try:
        if path.startswith("table:"):
            return from_frame(kind, spark.read.table(path.removeprefix("table:")), settings, source)
        glob = literal_glob(path) if SparkPlace(spark, path).exists() else path
        listing = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(glob)
        files = [SparkPlace.from_url(spark, url) for url in sorted(listing.inputFiles())]
        if window and kind.is_log and any(partition_day(file.uri) for file in files):
            return _read_partitions(spark, kind, files, settings, source, window)
        return _read_files(spark, kind, [glob], files, settings, source)
    except (PySparkException, Py4JJavaError) as error:
        if "PATH_NOT_FOUND" in str(error) or "TABLE_OR_VIEW_NOT_FOUND" in str(error):
            raise InputError(f"{source} does not exist.") from None
        raise blame(error, f"{source} cannot be read") from None


def _read_partitions(
    spark: SparkSession,
    kind: Kind,
    files: list[SparkPlace],
    settings: InputSettings,
    source: str,
    window: Window,
) -> Input:
    """A partition's day may be a local one, so rows with times of their own get a day's margin."""
    for margin in (DAY, timedelta(0)):
        days = (partition_day(file.uri) for file in files)
        files = [
            f for f, day in zip(files, days, strict=True) if not day or window.overlaps(day, margin)
        ]
        if not files:
            raise InputError(f"{source} has no partition {window}.")
        globs = [literal_glob(file.uri) for file in files]
        found = _read_files(spark, kind, globs, files, settings, source)
        if "timestamp" in found.frame.columns:
            break
    return replace(found, options=found.options | {"files_in_window": len(files)})


def _read_files(
    spark: SparkSession,
    kind: Kind,
    globs: list[str],
    files: list[SparkPlace],
    settings: InputSettings,
    source: str,
) -> Input:
    sampled = files[:: len(files) // FILES_SAMPLED + 1]
    starts = [
        start for file in sampled if (start := file.read_start(delimited.SAMPLE_BYTES)).strip()
    ]
    if not files and not kind.may_be_empty:
        raise InputError(f"{source} is empty, but for any names that start with _ or a dot.")
    if not starts:
        return _empty(spark, kind, source)
    # Spark looks either into all folders or into those named column=value, adding their columns.
    partitioned = all("=" in file.uri.rsplit("/", 2)[-2] for file in files)
    reader = spark.read.option("recursiveFileLookup", not partitioned)
    if partitioned and len(globs) == len(files) and len(globs) > 1:
        reader = reader.option("basePath", re.sub(r"(/[^/]*=[^/]*)+/[^/]*$", "", files[0].uri))
    if starts[0].startswith(b"PAR1"):
        frame = reader.option("mergeSchema", len(files) > 1).parquet(*globs)
        return replace(
            from_frame(kind, placed(frame), settings, source), options={"format": "parquet"}
        )
    texts = [_whole_lines(start, kind, settings, source) for start in starts]
    if re.match(r"\s*(\[\s*\{|\{\s*\n)", texts[0]):
        raise InputError(f"{source} is one JSON document. Save it as JSON Lines, an object a line.")
    if re.match(r'\s*\{\s*"', texts[0]):
        frame = reader.json(globs, columnNameOfCorruptRecord=DAMAGED)
        ids = from_frame(kind, frame, settings, source).frame.select(kind.ids)
        if "double" in dict(ids.dtypes).values():  # in which long ids would merge
            frame = reader.json(globs, columnNameOfCorruptRecord=DAMAGED, primitivesAsString=True)
        return replace(
            from_frame(kind, placed(frame), settings, source), options={"format": "json"}
        )
    dialects = [each for text in texts if (each := delimited.find_dialect(text, kind, settings))]
    if not dialects:
        return _empty(spark, kind, source)
    return read_delimited(spark, kind, globs, dialects, settings, source)


def _whole_lines(start: bytes, kind: Kind, settings: InputSettings, source: str) -> str:
    text = delimited.decode(start, kind, settings, source)
    return text if len(start) < delimited.SAMPLE_BYTES else re.sub(r"[\r\n][^\r\n]*\Z", "", text)


def _empty(spark: SparkSession, kind: Kind, source: str) -> Input:
    if not kind.may_be_empty:
        raise InputError(f"{source} is empty.")
    frame = spark.range(0).select(*(F.lit("").alias(name) for name in kind.required))
    return Input(
        kind,
        source,
        renamed(
            frame, kind, frame.columns, {name: place for place, name in enumerate(kind.required)}
        ),
    )
