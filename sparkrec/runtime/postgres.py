"""A PostgreSQL server over JDBC: statements from Spark's driver, and rows from its tasks."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, DataType

from sparkrec.runtime.errors import ClusterError, InputError, blame
from sparkrec.runtime.jars import require_class
from sparkrec.runtime.session import jvm

DRIVER, JAR = "org.postgresql.Driver", "org.postgresql:postgresql:42.7.15"
WRITERS = 8  # connections at once, however large the cluster
_URL = re.compile(r"jdbc:postgresql://[\w.,:\[\]-]+/[^\s/?&;@]*(\?\S*)?")
_PROPERTIES = {
    "ApplicationName": "sparkrec",
    "logServerErrorDetail": "false",  # else errors quote users' rows
    "reWriteBatchedInserts": "true",
    "stringtype": "unspecified",  # so that text may go into a jsonb column
    "tcpKeepAlive": "true",
}
_TYPES = {  # where Spark's name is not PostgreSQL's
    "binary": "bytea",
    "double": "double precision",
    "float": "real",
    "string": "text",
    "timestamp": "timestamptz",
    "tinyint": "smallint",
}
_LOG_IN = "Check --user, and the password in PGPASSWORD or --password-file."
_FAULTS: dict[str, tuple[type[Exception], str]] = {  # by the start of the SQLSTATE
    "08004|28": (InputError, _LOG_IN),
    "08": (ClusterError, "Check the host and port in --url, and run this again."),
    "3D": (InputError, "Create the database, or correct --url."),
    "25006": (InputError, "Name the primary server in --url."),
    "42501": (InputError, "The user needs CREATE on the schema, and to own the exported tables."),
    "22": (InputError, "Correct that value in the job's inputs."),
    "23505|40|53|55P03|57|58": (ClusterError, "Run this again."),
    "": (InputError, "Its log has the details."),
}


@dataclass(frozen=True, repr=False)
class Server:
    url: str
    user: str | None = None
    password: str | None = None

    def __post_init__(self) -> None:
        # The URL is not repeated: in one that is misspelled, a password may be anywhere.
        if not _URL.fullmatch(self.url):
            raise InputError(
                "--url must be like jdbc:postgresql://HOST:5432/DATABASE, as only PostgreSQL is "
                "supported.\nGive the user with --user, and the password in PGPASSWORD."
            )

    @property
    def properties(self) -> dict[str, str]:
        login = {"user": self.user, "password": self.password}
        return _PROPERTIES | {key: value for key, value in login.items() if value}


@dataclass(frozen=True)
class Database:
    server: Server
    connection: Any = field(repr=False)

    def execute(self, statement: str) -> int:
        """Returns how many rows it changed."""
        with closing(self.connection.createStatement()) as prepared:
            return prepared.executeLargeUpdate(statement)

    def query(self, statement: str, *values: str) -> list[tuple[Any, ...]]:
        with closing(self.connection.prepareStatement(statement)) as prepared:
            for place, value in enumerate(values, 1):
                prepared.setString(place, value)
            found, rows = prepared.executeQuery(), []
            places = range(1, found.getMetaData().getColumnCount() + 1)
            while found.next():
                rows.append(tuple(map(found.getObject, places)))
            return rows

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(Py4JJavaError):  # a lost connection is rolled back by the server
                self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def append(self, rows: DataFrame, table: str) -> None:
        """Each task commits its own rows. Spark redacts `url` and `password` in its plans."""
        writer = rows.write.options(driver=DRIVER, numPartitions=WRITERS, batchsize=10_000)
        writer.jdbc(self.server.url, table, "append", self.server.properties)


@contextmanager
def connected(spark: SparkSession, server: Server) -> Iterator[Database]:
    """Whatever fails in the JVM inside the block becomes one message."""
    driver, properties = _driver(spark), jvm(spark).java.util.Properties()
    properties.putAll(server.properties)
    try:
        if not driver.acceptsURL(server.url):
            raise InputError("--url has a wrong port, or a % that is not written as %25.")
        with closing(driver.connect(server.url, properties)) as connection:
            yield Database(server, connection)
    except (Py4JJavaError, PySparkException) as error:
        raise _explained(error) from None


def quoted(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def type_name(kind: DataType) -> str:
    if isinstance(kind, ArrayType):
        return f"{type_name(kind.elementType)}[]"
    return _TYPES.get(kind.simpleString(), kind.simpleString())


def _driver(spark: SparkSession) -> Any:
    """Not through DriverManager, which sees only the JARs that the JVM started with."""
    require_class(spark, DRIVER, JAR)
    # Spark reads a failed task's exception with the parent loader, and drops one it cannot load.
    added = spark._jsparkSession.sharedState().jarClassLoader()
    for url in added.getURLs():
        if "org.postgresql" in url.toString():
            added.getParent().addURL(url)
    return added.loadClass(DRIVER).newInstance()


def _explained(error: Exception) -> Exception:
    cause = getattr(error, "java_exception", None)
    while cause and cause.getClass().getName() != "org.postgresql.util.PSQLException":
        cause = cause.getCause()
    if not cause:
        return blame(error, "The run's tables cannot be exported")
    state = cause.getSQLState() or ""
    kind, fix = next(fault for start, fault in _FAULTS.items() if re.match(start, state))
    said = re.sub(r"^(ERROR|FATAL): ", "", cause.getMessage().splitlines()[0])
    return kind(f"PostgreSQL: {said}\n{fix}")
