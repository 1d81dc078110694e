"""Progress: a live line on a terminal, and plain lines anywhere else."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich import progress as rich
lazy from rich.console import Console

from sparkrec.runtime.progress import Progress


class PlainProgress(Progress):
    def note(self, text: str) -> None:
        print(f"{text}\n", end="", flush=True)  # in one write, as threads report too


class BriefProgress(PlainProgress):
    def started(self, name: str) -> None:
        return

    def detail(self, text: str) -> None:
        return


class LiveProgress(Progress):
    def __init__(self, live: rich.Progress) -> None:
        super().__init__()
        self._live = live
        self._line = live.add_task("start Spark", detail="")
        self._running: list[str] = []

    def started(self, name: str) -> None:
        self._running.append(name)
        self._show_running()

    def finished(self, name: str, seconds: float) -> None:
        self._live.console.print(f"[green]✓[/] {name:<18}[dim]{seconds:5.1f} s[/]")
        self._running.remove(name)
        self._show_running()

    def _show_running(self) -> None:
        self._live.reset(self._line, description=" + ".join(self._running), detail="")

    def detail(self, text: str) -> None:
        self._live.update(self._line, detail=text)

    def note(self, text: str) -> None:
        self._live.console.print(text, markup=False, emoji=False, soft_wrap=True)


@contextmanager
def console_progress(stages_only: bool = False) -> Iterator[Progress]:
    if not sys.stdout.isatty():
        yield BriefProgress() if stages_only else PlainProgress()
        return
    columns = (
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description:<17}"),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.fields[detail]}", style="dim", markup=False),
    )
    with rich.Progress(*columns, console=Console(highlight=False), transient=True) as live:
        yield LiveProgress(live)
