"""A run's report.html."""

from collections.abc import Callable
from typing import Any

from sparkrec.inputs.event_types import UNTYPED
from sparkrec.report.charts import Chart, line_chart
from sparkrec.report.findings import findings
from sparkrec.report.pages import render
from sparkrec.report.people import Person
from sparkrec.report.wording import Wording, plural

RUNS_SHOWN, DAYS_SHOWN = 30, 60
MANY_REPEATS = 0.1
Manifest = dict[str, Any]
Neighbours = dict[str, dict[str, list[str]]]  # by table, the names of some items and of theirs


def run_page(
    run: Manifest, earlier: list[Manifest], neighbours: Neighbours, people: list[Person]
) -> str:
    days = list(run["events"].get("by_day", {}).items())[-DAYS_SHOWN:]
    volume = {"rows": [count for _, count in days]}
    words, log = Wording(run), run["events"]["input"]
    rows = (plural(words.target) if run.get("targets") == [UNTYPED] else log).capitalize()
    headings = {"similar_items": "Similar items", "related_items": f"Often {words.verb} together"}
    return render(
        "run.html",
        run=run,
        failed=[check for check in run["gate"]["checks"] if not check["passed"]],
        findings=[line for each in run["inputs"].items() for line in findings(*each)],
        by_day=line_chart(f"{rows} a day", [day for day, _ in days], volume, from_zero=True),
        curves=_curves(run["metrics"]),
        comparisons=_comparisons(run["metrics"]),
        reasons={words.reason(code): n for code, n in run["lists"]["reasons"].items()},
        repeats=describe_repeats(run),
        trends=_trends([*earlier, run][-RUNS_SHOWN:], log, rows),
        neighbours={headings[table]: found for table, found in neighbours.items()},
        people=people,
    )


def describe_repeats(run: Manifest) -> str | None:
    """So that a shop sees when to let its lists repeat."""
    share = run["metrics"]["ranker"].get("repeat_share")
    if share is None or not (share or run["model"] == "events"):
        return None
    targets = plural(Wording(run).target)
    found = (
        f"{share:.0%} of the held-out {targets} were repeats: items that the user had had before."
    )
    if run["settings"]["lists"]["repeats"]:
        return f"{found} Lists may hold them."
    advice = " To let them, train with --set lists.repeats=true" * (share >= MANY_REPEATS)
    return f"{found} Lists leave them out.{advice}"


def _curves(metrics: dict[str, Any]) -> list[Chart]:
    curves = [
        ("Skip-gram: training loss by epoch", "skipgram", "loss_by_epoch", 1),
        ("Ratings: validation RMSE by epoch", "ratings", "validation_rmse_by_epoch", 0),
        ("Ranker: validation loss by epoch", "ranker", "validation_loss_by_epoch", 0),
    ]
    found = ((title, metrics.get(part, {}).get(key, []), n) for title, part, key, n in curves)
    charts = (line_chart(title, range(n, n + len(v)), {"": v}) for title, v, n in found)
    return [chart for chart in charts if chart]


def _comparisons(metrics: dict[str, Any]) -> dict[str, dict[str, float]]:
    ranker, ratings, found = metrics["ranker"], metrics.get("ratings", {}), {}
    if "validation_ndcg_of_baseline" in ranker:
        found["Lists: validation NDCG@10 (higher is better)"] = {
            "the ranker": ranker["validation_ndcg"],
            "the sources' blend": ranker["validation_ndcg_of_blend"],
            "one list for all": ranker["validation_ndcg_of_baseline"],
        }
    if lost := ranker.get("validation_ndcg_lost_without"):
        ordered = sorted(lost.items(), key=lambda each: -each[1])
        found["What each source adds: validation NDCG@10 lost without its scores"] = {
            name.replace("_", " "): max(value, 0) for name, value in ordered
        }
    if ratings.get("validation_rmse") and "rmse_of_mean" in ratings:
        found["Ratings: validation RMSE (lower is better)"] = {
            "the model": ratings["validation_rmse"],
            "before training": ratings["validation_rmse_by_epoch"][0],
            "the mean rating": ratings["rmse_of_mean"],
        }
    return found


def _trends(runs: list[Manifest], log: str, rows: str) -> list[Chart]:
    def ndcg(run: Manifest) -> float | None:
        ranker = run["metrics"]["ranker"]
        return ranker["validation_ndcg"] if "validation_users" in ranker else None

    figures: dict[str, Callable[[Manifest], float | None]] = {
        rows: lambda run: run.get("volumes", {}).get(log),
        "Validation NDCG@10": ndcg,
        "Validation RMSE": lambda run: run["metrics"].get("ratings", {}).get("validation_rmse"),
        "Items listed": lambda run: run.get("lists", {}).get("items"),
    }
    labels = [run["as_of"][:10] for run in runs]
    charts = (line_chart(t, labels, {"": list(map(f, runs))}, True) for t, f in figures.items())
    return [chart for chart in charts if chart]
