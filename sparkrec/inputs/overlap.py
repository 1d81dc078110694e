"""Compares the ids of the inputs with each other, so that none is silently of no effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from sparkrec.inputs.kinds import ID_COLUMNS
from sparkrec.runtime.errors import InputError

NEXT_TO_NONE = 0.01
ENOUGH_IDS, LARGE_DELIVERY = 20, 1000


@dataclass(frozen=True, eq=False)
class Side:
    name: str  # of the input
    source: str
    rows: DataFrame  # with any of the ID_COLUMNS


@dataclass(frozen=True)
class Comparison:
    """Of one side's users or items with those of the logs."""

    role: str  # user_id or item_id
    own: Side
    others: tuple[Side, ...]
    may_be_new: bool = False  # whether it is there to bring ids that the logs lack
    may_differ: bool = False  # whether it may have no id in common with them
    exact: bool = False  # whether a single miss does harm


@dataclass(frozen=True)
class Overlap:
    asked: Comparison
    found: Row

    @property
    def figures(self) -> dict[str, Any]:
        ids, known = self.found.ids, self.found.known
        return {"ids": ids, "known": known, "share": round(known / ids, 4) if ids else None}

    def check(self) -> None:
        asked, found = self.asked, self.found
        theirs = " and ".join(side.source for side in asked.others)
        escape = f"or if they really are different, --set {asked.own.name}.check_ids=false"
        # Where ids do differ by case or padding alone, some will by chance.
        chance = 2 * found.twins / max(found.theirs, 1) + (0 if asked.exact else NEXT_TO_NONE)
        if found.near > chance * found.ids:
            raise InputError(
                f"{asked.own.source} has {asked.role} {found.pair.own!r}, where {theirs} has "
                f"{found.pair.other!r}. {found.near:,} of its {found.ids:,} differ only in such "
                f"spelling.\nWrite the ids alike in both, {escape}"
            )
        enough = min(found.theirs / 2, LARGE_DELIVERY) if asked.may_be_new else 0
        telling = found.ids >= max(ENOUGH_IDS, enough) and not asked.may_differ
        if telling and found.known < NEXT_TO_NONE * min(found.ids, found.theirs):
            raise InputError(
                f"{found.known:,} of the {found.ids:,} {asked.role}s in {asked.own.source} are in "
                f"{theirs}. One has {found.example!r}, and the other {found.their_example!r}.\n"
                f"Check that it is the right file and column ({asked.own.name}.columns), {escape}"
            )


def compare(comparisons: Sequence[Comparison]) -> list[Overlap]:
    """All in one pass, in which each side is one bit of a mask."""
    sides = list(dict.fromkeys(side for each in comparisons for side in (each.own, *each.others)))
    bits = {side: 1 << place for place, side in enumerate(sides)}
    ids = [
        _ids(side, {c.role for c in comparisons if side in (c.own, *c.others)}, bits[side])
        for side in sides
    ]
    distinct = reduce(DataFrame.union, ids).groupBy("role", "id").agg(F.expr("bit_or(bit) mask"))
    alike = Window.partitionBy("role", _plain(F.col("id")))
    marks: dict[str, Column] = {}
    measures = []
    for number, each in enumerate(comparisons):
        role = F.col("role") == each.role
        own = role & (F.col("mask").bitwiseAND(bits[each.own]) != 0)
        other = role & (F.col("mask").bitwiseAND(sum(map(bits.__getitem__, each.others))) != 0)
        twin, twins = f"twin_{number}", f"twins_{number}"
        marks[twin] = F.min(F.when(other & ~own, F.col("id"))).over(alike)
        marks[twins] = F.count_if(other).over(alike) > 1
        near = own & ~other & F.isnotnull(twin)
        pair = F.struct(F.col("id").alias("own"), F.col(twin).alias("other"))
        counted = {"ids": own, "known": own & other, "near": near, "theirs": other}
        found = {name: F.count_if(rows) for name, rows in counted.items()} | {
            "twins": F.count_if(other & F.col(twins)),
            "pair": F.min(F.when(near, pair)),
            "example": F.min(F.when(own & ~other, F.col("id"))),
            "their_example": F.min(F.when(other & ~own, F.col("id"))),
        }
        measures.append(F.struct(*(value.alias(name) for name, value in found.items())))
    (results,) = distinct.withColumns(marks).agg(*measures).collect()
    return list(map(Overlap, comparisons, results))


def check_one_spelling(log: Side, role: str) -> None:
    """Pandas writes 12.0 for 12 on a day that has an empty id, and one user would become two."""
    ids = log.rows.select(F.col(role).cast("string").alias("id")).distinct()
    whole = ids.where(F.col("id").endswith(".0")).select(F.expr("left(id, length(id) - 2) id"))
    for (twin,) in whole.intersect(ids).head(1):
        raise InputError(
            f"{log.source} has {role} both as '{twin}' and as '{twin}.0'.\nWrite the ids alike, "
            f"or if they really are different, --set {log.name}.check_ids=false"
        )


def _ids(side: Side, roles: set[str], bit: int) -> DataFrame:
    cells = [
        F.struct(F.lit(role).alias("role"), F.col(name).cast("string").alias("id"))
        for name, role in ID_COLUMNS.items()
        if role in roles and name in side.rows.columns
    ]
    ids = side.rows.select(F.inline(F.array(*cells)))
    return ids.where(F.isnotnull("id")).withColumn("bit", F.lit(bit))


def _plain(text: Column) -> Column:
    """Whatever its case, padding, quotes or .0"""
    return F.regexp_replace(F.lower(text), r"""^[\s\u00a0'"0]+|(\.0+)?[\s\u00a0'"]*$""", "")
