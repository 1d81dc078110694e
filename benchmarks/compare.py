"""Time whole processes side by side on a case from make_case.py, and score what they wrote.

compare.py CASE [--entrants spark-submit spark-als ...] [--repeat 3] [--set key=value]

Ours are spark-submit, console and python. The peers are spark-als, tuned-als and implicit.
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


def command(entrant: str, case: Path, output: Path, settings: list[str]) -> list[str]:
    starts = {
        "spark-submit": ["spark-submit", str(HERE.parent / "jobs/train_light_ngsr.py")],
        "console": ["sparkrec", "train", "light-ngsr"],
    }
    if entrant not in starts:
        return [sys.executable, str(HERE / "entrants.py"), entrant, str(case), str(output)]
    files = (case / f"{name}.csv" for name in ("ratings", "trust", "pairs"))
    inputs = [f"--{file.stem}={file}" for file in files if file.exists()]
    return [*starts[entrant], *inputs, f"--output={output}", *(f"--set={s}" for s in settings)]


def measure(arguments: list[str]) -> dict[str, float]:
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
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
        if code:
            log.seek(0)
            raise subprocess.SubprocessError(log.read()[-4000:])
        return {"seconds": time.perf_counter() - start, "GiB": peak / 2**30}


def score(case: Path, run: Path) -> dict[str, float]:
    """A hidden rating in the top quarter of the scale, by a known user, is there to be found."""
    train, truth = (pd.read_csv(case / f"{name}.csv") for name in ("ratings", "truth"))
    lists = pd.read_parquet(run / "recommendations", columns=[*KEY, "rank"]).astype(int)
    liked = truth.rating >= np.interp(0.75, [0, 1], truth.rating.agg(["min", "max"]))
    wanted = truth[liked & truth.user_id.isin(train.user_id)]
    hits, discount = lists.merge(wanted), 1 / np.log2(np.arange(10) + 2)
    ideal = wanted.user_id.value_counts().clip(upper=10).map(dict(enumerate(discount.cumsum(), 1)))
    scores = {
        "NDCG@10": (discount[hits["rank"] - 1] / hits.user_id.map(ideal)).sum() / len(ideal),
        "coverage": lists.item_id.nunique() / train.item_id.nunique(),
    }
    if (run / "predictions").exists():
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
    given = parser.parse_args()
    results = []
    for entrant in given.entrants * given.repeat:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "out")
            cost = measure(command(entrant, given.case, output, given.set))
            results.append({"entrant": entrant, **cost, **score(given.case, local_run(output))})
    print(pd.DataFrame(results).groupby("entrant", sort=False).median().round(4).to_string())


if __name__ == "__main__":
    main()
