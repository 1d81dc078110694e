"""Writes one block of a table as a Parquet file, from inside its task."""

import uuid
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_BYTES = 32 << 20


def write_block(
    folder: Path,
    schema: pa.Schema,
    constants: dict[str, str],
    block: int,
    batches: Iterable[pa.RecordBatch],
) -> int:
    """Returns the number of rows. A task that runs twice replaces its file, whole."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid.uuid4().hex}.tmp"  # readers skip names that start with a dot
    repetitive = [name for name in schema.names if name in ("reason", "rank", "name", *constants)]
    rows, waiting = 0, schema.empty_table()
    with (
        draft.open("wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=repetitive) as writer,
    ):
        for batch in batches:
            columns = [
                *batch.columns,
                *(pa.repeat(each, len(batch)) for each in constants.values()),
            ]
            waiting = pa.concat_tables([waiting, pa.table(columns, schema=schema)])
            rows += len(batch)
            if waiting.nbytes > ROW_GROUP_BYTES:
                writer.write_table(waiting)
                waiting = schema.empty_table()
        writer.write_table(waiting)
    draft.replace(folder / f"part-{block:05}.parquet")
    return rows
