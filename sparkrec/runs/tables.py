"""Writes a run's tables."""

import io
from functools import partial
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from sparkrec.blocks.layout import LazyTable
from sparkrec.runs.block_files import write_block
from sparkrec.runs.folder import Run
from sparkrec.runtime.storage import SparkPlace


def write_table(run: Run[SparkPlace], name: str, table: LazyTable | DataFrame | str) -> int:
    """Add `run_id` and write a table; a schema stands for an empty one. Returns its rows."""
    folder = run.folder / name
    folder.delete()
    if isinstance(table, str):
        content = io.BytesIO()
        pq.write_table(_with_run_id(table).empty_table(), content)
        (folder / "part-00000.parquet").write_bytes(content.getvalue())
        return 0
    # PyArrow writes several times as fast as Spark, but lacks Hadoop's other filesystems.
    if isinstance(table, LazyTable) and folder.local_path:
        schema = _with_run_id(table.schema)
        return sum(table.consume(partial(write_block, folder.local_path, schema, run.id)))
    frame, seen = table.frame() if isinstance(table, LazyTable) else table, Observation()
    counted = frame.observe(seen, F.count("*").alias("rows"))
    folder.write_table(counted.withColumn("run_id", F.lit(run.id)))
    return seen.get["rows"]


def _with_run_id(schema: str) -> pa.Schema:
    return to_arrow_schema(cast(StructType, StructType.fromDDL(f"{schema}, run_id string")))
