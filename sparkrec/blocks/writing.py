"""Writes a table as Parquet, in whichever way is quickest for where it goes."""

import io
from dataclasses import dataclass

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from sparkrec.blocks.layout import LazyTable, arrow_schema
from sparkrec.runtime.storage import SparkPlace


@dataclass(frozen=True)
class SavedTable:
    folder: SparkPlace
    schema: str


Table = LazyTable | SavedTable | DataFrame


def as_frame(table: Table) -> DataFrame:
    if isinstance(table, SavedTable):
        return table.folder.read_table(table.schema)
    return table.frame() if isinstance(table, LazyTable) else table


def write_table(folder: SparkPlace, table: Table | str, **constants: str) -> int:
    """With a column for each of `constants`. A schema stands for an empty table. Returns the
    number of rows that had to be made."""
    folder.delete()
    if isinstance(table, str):
        content = io.BytesIO()
        pq.write_table(arrow_schema(table, constants).empty_table(), content)
        (folder / "part-00000.parquet").write_bytes(content.getvalue())
        return 0
    # PyArrow writes several times as fast as Spark, but lacks Hadoop's other filesystems.
    if isinstance(table, LazyTable) and folder.local_path:
        return table.write_locally(folder.local_path, constants)
    if isinstance(table, SavedTable) and not constants:
        table.folder.copy_to(folder)
        return 0
    seen = Observation()
    counted = as_frame(table).observe(seen, F.count("*").alias("rows"))
    folder.write_table(counted.withColumns({n: F.lit(each) for n, each in constants.items()}))
    return seen.get["rows"]
