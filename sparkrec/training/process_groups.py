"""All that the training loop knows about the other workers."""

from typing import Protocol

import torch


class ProcessGroup(Protocol):
    rank: int
    size: int

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Replace `tensor` by its sum over the workers, and return it."""

    def broadcast(self, tensor: torch.Tensor) -> None:
        """Replace `tensor` by the first worker's."""


class GroupBroken(RuntimeError):
    """Another worker has gone."""


class Alone:
    rank = 0
    size = 1

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    def broadcast(self, tensor: torch.Tensor) -> None:
        return None
