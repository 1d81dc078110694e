"""Catalog views on the published run, so that SQL readers need not know about LATEST."""

import hashlib
import re

from pyspark.sql import SparkSession

from sparkrec.pipeline.outputs import OUTPUT_NAMES, OUTPUTS, RECOMMENDATIONS, Output
from sparkrec.runs.folder import VIEWS, Run, viewed_runs
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.formats import published_id
from sparkrec.runtime.storage import SparkPlace, literal_glob

OWNER = "sparkrec.output"


def check_views(output: SparkPlace, name: str) -> None:
    """Before the work, as we replace nothing that is not a view of this output."""
    if not re.fullmatch(r"\w+(\.\w+){1,2}", name, re.ASCII):
        raise InputError(f"--table is {name}. Write it as DB.NAME, in letters, digits and _.")
    for view in (f"{name}_{table}" for table in OUTPUT_NAMES):
        if _exists(output.spark, view):
            properties = output.spark.sql(f"SHOW TBLPROPERTIES {_quoted(view)}").collect()
            if (OWNER, _mark(output)) not in map(tuple, properties):
                raise InputError(
                    f"{view} exists, and is not a view of {output}. Use another --table."
                )


def point_views(output: SparkPlace, name: str) -> None:
    """Under the output's lock. ALTER VIEW swaps in one step; CREATE OR REPLACE would drop first."""
    spark = output.spark
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {_quoted(name.rpartition('.')[0])}")
    if not (run_id := published_id(output)):
        return
    for table in OUTPUTS:
        view, query = _quoted(f"{name}_{table.name}"), _query(Run(output, run_id).folder, table)
        if _exists(spark, f"{name}_{table.name}"):
            spark.sql(f"ALTER VIEW {view} AS {query}")
        else:
            spark.sql(
                f"CREATE VIEW {view} TBLPROPERTIES ('{OWNER}' = '{_mark(output)}') AS {query}"
            )
    if (viewed := viewed_runs(output)).get(name) != run_id:
        (output / VIEWS).write_json(viewed | {name: run_id})


def _query(run: SparkPlace, table: Output) -> str:
    """A table that the run's release did not make has no rows."""
    if (run / table.name).exists():
        path = literal_glob((run / table.name).qualified).replace("`", "``")
        return f"SELECT * FROM parquet.`{path}`"
    types = dict((run / RECOMMENDATIONS.name).read_table().dtypes)
    columns = table.columns("predicted_rating" in types).format_map(types)
    return f"SELECT inline(CAST(array() AS ARRAY<STRUCT<{columns}, run_id string>>))"


def _exists(spark: SparkSession, view: str) -> bool:
    return spark.catalog.tableExists(_quoted(view))


def _mark(output: SparkPlace) -> str:
    return hashlib.sha256(output.qualified.encode()).hexdigest()[:16]


def _quoted(name: str) -> str:
    return ".".join(f"`{part}`" for part in name.split("."))
