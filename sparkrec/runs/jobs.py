"""The jobs: files in, a published run out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import SparkSession

from sparkrec.inputs.found import Input
from sparkrec.inputs.kinds import KINDS
from sparkrec.inputs.reading import read_input
from sparkrec.light_ngsr.estimator import LightNGSR
from sparkrec.light_ngsr.history import History
from sparkrec.light_ngsr.model import LightNGSRModel
from sparkrec.light_ngsr.settings import Settings
from sparkrec.runs.folder import Run
from sparkrec.runs.publishing import publish
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.progress import Progress
from sparkrec.runtime.stages import Stages, fingerprint
from sparkrec.runtime.storage import Location, without_credentials
from sparkrec.training.launch import check_workers


@dataclass(frozen=True)
class Request:
    """What a job was asked to do."""

    inputs: Mapping[str, Sequence[str]]  # paths, by kind
    output: str
    changes: Mapping[str, Any]  # to the settings
    run_id: str | None = None


@dataclass(frozen=True)
class Outcome:
    run: Run
    manifest: dict[str, Any] | None  # None if the job was asked to stop early


def train_light_ngsr(
    spark: SparkSession, request: Request, progress: Progress, stop_after: str | None = None
) -> Outcome:
    started = _now()
    run = Run.at(Location(spark, request.output), request.run_id, started)
    estimator = LightNGSR(request.changes, Stages(run.folder, progress))
    if stop_after != "prepare":
        check_workers(spark, estimator.settings.training)
    inputs = _read(spark, request, estimator.settings)
    if manifest := run.manifest():
        again = History.clean(inputs, estimator.settings, Stages(progress=progress))
        return _repeat(run, manifest, _identity(again, estimator.settings))
    with _discarding_on_bad_input(run):
        prepared = estimator.prepare(inputs)
        if stop_after == "prepare":
            return Outcome(run, None)
        model = prepared.train()
        if stop_after == "train":
            return Outcome(run, None)
        job = {"job": "train", "fingerprint": _identity(model.history, model.settings)}
        return Outcome(run, publish(model, run, progress, started, job))


def recommend(
    spark: SparkSession, request: Request, progress: Progress, model_path: str
) -> Outcome:
    started = _now()
    run = Run.at(Location(spark, request.output), request.run_id, started)
    trained = LightNGSRModel.load(spark, model_path)
    settings = trained.settings_with(request.changes)
    inputs = _read(spark, request, settings)
    manifest = run.manifest()
    stages = Stages(None if manifest else run.folder, progress)
    with _discarding_on_bad_input(run):
        model = trained.continued(inputs, settings, stages)
        identity = _identity(model.history, model.settings, model.learned.fingerprint)
        if manifest:
            return _repeat(run, manifest, identity)
        job = {
            "job": "recommend",
            "from_model": without_credentials(model_path),
            "fingerprint": identity,
        }
        return Outcome(run, publish(model, run, progress, started, job))


def _read(spark: SparkSession, request: Request, settings: Settings) -> dict[str, list[Input]]:
    return {
        name: [read_input(spark, KINDS[name], path, settings.of_input(name)) for path in paths]
        for name, paths in request.inputs.items()
    }


def _identity(history: History, settings: Settings, *more: str) -> str:
    tables = {
        name: [table.facts["rows"], table.facts["digest"]] for name, table in history.tables.items()
    }
    return fingerprint(tables, settings.model_dump(), more)


def _repeat(run: Run, manifest: dict[str, Any], identity: str) -> Outcome:
    """A finished run never changes."""
    if manifest["fingerprint"] != identity:
        raise InputError(
            f"Run {run.id} has already finished, with other inputs or settings. Use a new --run-id."
        )
    if not run.is_committed():
        run.commit()
    return Outcome(run, manifest)


@contextmanager
def _discarding_on_bad_input(run: Run) -> Iterator[None]:
    """A run that this job began and had to refuse leaves nothing behind."""
    is_new = not run.folder.exists()
    if not run.folder.make_folder():
        raise InputError(f"Cannot write to --output {run.output}: is it a folder, and writable?")
    try:
        yield
    except InputError:
        if is_new:
            run.folder.delete()
        raise


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
