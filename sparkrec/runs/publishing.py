"""Writes a model's tables and manifest into a run, and makes it the published one."""

from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame

from sparkrec import __version__
from sparkrec.graph.programs import Served
from sparkrec.inputs.cleaning import REJECTED_SCHEMA
from sparkrec.light_ngsr.history import MODEL_FOLDER
from sparkrec.light_ngsr.model import LightNGSRModel
from sparkrec.light_ngsr.saved import KIND
from sparkrec.runs.folder import Run
from sparkrec.runtime.progress import Progress
from sparkrec.runtime.session import side_by_side

FORMAT_VERSION = 1


def publish(
    model: LightNGSRModel, run: Run, progress: Progress, started: datetime, job: dict[str, Any]
) -> dict[str, Any]:
    """`job` goes into the manifest, which is returned."""
    history = model.history
    pairs = history.frame("pairs")
    rejected = [table.rejected for table in history.tables.values() if table.rejected is not None]
    model.propagate()
    with progress.stage("make lists"):
        tables: dict[str, Served | DataFrame | str] = {
            "recommendations": model.table("recommendations", history.frame("users")),
            "predictions": model.schema("predictions")
            if pairs is None
            else model.table("predictions", pairs),
            **{
                name: model.table(name)
                for name in ("item_embeddings", "user_embeddings", "similar_items")
            },
            "rejected": reduce(DataFrame.union, rejected) if rejected else REJECTED_SCHEMA,
        }
        writes = [partial(run.write, name, table) for name, table in tables.items()]
        save = partial(model.save, (run.folder / MODEL_FOLDER).uri)
        *counts, _ = side_by_side(history.spark, [*writes, save])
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
        "rows": dict(zip(tables, counts, strict=True)),
        "metrics": model.metrics,
        "seconds": progress.seconds,
        "settings": model.settings.model_dump(mode="json"),
    }
    run.publish(manifest)
    return manifest
