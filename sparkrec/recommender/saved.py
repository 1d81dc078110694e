"""A model on disk: JSON, safetensors and Parquet. Loading one runs no code from it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType
from safetensors import numpy as safetensors

from sparkrec.inputs.cleaning import Clean
from sparkrec.inputs.event_times import measure_times
from sparkrec.recommender.history import SAVED, History
from sparkrec.recommender.settings import JobSettings
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import (
    FORMAT_VERSION,
    MODEL_FOLDER,
    MODEL_INDEX,
    check_format,
    published_id,
)
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import SparkPlace


@dataclass(frozen=True)
class Learned:
    """What training produced. New data leaves all of it as it is."""

    design: Any
    networks: dict[str, dict[str, np.ndarray]]  # the ranker's is empty where the blend stands in
    tables: dict[str, DataFrame]  # of learned vectors
    metrics: dict[str, Any]
    fingerprint: str


def save(
    folder: SparkPlace, settings: JobSettings, history: History, learned: Learned, stages: Stages
) -> None:
    tables = {name: table for name, table in history.tables.items() if name in SAVED}
    # A job cleans its inputs straight into its run's model folder.
    own_folder = stages.folder is not None and folder.is_same(stages.folder / MODEL_FOLDER)
    if not own_folder and folder.names():
        raise InputError(f"{folder} is not empty. Save the model in a new folder.")
    stages.confirm()
    for name in set(folder.names()) & ({*SAVED, "layer_zero"} - tables.keys()):
        (folder / name).delete()  # an earlier attempt at the run had more inputs
    in_place = {n for n, t in tables.items() if own_folder and t.path == f"{MODEL_FOLDER}/{n}"}
    frames = {name: table.frame for name, table in tables.items() if name not in in_place}

    def write_networks() -> None:
        for name, weights in learned.networks.items():
            (folder / f"{name}.safetensors").write_bytes(safetensors.save(weights))

    writes = (partial((folder / n).write_table, f) for n, f in (frames | learned.tables).items())
    side_by_side(folder.spark, [write_networks, *writes])
    index = {
        "format_version": FORMAT_VERSION,
        "model": settings.MODEL,
        "fingerprint": learned.fingerprint,
        "design": asdict(learned.design),
        "settings": settings.model_dump(mode="json"),
        "metrics": learned.metrics,
        "tables": {
            name: {"facts": table.facts, "schema": table.frame.schema.jsonValue()}
            for name, table in tables.items()
        },
    }
    stages.confirm()
    (folder / MODEL_INDEX).write_json(index)  # last, so that a folder that has it is whole


def find(folder: SparkPlace) -> tuple[SparkPlace, dict[str, Any]]:
    """The model in a model folder, a run folder or an output folder, and its index."""
    if run_id := published_id(folder):
        folder = folder / "runs" / run_id
    if (folder / MODEL_FOLDER / MODEL_INDEX).exists():
        folder /= MODEL_FOLDER
    if not (folder / MODEL_INDEX).exists():
        raise InputError(f"{folder} is not a saved model: it has no {MODEL_INDEX}.")
    return folder, check_format((folder / MODEL_INDEX).read_json(), folder)


def load_history(folder: SparkPlace, index: dict[str, Any], settings: JobSettings) -> History:
    _check_present(folder, index["tables"])
    tables = {}
    for name, table in index["tables"].items():
        frame, facts = (
            (folder / name).read_table(StructType.fromJson(table["schema"])),
            table["facts"],
        )
        if facts.get("newest") is not None and "steady_until" not in facts:  # as 0.1.0 saved them
            facts |= measure_times(frame, facts, settings.kinds()[name], str(folder))
        tables[name] = Clean(frame, facts)
    return History(tables)


def load(folder: SparkPlace, index: dict[str, Any], design: Any) -> Learned:
    files = {name: f"{name}.safetensors" for name in design.networks}
    _check_present(folder, [*design.learned_tables, *files.values()])
    return Learned(
        design=design,
        networks={n: safetensors.load((folder / file).read() or b"") for n, file in files.items()},
        tables={name: (folder / name).read_table() for name in design.learned_tables},
        metrics=index["metrics"],
        fingerprint=index["fingerprint"],
    )


def _check_present(folder: SparkPlace, names: Iterable[str]) -> None:
    if missing := set(names) - set(folder.names()):
        raise InputError(f"The model in {folder} is incomplete: it has no {min(missing)}.")
