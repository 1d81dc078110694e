"""A model on disk: JSON, safetensors and Parquet. Loading one runs no code from it."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType
from safetensors import numpy as safetensors

from sparkrec.inputs.cleaning import Clean
from sparkrec.light_ngsr.design import Design, Scale
from sparkrec.light_ngsr.history import MODEL_FOLDER, SAVED, History
from sparkrec.light_ngsr.settings import Settings
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages
from sparkrec.runtime.storage import Location

FORMAT_VERSION = 1
KIND = "light_ngsr"
INDEX = "model.json"


@dataclass(frozen=True)
class Learned:
    """What training produced. New data leaves all of it as it is."""

    design: Design
    rater: dict[str, np.ndarray]
    ranker: dict[str, np.ndarray]  # empty where the sources' blend stands in
    layer_zero: DataFrame | None  # of `end_to_end`
    metrics: dict[str, Any]
    fingerprint: str


def save(
    folder: Location, settings: Settings, history: History, learned: Learned, stages: Stages
) -> None:
    tables = {name: table for name, table in history.tables.items() if name in SAVED}
    # A job cleans its inputs straight into its run's model folder.
    own_folder = stages.folder is not None and folder.is_same(stages.folder / MODEL_FOLDER)
    if not own_folder and not folder.is_vacant():
        raise InputError(f"{folder} is not empty. Save the model in a new folder.")
    for name in SAVED - tables.keys():  # an earlier attempt at the run may have had more inputs
        (folder / name).delete()
    frames = {
        name: table.frame for name, table in tables.items() if not (own_folder and table.report)
    }
    if learned.layer_zero is not None:
        frames["layer_zero"] = learned.layer_zero

    def write_weights() -> None:
        (folder / "ratings.safetensors").write_bytes(safetensors.save(learned.rater))
        (folder / "ranker.safetensors").write_bytes(safetensors.save(learned.ranker))

    writes = (partial((folder / name).write_table, frame) for name, frame in frames.items())
    side_by_side(folder.spark, [write_weights, *writes])
    index = {
        "format_version": FORMAT_VERSION,
        "model": KIND,
        "fingerprint": learned.fingerprint,
        "design": asdict(learned.design),
        "settings": settings.model_dump(mode="json"),
        "metrics": learned.metrics,
        "tables": {
            name: {"facts": table.facts, "schema": table.frame.schema.jsonValue()}
            for name, table in tables.items()
        },
    }
    (folder / INDEX).write_json(index)  # last, so that a folder that has it is whole


def load(folder: Location) -> tuple[Settings, History, Learned]:
    if not (folder / INDEX).exists():
        raise InputError(f"{folder} is not a saved model: it has no {INDEX}.")
    index = (folder / INDEX).read_json()
    if index["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format {index['format_version']}, and this sparkrec reads up to "
            f"{FORMAT_VERSION}. Upgrade sparkrec."
        )
    design = Design(**index["design"] | {"scale": Scale(**index["design"]["scale"])})
    needed = [*index["tables"], "ratings.safetensors", "ranker.safetensors"]
    if missing := [name for name in needed if not (folder / name).exists()]:
        raise InputError(f"The model in {folder} is incomplete: it has no {missing[0]}.")
    tables = {
        name: Clean(
            (folder / name).read_table(StructType.fromJson(table["schema"])), table["facts"]
        )
        for name, table in index["tables"].items()
    }
    learned = Learned(
        design=design,
        rater=safetensors.load((folder / "ratings.safetensors").read_bytes()),
        ranker=safetensors.load((folder / "ranker.safetensors").read_bytes()),
        layer_zero=(folder / "layer_zero").read_table() if design.mode == "end_to_end" else None,
        metrics=index["metrics"],
        fingerprint=index["fingerprint"],
    )
    return Settings().updated(index["settings"]), History(tables), learned
