"""What the latest published runs listed, for `lists.rotation`."""

from functools import reduce
from math import inf

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.inputs.parsing import cast_id
from sparkrec.pipeline.history import History
from sparkrec.runs.folder import Manifest, Run, finished_runs, time_of
from sparkrec.runs.head import LOCK, Head, reading
from sparkrec.runtime.claims import Claims
from sparkrec.runtime.storage import SparkPlace

RUNS_REMEMBERED = 5


def recent_runs(
    output: SparkPlace, claims: Claims, head: Head, until: float | None
) -> list[Manifest]:
    """The newest first, and claimed, so that they are not pruned while they are read. Those that
    were rolled back, or are later than `until`, do not count."""
    serving = head.published and head.published["run_id"]
    undone = {name for each in head.lineage.rollbacks for name in each["runs"]} - {serving}
    runs = [
        each
        for each in reversed(finished_runs(output.direct))
        if each["status"] == "published" or each["run_id"] == serving
        if each["run_id"] not in undone and time_of(each, "as_of").timestamp() <= (until or inf)
    ]
    runs = sorted(runs, key=lambda each: each["run_id"] != serving)[:RUNS_REMEMBERED]
    with claims.holding(LOCK):
        for each in runs:
            claims.share(reading(each["run_id"]))
    return [each for each in runs if not Run(output.direct, each["run_id"]).missing()]


def listed_by(
    runs: list[Manifest], table: str, output: SparkPlace, history: History
) -> DataFrame | None:
    """user_id, item_id, and the `age` and `ago` of a `Listing`."""
    frames = []
    for age, run in enumerate(runs):
        if run["rows"].get(table):
            rows = (Run(output, run["run_id"]).folder / table).read_table()
            ids = (
                cast_id(F.col(name), rows.schema[name].dataType, wanted).alias(name)
                for name, wanted in history.id_types.items()
            )
            newest = run.get("events", {}).get("newest")
            ago = F.lit(float(history.clock.end - newest) if newest else inf)
            frames.append(rows.select(*ids, F.lit(age).alias("age"), ago.alias("ago")))
    return reduce(DataFrame.union, frames) if frames else None
