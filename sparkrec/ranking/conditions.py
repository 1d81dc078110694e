"""Turns a rule's SQL into a checked column. A user's columns go by the names `user.NAME`."""

import re
from collections.abc import Iterator
from functools import reduce
from itertools import combinations, compress

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from sparkrec.inputs.found import backquoted, quoted
from sparkrec.runtime.errors import InputError, first_line, plain_words

USER = "user."
MOST_FLAGS = 6
_RUNS_CODE = re.compile(r"catalyst[\w.]+(CallMethodViaReflection|TryReflect|ScriptTransformation)")
_NAME = r"(?:\w+|`(?:[^`]|``)*`)"
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|--[^\n]*|/\*.*?\*/"""
    rf"|(?:user|`user`)\s*\.\s*(?P<of_user>{_NAME})|\.?(?P<name>{_NAME})",
    re.IGNORECASE | re.DOTALL,
)


def names_in(sql: str) -> set[str]:
    """In lower case, all that could be columns."""
    return {name.lower() for token in _TOKEN.finditer(sql) if (name := _name(token))}


def sees_user(sql: str) -> bool:
    return any(token["of_user"] for token in _TOKEN.finditer(sql))


def condition(key: str, sql: str, advice: str, *sides: DataFrame) -> Column:
    """On a row of each of the `sides`. `key` is the setting, and `advice` ends a complaint."""
    rows, problems = reduce(DataFrame.crossJoin, sides), []
    for reading in _readings(sql, sides):
        try:
            checked = rows.where(found := F.expr(reading))  # checks columns and types
            break
        except PySparkException as error:
            problems.append(plain_words(first_line(error)))
    else:
        raise InputError(f"{key} cannot be used: {sql}\n{problems[0]}\n{advice}")
    # Rules are saved with a model, and nothing in a model may run code.
    if _RUNS_CODE.search(checked._jdf.queryExecution().analyzed().condition().toJSON()):
        raise InputError(f"{key} may not call Java methods or scripts: {sql}")
    return found


def _readings(sql: str, sides: tuple[DataFrame, ...]) -> Iterator[str]:
    """The rule as it stands, and then with some of its columns of 0 and 1 as false and true."""
    yield _spelled_out(sql, ())
    flags = [name.lower() for side in sides for name in _flags(side, names_in(sql))][:MOST_FLAGS]
    for count in range(len(flags), 0, -1):
        yield from (_spelled_out(sql, some) for some in combinations(flags, count))


def _spelled_out(sql: str, flags: tuple[str, ...]) -> str:
    def spelled(token: re.Match[str]) -> str:
        name = _name(token)
        if name.lower() in flags and not token[0].startswith("."):
            return f"({backquoted(name)} = 1)"
        return backquoted(name) if token["of_user"] else token[0]

    return f"({_TOKEN.sub(spelled, sql)}\n)"  # or a stray last word would be taken for an alias


def _flags(rows: DataFrame, among: set[str]) -> list[str]:
    numbers = [each.name for each in rows.schema if isinstance(each.dataType, NumericType)]
    named = [name for name in numbers if name.lower() in among]
    tests = [F.every(quoted(name).isin(0, 1)) for name in named]
    return list(compress(named, rows.agg(*tests).collect()[0])) if named else []


def _name(token: re.Match[str]) -> str:
    name = token["of_user"] or token["name"] or ""
    return USER * bool(token["of_user"]) + (name[1:-1].replace("``", "`") if "`" in name else name)
