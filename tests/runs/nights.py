"""Jobs on one output, through the command line, in the tests' Spark session."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from sparkrec.cli.main import main
from sparkrec.runs.local import local_run
from sparkrec.runtime.session import jvm
from tests.support import manifest


def train(clicks, output, run_id, until, *more):
    options = [f"--clicks={clicks}", f"--output={output}", f"--run-id={run_id}", f"--until={until}"]
    return main(["train", "dlrasn", *options, *more])


def refresh(output, run_id, *more):
    return main(
        ["recommend", f"--model={output}", f"--output={output}", f"--run-id={run_id}", *more]
    )


def delivery(rows, folder, name="clicks"):
    """The option that passes `rows`."""
    file = folder / f"{name}-{len(list(folder.iterdir()))}.csv"
    rows.to_csv(file, index=False)
    return f"--{name}={file}"


def between(news, since, until):
    return news.clicks[news.clicks.timestamp.between(since, until, inclusive="left")]


def at_once(spark, *jobs):
    def run(job):
        jvm(spark).org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)
        return job()

    with ThreadPoolExecutor() as pool:
        return list(pool.map(run, jobs))


def status(output, run_id):
    return manifest(output / "runs" / run_id)["status"]


def serving(output):
    """The published run, and the run that trained its weights."""
    return local_run(output).name, manifest(output)["trained"]["run_id"]


def history(output, name="clicks"):
    return pd.read_parquet(local_run(output) / "model" / name)


def mentions(folder, text):
    """The files under `folder` that hold `text`."""

    def content(file):
        is_table = file.suffix == ".parquet"
        return pd.read_parquet(file).to_csv() if is_table else str(file.read_bytes())

    return [file for file in folder.rglob("*") if file.is_file() and text in content(file)]
