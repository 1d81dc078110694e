"""A run's report.html."""

from collections.abc import Callable
from typing import Any

from sparkrec.report.charts import Chart, line_chart
from sparkrec.report.findings import findings
from sparkrec.report.pages import render
from sparkrec.report.people import Person
from sparkrec.report.reasons import reasons_of

RUNS_SHOWN, DAYS_SHOWN = 30, 60
MANY_REPEATS = 0.1
Manifest = dict[str, Any]


def run_page(
    run: Manifest, earlier: list[Manifest], similar: dict[str, list[str]], people: list[Person]
) -> str:
    days = list(run["events"].get("by_day", {}).items())[-DAYS_SHOWN:]
    volume = {"rows": [count for _, count in days]}
    title = f"{run['events']['input'].capitalize()} a day"
    return render(
        "run.html",
        run=run,
        failed=[check for check in run["gate"]["checks"] if not check["passed"]],
        findings=[line for each in run["inputs"].items() for line in findings(*each)],
        by_day=line_chart(title, [day for day, _ in days], volume, from_zero=True),
        curves=_curves(run["metrics"]),
        comparisons=_comparisons(run["metrics"]),
        reasons={reasons_of(run)[code]["words"]: n for code, n in run["lists"]["reasons"].items()},
        repeats=describe_repeats(run),
        trends=_trends([*earlier, run][-RUNS_SHOWN:], run["events"]["input"]),
        similar=similar,
        people=people,
    )


def describe_repeats(run: Manifest) -> str | None:
    """So that a shop sees when to let its lists repeat."""
    share = run["metrics"]["ranker"].get("repeat_share")
    if share is None or not (share or run["model"] == "events"):
        return None
    found = f"{share:.0%} of the held-out targets were repeats: items that the user had had before."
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


def _trends(runs: list[Manifest], events: str) -> list[Chart]:
    def ndcg(run: Manifest) -> float | None:
        ranker = run["metrics"]["ranker"]
        return ranker["validation_ndcg"] if "validation_users" in ranker else None

    figures: dict[str, Callable[[Manifest], float | None]] = {
        events.capitalize(): lambda run: run.get("volumes", {}).get(events),
        "Validation NDCG@10": ndcg,
        "Validation RMSE": lambda run: run["metrics"].get("ratings", {}).get("validation_rmse"),
        "Items listed": lambda run: run.get("lists", {}).get("items"),
    }
    labels = [run["as_of"][:10] for run in runs]
    charts = (line_chart(t, labels, {"": list(map(f, runs))}, True) for t, f in figures.items())
    return [chart for chart in charts if chart]
