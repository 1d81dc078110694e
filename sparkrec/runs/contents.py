"""Writes a model's tables into a run, and describes them for its manifest."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame

from sparkrec import __version__
from sparkrec.blocks.writing import Table, write_table
from sparkrec.inputs.cleaning import REJECTED_SCHEMA
from sparkrec.pipeline.history import History
from sparkrec.pipeline.model import Model
from sparkrec.pipeline.outputs import OUTPUTS, PREDICTIONS
from sparkrec.report.people import Person
from sparkrec.runs import inspection
from sparkrec.runs.folder import Manifest, Run
from sparkrec.runtime.formats import FORMAT_VERSION, MODEL_FOLDER
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import SparkPlace

TIMES = ("oldest", "newest", "newest_read", "steady_until", "usual_gap", "by_day")


@dataclass(frozen=True)
class Contents:
    figures: Manifest
    similar: dict[str, list[str]]  # for the report
    people: list[Person]


def write_contents(model: Model, run: Run[SparkPlace], stages: Stages) -> Contents:
    history = model.history
    model.prepared()
    tables: dict[str, Table | str] = {}
    with stages.progress.stage("make lists"):
        for output in OUTPUTS:
            asked = history.frame(output.asked_by or "")
            empty = output is PREDICTIONS and asked is None
            tables[output.name] = model.schema(output) if empty else model.table(output, asked)
        tables["rejected"] = _rejected(history)
        rows = write_tables(model, run, stages, tables)
    with stages.progress.stage("check"):
        asked = history.frame("users")
        users = model.metrics["users"] if asked is None else asked.distinct().count()
        return inspect_contents(model, run, rows, users, describe_model(model))


def write_tables(
    model: Model,
    run: Run[SparkPlace],
    stages: Stages,
    tables: dict[str, Table | str],
) -> dict[str, int]:
    """And the model. Returns the tables' numbers of rows."""
    stages.confirm()
    writes = [partial(write_table, run.folder / n, t, run_id=run.id) for n, t in tables.items()]
    save = partial(model.save, (run.folder / MODEL_FOLDER).uri)
    *counts, _ = side_by_side(model.history.spark, [*writes, save])
    return dict(zip(tables, counts, strict=True))


def inspect_contents(
    model: Model, run: Run[SparkPlace], rows: dict[str, int], users: int, about: Manifest
) -> Contents:
    """`about` says of the model that made the lists what `describe_model` does."""
    lists, most_listed = inspection.measure_lists(run, model, users, about["metrics"]["items"])
    causes = inspection.count_causes(run) if rows["rejected"] else []
    return Contents(
        {"rejected": causes, "rows": rows, "lists": lists},
        inspection.similar_examples(run, model, most_listed),
        inspection.sample_people(run, model, about),
    )


def describe(model: Model, run: Run, job: str, started: datetime) -> Manifest:
    """The start of a manifest: the run, and the data that it stands on."""
    history, events = model.history, model.history.main_log
    fresh = {name: table for name, table in history.tables.items() if table.report}
    as_of = started if history.as_of is None else datetime.fromtimestamp(history.as_of, UTC)
    times: dict[str, Any] = {k: v for k, v in history.times.items() if k in TIMES}
    return {
        "format_version": FORMAT_VERSION,
        "sparkrec_version": __version__,
        "run_id": run.id,
        "model": history.kind,
        "status": None,
        "archived_because": None,
        "gate": None,
        "carried": None,
        "job": job,
        "as_of": as_of.isoformat(),
        "started_at": started.isoformat(),
        "window": {name: end and end.isoformat() for name, end in vars(history.window).items()},
        "inputs": {name: t.report for name, t in fresh.items() if t.report and t.report["options"]},
        "volumes": {name: table.facts["rows"] for name, table in history.tables.items()},
        "forgotten": {name: count for name, t in fresh.items() if (count := t.facts["forgotten"])},
        "events": {"input": events} | times,
    }


def describe_model(model: Model) -> Manifest:
    spec = model.learned.spec
    return {
        "metrics": model.metrics,
        "targets": list(filter(spec.types.is_target, spec.types.names)),
        "reasons": {
            each.code: {"words": each.words, "because": each.because} for each in spec.reasons
        },
    }


def _rejected(history: History) -> DataFrame | str:
    found = [table.rejected for table in history.tables.values() if table.rejected is not None]
    return history.forgetting.withhold(reduce(DataFrame.union, found)) if found else REJECTED_SCHEMA
