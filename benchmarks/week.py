"""Run a week of docs/schedule.md's schedule on a clickstream, in real processes, and check it.

week.py CLICKS --first 2014-03-20 [--window 14] [--items FILE] [--output OUT]

CLICKS is delimited text with a header, and columns of user, item and Unix seconds. Each night's
training overlaps a refresh that has passed midnight. The third night's input lacks its last day,
and the fifth night is rolled back in the morning. Exits 1 if anything is not as it should be.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from sparkrec.runs.local import local_run

JOBS, KEY = Path(__file__).parents[1] / "jobs", ["user_id", "item_id"]
DAY, HOUR = pd.Timedelta(days=1), pd.Timedelta(hours=1)
NIGHTS, HELD_NIGHT, ROLLED_BACK_NIGHT = 7, 2, 4
REFRESH_HOURS = (6, 12, 18)


class Week:
    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self.given, self.folder, self.output = given, folder, given.output or folder / "out"
        clicks = pd.read_csv(given.clicks, sep=None, engine="python", dtype=str).iloc[:, :3]
        self.clicks = clicks.set_axis([*KEY, "timestamp"], axis=1)
        self.clicks["timestamp"] = pd.to_datetime(self.clicks.timestamp.astype(int), unit="s")
        self.faults: list[str] = []
        self.seconds: dict[str, list[float]] = {"train_dlrasn": [], "recommend": []}

    def run(self) -> None:
        weights = ""
        for night, midnight in enumerate(pd.date_range(self.given.first, periods=NIGHTS)):
            last_night, held = weights, night == HELD_NIGHT
            good_run = local_run(self.output).name
            with ThreadPoolExecutor() as pool:
                training = pool.submit(self.train, midnight, held)
                if night:
                    self.refresh(midnight + HOUR)
            trained = training.result()
            weights = last_night if held else trained
            self.check("night, held" if held else "night", weights, midnight + HOUR * min(night, 1))
            for hour in REFRESH_HOURS:
                self.refresh(midnight + hour * HOUR)
                self.check("refresh", weights, midnight + hour * HOUR)
                if (night, hour) == (ROLLED_BACK_NIGHT, REFRESH_HOURS[0]):
                    self.command(0, "sparkrec", "publish", self.output, good_run)
                    weights = last_night
                    self.check("rollback", weights, midnight - DAY + REFRESH_HOURS[-1] * HOUR)
            self.command(0, "sparkrec", "prune", self.output, "--keep=6")

    def train(self, midnight: pd.Timestamp, held: bool) -> str:
        run_id, since = f"night-{midnight:%d}", midnight - self.given.window * DAY
        options = [self.log(midnight - DAY * int(held)), f"--since={since}", f"--until={midnight}"]
        options += ["--horizon=6h", *([f"--items={self.given.items}"] if self.given.items else [])]
        self.submit("train_dlrasn", run_id, options, code=3 if held else 0)
        return run_id

    def refresh(self, now: pd.Timestamp) -> None:
        options = [
            self.log(now),
            f"--since={now - DAY}",
            f"--until={now}",
            f"--model={self.output}",
        ]
        self.submit("recommend", f"refresh-{now:%d-%H}", options)

    def log(self, now: pd.Timestamp) -> str:
        """The option that passes the clicks that had arrived by `now`."""
        file = self.folder / f"{now:%d-%H}.csv"
        self.clicks[self.clicks.timestamp < now].to_csv(file, index=False)
        return f"--clicks={file}"

    def submit(self, job: str, run_id: str, options: list[str], code: int = 0) -> None:
        start, where = time.perf_counter(), [f"--run-id={run_id}", f"--output={self.output}"]
        self.command(code, "spark-submit", JOBS / f"{job}.py", *options, *where)
        self.seconds[job].append(time.perf_counter() - start)

    def command(self, code: int, *words: object) -> None:
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode != code:
            self.faults.append(f"{words} exited {done.returncode}:\n{done.stdout}{done.stderr}")

    def check(self, step: str, weights: str, as_of: pd.Timestamp) -> None:
        """The saved history must be exactly what was read from the start of the weights' window."""
        run = local_run(self.output)
        facts = json.loads((run / "manifest.json").read_text())
        since = pd.Timestamp(facts["trained"]["window"]["since"]).tz_localize(None)
        saved, lists = (pd.read_parquet(run / name) for name in ("model/clicks", "recommendations"))
        due = self.clicks[self.clicks.timestamp.between(since, as_of, inclusive="left")]
        times = saved.timestamp.dt.tz_localize(None)
        wrong = {
            "weights": facts["trained"]["run_id"] != weights,
            "as_of": pd.Timestamp(facts["as_of"]).tz_localize(None) != as_of,
            "window": not times.between(since, as_of, inclusive="left").all(),
            "history": pairs(saved) != pairs(due),
            "lists": bool(pairs(lists) & pairs(due)),
        }
        self.faults += [f"{run.name}: wrong {name}" for name, is_wrong in wrong.items() if is_wrong]
        print(
            f"{as_of:%d %b %H:%M}  {step:12} serving {run.name:14} weights of "
            f"{facts['trained']['run_id']}  {len(saved):,} clicks from {times.min():%d %b}",
            flush=True,
        )


def pairs(rows: pd.DataFrame) -> set[tuple[str, str]]:
    return set(zip(rows.user_id, rows.item_id, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    for name in ("clicks", "--items", "--output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--first", required=True)
    parser.add_argument("--window", type=int, default=14)
    with tempfile.TemporaryDirectory() as folder:
        week = Week(parser.parse_args(), Path(folder))
        week.run()
    for job, seconds in week.seconds.items():
        print(f"{job}: {len(seconds)} jobs, with a median of {pd.Series(seconds).median():.0f} s")
    print("\n".join(week.faults) or "Every step was as it should be.")
    return bool(week.faults)


if __name__ == "__main__":
    sys.exit(main())
