"""`export`: the published run, into PostgreSQL."""

import argparse
import os
from pathlib import Path

from sparkrec.cli.display import PlainProgress
from sparkrec.cli.output import opened_output
from sparkrec.runs.export import export_published
from sparkrec.runs.export_shapes import as_lists, as_rows
from sparkrec.runs.export_swap import Destination
from sparkrec.runtime.claims import Claims
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.postgres import Server, connected
from sparkrec.runtime.warm_up import is_small


def export(arguments: argparse.Namespace) -> None:
    server = Server(arguments.url, arguments.user, _password(arguments.password_file))
    shape = as_lists if arguments.shape == "lists" else as_rows
    with (
        opened_output(arguments.output, small=is_small([arguments.output])) as opened,
        connected(opened.in_spark.spark, server) as database,
        Claims(opened.files) as claims,
    ):
        destination = Destination.claim(database, arguments.table, PlainProgress().note)
        run_id, counts = export_published(
            opened.in_spark, claims, destination, shape, arguments.only
        )
    for table, rows in counts.items():
        print(f"{table}: {rows:,} rows")
    print(f"Exported run {run_id}")


def _password(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get("PGPASSWORD")
    try:
        return file.read_text("utf-8-sig", errors="replace").rstrip("\r\n")
    except OSError as error:  # its name is not repeated, in case that is the password itself
        raise InputError(
            f"Cannot read --password-file: {error.strerror}. Name a file that holds the password."
        ) from None
