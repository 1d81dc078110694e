"""Teams of workers, joined through Horovod or torch.distributed."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import torch

from sparkrec.training.process_groups import GroupBroken, ProcessGroup

TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class Worker:
    """A worker's place among the others."""

    rank: int
    hosts: list[str]  # every worker's, by rank
    device: torch.device
    share: Callable[[str], list[str]]  # every worker's message, by rank

    @property
    def address(self) -> str:
        return socket.gethostbyname(self.hosts[self.rank])

    @property
    def local_rank(self) -> int:
        return self.hosts[: self.rank].count(self.hosts[self.rank])

    def interface(self) -> str:
        """The one that Spark uses, so that on one machine nothing listens beyond loopback."""
        names = psutil.net_if_addrs().items()
        holding = (name for name, each in names if any(a.address == self.address for a in each))
        return next(holding, "lo" if self.address.startswith("127.") else "")

    def meeting_point(self, port: int) -> tuple[str, int]:
        """The first worker's address, and the port that it offers."""
        host, _, offered = self.share(f"{self.address}:{port}")[0].rpartition(":")
        return host, int(offered)


@dataclass
class _Collective:
    rank: int
    size: int
    add: Callable[[torch.Tensor], Any]
    copy: Callable[[torch.Tensor], Any]
    takes_cuda: bool

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._in_place(self.add, tensor)

    def broadcast(self, tensor: torch.Tensor) -> None:
        self._in_place(self.copy, tensor)

    def _in_place(self, operation: Callable, tensor: torch.Tensor) -> torch.Tensor:
        buffer = tensor if self.takes_cuda else tensor.cpu()
        try:
            operation(buffer)
        except RuntimeError as error:
            raise GroupBroken(str(error)) from error
        return tensor if buffer is tensor else tensor.copy_(buffer)


@contextmanager
def horovod_group(worker: Worker) -> Iterator[ProcessGroup]:
    import horovod.torch as hvd
    from horovod.runner.common.util.hosts import HostInfo, get_host_assignments
    from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer

    machines = [HostInfo(host, worker.hosts.count(host)) for host in dict.fromkeys(worker.hosts)]
    slots = get_host_assignments(machines, len(worker.hosts))
    slot = next(
        s
        for s in slots
        if (s.hostname, s.local_rank) == (worker.hosts[worker.rank], worker.local_rank)
    )
    server = None
    if worker.rank == 0:
        server = RendezvousHTTPServer((worker.address, 0), RendezvousHandler, verbose=0)
        server.init(slots)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    host, port = worker.meeting_point(server.server_address[1] if server else 0)
    places = ("hostname", "rank", "size", "local_rank", "local_size", "cross_rank", "cross_size")
    os.environ.update({f"HOROVOD_{name.upper()}": str(getattr(slot, name)) for name in places})
    os.environ.update(
        HOROVOD_CONTROLLER="gloo",
        HOROVOD_CPU_OPERATIONS="gloo",
        HOROVOD_GLOO_RENDEZVOUS_ADDR=host,
        HOROVOD_GLOO_RENDEZVOUS_PORT=str(port),
        HOROVOD_GLOO_IFACE=worker.interface(),
        HOROVOD_GLOO_TIMEOUT_SECONDS=str(TIMEOUT.seconds),
    )
    try:
        hvd.init()
        yield _Collective(
            rank=worker.rank,
            size=slot.size,
            add=lambda tensor: hvd.allreduce_(
                tensor, op=hvd.Sum, name=f"sum{tensor.dtype}{tensor.numel()}"
            ),
            copy=lambda tensor: hvd.broadcast_(tensor, root_rank=0),
            takes_cuda=bool(hvd.cuda_built()),
        )
    finally:
        hvd.shutdown()
        if server:
            server.shutdown()
            server.server_close()


@contextmanager
def torch_group(worker: Worker) -> Iterator[ProcessGroup]:
    import torch.distributed as dist

    # Left to itself, the store would listen on every interface.
    listener = socket.create_server((worker.address, 0)) if worker.rank == 0 else None
    host, port = worker.meeting_point(listener.getsockname()[1] if listener else 0)
    size, handle = len(worker.hosts), listener.detach() if listener else None
    store = dist.TCPStore(host, port, size, worker.rank == 0, TIMEOUT, master_listen_fd=handle)
    if worker.interface():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", worker.interface())
    on_gpus = worker.device.type == "cuda"
    # NCCL refuses two workers on one GPU.
    own_gpus = (
        on_gpus and len(set(worker.share(str(torch.cuda.get_device_properties().uuid)))) == size
    )
    dist.init_process_group(
        "nccl" if own_gpus else "gloo",
        store=store,
        rank=worker.rank,
        world_size=size,
        timeout=TIMEOUT,
    )
    try:
        yield _Collective(
            worker.rank, size, dist.all_reduce, lambda t: dist.broadcast(t, 0), own_gpus
        )
    finally:
        dist.destroy_process_group()


BACKENDS = {"horovod": horovod_group, "torch": torch_group}
