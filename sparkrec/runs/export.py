"""Copies the published run's tables into a database."""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame

from sparkrec.inputs.forgetting import Forgetting
from sparkrec.runs.copies import without_forgotten
from sparkrec.runs.export_shapes import Shaped
from sparkrec.runs.export_swap import Destination
from sparkrec.runs.folder import Run
from sparkrec.runs.head import LOCK, read_forgotten, reading
from sparkrec.runtime.claims import Claims
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import published_id
from sparkrec.runtime.storage import SparkPlace


def export_published(
    output: SparkPlace,
    claims: Claims,
    destination: Destination,
    shape: Callable[[DataFrame], Shaped],
    only: Sequence[str] = (),
) -> tuple[str, dict[str, int]]:
    """Returns the run's id and each table's number of rows. The `destination` is claimed before
    the run is chosen, so of two exports the later one never has the older run."""
    run, held = _claim_published(claims)
    if unknown := [name for name in only if name not in held]:
        raise InputError(f"Run {run.id} has no table {unknown[0]}. It has: {', '.join(held)}.")
    wanted = {*(only or held), *destination.exported()}
    forgetting, folder = Forgetting.of(read_forgotten(run.output)), Run(output, run.id).folder
    tables = {
        name: shape(without_forgotten(name, _whole(folder / name, held[name]), forgetting))
        for name in held
        if name in wanted
    }
    return run.id, destination.replace(tables)


def _claim_published(claims: Claims) -> tuple[Run, dict[str, int]]:
    """The run, which `prune` then leaves alone, and the sizes of its tables for readers."""
    output = claims.folder
    try:
        with claims.holding(LOCK):
            if run_id := published_id(output):
                claims.share(reading(run_id))
    except OSError as error:
        raise InputError(
            f"Cannot claim the run in {output}: {error}\nAn export must be able to write there."
        ) from None
    manifest = run_id and Run(output, run_id).finished()
    if not run_id or not manifest or manifest["status"] != "published":
        raise InputError(f"{output} has no published run. See: sparkrec runs {output}")
    return Run(output, run_id), {
        name: n for name, n in manifest["rows"].items() if name != "rejected"
    }


def _whole(table: SparkPlace, rows: int) -> DataFrame:
    frame = table.read_table()
    if (found := frame.count()) != rows:
        raise InputError(
            f"{table} has {found:,} rows, and its run wrote {rows:,}. Publish another run."
        )
    return frame
