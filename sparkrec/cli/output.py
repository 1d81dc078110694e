"""The output folder that a command is given. On a local disk, Spark starts only if it must."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from sparkrec.runtime.errors import InputError
from sparkrec.runtime.places import LocalPlace, Place
lazy from sparkrec.runtime.session import job_session
lazy from sparkrec.runtime.storage import SparkPlace


class OpenedOutput:
    def __init__(self, uri: str, catalog: bool, small: bool, cleanup: ExitStack) -> None:
        self._uri, self._catalog, self._small, self._cleanup = uri, catalog, small, cleanup
        self.files: Place = LocalPlace(Path(uri))
        if not (self.files / "runs").exists():
            self.in_spark.check_reachable("OUT")
            self.files = self.in_spark.direct
        if not (self.files / "runs").exists():
            raise InputError(f"{self.in_spark} is not an output folder: it has no runs.")

    @cached_property
    def in_spark(self) -> SparkPlace:
        session = job_session("sparkrec", small=self._small, catalog=self._catalog)
        return SparkPlace(self._cleanup.enter_context(session), self._uri or ".")


@contextmanager
def opened_output(uri: str, catalog: bool = False, small: bool = True) -> Iterator[OpenedOutput]:
    with ExitStack() as cleanup:
        yield OpenedOutput(uri, catalog, small, cleanup)
