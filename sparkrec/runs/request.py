"""What a job was asked to do, and its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from sparkrec.inputs.found import Input
from sparkrec.inputs.kinds import kinds_for
from sparkrec.inputs.reading import read_input
from sparkrec.inputs.window import Window
from sparkrec.pipeline.history import History
from sparkrec.pipeline.settings import Settings
from sparkrec.runtime.session import side_by_side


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
    spark: SparkSession, request: Request, settings: Settings, earlier: History | None = None
) -> dict[str, list[Input]]:
    if earlier:
        earlier.check_takes(request.inputs)
    kinds = earlier.kinds if earlier else kinds_for(request.inputs)
    asked = [(name, path) for name, paths in request.inputs.items() for path in paths]
    readings = [
        partial(read_input, spark, kinds[name], path, settings.of_input(name), request.window)
        for name, path in asked
    ]
    found = side_by_side(spark, readings) if readings else []
    return {name: [each for each in found if each.kind.name == name] for name in request.inputs}
