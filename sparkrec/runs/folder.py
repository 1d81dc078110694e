"""A run's folder. Nothing in it counts until LATEST names it."""

import hashlib
import io
import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from sparkrec.graph.programs import Served
from sparkrec.runs.block_files import write_block
from sparkrec.runtime.stages import SCRATCH
from sparkrec.runtime.storage import Location

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Run:
    output: Location
    id: str

    @staticmethod
    def at(output: Location, wanted_id: str | None, now: datetime) -> "Run":
        if wanted_id is None:
            return Run(output, f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}")
        return Run(output, _as_folder_name(wanted_id))

    @property
    def folder(self) -> Location:
        return self.output / "runs" / self.id

    def manifest(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        file = self.folder / MANIFEST
        return file.read_json() if file.exists() else None

    def write(self, name: str, table: Served | DataFrame | str) -> int:
        """Add `run_id` and write a table; a schema stands for an empty one. Returns its rows."""
        folder = self.folder / name
        folder.delete()
        if isinstance(table, str):
            content = io.BytesIO()
            pq.write_table(_with_run_id(table).empty_table(), content)
            (folder / "part-00000.parquet").write_bytes(content.getvalue())
            return 0
        # PyArrow writes several times as fast as Spark, but lacks Hadoop's other filesystems.
        if isinstance(table, Served) and folder.local_path:
            schema = _with_run_id(table.schema)
            return sum(table.consume(partial(write_block, folder.local_path, schema, self.id)))
        frame, seen = table.frame() if isinstance(table, Served) else table, Observation()
        counted = frame.observe(seen, F.count("*").alias("rows"))
        folder.write_table(counted.withColumn("run_id", F.lit(self.id)))
        return seen.get["rows"]

    def publish(self, manifest: dict[str, Any]) -> None:
        (self.folder / MANIFEST).write_json(manifest)
        self.commit()

    def commit(self) -> None:
        """The scratch folder goes last, so a finished run that still has one was cut off here."""
        (self.output / "LATEST").replace(f"{self.id}\n".encode())
        (self.folder / SCRATCH).delete()

    def is_committed(self) -> bool:
        return not (self.folder / SCRATCH).exists()


def _with_run_id(schema: str) -> pa.Schema:
    return to_arrow_schema(cast(StructType, StructType.fromDDL(f"{schema}, run_id string")))


def _as_folder_name(run_id: str) -> str:
    """Schedulers' ids hold `:` and `+`, which HDFS and URLs refuse. A hash keeps them apart."""
    safe = re.sub(r"[^A-Za-z0-9._-]", "-", run_id).lstrip("._-")[:100]
    if safe and safe == run_id:
        return safe
    return f"{safe or 'run'}-{hashlib.sha256(run_id.encode()).hexdigest()[:8]}"
