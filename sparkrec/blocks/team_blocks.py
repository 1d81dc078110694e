"""Blocks held in memory by tasks that run at once, and send each other their messages directly.

Every task runs the whole program on its own blocks, so they must all take its steps in one order.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist

from sparkrec.blocks.interface import Blocks
from sparkrec.runtime import parts
from sparkrec.runtime.threads import using_threads


class TeamBlocks[T](Blocks[T]):
    """Block b belongs to the task whose rank is b modulo the number of tasks."""

    def __init__(self, own: dict[int, T], count: int, threads: int) -> None:
        self.own, self.count, self._threads = own, count, threads

    def map[R](self, function: Callable[..., R], *others: Any) -> "TeamBlocks[R]":
        with using_threads(self._threads):
            own = {b: function(v, *(o.own[b] for o in others)) for b, v in self.own.items()}
        return TeamBlocks(own, self.count, self._threads)

    def exchange[R](
        self, send: Callable[..., Sequence[Any]], receive: Callable[[list[Any]], R], *others: Any
    ) -> "TeamBlocks[R]":
        sent, tasks = self.map(send, *others).own, dist.get_world_size()
        arrived = _swap(
            [
                {(a, b): sent[a][b] for a in sent for b in range(rank, self.count, tasks)}
                for rank in range(tasks)
            ]
        )
        inboxes = {b: [arrived[a, b] for a in range(self.count)] for b in self.own}
        return TeamBlocks(inboxes, self.count, self._threads).map(receive)

    def collect(self) -> list[T]:
        everything = _swap([self.own] * dist.get_world_size())
        return [everything[block] for block in range(self.count)]


def _swap(parcels: list[dict]) -> dict:
    """Send a parcel to each task, and merge those that arrive."""
    me = dist.get_rank()
    packed = [b"" if rank == me else pickle.dumps(each, 5) for rank, each in enumerate(parcels)]
    sizes, incoming = (
        torch.tensor(list(map(len, packed))),
        torch.empty(len(packed), dtype=torch.long),
    )
    dist.all_to_all_single(incoming, sizes)
    outbox = torch.frombuffer(bytearray().join(packed), dtype=torch.uint8)
    inbox = torch.empty(int(incoming.sum()), dtype=torch.uint8)
    dist.all_to_all_single(inbox, outbox, incoming.tolist(), sizes.tolist())
    merged = dict(parcels[me])
    for data in inbox.split(incoming.tolist()):
        merged |= parts.join([(0, data.numpy())]) if len(data) else {}
    return merged
