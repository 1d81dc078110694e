"""Runs a job from its arguments, and says what came of it."""

import argparse
import shlex
from pathlib import Path

from sparkrec.cli.arguments import INPUTS
from sparkrec.cli.display import console_progress
from sparkrec.light_ngsr.settings import Settings
from sparkrec.runs import jobs
from sparkrec.runs.local import local_run
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.session import job_session
from sparkrec.runtime.settings import read_changes
from sparkrec.runtime.warm_up import is_small


def run_job(arguments: argparse.Namespace) -> None:
    request = _request(arguments)
    Settings().updated(request.changes)  # a typing error should not wait for Spark to start
    session = job_session(
        f"sparkrec {arguments.command}", "sparkrec.cli.daemon", _is_small(arguments, request)
    )
    with console_progress() as progress, session as spark:
        if arguments.command == "train":
            outcome = jobs.train_light_ngsr(spark, request, progress, arguments.stop_after)
        else:
            outcome = jobs.recommend(spark, request, progress, arguments.model)
        for line in _summary(outcome):
            progress.note(line)


def _request(arguments: argparse.Namespace) -> jobs.Request:
    inputs = {name: paths for name in INPUTS if (paths := getattr(arguments, name))}
    for name, paths in [*inputs.items(), ("output", [arguments.output])]:
        if len(paths) > 1 and name != "exclude":
            raise InputError(
                f"--{name} is given twice. For several files, name a folder or a glob."
            )
        if not all(paths):
            raise InputError(f"--{name} is an empty path.")
    changes = read_changes(arguments.config, arguments.set)
    return jobs.Request(inputs, arguments.output, changes, arguments.run_id)


def _is_small(arguments: argparse.Namespace, request: jobs.Request) -> bool:
    paths = [path for each in request.inputs.values() for path in each]
    if arguments.command == "recommend":
        paths.append(str(local_run(Path(arguments.model)) / "model"))
    return is_small(paths)


def _summary(outcome: jobs.Outcome) -> list[str]:
    run, manifest = outcome.run, outcome.manifest
    if manifest is None:
        return [f"Stopped early. Carry on with --run-id {shlex.quote(run.id)}"]
    lines = []
    for name, counts in manifest["inputs"].items():
        others = [f"{counts[fate]:,} {fate}" for fate in ("merged", "rejected") if counts[fate]]
        lines.append(", ".join([f"{name}: {counts['used']:,} rows used", *others]))
    metrics = manifest["metrics"]
    if rmse := metrics["ratings"]["validation_rmse"]:
        lines.append(f"validation RMSE {rmse:.3f}")
    if why := metrics["ranker"].get("why"):
        lines.append(f"no ranker, so the sources' blend stands in ({why})")
    return [
        *lines,
        f"Published {manifest['rows']['recommendations']:,} recommendations: {run.folder}",
    ]
