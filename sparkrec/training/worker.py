"""What a training task does: spill its shard, join the others, train, and hand back the result."""

import hashlib
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from pyspark import BarrierTaskContext

from sparkrec.runtime import parts
from sparkrec.training.backends import BACKENDS, Worker
from sparkrec.training.devices import task_device
from sparkrec.training.loop import Task, Trainer
from sparkrec.training.process_groups import Alone, GroupBroken, ProcessGroup
from sparkrec.training.results import Trained
from sparkrec.training.settings import TrainingSettings
from sparkrec.training.shards import Shard

Fit = Callable[[Task], Trained]


def work(
    batches: Iterable[pa.RecordBatch],
    examples: str,
    fit: Fit,
    settings: TrainingSettings,
    seed: int,
    threads: int,
    one_machine: bool,
    report: Callable[[str], None],
) -> Iterator[pa.RecordBatch]:
    """The first worker yields the parts that `fit` returns, and the rest as the summary."""
    shard, others = _receive(batches, examples)
    alone = nullcontext((Alone(), task_device(settings.device)))
    joining = barrier_group(settings.backend, settings.device, one_machine)
    torch.manual_seed(seed)
    torch.set_num_threads(threads)
    try:
        with alone if settings.workers == 1 else joining as (group, device):
            trainer = Trainer(group, device, seed, report if group.rank == 0 else lambda text: None)
            trained = fit(Task(shard, trainer, others))
            digests = _compare(group, [trained.weights, trained.parts], device)
    except GroupBroken:
        time.sleep(30)  # Spark reports the first failure, which should be the one that caused this
        raise
    finally:
        torch.set_num_threads(1)
    about = {"device": device.type, "weight_digest_by_worker": digests}
    summary = replace(trained, metrics=trained.metrics | about, parts=())
    if group.rank == 0:
        for name, value in [*trained.parts, parts.SUMMARY.holds(summary)]:
            yield from parts.as_batches(parts.cut(name, parts.SHARED, value))


def _receive(batches: Iterable[pa.RecordBatch], examples: str) -> tuple[Shard, parts.Parts]:
    others = []

    def chunks() -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        for row in (row for batch in batches for row in batch.to_pylist()):
            if row["part"] == examples:
                yield (row["block"], row["piece"]), parts.join([(0, row["data"])])
            else:
                others.append((row["part"], row["piece"], row["data"]))

    return Shard.spill(chunks()), parts.Parts(parts.join_named(others))


@contextmanager
def barrier_group(
    backend: str, wanted: str, one_machine: bool
) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """The tasks of this barrier stage, and this one's device."""
    context = BarrierTaskContext.get()
    rank = context.partitionId()
    hosts = [task.address.rpartition(":")[0] for task in context.getTaskInfos()]
    if one_machine:  # Spark names its local executor by the machine's outward address
        hosts = ["127.0.0.1"] * len(hosts)
    device = task_device(wanted, hosts[:rank].count(hosts[rank]))
    with BACKENDS[backend](Worker(rank, hosts, device, context.allGather)) as group:
        yield group, device


def _compare(group: ProcessGroup, results: Any, device: torch.device) -> list[str]:
    """A digest of each worker's final weights. They are equal unless the workers drifted apart."""
    digest = hashlib.sha256()
    pickle.dumps(results, 5, buffer_callback=lambda array: digest.update(array.raw()))
    digests = torch.zeros(group.size, dtype=torch.int64, device=device)
    digests[group.rank] = int.from_bytes(digest.digest()[:6])
    return [f"{number:012x}" for number in group.sum(digests).tolist()]
