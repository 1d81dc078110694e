"""Tells what a file or folder holds, and refuses what would be misread."""

import re
from contextlib import suppress

from py4j.protocol import Py4JJavaError

from sparkrec.runtime.errors import InputError
from sparkrec.runtime.storage import SparkPlace

PARQUET, JSON, DELIMITED = "parquet", "json", "delimited"
_AS_CSV = "Export it as CSV or Parquet."
_AS_LINES = "Save it as JSON Lines, an object a line."
# By how a file starts.
_FOREIGN = {
    rb"PK\x03\x04": f"a zip archive or an Excel workbook. {_AS_CSV}",
    rb"\xd0\xcf\x11\xe0": f"an Excel workbook. {_AS_CSV}",
    rb"\x1f\x8b|BZh\d1AY|\x28\xb5\x2f\xfd": "compressed. End its name in .gz, .bz2 or .zst",
    rb"\xfd7zXZ|7z\xbc\xaf|.{257}ustar": "an archive that Spark cannot open. Unpack it.",
    rb"ORC[\x00-\x1f]|Obj\x01": "ORC or Avro. Register it as a table, and give table:DB.NAME",
    rb"SQLite format 3|ARROW1": f"a database or an Arrow file. {_AS_CSV}",
    rb"(?i:\s*<(\?xml|!doctype|html))": f"XML or a web page. {_AS_CSV}",
    rb"\s*(\[\s*[{\[]|\{\s*\n)": f"one JSON document. {_AS_LINES}",
    rb"\s*\{\s*u?'": f"not JSON: its quotes are single, as Python prints them. {_AS_LINES}",
}
_TABLE_FOLDERS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}


def format_of(start: bytes, source: str) -> str:
    start = start.removeprefix(b"\xef\xbb\xbf")
    for signature, what in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{source} is {what}")
    if start.startswith(b"PAR1"):
        return PARQUET
    return JSON if re.match(rb'\s*\{\s*"', start) else DELIMITED


def check_no_table(file: SparkPlace, source: str) -> None:
    """The Parquet files of a Delta, Hudi or Iceberg table still hold the rows that it deleted."""
    steps = file.uri.split("/")
    for depth in range(len(steps) - 1, 1, -1):
        folder = SparkPlace(file.spark, "/".join(steps[:depth]) + "/")
        with suppress(Py4JJavaError):  # the job may have no right to look above its input
            found = [what for name, what in _TABLE_FOLDERS.items() if (folder / name).exists()]
            listed = (folder / "metadata").names() if steps[depth] in ("data", "metadata") else []
            found += ["an Iceberg"] * any(name.endswith(".metadata.json") for name in listed)
            if found:
                raise InputError(
                    f"{source} is {found[0]} table, or part of one, and its bare files hold "
                    "deleted rows too.\nRegister it in Spark's catalog, and give table:DB.NAME"
                )
