"""One user's history and list, in words."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sparkrec.inputs.kinds import SUPERSEDED
from sparkrec.report.reasons import reasons_of

HISTORY_SHOWN = 8
Row = dict[str, Any]


@dataclass(frozen=True)
class Grid:
    heading: str
    columns: list[str]
    rows: list[list[str]]


Person = tuple[Grid, Grid]


def describe_person(
    user: Any,
    logs: Mapping[str, list[Row]],
    listed: list[Row],
    run: Mapping[str, Any],
    find_titles: Callable[[list], dict[Any, Any]],
) -> Person:
    """`logs` has the user's events, ratings and clicks. `run` is a manifest."""
    logs = {log: [r for r in rows if not r.get(SUPERSEDED)] for log, rows in logs.items() if rows}
    events = [row | {"what": _what(log, row)} for log, rows in logs.items() for row in rows]
    shown = sorted(events, key=_recency, reverse=True)[:HISTORY_SHOWN]
    named = (row.get(key) for row in shown + listed for key in ("item_id", "because_of"))
    titles = find_titles([item for item in named if item is not None])
    reasons, predicts = reasons_of(run), "ratings" in run["metrics"]

    def name(item: Any) -> str:
        return str(titles.get(item) or item)

    def entry(row: Row) -> list[str]:
        reason, cause = reasons[row["reason"]], row["because_of"]
        why = (
            reason["words"]
            if cause is None
            else (reason["because"] or reason["words"]).replace("{}", name(cause))
        )
        predicted = [f"{row['predicted_rating']:.1f}"] if predicts else []
        return [str(row["rank"]), name(row["item_id"]), *predicted, why]

    only = next(iter(logs)) if len(logs) == 1 else None
    columns = {
        "when (UTC)": [
            f"{row['timestamp']:%Y-%m-%d %H:%M}" if row["timestamp"] else "" for row in shown
        ],
        "event": [row["what"] * (only in (None, "events")) for row in shown],
        "rating": [f"{row['rating']:g}" if "rating" in row else "" for row in shown],
        "weight": ["" if row.get("weight") is None else f"{row['weight']:g}" for row in shown],
        "item": [name(row["item_id"]) for row in shown],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    had = {"ratings": "rated {:,} item(s)", "clicks": "read {:,} item(s)"}.get(
        only or "", "{:,} event(s)"
    )
    some = f", of which {len(shown)} are shown" if len(shown) < len(events) else ""
    return (
        Grid(
            f"{user} has {had.format(len(events))}{some}",
            list(columns),
            list(map(list, zip(*columns.values(), strict=True))),
        ),
        Grid(
            f"Recommended to {user}",
            ["#", "item", *["predicted"] * predicts, "why"],
            list(map(entry, sorted(listed, key=lambda row: row["rank"]))),
        ),
    )


def _what(log: str, row: Row) -> str:
    return row.get("event") or {"ratings": "rating", "clicks": "click"}.get(log, "")


def _recency(row: Row) -> tuple:
    return row["timestamp"] is not None, row["timestamp"] or 0, row.get("rating", 0)
