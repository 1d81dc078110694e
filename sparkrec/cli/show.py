"""Prints a user's history and list from a local run, with no Spark."""

import re
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from sparkrec.runs.local import local_run, rows_with
from sparkrec.runtime.errors import InputError

HISTORY_SHOWN = 8
WHY = {
    "similar_taste": "fits their taste",
    "similar_item": "liked by people with the same items",
    "trusted_users": "liked by people they trust",
    "predicted_rating": "they would rate it highly",
    "popular": "widely liked",
    "trending": "liked lately",
    "filler": "fills the list",
}
WHY_BECAUSE = {"similar_taste": "fits their taste for {}", "similar_item": "goes with {}"}


def show(output: Path, user: str) -> None:
    run = local_run(output)
    if not (run / "manifest.json").is_file():
        raise InputError(f"{output} is not a local output folder or a finished run.")
    history = rows_with(run / "model/ratings", "user_id", [user])
    listed = rows_with(run / "recommendations", "user_id", [user])
    if not history and not listed:
        raise InputError(f"Run {run.name} has no ratings and no list for user {user}.")

    history.sort(
        key=lambda row: (row["timestamp"] is not None, row["timestamp"] or 0, row["rating"]),
        reverse=True,
    )
    shown = history[:HISTORY_SHOWN]
    items = [
        row[key]
        for row in shown + listed
        for key in ("item_id", "because_of")
        if row.get(key) is not None
    ]
    described = rows_with(run / "model/items", "item_id", items, ["item_id", "title"])
    titles = {row["item_id"]: row.get("title") for row in described}

    def name(item: Any) -> str:
        return str(titles.get(item) or item)

    def why(row: dict[str, Any]) -> str:
        if row["because_of"] is None:
            return WHY[row["reason"]]
        return WHY_BECAUSE[row["reason"]].format(name(row["because_of"]))

    some = f", of which {len(shown)} are shown" if len(shown) < len(history) else ""
    _print(
        f"{user} has rated {len(history):,} item(s){some}",
        ["rating", "item"],
        [[f"{row['rating']:g}", name(row["item_id"])] for row in shown],
    )
    _print(
        f"Recommended to {user}",
        ["#", "item", "predicted", "why"],
        [
            [str(row["rank"]), name(row["item_id"]), f"{row['predicted_rating']:.1f}", why(row)]
            for row in sorted(listed, key=lambda row: row["rank"])
        ],
    )


def _print(heading: str, columns: list[str], rows: list[list[str]]) -> None:
    console = Console() if Console().is_terminal else Console(width=200)
    console.print(_inert(heading), style="bold")
    if rows:
        table = Table(*columns, box=None, header_style="dim", padding=(0, 0, 0, 2))
        for row in rows:
            table.add_row(*map(_inert, row))
        console.print(table)
    console.print()


def _inert(text: str) -> Text:
    """A title may hold neither markup nor the terminal's control codes."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))
