"""The multi-layer perceptron that every model here is made of."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import nn

from sparkrec.training.results import Weights


class Tower(nn.Module):
    """[..., inputs] -> [...], through ReLU layers, after standardising each input."""

    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *hidden]))
        self.output = nn.Linear(hidden[-1], 1)
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))

    @classmethod
    def restore(cls, weights: Mapping[str, np.ndarray], device: torch.device) -> Self:
        hidden = [len(weights[name]) for name in sorted(weights) if name.endswith(".bias")][:-1]
        tower = cls(len(weights["centre"]), hidden)
        tower.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return tower.to(device).requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return self.centre.device

    def standardise(self, sample: torch.Tensor) -> None:
        """An input that never varies in `sample` is ignored from then on."""
        spread = sample.std(0, correction=0)
        self.centre.copy_(sample.mean(0))
        self.spread.copy_(torch.where(spread > 1e-4, spread, 1e9))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.after_first_layer(nn.functional.linear(inputs, *self.first_layer()))

    @staticmethod
    def activate(values: torch.Tensor) -> torch.Tensor:
        return values.relu_()

    def first_layer(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Standardising its weight and bias is cheaper than standardising its inputs."""
        weight = self.hidden[0].get_parameter("weight") / self.spread
        return weight, self.hidden[0].get_parameter("bias") - weight @ self.centre

    def after_first_layer(self, values: torch.Tensor) -> torch.Tensor:
        values = self.activate(values)
        for layer in list(self.hidden)[1:]:
            values = self.activate(layer(values))
        return self.output(values).squeeze(-1)


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}
