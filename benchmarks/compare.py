"""Time whole processes side by side on a case from make_case.py, and score what they wrote.

compare.py CASE [--entrants spark-submit spark-als ...] [--repeat 3] [--set key=value]

Ours are spark-submit, console, python, and recommend, which follows spark-submit. With --master URL
they run on that cluster, with a 2 GiB driver and 6 GiB executors. The peers are spark-als,
tuned-als, spark-implicit and implicit for ratings, and spark-word2vec and gensim for clicks.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from sparkrec.runs.local import local_run

HERE, KEY = Path(__file__).parent, ["user_id", "item_id"]
JOBS = HERE.parent / "jobs"


def command(entrant: str, given: argparse.Namespace, output: Path) -> list[str]:
    case, clicks = given.case, (given.case / "clicks.csv").exists()
    model, submit = "dlrasn" if clicks else "light_ngsr", ["spark-submit"]
    if given.master:
        submit += [f"--master={given.master}", "--driver-memory=2g", "--executor-memory=6g"]
    starts = {
        "spark-submit": [*submit, f"{JOBS}/train_{model}.py"],
        "console": ["sparkrec", "train", model.replace("_", "-")],
        "recommend": [
            *submit,
            f"{JOBS}/recommend.py",
            f"--model={output.with_name('spark-submit')}",
        ],
    }
    if entrant not in starts:
        return [sys.executable, str(HERE / "entrants.py"), entrant, str(case), str(output)]
    names = ["pairs"] if entrant == "recommend" else ["ratings", "trust", "pairs", "clicks"]
    inputs = [f"--{name}={case}/{name}.csv" for name in names if (case / f"{name}.csv").exists()]
    settings = [*["dlrasn.horizon=6h"] * clicks, *given.set]
    return [*starts[entrant], *inputs, f"--output={output}", *(f"--set={s}" for s in settings)]


def measure(arguments: list[str], on_cluster: bool) -> dict[str, float]:
    """Seconds, and the peak memory of all processes together, shared pages counted once."""
    with tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        job = psutil.Popen(arguments, stdout=log, stderr=log)
        while True:
            with suppress(psutil.TimeoutExpired):
                code = job.wait(1)
                break
            with suppress(psutil.NoSuchProcess):
                family = [job, *job.children(recursive=True)]
                family += executors() if on_cluster else []
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
        if code:
            log.seek(0)
            raise subprocess.SubprocessError(log.read()[-4000:])
        return {"seconds": time.perf_counter() - start, "GiB": peak / 2**30}


def executors() -> list[psutil.Process]:
    everything = psutil.process_iter(["cmdline"])
    found = [each for each in everything if "ExecutorBackend" in str(each.info["cmdline"])]
    return [process for each in found for process in (each, *each.children(recursive=True))]


def score(case: Path, run: Path) -> dict[str, float]:
    """A known user's hidden click on something new is there to be found, and so is their hidden
    rating in the top quarter of the scale."""
    rated = (case / "ratings.csv").exists()
    train, truth = (
        pd.read_csv(case / f"{n}.csv") for n in ("ratings" if rated else "clicks", "truth")
    )
    lists = pd.read_parquet(run / "recommendations", columns=[*KEY, "rank"]).astype(int)
    wanted = truth[truth.user_id.isin(train.user_id)].drop_duplicates(KEY)
    if rated:
        wanted = wanted[wanted.rating >= np.interp(0.75, [0, 1], truth.rating.agg(["min", "max"]))]
    else:
        read = train[train.user_id.isin(wanted.user_id)][KEY]
        wanted = wanted.merge(read, how="left", indicator=True).query("_merge == 'left_only'")
    hits, discount = lists.merge(wanted), 1 / np.log2(np.arange(10) + 2)
    ideal = wanted.user_id.value_counts().clip(upper=10).map(dict(enumerate(discount.cumsum(), 1)))
    scores = {
        "NDCG@10": (discount[hits["rank"] - 1] / hits.user_id.map(ideal)).sum() / len(ideal),
        "coverage": lists.item_id.nunique() / train.item_id.nunique(),
    }
    if rated and (run / "predictions").exists():
        both = truth.merge(pd.read_parquet(run / "predictions").astype(dict.fromkeys(KEY, int)))
        errors = both.predicted_rating - both.rating
        scores |= {"RMSE": (errors**2).mean() ** 0.5, "MAE": errors.abs().mean()}
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--entrants", nargs="+", default=["spark-submit", "spark-als"])
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--master")
    given = parser.parse_args()
    results = []
    for _ in range(given.repeat):
        with tempfile.TemporaryDirectory() as folder:
            for entrant in given.entrants:
                output = Path(folder, entrant)
                cost = measure(command(entrant, given, output), bool(given.master))
                results.append({"entrant": entrant, **cost, **score(given.case, local_run(output))})
    print(pd.DataFrame(results).groupby("entrant", sort=False).median().round(4).to_string())


if __name__ == "__main__":
    main()
