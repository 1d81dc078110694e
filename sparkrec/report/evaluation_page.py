"""Evaluations as tables, and as a page with plots."""

from collections.abc import Iterable, Mapping
from typing import Any

from sparkrec.report.charts import Chart, line_chart
from sparkrec.report.pages import render
from sparkrec.report.people import Grid

ERRORS = ("RMSE", "MAE")
OF_LISTS = ("NDCG", "MAP", "precision", "recall", "F1", "coverage")
GROUPS = {
    "all": "All users",
    "new": "New users, with fewer than 5 events to train on",
    "established": "Established users",
    "repeats": "Finding repeats alone: items that the user had had before",
    "first times": "Finding first times alone: items that were new to the user",
}
Found = Mapping[str, Any]


def evaluation_page(title: str, evaluations: list[Found]) -> str:
    sections = [
        (each, verdict_in_words(each), result_grids(each), _charts(each)) for each in evaluations
    ]
    return render("evaluation.html", title=title, sections=sections)


def usual_size(sizes: Iterable[int]) -> int:
    """The length of list that the verdict and the tables are about."""
    return min(sorted(sizes), key=lambda size: abs(size - 10), default=0)


def verdict_in_words(found: Found) -> list[str]:
    verdict, sentences = found.get("verdict") or {}, []
    for each in verdict.get("comparisons", ()):
        (first, second), (ahead, behind) = each["systems"], each["scores"]
        by = f" by {ahead / behind - 1:.0%}" if behind else ""
        claim = f"{first} beats {second}{by}"
        claim = claim if each["clear"] else f"no clear difference between {first} and {second}"
        low, high = each["interval"]
        sentences.append(
            f"Verdict: {claim}. {verdict['metric']} is {ahead:.4f} against {behind:.4f}, a lead of "
            f"{low:+.4f} to {high:+.4f} (paired 95% interval, {each['users']:,} users)."
        )
    return sentences


def result_grids(found: Found) -> list[Grid]:
    """The best lists first, at the length that is nearest to 10. The JSON has the others."""
    size, grids = usual_size(_sizes(found)), []
    for users, heading in GROUPS.items():
        cells = _cells(found, users)
        names = (*ERRORS, *(f"{name}@{size}" for name in OF_LISTS))
        metrics = [name for name in names if any(name in row for row in cells.values())]
        ranked = sorted(cells, key=lambda s: -cells[s].get(f"NDCG@{size}", {}).get("mean", 0))
        rows = [[system, *(_text(cells[system].get(m)) for m in metrics)] for system in ranked]
        grids += [Grid(heading, ["", *metrics], rows)] if rows else []
    return grids


def _charts(found: Found) -> list[Chart]:
    cells, sizes = _cells(found, "all"), _sizes(found)

    def means(row: dict[str, Found], metrics: list[str]) -> list[float | None]:
        return [row[metric]["mean"] if metric in row else None for metric in metrics]

    charts = []
    for name in ("NDCG", "MAP", "F1"):
        series = {s: means(row, [f"{name}@{n}" for n in sizes]) for s, row in cells.items()}
        series = {system: values for system, values in series.items() if any(values)}
        charts.append(line_chart(f"{name} by list length", sizes, series, from_zero=True))
    ours = [system for system in found["variants"] if "RMSE" in cells.get(system, {})]
    for name in ERRORS if len(ours) > 2 else ():
        charts.append(line_chart(name, ours, {"": [cells[each][name]["mean"] for each in ours]}))
    curves = {system: errors[1:] for system, errors in found["validation_rmse_by_epoch"].items()}
    epochs = range(1, max(map(len, curves.values()), default=0) + 1)
    charts.append(line_chart("Validation RMSE by epoch, on the first fold", epochs, curves))
    return [chart for chart in charts if chart]


def _cells(found: Found, users: str) -> dict[str, dict[str, Found]]:
    cells: dict[str, dict[str, Found]] = {}
    for row in found["results"]:
        if row["users"] == users:
            cells.setdefault(row["system"], {})[row["metric"]] = row
    return cells


def _sizes(found: Found) -> list[int]:
    parts = (row["metric"].partition("@") for row in found["results"])
    return sorted({int(size) for _, _, size in parts if size})


def _text(cell: Found | None) -> str:
    if cell is None:
        return ""
    return f"{cell['mean']:.4f}" + (f" ±{cell['spread']:.4f}" if cell.get("spread") else "")
