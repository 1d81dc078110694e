"""The cleaned data that a model stands on."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import or_
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from sparkrec.data.adjacency import load_graphframes
from sparkrec.data.holdout import Clock
from sparkrec.inputs.cleaning import Clean, clean
from sparkrec.inputs.event_types import TYPE_OF_LOG, UNTYPED, EventTypes, TypeCount
from sparkrec.inputs.forgetting import Forgetting, read_ids
from sparkrec.inputs.forgotten import Forgotten
from sparkrec.inputs.found import Input, from_frame
from sparkrec.inputs.kinds import LOGS, Kind, kinds_for, model_kind
from sparkrec.inputs.parsing import IdTypes, id_types
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.timeline import ABSURD_GAP_OF_CLICKS
from sparkrec.inputs.window import Window
from sparkrec.pipeline.checks import checked
from sparkrec.pipeline.settings import NEXT_CLICK, Settings
from sparkrec.runtime.durations import seconds
from sparkrec.runtime.errors import InputError, did_you_mean
from sparkrec.runtime.formats import MODEL_FOLDER, SCRATCH
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages

Given = DataFrame | Sequence[Input] | None

IN_THE_GRAPH = (*LOGS, "trust", "items")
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
        settings: Settings,
        stages: Stages,
        earlier: "History | None" = None,
        selection: Selection | None = None,
        received: float | None = None,
        compares: bool = True,
    ) -> "History":
        """Clean and store the inputs, by the names of their kinds, on top of an earlier history.
        They count as having arrived after all of it, unless they were `received` before.
        Parts of a history that has passed the checks need none that `compares`."""
        selection = selection or Selection()
        names = [name for name, each in given.items() if each is not None]
        if earlier:
            earlier.check_takes(names)
        else:
            check_trainable(names)
        kinds = earlier.kinds if earlier else kinds_for(names)
        inputs = {name: _as_inputs(kinds[name], given[name], settings) for name in names}
        tables = earlier.tables if earlier else {}
        kept = {name: Clean(t.frame, t.facts) for name, t in tables.items() if name in SAVED}
        types = earlier.id_types if earlier else id_types_of(inputs)
        if "forget" in inputs:
            ids = read_ids(inputs.pop("forget")[0], types)
            every = Forgetting.of(Forgotten().adding(ids), *selection.forgetting.sets, ids=ids)
            selection = replace(selection, forgetting=every)
        if earlier:
            arrivals = earlier.received
            received = received or max([time.time(), *(at + 1e-3 for at in arrivals.values())])
            inputs = {
                name: each
                for name, each in inputs.items()
                if kinds[name].accumulates or arrivals.get(name, 0) <= received
            }
        tables = _cleaned(kept, inputs, (), types, settings, stages, selection, received)
        if compares and inputs:
            with stages.progress.stage("check inputs"):
                tables = checked(tables, kept, inputs, selection.forgetting, settings)
        history = History(tables, selection)
        if earlier and "events" in inputs:
            earlier._check_types(history, inputs["events"], settings)
        return history

    def cleaned_again(
        self, changed: Collection[str], settings: Settings, stages: Stages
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
    def logs(self) -> dict[str, Clean]:
        return {name: self.tables[name] for name in LOGS if name in self.tables}

    @property
    def main_log(self) -> str:
        """The one that a run's days are counted in."""
        return next(iter([*self.timed_logs, *self.logs]))

    @property
    def timed_logs(self) -> list[str]:
        """Those in which most events have a time."""
        dated = {n: t.facts for n, t in self.logs.items() if t.facts["newest"] is not None}
        return [name for name, f in dated.items() if 2 * f.get("dated", f["rows"]) >= f["rows"]]

    @property
    def kind(self) -> str:
        return model_kind(self.tables)

    @property
    def kinds(self) -> dict[str, Kind]:
        return kinds_for(self.tables)

    @property
    def accepted_inputs(self) -> tuple[str, ...]:
        """Trust may join ratings at any time."""
        return (*self.logs, *["trust"] * ("ratings" in self.tables or "trust" in self.tables))

    @property
    def spark(self) -> SparkSession:
        return next(iter(self.logs.values())).frame.sparkSession

    @property
    def id_types(self) -> IdTypes:
        return id_types(next(iter(self.logs.values())).frame)

    @property
    def times(self) -> dict[str, Any]:
        """The main log's facts, with the first and last times of all the logs."""
        dated = [log.facts for log in self.logs.values() if log.facts["newest"] is not None]
        ends = {"oldest": min, "newest": max, "newest_read": max, "steady_until": max, "last": max}
        known = {name: [facts[name] for facts in dated if name in facts] for name in ends}
        extremes = {name: ends[name](each) for name, each in known.items() if each}
        return (dated[0] if dated else {}) | self.facts(self.main_log) | extremes

    @property
    def as_of(self) -> float | None:
        """In Unix seconds; None where neither a window nor the events tell the time."""
        until, newest = self.window.until, self.times["newest"]
        own = until.timestamp() if until else newest
        if own is None or self.not_before is None:
            return own
        # One wrong --until must not be handed on from run to run.
        believable = newest is None or self.not_before - newest < ABSURD_GAP_OF_CLICKS
        return max(own, newest or own, self.not_before if believable else own)

    @property
    def clock(self) -> Clock:
        if (times := self.times)["newest"] is None:
            return Clock(0, 0, 0, 0)
        as_of, end = self.as_of or times["newest"], times["steady_until"] + 1
        return Clock(times["oldest"], end, as_of, max(as_of, times.get("last", 0)))

    def horizon(self, settings: Settings) -> float:
        """In seconds. Unless it is set: a day for clicks, and else a tenth of the span."""
        given = settings.fixed(self.kind)["horizon"]
        return max(self.clock.span // 10, 1) if given in (None, NEXT_CLICK) else seconds(given)

    @property
    def digest(self) -> list:
        """Of what the blocks are built from."""
        names = [name for name in IN_THE_GRAPH if name in self.tables]
        return [[name, self.tables[name].digest, self.tables[name].frame.dtypes] for name in names]

    def with_id_types(self, schema: str) -> str:
        """Fill in the types that {user_id} and {item_id} stand for."""
        return schema.format_map({n: kind.simpleString() for n, kind in self.id_types.items()})

    def frame(self, name: str) -> DataFrame | None:
        return self.tables[name].frame if name in self.tables else None

    def facts(self, name: str) -> dict[str, Any]:
        return self.tables[name].facts if name in self.tables else {}

    def type_counts(self, log: str) -> dict[str, TypeCount]:
        rows = self.facts(log)["rows"]
        types = self.facts(log).get("types", {TYPE_OF_LOG[log]: {"rows": rows, "positive": rows}})
        return {name: TypeCount(**count) for name, count in types.items()}

    def event_types(self, settings: Settings) -> EventTypes:
        counts = [self.type_counts(log) for log in reversed(self.logs)]
        return EventTypes.choose(reduce(or_, counts), settings.events, "events" in self.tables)

    def check_takes(self, names: Collection[str]) -> None:
        """A trained model has no use for a kind of event that it never learned from."""
        takes = [*self.accepted_inputs, *["pairs"] * ("ratings" in self.tables)]
        takes += ["items", "exclude", "users", "audiences", "forget"]
        if foreign := set(names) - set(takes):
            listing = ", ".join(f"--{name}" for name in takes)
            raise InputError(f"This {self.kind} model takes no --{min(foreign)}, only {listing}.")

    def _check_types(self, later: "History", given: Sequence[Input], settings: Settings) -> None:
        """A trained model must not take purchases for views, nor views for purchases."""
        types, chosen = self.event_types(settings), settings.events.target
        typed = set(self.type_counts("events")) - {UNTYPED, *types.negatives}
        for found in given:
            if typed and UNTYPED not in chosen and "event" not in found.frame.columns:
                raise InputError(
                    f"{found.source} has no column for event, though the saved events have types."
                    "\nName it with --set events.columns.event=NAME"
                )
        if not chosen:
            types.check_default_target(later.type_counts("events"))
        later.event_types(settings)  # refuses a near miss of a type that the settings name


def check_trainable(names: Collection[str]) -> None:
    if unknown := set(names) - kinds_for(names).keys():
        raise InputError(f"There is no input {min(unknown)}. {did_you_mean(min(unknown), SAVED)}")
    if not set(names) & set(LOGS):
        raise InputError("There is nothing to learn from. Give --events, --ratings or --clicks.")
    if "pairs" in names and "ratings" not in names:
        raise InputError("--pairs are ratings to predict, and so need --ratings to learn from.")


def id_types_of(inputs: Mapping[str, Sequence[Input]]) -> IdTypes:
    return id_types(next(inputs[name][0].frame for name in LOGS if name in inputs))


def _cleaned(
    kept: Mapping[str, Clean],
    inputs: Mapping[str, Sequence[Input]],
    changed: Collection[str],
    types: IdTypes,
    settings: Settings,
    stages: Stages,
    selection: Selection,
    received: float | None = None,
) -> dict[str, Clean]:
    kinds = kinds_for([*kept, *inputs])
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
        has_graph = {"ratings", "trust"} & {*kept, *inputs}
        jar = partial(load_graphframes, spark) if has_graph else lambda: None
        _, *cleaned = side_by_side(spark, [jar, *cleanings])
    return {**kept, **dict(zip(names, cleaned, strict=True))}


def _as_inputs(kind: Kind, given: Given, settings: Settings) -> Sequence[Input]:
    if isinstance(given, DataFrame):
        return [from_frame(kind, given, settings.of_input(kind.name))]
    return given or []
