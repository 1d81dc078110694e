"""Evaluates the business rules, in Spark, once for each item."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, compress

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from sparkrec.inputs.found import backquoted, quoted
from sparkrec.ranking.settings import ListSettings
from sparkrec.runtime.errors import InputError, blame, first_line, plain_words

MOST_FLAGS = 6
_RUNS_CODE = re.compile(r"catalyst[\w.]+(CallMethodViaReflection|TryReflect|ScriptTransformation)")


@dataclass(frozen=True)
class RuleResults:
    """For each item of the catalogue: its boost, or 0 if it may not be listed, and its group."""

    items: pa.Array
    factors: pa.Array
    groups: pa.Array | None  # text; null for an item that no cap applies to


def apply_rules(
    known: DataFrame, items: DataFrame | None, settings: ListSettings, as_of: float | None
) -> RuleResults | None:
    """None if there are no rules. A `known` item that `items` lacks has nulls in all its columns.

    With `as_of`, in Unix seconds, an item whose `published_at` is later may not be listed.
    """
    column = settings.cap.column
    if not (settings.only_listed_items or settings.where or settings.boosts or column or as_of):
        return None
    if settings.only_listed_items and items is None:
        raise InputError("lists.only_listed_items is set, but there is no --items.")
    catalogue = known.select("item_id").distinct()
    if items is not None:
        catalogue = (
            items if settings.only_listed_items else items.join(catalogue, "item_id", "full")
        )

    factor = F.lit(1.0)
    for boost in settings.boosts:
        factor *= F.when(
            _condition(catalogue, "lists.boosts", boost.where), boost.factor
        ).otherwise(1)
    factor = F.greatest(F.least(factor, F.lit(1e9)), F.lit(1e-9))
    if settings.where:
        factor = F.when(_condition(catalogue, "lists.where", settings.where), factor).otherwise(0)
    if as_of:
        factor = F.when(F.unix_seconds("published_at") > as_of, 0).otherwise(factor)
    if column and column.lower() not in map(str.lower, catalogue.columns):
        raise InputError(f"lists.cap.column is {column}, which items lack. {_columns(catalogue)}")
    group = quoted(column) if column else F.lit(None)
    results = catalogue.select("item_id", factor.cast("float"), group.cast("string"))
    try:
        ids, factors, groups = (c.combine_chunks() for c in results.toArrow().columns)
    except PySparkException as error:
        raise blame(error, "A rule in lists.* fails on the items", _columns(catalogue)) from None
    if not any(factors.to_numpy()):
        if settings.where:
            raise InputError(f"lists.where allows no item at all: {settings.where}")
        raise InputError("No item may be listed: all have a published_at after the run's as_of.")
    return RuleResults(ids, factors, groups if column else None)


def _condition(catalogue: DataFrame, key: str, sql: str) -> Column:
    problems = []
    for reading in _readings(catalogue, sql):
        try:
            checked = catalogue.where(condition := F.expr(reading))  # checks columns and types
            break
        except PySparkException as error:
            problems.append(plain_words(first_line(error)))
    else:
        raise InputError(f"{key} cannot be used: {sql}\n{problems[0]}\n{_columns(catalogue)}")
    # Rules are saved with a model, and nothing in a model may run code.
    if _RUNS_CODE.search(checked._jdf.queryExecution().analyzed().condition().toJSON()):
        raise InputError(f"{key} may not call Java methods or scripts: {sql}")
    return condition


def _readings(catalogue: DataFrame, sql: str) -> Iterator[str]:
    """The rule as it stands, and then with some of its columns of 0 and 1 as false and true."""
    yield (sql := f"({sql}\n)")  # or a stray last word would be taken for an alias
    numbers = [each.name for each in catalogue.schema if isinstance(each.dataType, NumericType)]
    named = [name for name in numbers if name.lower() in sql.lower()]
    tests = [F.every(quoted(name).isin(0, 1)) for name in named]
    flags = list(compress(named, catalogue.agg(*tests).collect()[0]))[:MOST_FLAGS] if named else []
    for count in range(len(flags), 0, -1):
        for some in combinations(map(backquoted, flags), count):
            # Inside, the lambda's variable hides the column of the same name.
            yield reduce(lambda rule, n: f"exists(array({n} = 1), {n} -> {rule})", some, sql)


def _columns(catalogue: DataFrame) -> str:
    if catalogue.columns == ["item_id"]:
        return "Items have only item_id; give them more columns with --items."
    return f"Items have: {', '.join(f'{name} ({kind})' for name, kind in catalogue.dtypes)}."
