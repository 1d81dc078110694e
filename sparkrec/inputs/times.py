"""Reads a column of times, however they are spelled. A time with no zone is in UTC."""

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DateType, StringType, TimestampNTZType, TimestampType

from sparkrec.runtime.errors import InputError

_CLOCK = "[ H:mm[:ss]]"
_CLOCKS = (_CLOCK, " h:mm[:ss] a")
_DATES = (
    "d/M/yyyy", "M/d/yyyy", "d/M/yy", "M/d/yy", "d.M.yyyy", "d.M.yy", "d-M-yyyy", "M-d-yyyy",
    "yyyy/M/d", "yyyy.M.d", "d MMM yyyy", "d MMMM yyyy", "d-MMM-yyyy", "d-MMM-yy",
    "MMM d, yyyy", "MMMM d, yyyy",
)  # fmt: skip
_NUMBER = r"^-?\d+([.,]\d*)?$"
_ISO = r"^\d{4}-\d"
SAMPLE_ROWS = 20_000


def parse_times(frame: DataFrame, name: str, pattern: str | None, source: str, key: str) -> Column:
    """Null where a value cannot be read. `key` is the setting that holds `pattern`."""
    column, kind = F.col(name), frame.schema[name].dataType
    if isinstance(kind, TimestampType):
        return column
    if isinstance(kind, DateType | TimestampNTZType):
        return _from_utc(column.cast("timestamp_ntz"))
    text = F.trim(column.cast("string"))
    if pattern:
        try:
            frame.sparkSession.range(1).select(_with_pattern(F.lit(""), pattern)).collect()
        except PySparkException:
            raise InputError(
                f"{key} is {pattern}, which is no Spark datetime pattern. "
                "One looks like dd/MM/yyyy'T'HH:mm:ss"
            ) from None
        return _with_pattern(text, pattern)
    if not isinstance(kind, StringType):
        return _from_number(column.cast("double"))
    zoned = text.rlike(r":\d\d(\.\d+)? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$")
    plain = (
        F.when(text.rlike(_NUMBER), _from_number(F.translate(text, ",", ".").try_cast("double")))
        .when(zoned, text.try_cast("timestamp"))
        .when(text.rlike(_ISO), _from_utc(text.try_cast("timestamp_ntz")))
    )
    spelled = frame.select(text.alias("text"), plain.alias("time"))
    others = spelled.where(F.col("time").isNull() & (F.col("text") != "")).select("text")
    return F.coalesce(plain, _in_local_spelling(text, others, source, key))


def _from_number(number: Column) -> Column:
    """Unix seconds, milliseconds, microseconds or nanoseconds, by size; or 20260131[235959]."""
    size = F.abs(number)
    per_second = F.when(size < 1e11, 1).when(size < 1e14, 1e3).when(size < 1e17, 1e6).otherwise(1e9)
    unix = F.timestamp_micros((number / per_second * 1e6).try_cast("long"))
    digits = number.try_cast("long").cast("string")
    day = F.when(number.between(19_000_101, 21_001_231), _with_pattern(digits, "yyyyMMdd"))
    moment = F.when(number.between(1.9e13, 2.11e13), _with_pattern(digits, "yyyyMMddHHmmss"))
    return F.coalesce(day, moment, unix)


def _in_local_spelling(text: Column, others: DataFrame, source: str, key: str) -> Column:
    """The date pattern that reads the most of `others`, provided that no other reads as many."""
    sample = others.distinct().orderBy(F.xxhash64("text")).limit(SAMPLE_ROWS).localCheckpoint()
    first = sample.head()
    if first is None:
        return F.lit(None)
    readings = [_with_date(F.col("text"), date) for date in _DATES]
    results = sample.agg(
        *(F.struct(F.count(time), F.bit_xor(F.xxhash64("text", time))) for time in readings)
    ).head(1)[0]
    most = max(count for count, _ in results)
    best = {
        digest: date for date, (count, digest) in zip(_DATES, results, strict=True) if count == most
    }
    if most == 0:
        return F.lit(None)
    if len(best) > 1:
        one, other = list(best.values())[:2]
        raise InputError(
            f"{source} has dates such as {first.text}, which could be {one} or {other}.\n"
            f"Say which with --set '{key}={one}{_CLOCK}'"
        )
    return _with_date(text, *best.values())


def _with_date(text: Column, date: str) -> Column:
    return F.coalesce(*(_with_pattern(text, date + clock) for clock in _CLOCKS))


def _with_pattern(text: Column, pattern: str) -> Column:
    if any(letter in pattern for letter in "XxZzVO"):
        return F.try_to_timestamp(text, F.lit(pattern))
    return F.try_to_timestamp(F.concat(text, F.lit(" Z")), F.lit(f"{pattern} X"))


def _from_utc(wall_clock: Column) -> Column:
    """Whatever the session's time zone."""
    epoch = F.lit("1970-01-01").cast("timestamp_ntz")
    return F.timestamp_micros(F.timestamp_diff("MICROSECOND", epoch, wall_clock))
