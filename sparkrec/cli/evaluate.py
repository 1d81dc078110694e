"""`evaluate`, `reproduce` and `generate`."""

import argparse
from collections.abc import Mapping
from typing import Any

from sparkrec.cli.display import console_progress
from sparkrec.cli.grids import print_grid
from sparkrec.cli.job import DAEMON, read_request, session_for
from sparkrec.evaluation import generator, job, study
from sparkrec.evaluation.plan import Plan, Variants
from sparkrec.pipeline.settings import Settings
from sparkrec.report.evaluation_page import result_grids
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.session import job_session
from sparkrec.runtime.settings import read_changes
from sparkrec.runtime.stages import Stages


def evaluate(arguments: argparse.Namespace) -> None:
    request, given = read_request(arguments), vars(arguments)
    plan = Plan().updated({n: given[n] for n in Plan.model_fields if given[n] is not None})
    variants = _variants(arguments.vary)
    for changes in variants.values():  # a typing error should not wait for Spark to start
        Settings().updated({**request.changes, **changes})
    more = arguments.test, arguments.lists, arguments.save_splits
    asked = job.Evaluation(request, plan, variants, *more)
    with console_progress(stages_only=True) as progress, session_for(arguments, request) as spark:
        found = job.evaluate(spark, asked, Stages(progress=progress))
        output = job.open_output(spark, request.output)
        job.write_results(output, "Evaluation", [found])
    _print(found, groups=3)
    print(f"Every figure, with plots: {output / job.PAGE}")


def reproduce(arguments: argparse.Namespace) -> None:
    study.read_study(arguments.study)
    with console_progress(stages_only=True) as progress, job_session("sparkrec", DAEMON) as spark:
        places = arguments.study, arguments.data, arguments.output
        for found in study.reproduce(spark, *places, Stages(progress=progress)):
            _print(found, groups=1)
    print(f"Every figure, with plots: {arguments.output}/{job.PAGE}")


def generate(arguments: argparse.Namespace) -> None:
    with job_session("sparkrec generate") as spark:
        output = job.open_output(spark, arguments.output)
        tables = generator.generate(spark, arguments.kind, arguments.events, arguments.seed)
        if taken := tables.keys() & set(output.names()):
            raise InputError(f"{output / min(taken)} exists. Name another --output.")
        for name, rows in tables.items():
            (output / name).write_table(rows)
            print(f"Wrote {output / name}")


def _variants(vary: str | None) -> Variants:
    if vary is None:
        return {"sparkrec": {}}
    key, _, values = vary.partition("=")
    if "," not in values or key.strip() == "lists.size":
        raise InputError("--vary takes key=a,b,c, as in light_ngsr.layers=1,2,3; for N, use --at.")
    short = key.rpartition(".")[2]
    return {
        f"{short}={value}": read_changes(None, [f"{key}={value}"]) for value in values.split(",")
    }


def _print(found: Mapping[str, Any], groups: int) -> None:
    print(f"\n{found['title']}. Hidden: {found['split']}.\n")
    for grid in result_grids(found)[:groups]:
        print_grid(grid)
