"""Replaces the rows of an export's tables, all in one transaction.

Spark fills staging tables, and the transaction deletes the old rows and inserts those. Renaming or
truncating would be quicker, but both block readers and show an older snapshot empty tables, and
a renamed table takes its grants and views with it.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from py4j.protocol import Py4JJavaError

from sparkrec.runs.export_shapes import Shaped
from sparkrec.runtime.claims import PATIENCE
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.postgres import Database, quoted

LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one short
_RELATIONS = """
    SELECT relname, obj_description(pg_class.oid, 'pg_class')
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = ? AND starts_with(relname, ?)"""
_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = ?::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
_FOREIGN_KEYS = "SELECT conrelid::regclass::text FROM pg_constraint WHERE confrelid = ?::regclass"


@dataclass(frozen=True)
class Destination:
    """The tables `schema`.`name`_recommendations and so on."""

    database: Database
    schema: str
    name: str

    @staticmethod
    def claim(database: Database, given: str, note: Callable[[str], None]) -> "Destination":
        """It is ours alone until the connection closes, as it does when a process dies."""
        schema, _, name = given.rpartition(".")
        schema = schema or database.query("SELECT coalesce(current_schema(), 'public')")[0][0]
        if not name or "." in schema:
            raise InputError(f"--table is {given}. Write it as NAME or SCHEMA.NAME.")
        _check_length(schema)
        database.execute(f"SET lock_timeout = '{PATIENCE}s'")
        lock = str(int(_digest(schema, name), 16))
        if not database.query("SELECT pg_try_advisory_lock(?::bigint)", lock)[0][0]:
            note(f"Waiting for another export to {schema}.{name}")
            database.query("SELECT pg_advisory_lock(?::bigint)", lock)
        return Destination(database, schema, name)

    def exported(self) -> list[str]:
        """The tables that earlier exports made, by their names in a run."""
        return [table for table, comment in self._comments() if comment == self._mark(table)]

    def replace(self, tables: Mapping[str, Shaped]) -> dict[str, int]:
        """An exported table that is not among `tables` is emptied, as it holds another run.
        Returns the numbers of rows, by the names that readers use."""
        database = self.database
        # IF NOT EXISTS would need the right to create schemas even where there is one.
        if not database.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", self.schema):
            database.execute(f"CREATE SCHEMA {quoted(self.schema)}")
        self._drop_staging()
        try:
            staged = {table: self._create_staging(shaped) for table, shaped in tables.items()}
            self._check(staged)
            for table, shaped in tables.items():
                database.append(shaped.rows, staged[table])
            with database.transaction():
                self._check(staged)  # again, as filling takes a while
                counts = self._swap(tables, staged)
        finally:
            with suppress(Py4JJavaError):  # else the next export drops them
                self._drop_staging()
        return {self._shown(table): count for table, count in counts.items()}

    def _swap(self, tables: Mapping[str, Shaped], staged: Mapping[str, str]) -> dict[str, int]:
        execute, counts = self.database.execute, dict.fromkeys(self.exported(), 0)
        for table in counts:
            execute(f"DELETE FROM {self._sql(table)}")
        for table, shaped in tables.items():
            live, key = self._sql(table), ", ".join(map(quoted, shaped.key))
            if table not in counts:
                execute(f"CREATE TABLE {live} (LIKE {staged[table]}, PRIMARY KEY ({key}))")
                execute(f"COMMENT ON TABLE {live} IS '{self._mark(table)}'")
            columns = ", ".join(map(quoted, shaped.types))
            rows = f"SELECT {columns} FROM {staged[table]} ORDER BY {key}"
            counts[table] = execute(f"INSERT INTO {live} ({columns}) {rows}")
            execute(f"ANALYZE {live}")
        return counts

    def _check(self, staged: Mapping[str, str]) -> None:
        ours, taken = self.exported(), dict(self._comments())
        for table in ours:
            if found := self.database.query(_FOREIGN_KEYS, self._sql(table)):
                raise InputError(
                    f"{found[0][0]} has a foreign key to {self._shown(table)}, whose rows every "
                    "export deletes. Drop that key."
                )
        for table, staging in staged.items():
            _check_length(f"{self.name}_{table}")
            if table in ours:
                self._check_columns(table, staging)
            elif table in taken:
                raise InputError(
                    f"{self._shown(table)} exists, and was not made by an export to this --table. "
                    "Use another --table."
                )

    def _check_columns(self, table: str, staging: str) -> None:
        has, needs = (self.database.query(_COLUMNS, name) for name in (self._sql(table), staging))
        if lacking := [" ".join(column) for column in needs if column not in has]:
            raise InputError(
                f"{self._shown(table)} has no column {', '.join(lacking)}.\n"
                "Keep to its first --shape; or alter it, drop it or use another --table."
            )

    def _create_staging(self, shaped: Shaped) -> str:
        """Under a new name, which the tasks of a killed export cannot still be writing to."""
        name = quoted(self.schema, self._staging_prefix + secrets.token_hex(8))
        columns = ", ".join(f"{quoted(column)} {kind}" for column, kind in shaped.types.items())
        self.database.execute(f"CREATE UNLOGGED TABLE {name} ({columns})")
        return name

    def _drop_staging(self) -> None:
        for name, _ in self.database.query(_RELATIONS, self.schema, self._staging_prefix):
            if re.fullmatch("[0-9a-f]{16}", name.removeprefix(self._staging_prefix)):
                self.database.execute(f"DROP TABLE {quoted(self.schema, name)}")

    @property
    def _staging_prefix(self) -> str:
        return f"_sparkrec_{_digest(self.name)}_"

    def _comments(self) -> list[tuple[str, str | None]]:
        prefix = f"{self.name}_"
        found = self.database.query(_RELATIONS, self.schema, prefix)
        return [(name.removeprefix(prefix), comment) for name, comment in found]

    def _mark(self, table: str) -> str:
        """It holds for one name, so a table that someone renamed to keep it is no longer ours."""
        return f"Written by sparkrec export ({_digest(self.name, table)})"

    def _sql(self, table: str) -> str:
        return quoted(self.schema, f"{self.name}_{table}")

    def _shown(self, table: str) -> str:
        return f"{self.schema}.{self.name}_{table}"


def _check_length(name: str) -> None:
    if (excess := len(name.encode()) - LONGEST_NAME) > 0:
        raise InputError(
            f"{name} is {excess} byte(s) over PostgreSQL's {LONGEST_NAME}. Shorten --table."
        )


def _digest(*names: str) -> str:
    """Short enough for a bigint."""
    return hashlib.sha256("\0".join(names).encode()).hexdigest()[:15]
