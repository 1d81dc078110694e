"""Threads inside a Spark task, which starts with one."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

_threads = ContextVar("threads", default=1)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    previous = _threads.set(count)
    try:
        with threadpool_limits(1):  # our threads take the place of the libraries' own
            yield
    finally:
        _threads.reset(previous)


def in_threads[A, B](function: Callable[[A], B], values: Iterable[A]) -> Iterator[B]:
    """`map` on the task's threads, a few values ahead. NumPy, SciPy and torch release the GIL."""
    count, remaining = _threads.get(), iter(values)
    if count == 1:
        yield from map(function, remaining)
        return
    with ThreadPoolExecutor(count) as pool:
        running = [pool.submit(function, value) for value in islice(remaining, 4 * count)]
        while running:
            yield running.pop(0).result()
            running += [pool.submit(function, value) for value in islice(remaining, 1)]


def map_in_threads[B](function: Callable[..., B], *columns: Iterable[Any]) -> list[B]:
    return list(in_threads(lambda row: function(*row), zip(*columns, strict=True)))
