"""The cleaned data that a model stands on."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_type

from sparkrec.graph.adjacency import load_graphframes
from sparkrec.graph.settings import GraphSettings
from sparkrec.inputs.cleaning import Clean, clean
from sparkrec.inputs.forgetting import Forgetting, read_ids
from sparkrec.inputs.forgotten import Forgotten
from sparkrec.inputs.found import Input, from_frame
from sparkrec.inputs.parsing import IdTypes, id_types
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.timeline import ABSURD_GAP_OF_CLICKS
from sparkrec.inputs.window import Window
from sparkrec.recommender.settings import JobSettings
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import MODEL_FOLDER, SCRATCH
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages

Given = DataFrame | Sequence[Input] | None

IN_THE_GRAPH = ("ratings", "trust", "clicks", "items")
SAVED = (*IN_THE_GRAPH, "exclude")  # the other inputs belong to one run only
PLAIN = {"parquet.enable.dictionary": "false"}  # a dictionary of ids costs more than it saves


@dataclass(frozen=True)
class History:
    tables: Mapping[str, Clean]
    selection: Selection = field(default_factory=Selection)
    not_before: float | None = None  # the as_of of a run that this one has caught up with

    @staticmethod
    def clean(
        given: Mapping[str, Given],
        settings: JobSettings,
        stages: Stages,
        earlier: "History | None" = None,
        selection: Selection | None = None,
        received: float | None = None,
    ) -> "History":
        """Clean and store the inputs, by the names of their kinds, on top of an earlier history.
        They count as having arrived after all of it, unless they were `received` before."""
        selection = selection or Selection()
        inputs = {
            name: _as_inputs(name, each, settings)
            for name, each in given.items()
            if each is not None
        }
        tables = earlier.tables if earlier else {}
        kept = {name: Clean(t.frame, t.facts) for name, t in tables.items() if name in SAVED}
        events = earlier.events if earlier else inputs[settings.KINDS[0].name][0]
        types = id_types(events.frame)
        if "forget" in inputs:
            ids = read_ids(inputs.pop("forget")[0], types)
            selection = replace(selection, forgetting=Forgetting.of(Forgotten().adding(ids)))
        if earlier:
            arrivals = earlier.received
            received = received or max([time.time(), *(at + 1e-3 for at in arrivals.values())])
            inputs = {
                name: each
                for name, each in inputs.items()
                if settings.kinds()[name].accumulates or arrivals.get(name, 0) <= received
            }
        tables = _cleaned(kept, inputs, (), types, settings, stages, selection, received)
        return History(tables, selection)

    def cleaned_again(
        self, changed: Collection[str], settings: JobSettings, stages: Stages
    ) -> "History":
        """With the tables that have `changed`, or have users to forget, merged and stored anew."""
        selection = Selection(forgetting=self.forgetting)
        tables = _cleaned(self.tables, {}, changed, self.id_types, settings, stages, selection)
        as_read = {
            name: replace(self.tables[name], frame=t.frame, path=t.path, facts=t.facts)
            for name, t in tables.items()
        }
        return replace(self, tables=as_read)

    def set_aside(self, stages: Stages) -> "History":
        """Copied to another place in the run, so that `cleaned_again` can store where it was."""
        tables = dict(self.tables)
        for name, table in self.tables.items():
            if table.path not in (None, path := f"{SCRATCH}/own/{name}"):
                tables[name] = replace(table, frame=stages.keep(table.frame, path), path=path)
        return replace(self, tables=tables)

    @property
    def window(self) -> Window:
        return self.selection.window

    @property
    def forgetting(self) -> Forgetting:
        return self.selection.forgetting

    @property
    def received(self) -> dict[str, float]:
        """When each table last took something in after training, in Unix seconds."""
        times = {name: self.facts(name).get("received_at") for name in SAVED}
        return {name: at for name, at in times.items() if at}

    @property
    def events(self) -> Clean:
        return self.tables["clicks" if "clicks" in self.tables else "ratings"]

    @property
    def spark(self) -> SparkSession:
        return self.events.frame.sparkSession

    @property
    def id_types(self) -> IdTypes:
        return id_types(self.events.frame)

    @property
    def as_of(self) -> float | None:
        """In Unix seconds; None where neither a window nor the events tell the time."""
        until, newest = self.window.until, self.events.facts["newest"]
        own = until.timestamp() if until else newest
        if own is None or self.not_before is None:
            return own
        # One wrong --until must not be handed on from run to run.
        believable = newest is None or self.not_before - newest < ABSURD_GAP_OF_CLICKS
        return max(own, newest or own, self.not_before if believable else own)

    @property
    def last_usable(self) -> float | None:
        """Events dated later than this count as seen, but say nothing of what is current."""
        return max(filter(None, (self.as_of, self.events.facts.get("last"))), default=None)

    @property
    def digest(self) -> list:
        """Of what the graph is built from."""
        names = [name for name in IN_THE_GRAPH if name in self.tables]
        return [[name, self.tables[name].digest, self.tables[name].frame.dtypes] for name in names]

    def with_id_types(self, schema: str) -> str:
        """Fill in the types that {user_id} and {item_id} stand for."""
        return schema.format_map(
            {name: kind.simpleString() for name, kind in self.id_types.items()}
        )

    def frame(self, name: str) -> DataFrame | None:
        return self.tables[name].frame if name in self.tables else None

    def facts(self, name: str) -> dict[str, Any]:
        return self.tables[name].facts if name in self.tables else {}

    def check_catalogue(self, settings: GraphSettings) -> None:
        """Refuses a catalogue past the limit, before the expensive work."""
        items = max(self.events.facts["item_ids"], self.facts("items").get("rows", 0))
        if items > settings.max_items:
            raise InputError(
                f"graph.max_items is {settings.max_items:,}, and there are about {items:,}.\n"
                "The driver and every task hold the catalogue. Drop rare items, or raise that "
                "limit along with their memory."
            )

    def described_items(self) -> pa.Array:
        if (items := self.frame("items")) is not None:
            return items.select("item_id").toArrow()["item_id"].combine_chunks()
        return pa.array([], to_arrow_type(self.id_types["item_id"]))


def _cleaned(
    kept: Mapping[str, Clean],
    inputs: Mapping[str, Sequence[Input]],
    changed: Collection[str],
    types: IdTypes,
    settings: JobSettings,
    stages: Stages,
    selection: Selection,
    received: float | None = None,
) -> dict[str, Clean]:
    kinds = settings.kinds()
    stale = (n for n, t in kept.items() if not selection.for_saved(kinds[n], t.facts).keeps_all)
    if not (names := list(dict.fromkeys([*inputs, *changed, *stale]))):
        return dict(kept)

    def clean_one(name: str) -> Clean:
        path = f"{MODEL_FOLDER if name in SAVED else SCRATCH}/{name}"
        table = clean(
            kinds[name],
            inputs.get(name, []),
            types,
            settings.of_input(name),
            partial(stages.keep, path=path, options=PLAIN),
            selection,
            kept.get(name) if kinds[name].accumulates or name not in inputs else None,
            received if name in inputs else None,
        )
        return replace(table, path=path)

    spark = (inputs[names[0]][0] if inputs else kept[names[0]]).frame.sparkSession
    with stages.progress.stage("read and clean"):
        # The JAR resolves meanwhile, in this thread, the one that will build the graph.
        cleanings = (partial(clean_one, name) for name in names)
        _, *cleaned = side_by_side(spark, [partial(load_graphframes, spark), *cleanings])
    return {**kept, **dict(zip(names, cleaned, strict=True))}


def _as_inputs(name: str, given: Given, settings: JobSettings) -> Sequence[Input]:
    if isinstance(given, DataFrame):
        return [from_frame(settings.kinds()[name], given, settings.of_input(name))]
    if not isinstance(given, Sequence) or not all(isinstance(each, Input) for each in given):
        raise InputError(f"{name} must be a Spark DataFrame, not a {type(given).__name__}.")
    return given
