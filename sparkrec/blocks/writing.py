"""Writes a table as Parquet, in whichever way is quickest for where it goes."""

import io

import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from sparkrec.blocks.layout import LazyTable, arrow_schema
from sparkrec.runtime.storage import SparkPlace

Table = LazyTable | DataFrame | str  # a schema stands for an empty one


def write_table(folder: SparkPlace, table: Table, **constants: str) -> int:
    """With a column for each of `constants`. Returns the number of rows."""
    folder.delete()
    if isinstance(table, str):
        content = io.BytesIO()
        pq.write_table(arrow_schema(table, constants).empty_table(), content)
        (folder / "part-00000.parquet").write_bytes(content.getvalue())
        return 0
    # PyArrow writes several times as fast as Spark, but lacks Hadoop's other filesystems.
    if isinstance(table, LazyTable) and folder.local_path:
        return table.write_locally(folder.local_path, constants)
    frame, seen = table.frame() if isinstance(table, LazyTable) else table, Observation()
    counted = frame.observe(seen, F.count("*").alias("rows"))
    folder.write_table(counted.withColumns({n: F.lit(each) for n, each in constants.items()}))
    return seen.get["rows"]
