"""Prints a user's history and list from a local run, with no Spark."""

from pathlib import Path

from sparkrec.cli.grids import print_grid
from sparkrec.inputs.kinds import LOGS
from sparkrec.report.people import describe_person
from sparkrec.runs.folder import MANIFEST
from sparkrec.runs.local import local_run, rows_with
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import check_format
from sparkrec.runtime.places import LocalPlace


def show(output: Path, user: str) -> None:
    run = local_run(output)
    if not (run / MANIFEST).is_file():
        raise InputError(f"{output} is not a local output folder or a finished run.")
    manifest = check_format(LocalPlace(run / MANIFEST).read_json(), LocalPlace(run))
    logs = {name: rows_with(run / "model" / name, "user_id", [user]) for name in LOGS}
    listed = rows_with(run / "recommendations", "user_id", [user])
    if not (any(logs.values()) or listed):
        raise InputError(f"Run {run.name} has no history and no list for user {user}.")

    def titles(items: list) -> dict:
        described = rows_with(run / "model/items", "item_id", items, ["item_id", "title"])
        return {row["item_id"]: row.get("title") for row in described}

    for grid in describe_person(user, logs, listed, manifest, titles):
        print_grid(grid)
