"""Blocks as the partitions of an RDD, for data too large for one task."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from py4j.protocol import Py4JError
from pyspark import RDD, StorageLevel
from pyspark.rdd import Partitioner

from sparkrec.graph.blocks import Blocks
from sparkrec.runtime.threads import using_threads

T = TypeVar("T")
R = TypeVar("R")


def _same(block: int) -> int:
    return block


def to_partitions(keyed: RDD, count: int) -> RDD:
    """Move each `(block, value)` to the partition with the block's number."""
    return keyed.partitionBy(count, _same)


class SparkBlocks(Blocks[T]):
    """Partition b holds `(b, (name, value))`. Co-partitioned, they combine with no shuffle.

    Spark broadcasts what a function refers to, which is how item-sized arrays reach the tasks.
    """

    def __init__(
        self,
        partitions: RDD,
        compute: Callable[[list[Any]], T],
        threads: int,
        parents: Sequence["SparkBlocks[Any]"] = (),
    ) -> None:
        name = self._name = partitions.id(), id(self)

        def run(block: int, rows: Any) -> Iterator[tuple[int, Any]]:
            with using_threads(threads):
                yield block, (name, compute([value for _, value in rows]))

        self.count = partitions.getNumPartitions()
        self.rdd = partitions.mapPartitionsWithIndex(run, preservesPartitioning=True)
        self.rdd.partitioner = Partitioner(self.count, _same)
        self.rdd.persist(StorageLevel.DISK_ONLY)
        self._threads = threads
        self._parents = list(parents)
        weakref.finalize(self, _release, self.rdd).atexit = False

    def map(self, function: Callable[..., R], *others: Blocks[Any]) -> "SparkBlocks[R]":
        operands, partitions, call = self._combine(function, others)
        return SparkBlocks(partitions, call, self._threads, operands)

    def exchange(
        self,
        send: Callable[..., Sequence[Any]],
        receive: Callable[[list[Any]], R],
        *others: Blocks[Any],
    ) -> "SparkBlocks[R]":
        operands, partitions, call = self._combine(send, others)
        threads = self._threads

        def post(sender: int, rows: Any) -> Iterator[tuple[int, Any]]:
            with using_threads(threads):
                messages = call([value for _, value in rows])
            return ((block, (sender, message)) for block, message in enumerate(messages))

        def open_inbox(inbox: list[tuple[int, Any]]) -> R:
            return receive([message for _, message in sorted(inbox, key=lambda pair: pair[0])])

        inboxes = to_partitions(partitions.mapPartitionsWithIndex(post), self.count)
        return SparkBlocks(inboxes, open_inbox, threads, operands)

    def collect(self) -> list[T]:
        values = [value for _, (_, value) in self.rdd.collect()]
        self._forget_parents()
        return values

    def _combine(
        self, function: Callable[..., R], others: Sequence[Any]
    ) -> tuple[list["SparkBlocks[Any]"], RDD, Callable[[list[Any]], R]]:
        operands: list[SparkBlocks[Any]] = [self, *others]
        names = [operand._name for operand in operands]
        partitions = self.rdd
        for other in set(others) - {self}:
            partitions = partitions.union(other.rdd)

        def call(named: list[tuple[Any, Any]]) -> R:
            values = dict(named)
            return function(*(values[name] for name in names))

        return operands, partitions, call

    def _forget_parents(self) -> None:
        """These blocks are now stored, so their inputs may go once nothing else holds them."""
        parents, self._parents = self._parents, []
        for parent in parents:
            parent._forget_parents()


def _release(rdd: RDD) -> None:
    with suppress(Py4JError, OSError):  # Spark may have stopped first
        rdd.unpersist()
