"""Runs a job from its arguments, and says what came of it."""

import argparse
import shlex
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from pyspark.sql import SparkSession

from sparkrec.cli.arguments import ANY_MIX, INPUTS, PRESETS
from sparkrec.cli.display import console_progress
from sparkrec.inputs.window import Window
from sparkrec.pipeline.history import SAVED, check_trainable
from sparkrec.pipeline.settings import Settings
from sparkrec.report.findings import findings
from sparkrec.report.run_page import describe_repeats
from sparkrec.runs import jobs
from sparkrec.runs.folder import REPORT, exit_code, failed_checks, latest_id, viewed_runs
from sparkrec.runs.local import local_run
from sparkrec.runs.request import Request
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import MODEL_FOLDER
from sparkrec.runtime.session import job_session
from sparkrec.runtime.settings import read_changes
from sparkrec.runtime.warm_up import is_small

DAEMON = "sparkrec.cli.daemon"


def run_job(arguments: argparse.Namespace) -> int:
    request = read_request(arguments)
    with console_progress() as progress, session_for(arguments, request) as spark:
        if arguments.command == "train":
            outcome = jobs.train(spark, request, progress, arguments.stop_after)
        else:
            outcome = jobs.recommend(spark, request, progress, arguments.model)
        for line in _summary(outcome):
            progress.note(line)
    return exit_code(outcome.manifest or {})


def read_request(arguments: argparse.Namespace) -> Request:
    given = vars(arguments)
    inputs = {name: paths for name in INPUTS if (paths := given.get(name))}
    for name, paths in [*inputs.items(), *((n, [given.get(n, ".")]) for n in ("output", "model"))]:
        if len(paths) > 1 and name != "exclude":
            raise InputError(
                f"--{name} is given twice. For several files, name a folder or a glob."
            )
        if "" in paths:
            raise InputError(f"--{name} is an empty path.")
    changes = read_changes(arguments.config, arguments.set)
    if given.get("horizon") is not None:
        changes.pop("horizon", None)  # so that this one comes last, and wins
        changes["horizon"] = arguments.horizon
    Settings().updated(changes)  # a typing error should not wait for Spark to start
    if not given.get("model"):
        _check_preset(arguments.preset, inputs)
        check_trainable(inputs)
    window = Window.of(arguments.since, arguments.until)
    return Request(
        inputs, arguments.output, changes, window, given.get("run_id"), given.get("table")
    )


def _check_preset(preset: str | None, inputs: Collection[str]) -> None:
    if preset is None:
        return
    if foreign := set(inputs) & set(ANY_MIX) - set(PRESETS[preset]):
        raise InputError(
            f"{preset} takes no --{min(foreign)}. For any mix of inputs, use jobs/train.py."
        )
    if PRESETS[preset][0] not in inputs:
        raise InputError(f"{preset} needs --{PRESETS[preset][0]}.")


def session_for(
    arguments: argparse.Namespace, request: Request
) -> AbstractContextManager[SparkSession]:
    paths = request.paths
    if vars(arguments).get("model"):
        saved = local_run(Path(arguments.model)) / MODEL_FOLDER
        paths += [str(saved / name) for name in SAVED if (saved / name).exists()] or [str(saved)]
    name = f"sparkrec {arguments.command}"
    return job_session(name, DAEMON, is_small(paths), request.needs_catalog)


def _summary(outcome: jobs.Outcome) -> list[str]:
    run, manifest = outcome.run, outcome.manifest
    if manifest is None:
        return [f"Stopped early. Carry on with --run-id {shlex.quote(run.id)}"]
    lines = []
    for name, counts in manifest["inputs"].items():
        fates = {"guests": "of them guests'", "merged": "merged", "rejected": "rejected"}
        others = [f"{counts[fate]:,} {words}" for fate, words in fates.items() if counts.get(fate)]
        lines.append(", ".join([f"{name}: {counts['used']:,} rows used", *others]))
        lines += findings(name, counts)
    if forget := manifest.get("forget"):
        lines.append(
            f"forget: {forget['found']:,} of {forget['ids']:,} id(s) found in the data; "
            f"the output now forgets {forget['in_all']:,}"
        )
    if carried := manifest.get("carried"):
        runs = ", ".join(carried["from_runs"])
        lines += [
            f"{name}: {n:,} rows carried over from {runs}" for name, n in carried["rows"].items()
        ]
    metrics, rows = manifest["metrics"], f"{manifest['rows']['recommendations']:,} recommendations"
    if manifest["window"]["until"] and manifest["events"]["newest"] is None:
        lines.append("the events have no times, so --until only sets the run's as_of")
    if rmse := metrics.get("ratings", {}).get("validation_rmse"):
        lines.append(f"validation RMSE {rmse:.3f}")
    if manifest["model"] == "events" and manifest["targets"] != ["event"]:
        lines.append(f"lists lead to: {', '.join(manifest['targets'])}")
    if manifest["model"] == "events" and (repeats := describe_repeats(manifest)):
        lines.append(repeats)
    if why := metrics["ranker"].get("why"):
        lines.append(f"no ranker, so the sources' blend stands in ({why})")
    lines.append(f"Report: {run.folder / REPORT}")
    if exit_code(manifest):
        lines += [
            f"FAILED {check['name']}: {check['finding']}" for check in failed_checks(manifest)
        ]
        accept, held = run.publish_command, manifest["status"] == "held"
        advice = f"To accept it: {accept}" if held else "It has since been accepted by hand."
        return [*lines, f"Held back by the quality gate. {advice}"]
    if manifest["status"] == "archived":
        why = manifest.get("archived_because") or "the published run is newer"
        return [*lines, f"Archived {rows}, as {why}: {run.folder}"]
    behind = [name for name, shown in viewed_runs(run.output).items() if shown != run.id]
    if behind and latest_id(run.output) == run.id:
        views, move = ", ".join(behind), run.publish_command
        lines.append(f"The views {views} show an earlier run. To move them: {move}")
    return [*lines, f"Published {rows}: {run.folder}"]
