"""Writes a model's tables into a run, and describes them for its manifest."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame

from sparkrec import __version__
from sparkrec.blocks.writing import Table, write_table
from sparkrec.inputs.cleaning import REJECTED_SCHEMA
from sparkrec.pipeline import outputs
from sparkrec.pipeline.history import History
from sparkrec.pipeline.model import Model
from sparkrec.report.people import Person
from sparkrec.report.run_page import Neighbours
from sparkrec.runs import inspection
from sparkrec.runs.folder import Manifest, Run
from sparkrec.runs.recent import listed_by
from sparkrec.runtime.formats import FORMAT_VERSION, MODEL_FOLDER
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import SparkPlace

TIMES = ("oldest", "newest", "newest_read", "steady_until", "usual_gap", "by_day")


@dataclass(frozen=True)
class Contents:
    figures: Manifest
    neighbours: Neighbours  # for the report
    people: list[Person]


def write_contents(
    model: Model, run: Run[SparkPlace], stages: Stages, about: Manifest, recent: list[Manifest]
) -> Contents:
    """`about` begins its manifest, and `recent` are the runs whose lists to rotate away from."""
    history = model.history
    model.prepared()
    tables: dict[str, Table | str] = {}
    wanted = {
        outputs.PREDICTIONS: "pairs" in history.tables,
        outputs.AUDIENCES: "audiences" in history.tables,
        outputs.GROUPED_RECOMMENDATIONS: bool(model.settings.lists.group_by),
        outputs.RELATED_ITEMS: model.learned.spec.has_baskets,
    }
    with stages.progress.stage("make lists"):
        for output in outputs.OUTPUTS:
            tables[output.name] = model.schema(output)
            if wanted.get(output, True):
                before = recent if "listed" in output.inputs else []
                listed = listed_by(before, output.name, run.output, history)
                tables[output.name] = model.table(output, listed=listed)
        tables["rejected"] = _rejected(history)
        rows = write_tables(model, run, stages, tables)
    with stages.progress.stage("check"):
        asked = history.frame("users")
        users = (
            model.metrics["users"] if asked is None else asked.select("user_id").distinct().count()
        )
        return inspect_contents(model, run, rows, users, about | describe_model(model))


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
        inspection.neighbours_of(run, model, most_listed),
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
