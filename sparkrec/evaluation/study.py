"""A paper's study: several evaluations, described by a TOML file, on a folder of data."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pyspark.sql import SparkSession

from sparkrec.evaluation.job import Evaluation, evaluate, open_output, write_results
from sparkrec.evaluation.plan import Plan, Variants
from sparkrec.runs.request import Request
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.settings import Section, read_changes
from sparkrec.runtime.stages import Stages


class Part(Section):
    title: str
    data: str  # one of the study's sets of inputs
    plan: Plan = Plan()
    settings: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    variants: Variants
    quoted: dict[str, dict[str, float]] = {}  # noqa: RUF012


class Study(Section):
    title: str
    model: str = ""  # for the reader; the inputs decide
    config: str  # the paper's settings, beside the study's file
    data: dict[str, dict[str, str]]  # paths within the folder, by input
    parts: list[Part]


def read_study(file: Path) -> Study:
    try:
        return Study.model_validate(tomllib.loads(file.read_text(encoding="utf-8")))
    except (OSError, ValueError, ValidationError) as error:
        raise InputError(f"Cannot read the study {file}: {error}") from None


def reproduce(
    spark: SparkSession, file: Path, data: str, output: str, stages: Stages
) -> Iterator[dict[str, Any]]:
    """Each part's results, once they are written. Parts share the stages that they can."""
    study, found = read_study(file), []
    changes = read_changes(str(file.with_name(study.config)), [])
    for part in study.parts:
        inputs = {name: [f"{data}/{path}"] for name, path in study.data[part.data].items()}
        request = Request(inputs, output, changes | part.settings)
        result = evaluate(spark, Evaluation(request, part.plan, part.variants), stages)
        result["results"] += [
            {"system": f"{system} (quoted)", "users": "all", "metric": metric, "mean": value}
            for system, figures in part.quoted.items()
            for metric, value in figures.items()
        ]
        found.append(result | {"title": part.title})
        write_results(open_output(spark, output), study.title, [*found])
        yield found[-1]
