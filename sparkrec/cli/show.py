"""Prints what a local run has for one user or one item, with no Spark."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from sparkrec.cli.grids import print_grid
from sparkrec.inputs.kinds import LOGS
from sparkrec.report.people import Grid, describe_person
from sparkrec.report.wording import Wording
from sparkrec.runs.folder import MANIFEST, Manifest
from sparkrec.runs.local import local_run, rows_with
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import check_format
from sparkrec.runtime.places import LocalPlace

OF_A_GROUP, OF_AN_AUDIENCE = 3, 10


def show(output: Path, user: str | None = None, item: str | None = None) -> None:
    run = local_run(output)
    if not (run / MANIFEST).is_file():
        raise InputError(f"{output} is not a local output folder or a finished run.")
    manifest = check_format(LocalPlace(run / MANIFEST).read_json(), LocalPlace(run))
    grids = _of_item(run, manifest, item or "") if user is None else _of_user(run, manifest, user)
    for grid in grids:
        print_grid(grid)


def _of_user(run: Path, manifest: Manifest, user: str) -> Iterator[Grid]:
    logs = {name: rows_with(run / "model" / name, "user_id", [user]) for name in LOGS}
    listed = rows_with(run / "recommendations", "user_id", [user])
    if not (any(logs.values()) or listed):
        raise InputError(f"Run {run.name} has no history and no list for user {user}.")
    yield from describe_person(user, logs, listed, manifest, lambda items: _names(run, items))
    grouped = rows_with(run / "grouped_recommendations", "user_id", [user])
    if best := [row for row in grouped if row["rank"] <= OF_A_GROUP]:
        names = _names(run, [row["item_id"] for row in best])
        groups = groupby(sorted(best, key=itemgetter("group_rank", "rank")), itemgetter("group"))
        rows = [[name, " · ".join(names[row["item_id"]] for row in own)] for name, own in groups]
        column = manifest["settings"]["lists"]["group_by"]
        yield Grid(f"By {column}", [column, "first items"], rows)


def _of_item(run: Path, manifest: Manifest, item: str) -> Iterator[Grid]:
    similar, related, audience = (
        sorted(rows_with(run / table, "item_id", [item]), key=itemgetter("rank"))
        for table in ("similar_items", "related_items", "audiences")
    )
    if not (found := similar or related or audience):
        raise InputError(f"Run {run.name} has no neighbours for item {item}. Give its item_id.")
    others = [row.get("similar_item_id", row.get("related_item_id")) for row in similar + related]
    names = _names(run, [found[0]["item_id"], *others])
    name, verb = names[found[0]["item_id"]], Wording(manifest).verb
    rows = [[str(r["rank"]), names[r["similar_item_id"]], f"{r['score']:.2f}"] for r in similar]
    yield Grid(f"Similar to {name}", ["#", "item", "score"], rows)
    if rows := [
        [str(r["rank"]), names[r["related_item_id"]], f"{r['sessions']:,}"] for r in related
    ]:
        yield Grid(f"Often {verb} together with it", ["#", "item", "sessions"], rows)
    if rows := [[str(r["rank"]), str(r["user_id"])] for r in audience[:OF_AN_AUDIENCE]]:
        yield Grid(f"The first of its audience of {len(audience):,}", ["#", "user"], rows)


def _names(run: Path, items: list) -> dict[Any, str]:
    described = rows_with(run / "model/items", "item_id", items, ["item_id", "title"])
    titles = {row["item_id"]: row.get("title") for row in described}
    return {item: str(titles.get(item) or item) for item in items}
