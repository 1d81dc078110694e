"""One user's history and list, in words."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sparkrec.inputs.event_types import TYPE_OF_LOG
from sparkrec.inputs.kinds import SUPERSEDED
from sparkrec.report.wording import PURCHASE, Wording, plural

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
    words, predicts = Wording(run), "ratings" in run["metrics"]
    events = [row | {"what": _what(log, row, words)} for log, rows in logs.items() for row in rows]
    shown = sorted(events, key=_recency, reverse=True)[:HISTORY_SHOWN]
    named = (row.get(key) for row in shown + listed for key in ("item_id", "because_of"))
    titles = find_titles([item for item in named if item is not None])

    def name(item: Any) -> str:
        return str(titles.get(item) or item)

    def entry(row: Row) -> list[str]:
        why = words.reason(
            row["reason"], None if row["because_of"] is None else name(row["because_of"])
        )
        predicted = [f"{row['predicted_rating']:.1f}"] if predicts else []
        return [str(row["rank"]), name(row["item_id"]), *predicted, why]

    kinds = Counter(row["what"] for row in events)
    amount = "quantity" if words.target == PURCHASE else "weight"
    columns = {
        "when (UTC)": [
            f"{row['timestamp']:%Y-%m-%d %H:%M}" if row["timestamp"] else "" for row in shown
        ],
        "event": [row["what"] * (len(kinds) > 1) for row in shown],
        "rating": [f"{row['rating']:g}" if "rating" in row else "" for row in shown],
        amount: ["" if row.get("weight") is None else f"{row['weight']:g}" for row in shown],
        "item": [name(row["item_id"]) for row in shown],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    had = ", ".join(f"{count:,} {plural(kind, count)}" for kind, count in kinds.most_common())
    some = f"; {len(shown)} are shown" if len(shown) < len(events) else ""
    return (
        Grid(
            f"{user} has {had or 'no history'}{some}",
            list(columns),
            list(map(list, zip(*columns.values(), strict=True))),
        ),
        Grid(
            f"Recommended to {user}",
            ["#", "item", *["predicted"] * predicts, "why"],
            list(map(entry, sorted(listed, key=lambda row: row["rank"]))),
        ),
    )


def _what(log: str, row: Row, words: Wording) -> str:
    kind = words.kind(row.get("event") or TYPE_OF_LOG[log])
    return "return" if kind == PURCHASE and (row.get("weight") or 0) < 0 else kind


def _recency(row: Row) -> tuple:
    return row["timestamp"] is not None, row["timestamp"] or 0, row.get("rating", 0)
