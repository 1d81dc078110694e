"""What a job was asked to do, and its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from sparkrec.dlrasn.estimator import DLRASN
from sparkrec.inputs.found import Input
from sparkrec.inputs.reading import read_input
from sparkrec.inputs.window import Window
from sparkrec.light_ngsr.estimator import LightNGSR
from sparkrec.recommender.estimator import Estimator
from sparkrec.recommender.settings import JobSettings
from sparkrec.runtime.errors import InputError

ESTIMATORS: dict[str, type[Estimator]] = {"light_ngsr": LightNGSR, "dlrasn": DLRASN}


@dataclass(frozen=True)
class Request:
    inputs: Mapping[str, Sequence[str]]  # paths, by kind
    output: str
    changes: Mapping[str, Any]  # to the settings
    window: Window = field(default_factory=Window)
    run_id: str | None = None
    table: str | None = None

    @property
    def paths(self) -> list[str]:
        return [path for each in self.inputs.values() for path in each]

    @property
    def needs_catalog(self) -> bool:
        return bool(self.table) or any(path.startswith("table:") for path in self.paths)


def read_inputs(
    spark: SparkSession, request: Request, settings: JobSettings
) -> dict[str, list[Input]]:
    kinds = settings.kinds()
    if foreign := request.inputs.keys() - kinds.keys():
        takes = ", ".join(f"--{name}" for name in kinds)
        raise InputError(f"A {settings.MODEL} model takes no --{min(foreign)}, only {takes}.")
    return {
        name: [
            read_input(spark, kinds[name], path, settings.of_input(name), request.window)
            for path in paths
        ]
        for name, paths in request.inputs.items()
    }
