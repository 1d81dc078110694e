"""The training loop: Adam, a running average of the weights, and early stopping."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from sparkrec.runtime.parts import Parts
from sparkrec.training.process_groups import Alone, ProcessGroup
from sparkrec.training.shards import Shard

FEWEST_STEPS = 40  # an epoch's; small data gets smaller batches
MOST_STEPS = 1000  # an epoch's; large data is validated before a whole pass is done
SMALLEST_GAIN = 2e-4  # relative; an epoch that gains less counts against the patience


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int  # of all workers together
    learning_rate: float
    weight_decay: float  # lambda, in loss + lambda * |weights|^2
    anneals: bool = False  # whether the rate falls to 0 over the epochs, so that few are needed


@dataclass(frozen=True)
class Trainer:
    """One worker's surroundings."""

    group: ProcessGroup = field(default_factory=Alone)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    seed: int = 0
    report: Callable[[str], None] = lambda text: None


@dataclass(frozen=True)
class Task:
    """What one worker is given."""

    shard: Shard
    trainer: Trainer
    given: Parts


def train(model: Any, shard: Shard, schedule: Schedule, trainer: Trainer) -> list[float]:
    """Leave `model` with its best weights, and return the validation loss before and after each
    epoch. `model` is a module whose `losses(batch)` gives one loss for each record."""
    group, device = trainer.group, trainer.device
    model.to(device)
    for tensor in model.state_dict().values():
        group.broadcast(tensor)
    optimiser = Adam(model.parameters(), schedule.learning_rate, schedule.weight_decay)
    total, per_pass, batches = deal_batches(shard, schedule.batch_size, trainer)
    steps = min(per_pass, MOST_STEPS)

    history = [_validation_loss(model, shard, schedule, trainer)]
    best, average, waited = optimiser.weights.clone(), optimiser.weights.clone(), 0
    for epoch in range(1, schedule.epochs + 1):
        for step, positions in enumerate(islice(batches, steps), (epoch - 1) * steps):
            if len(positions):
                (model.losses(shard.batch(positions, device)).sum() * per_pass / total).backward()
            optimiser.step(group, 1 - schedule.anneals * step / (schedule.epochs * steps))
            average.lerp_(optimiser.weights, min(1.0, 4 / steps))
        current = optimiser.weights.clone()
        optimiser.weights.copy_(average)
        loss = _validation_loss(model, shard, schedule, trainer)
        optimiser.weights.copy_(current)
        if not math.isfinite(loss):
            raise FloatingPointError("Training diverged. Lower training.learning_rate.")
        trainer.report(f"epoch {epoch}: validation loss {loss:.4f}")
        waited = 0 if loss < min(history) * (1 - SMALLEST_GAIN) else waited + 1
        if loss < min(history):
            best.copy_(average)
        history.append(loss)
        if waited >= schedule.patience:
            break
    optimiser.weights.copy_(best)
    return history


def deal_batches(
    shard: Shard, size: int, trainer: Trainer
) -> tuple[int, int, Iterator[np.ndarray]]:
    """The records of all workers, the steps in one pass, and this worker's positions for each step.

    Every worker takes the same number of steps, with its share of each batch, however small.
    """
    total = int(trainer.group.sum(torch.tensor([len(shard.training)], device=trainer.device)))
    steps = max(math.ceil(total / size), min(FEWEST_STEPS, total), 1)
    random = np.random.default_rng([trainer.seed, trainer.group.rank])
    passes = (np.array_split(random.permutation(shard.training), steps) for _ in count())
    return total, steps, chain.from_iterable(passes)


def _validation_loss(model: Any, shard: Shard, schedule: Schedule, trainer: Trainer) -> float:
    """With no validation records at all, it is 0 throughout and the first weights stay."""
    totals = torch.tensor([0.0, len(shard.validation)], dtype=torch.float64, device=trainer.device)
    size = 8 * schedule.batch_size
    with torch.no_grad():
        for start in range(0, len(shard.validation), size):
            batch = shard.batch(shard.validation[start : start + size], trainer.device)
            totals[0] += model.losses(batch).sum()
    loss, records = trainer.group.sum(totals).tolist()
    return loss / max(records, 1)


class Adam:
    """Keeps all weights in one tensor and all gradients in another, so that a step is a single
    allreduce. It calls torch's functional Adam, as the class takes seconds to import."""

    def __init__(self, tensors: Iterable[torch.Tensor], rate: float, decay: float) -> None:
        parameters = list(tensors)
        self.weights = torch.nn.utils.parameters_to_vector(parameters).detach()
        self._gradient, self._mean, self._square = (torch.zeros_like(self.weights) for _ in "gms")
        self._steps = torch.zeros((), device=self.weights.device)
        self._rate, self._decay = rate, decay
        sizes = [parameter.numel() for parameter in parameters]
        views = zip(parameters, self.weights.split(sizes), self._gradient.split(sizes), strict=True)
        for parameter, weights, gradient in views:
            parameter.data, parameter.grad = weights.view_as(parameter), gradient.view_as(parameter)

    def step(self, group: ProcessGroup, pace: float = 1) -> None:
        adam(
            params=[self.weights],
            grads=[group.sum(self._gradient)],
            exp_avgs=[self._mean],
            exp_avg_sqs=[self._square],
            max_exp_avg_sqs=[],
            state_steps=[self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._rate * pace,
            weight_decay=2 * self._decay,
            eps=1e-8,
            maximize=False,
        )
        self._gradient.zero_()
