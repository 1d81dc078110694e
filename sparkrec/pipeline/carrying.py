"""Carries into one history what another took in, and the first one's training did not see."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import and_

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.inputs.cleaning import Clean
from sparkrec.inputs.event_times import absurd_gap
from sparkrec.inputs.kinds import ID_COLUMNS, RECEIVED, Kind
from sparkrec.inputs.parsing import IdTypes, cast_id
from sparkrec.pipeline.history import History


@dataclass(frozen=True)
class Unseen:
    """What lay outside a training job's view. In Unix seconds."""

    since: float | None  # what is older was left out on purpose
    dated_from: float  # the end of its window, or of its events if they stop short of that
    received_from: float  # when it first read its inputs


def carried(
    own: History, other: History, as_of: float, unseen: Unseen
) -> tuple[History, list[str]]:
    """`as_of` is the `other` run's. Returns the names of the tables that are to be merged, too."""
    tables, changed = dict(own.tables), []
    for name in other.tables.keys() & {*own.accepted_inputs, "items", "exclude"}:
        kind, arrival = own.kinds[name], other.received.get(name, 0)
        mine, rows = tables.get(name), _typed(other.tables[name].frame, kind, own.id_types)
        if kind.accumulates:
            rows = _unseen_rows(rows, kind, as_of, unseen)
            if rows.isEmpty():
                continue
            rows = mine.frame.unionByName(rows, allowMissingColumns=True) if mine else rows
        elif arrival <= own.received.get(name, unseen.received_from):
            continue
        facts = {"received_at": max(arrival, own.received.get(name, 0))}
        tables[name] = replace(mine, frame=rows, facts=facts) if mine else Clean(rows, facts)
        changed.append(name)
    return replace(own, tables=tables, not_before=max(as_of, own.not_before or as_of)), changed


def _unseen_rows(rows: DataFrame, kind: Kind, as_of: float, unseen: Unseen) -> DataFrame:
    received = F.unix_micros(RECEIVED) / 1e6 if RECEIVED in rows.columns else F.lit(None)
    if not kind.is_log:
        return rows.where(received >= unseen.received_from)
    dated = F.unix_micros("timestamp") / 1e6
    late = (F.coalesce(dated, received) >= unseen.dated_from) | (received >= unseen.received_from)
    # Impossible dates would else be handed on from night to night.
    within = dated.between(unseen.since or float("-inf"), as_of + absurd_gap(kind))
    return rows.where(late & (dated.isNull() | within))


def _typed(rows: DataFrame, kind: Kind, types: IdTypes) -> DataFrame:
    """A training job may have read its ids as another type than the job before it did."""
    names = kind.ids
    cast = {n: cast_id(F.col(n), rows.schema[n].dataType, types[ID_COLUMNS[n]]) for n in names}
    fits = (F.isnull(name) | cast[name].isNotNull() for name in names)  # a guest has no user_id
    return rows.where(reduce(and_, fits)).withColumns(cast)
