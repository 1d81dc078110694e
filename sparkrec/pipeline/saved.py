"""A model on disk: JSON, safetensors and Parquet. Loading one runs no code from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType
from safetensors import numpy as safetensors

from sparkrec.blocks.layout import LazyTable
from sparkrec.blocks.writing import write_table
from sparkrec.data.scale import Scale
from sparkrec.inputs.cleaning import Clean
from sparkrec.light_ngsr.settings import RatingSpec
from sparkrec.pipeline import format_1
from sparkrec.pipeline.history import SAVED, History
from sparkrec.pipeline.settings import Settings
from sparkrec.ranking.spec import ModelSpec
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
from sparkrec.training.results import Weights

STATE_SCHEMAS = {
    "item_state": "name string, item_id {item_id}, columns binary, values binary",
    "user_state": "name string, user_id {user_id}, columns binary, values binary",
}


@dataclass(frozen=True)
class Networks:
    ratings: Weights  # empty where there are no ratings to predict
    ranker: Weights  # empty where the blend stands in
    features: tuple[str, ...]  # the names of the ranker's inputs


@dataclass(frozen=True, kw_only=True)
class Frozen:
    """What training produced. New data leaves all of it as it is."""

    state: dict[str, LazyTable | DataFrame]  # of the sources, by the names of STATE_SCHEMAS
    metrics: dict[str, Any]
    fingerprint: str

    def state_frames(self) -> dict[str, DataFrame]:
        return {n: t.frame() if isinstance(t, LazyTable) else t for n, t in self.state.items()}


@dataclass(frozen=True, kw_only=True)
class Learned(Frozen):
    spec: ModelSpec
    networks: Networks


@dataclass(frozen=True, kw_only=True)
class Inherited(Frozen):
    """From format 1: the papers' models, with no sources and no ranker."""

    scale: Scale | None
    ratings: RatingSpec | None
    weights: Weights  # of the rating network


def save(
    folder: SparkPlace, settings: Settings, history: History, learned: Learned, stages: Stages
) -> None:
    tables = {name: table for name, table in history.tables.items() if name in SAVED}
    # A job cleans its inputs straight into its run's model folder.
    own_folder = stages.folder is not None and folder.is_same(stages.folder / MODEL_FOLDER)
    if not own_folder and folder.names():
        raise InputError(f"{folder} is not empty. Save the model in a new folder.")
    stages.confirm()
    for name in set(folder.names()) & ({*SAVED, *STATE_SCHEMAS} - tables.keys()):
        (folder / name).delete()  # an earlier attempt at the run had more inputs
    in_place = {n for n, t in tables.items() if own_folder and t.path == f"{MODEL_FOLDER}/{n}"}
    frames = {name: table.frame for name, table in tables.items() if name not in in_place}

    def write_networks() -> None:
        networks = learned.networks
        for name, weights in {"ratings": networks.ratings, "ranker": networks.ranker}.items():
            (folder / f"{name}.safetensors").write_bytes(safetensors.save(weights))

    writes = (partial(write_table, folder / n, t) for n, t in {**frames, **learned.state}.items())
    side_by_side(folder.spark, [write_networks, *writes])
    index = {
        "format_version": FORMAT_VERSION,
        "model": history.kind,
        "fingerprint": learned.fingerprint,
        "spec": learned.spec.model_dump(mode="json"),
        "features": learned.networks.features,
        "state": list(learned.state),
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


def load_history(folder: SparkPlace, index: dict[str, Any]) -> History:
    _check_present(folder, index["tables"])
    tables = {
        name: Clean(
            (folder / name).read_table(StructType.fromJson(table["schema"])), table["facts"]
        )
        for name, table in index["tables"].items()
    }
    if index["format_version"] == 1:
        tables = {n: format_1.history_table(n, table, str(folder)) for n, table in tables.items()}
    return History(tables)


def load(folder: SparkPlace, index: dict[str, Any], history: History) -> Learned | Inherited:
    def weights(name: str) -> Weights:
        _check_present(folder, [file := f"{name}.safetensors"])
        return safetensors.load((folder / file).read() or b"")

    schemas = {name: history.with_id_types(schema) for name, schema in STATE_SCHEMAS.items()}
    about = {"metrics": index["metrics"], "fingerprint": index["fingerprint"]}
    state: dict[str, LazyTable | DataFrame]
    if index["format_version"] > 1:
        _check_present(folder, index["state"])
        state = {name: (folder / name).read_table(schemas[name]) for name in index["state"]}
        networks = Networks(weights("ratings"), weights("ranker"), tuple(index["features"]))
        return Learned(
            spec=ModelSpec.model_validate(index["spec"]), networks=networks, state=state, **about
        )
    state = {"item_state": folder.spark.createDataFrame([], schemas["item_state"])}
    if name := format_1.learned_table(index):
        _check_present(folder, [name])
        state |= format_1.state(name, (folder / name).read_table())
    scale, ratings = format_1.rating_model(index["design"])
    if not ratings:
        about["metrics"].pop("ratings", None)
    own = weights("ratings") if ratings else {}
    return Inherited(scale=scale, ratings=ratings, weights=own, state=state, **about)


def _check_present(folder: SparkPlace, names: Iterable[str]) -> None:
    if missing := set(names) - set(folder.names()):
        raise InputError(f"The model in {folder} is incomplete: it has no {min(missing)}.")
