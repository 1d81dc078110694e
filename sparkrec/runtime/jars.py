"""Libraries for the JVM, so that a job needs no --packages."""

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkrec.runtime.errors import ClusterError
from sparkrec.runtime.session import jvm


def require_class(spark: SparkSession, name: str, package: str, jars: str = "that JAR") -> None:
    """Fetch Maven's `package`, unless the user's JARs have the class. Spark makes a new JAR
    visible only to the thread that asks."""
    loader = jvm(spark).Thread.currentThread().getContextClassLoader()
    if loader.getResource(f"{name.replace('.', '/')}.class"):
        return
    try:
        spark.sql(f"ADD JAR 'ivy://{package}'")
    except (Py4JJavaError, PySparkException):
        raise ClusterError(
            f"Cannot download {package} from Maven. Without internet access, pass {jars} "
            "to spark-submit with --jars."
        ) from None
