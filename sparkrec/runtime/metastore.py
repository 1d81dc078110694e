"""The metastore that Hive keeps in the working folder, which serves one process at a time."""

import time
from collections.abc import Callable

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkrec.runtime.claims import PATIENCE, Busy

ALREADY_BOOTED = "XSDB6"  # Derby's code, which only the JVM's stack trace has
WHO = "another process, which has the metastore in this folder"


def wait_for_metastore(spark: SparkSession, note: Callable[[str], None]) -> None:
    """Before any claim is taken, so that two jobs never wait for each other."""
    deadline = time.monotonic() + PATIENCE
    while _is_taken(spark):
        if time.monotonic() > deadline:
            raise Busy(f"Gave up waiting for {WHO}.\nRun this again once it has ended.")
        note(f"Waiting for {WHO}")
        time.sleep(5)


def _is_taken(spark: SparkSession) -> bool:
    try:
        spark.catalog.databaseExists("default")
    except PySparkException as error:  # any other is for the real query to meet
        return ALREADY_BOOTED in str(getattr(error, "_stackTrace", ""))
    return False
