"""Leases in a shared folder, which expire when their owner dies.

A claim is an empty file with a name of its own. A process makes its file and then lists the folder:
of two that do so at once, at least one sees the other and steps back. That needs only listings that
show what has been written, where an exclusive create is not atomic on every object store.
"""

import random
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from sparkrec.runtime.errors import ClusterError
from sparkrec.runtime.host import Host
from sparkrec.runtime.places import Place

EXPIRES_AFTER, RENEWED_AFTER = 120, 10  # seconds
PATIENCE = 1800
_NAME = re.compile(r"_claim~(?P<subject>[^~]+)~(?P<process>\d+(@[^~@]*){3})~\w+")


class Busy(ClusterError):
    """Another process has the claim."""


class Claims:
    """All that one process has claimed in `folder`. They are renewed inside a `with` block."""

    def __init__(
        self, folder: Place, host: Host | None = None, on_loss: Callable[[], None] = lambda: None
    ) -> None:
        self.folder, self.host, self._on_loss = folder, host or Host(), on_loss
        self._files: dict[str, str] = {}  # by subject
        self._renewed, self._lost = self.host.now(), False
        self._guard, self._exit = threading.RLock(), ExitStack()

    def __enter__(self) -> "Claims":
        self._exit.enter_context(self.host.repeating(self._beat, RENEWED_AFTER))
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()
        for subject in list(self._files):
            self.release(subject)

    def share(self, subject: str) -> None:
        """Claim what others may claim too."""
        with self._guard:
            if subject not in self._files:
                self._files[subject] = self._new_file(subject)

    def take(
        self, subject: str, patience: float = PATIENCE, note: Callable[[str], None] = lambda _: None
    ) -> None:
        """Claim `subject` alone. If that takes a while, `note` is told who has it."""
        waited, pause = 0.0, 0.05
        while True:
            self.share(subject)
            if not (owners := self._others(subject)):
                return
            self.release(subject)
            pid, host, *_ = owners[0].split("@")
            owner, nap = f"process {pid} on {host}", pause * random.uniform(0.5, 1.5)
            if waited >= patience:
                raise Busy(
                    f"Another job ({owner}) has claimed {subject} in {self.folder}.\n"
                    "Run this again once it has ended."
                )
            if waited < 1 <= waited + nap:
                note(owner)
            self.host.sleep(nap)
            waited, pause = waited + nap, min(2 * pause, 2)

    @contextmanager
    def holding(self, subject: str, patience: float = PATIENCE) -> Iterator[None]:
        self.take(subject, patience)
        try:
            yield
        finally:
            self.release(subject)

    def release(self, subject: str) -> None:
        with self._guard, suppress(Exception):  # a file that is left behind expires
            if name := self._files.pop(subject, None):
                (self.folder / name).delete()

    def of_others(self, sweep: bool = False) -> set[str]:
        """The subjects of the live claims. `sweep` deletes the others."""
        now = self._now()
        live = {each for each in self._listed() if self._is_live(each, now, sweep)}
        return {each["subject"] for each in (self._listed() if sweep else live)}

    def confirm(self) -> None:
        """Before a write. A process that stood still for long may have lost its claims."""
        with self._guard:
            if abs((self.host.now() - self._renewed).total_seconds()) >= RENEWED_AFTER:
                self._renew()
        if self._lost:
            raise ClusterError(
                f"This job's claim in {self.folder} expired, as it could not be renewed for "
                f"{EXPIRES_AFTER} s, and another job took over. Run it again."
            )

    def _beat(self) -> None:
        with self._guard, suppress(Exception):  # the storage may be back by the next beat
            self._renew()
        if self._lost:
            self._on_loss()

    def _renew(self) -> None:
        """The new file comes first. A process that deletes the old one then sees the new one, or
        else we see that the old one has gone."""
        began = self.host.now()
        for subject, old in list(self._files.items()):
            self._files[subject] = self._new_file(subject)
            self._lost |= not (self.folder / old).exists()
            (self.folder / old).delete()
        self._renewed = began

    def _new_file(self, subject: str) -> str:
        name = f"_claim~{subject}~{self.host.process()}~{secrets.token_hex(6)}"
        (self.folder / name).touch()
        return name

    def _others(self, subject: str) -> list[str]:
        """The processes that have claimed `subject` too, once expired claims are deleted."""
        if not (rivals := [each for each in self._listed() if each["subject"] == subject]):
            return []
        now = self._now()
        for rival in rivals:
            self._is_live(rival, now, sweep=True)
        return [each["process"] for each in self._listed() if each["subject"] == subject]

    def _listed(self) -> list[re.Match[str]]:
        with self._guard:
            names = set(self.folder.names()) - set(self._files.values())
        return [found for name in sorted(names) if (found := _NAME.fullmatch(name))]

    def _is_live(self, claim: re.Match[str], now: float, sweep: bool) -> bool:
        file, live = self.folder / claim[0], self.host.is_running(claim["process"])
        if live is None:  # a file that has just gone was renewed or released
            live = now - (file.modified() or now) < EXPIRES_AFTER
        if sweep and not live:
            file.delete()
        return live

    def _now(self) -> float:
        """By the storage's clock where we have a file, so that hosts need not agree on the time."""
        with self._guard:
            times = [(self.folder / name).modified() for name in self._files.values()]
        return max(filter(None, times), default=self.host.now().timestamp())
