"""Shortens a small job on one machine, most of whose time goes on starting things."""

import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.sql import SparkSession

SMALL_BYTES = 32 << 20
_SKIP_C2 = '[{match: "*.*", c2: {Exclude: true}}]'


def is_small(paths: Iterable[str]) -> bool:
    """Whether these are all plain local files or folders, and small ones."""
    files = (file for path in map(Path, paths) for file in chain([path], path.rglob("*")))
    try:
        return all(total <= SMALL_BYTES for total in accumulate(f.stat().st_size for f in files))
    except OSError:
        return False


def compile_lightly() -> None:
    """A small job ends before HotSpot's optimising compiler has paid for the core that it takes.

    spark-submit has started the JVM by now, so this cannot be a flag. It cannot be undone either.
    """
    with tempfile.TemporaryDirectory() as folder, suppress(Py4JError):  # other JVMs lack it
        directives = Path(folder, "directives.json")
        directives.write_text(_SKIP_C2)
        _diagnostic_command("compilerDirectivesAdd", str(directives))


def start_python_workers(spark: SparkSession) -> None:
    """In the background, while the JVM reads the inputs."""

    def touch() -> None:
        with suppress(Exception):  # a real task will meet the same fault, and report it
            spark.range(1, numPartitions=1).mapInArrow(lambda rows: rows, "id long").collect()

    threading.Thread(target=touch, daemon=True).start()


def _diagnostic_command(name: str, argument: str) -> None:
    """What `jcmd` would do."""
    gateway: Any = SparkContext._gateway
    java = gateway.jvm

    def array(kind: Any, *values: Any) -> Any:
        filled = gateway.new_array(kind, len(values))
        for place, value in enumerate(values):
            filled[place] = value
        return filled

    arguments = array(
        java.Object,
        java.javax.management.ObjectName("com.sun.management:type=DiagnosticCommand"),
        name,
        array(java.Object, array(java.String, argument)),
        array(java.String, "[Ljava.lang.String;"),
    )
    # Through its interface, because the server's own class is not exported.
    methods = java.Class.forName("javax.management.MBeanServer").getDeclaredMethods()
    invoke = next(method for method in methods if method.getName() == "invoke")
    invoke.invoke(java.java.lang.management.ManagementFactory.getPlatformMBeanServer(), arguments)
