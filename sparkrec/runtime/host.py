"""This process, its clock, and what it can tell of other processes."""

import hashlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path


class Host:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    @contextmanager
    def repeating(self, action: Callable[[], None], seconds: float) -> Iterator[None]:
        stopped = threading.Event()

        def repeat() -> None:
            while not stopped.wait(seconds):
                action()

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def process(self) -> str:
        """PID@HOST for people, and then what tells it from any other process."""
        host = re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)[:40]
        return f"{os.getpid()}@{host}@{_process_table()}@{_birth(os.getpid())}"

    def is_running(self, process: str) -> bool | None:
        """None where that cannot be seen from here."""
        pid, _, table, birth = process.split("@")
        return _birth(int(pid)) == birth if table and table == _process_table() else None


def _process_table() -> str:
    """The same for two processes only if each sees the other in Linux's /proc."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        where = [boot, Path("/proc/self/ns/pid").readlink(), os.getuid()]
    except OSError:
        return ""
    return hashlib.sha256(str(where).encode()).hexdigest()[:12]


def _birth(pid: int) -> str:
    """In ticks since boot, which no change of the clock moves. Empty if the process has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ""
    return "" if state == "Z" else fields[18]
