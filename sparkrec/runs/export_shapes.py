"""A run's table as a database holds it. All of it follows from the table's columns."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.runtime.postgres import type_name

LIST = "list"
_RANKS = ("group_rank", "rank")
_OF_A_LIST = ("group", "group_rank", "run_id")  # with the first column, which says whose it is


@dataclass(frozen=True)
class Shaped:
    rows: DataFrame
    key: list[str]  # starts with the id that readers look up

    @property
    def types(self) -> dict[str, str]:
        return {
            each.name: "jsonb" if each.name == LIST else type_name(each.dataType)
            for each in self.rows.schema
        }


def as_rows(table: DataFrame) -> Shaped:
    owner, *others = table.columns
    ranks = [name for name in others if name in _RANKS]
    ids = [name for name in others if name.endswith("_id") and name != "run_id"]
    return Shaped(table, [owner, *(ranks or ids)])


def as_lists(table: DataFrame) -> Shaped:
    """A row for each ranked list, with its entries in LIST as a JSON array, the best first.
    A table with no `rank` stays as it is."""
    if "rank" not in table.columns:
        return as_rows(table)
    shared = [table.columns[0], *(name for name in table.columns if name in _OF_A_LIST)]
    entry = F.struct("rank", *table.drop("rank", *shared).columns)
    entries = F.to_json(F.sort_array(F.collect_list(entry)), {"ignoreNullFields": "false"})
    lists = table.groupBy(shared).agg(entries.alias(LIST))
    return as_rows(lists.select(*lists.drop("run_id").columns, "run_id"))
