"""Writes a model's tables and manifest into a run, and makes it the published one."""

from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from sparkrec import __version__
from sparkrec.inputs.cleaning import REJECTED_SCHEMA
from sparkrec.light_ngsr.history import MODEL_FOLDER
from sparkrec.light_ngsr.model import LightNGSRModel
from sparkrec.light_ngsr.saved import KIND
from sparkrec.runs.folder import Run
from sparkrec.runtime.progress import Progress

FORMAT_VERSION = 1


def publish(
    model: LightNGSRModel, run: Run, progress: Progress, started: datetime, job: dict[str, Any]
) -> dict[str, Any]:
    """`job` goes into the manifest, which is returned."""
    history = model.history
    pairs = history.frame("pairs")
    rejected = [table.rejected for table in history.tables.values() if table.rejected is not None]
    lists = model.recommend(history.frame("users"))
    with progress.stage("make lists"):
        list_metrics = _write_lists(run, lists, model.settings.lists.size)
    with progress.stage("write tables"):
        rows = {"recommendations": list_metrics.pop("rows")}
        frames = {
            "item_embeddings": model.item_embeddings(),
            "user_embeddings": model.user_embeddings(),
            "similar_items": model.similar_items(),
            "predictions": model.predict(pairs)
            if pairs is not None
            else model.schema("predictions"),
            "rejected": reduce(DataFrame.union, rejected) if rejected else REJECTED_SCHEMA,
        }
        counts = [partial(_write, run, name, frame)() for name, frame in frames.items()]
        rows |= zip(frames, counts, strict=True)
        model.save((run.folder / MODEL_FOLDER).uri)
    newest = history.tables["ratings"].facts["newest"]
    manifest = {
        "format_version": FORMAT_VERSION,
        "sparkrec_version": __version__,
        "run_id": run.id,
        "model": KIND,
        "status": "published",
        **job,
        "as_of": (started if newest is None else datetime.fromtimestamp(newest, UTC)).isoformat(),
        "started_at": started.isoformat(),
        "inputs": {name: table.report for name, table in history.tables.items() if table.report},
        "rows": rows,
        "metrics": model.metrics | {"lists": list_metrics},
        "seconds": progress.seconds,
        "settings": model.settings.model_dump(mode="json"),
    }
    run.publish(manifest)
    return manifest


def _write_lists(run: Run, lists: DataFrame, size: int) -> dict[str, int]:
    seen, rank = Observation(), F.col("rank")
    measures = (
        F.count("*").alias("rows"),
        F.count_if(rank == 1).alias("users"),
        F.count_if(rank == size).alias("full"),
    )
    run.write("recommendations", lists.observe(seen, *measures))
    return dict(seen.get)


def _write(run: Run, name: str, table: DataFrame | str) -> int:
    """A schema stands for an empty table. Returns the number of rows."""
    if isinstance(table, str):
        run.write_empty(name, table)
        return 0
    seen = Observation()
    run.write(name, table.observe(seen, F.count("*").alias("rows")))
    return seen.get["rows"]
