"""Skip-gram with negative sampling and the page-view term, with hand-written gradients.

A window's clicks are scored against each other and against its shared negatives in one `bmm`.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch.nn.functional import softplus

from sparkrec.dlrasn.negatives import NegativeSampler
from sparkrec.dlrasn.settings import DLRASNSettings
from sparkrec.training.loop import Trainer, deal_batches
from sparkrec.training.process_groups import ProcessGroup
from sparkrec.training.shards import Shard

STEPS_BETWEEN_AVERAGING = 200
FEWEST_AVERAGINGS = 4  # an epoch's
STEPS_BETWEEN_LOSSES = 16
BATCH_WINDOWS = 256
LEARNING_RATE = 0.4
CLICKS_TO_SEE = 2_000_000  # small data gets as many epochs as that takes
MOST_EPOCHS = 20


@dataclass(frozen=True)
class Targets:
    """How much each logit counts as a positive, and how much in all."""

    positive: torch.Tensor
    total: torch.Tensor

    def loss(self, logits: torch.Tensor) -> torch.Tensor:
        return (self.total * softplus(logits) - self.positive * logits).sum()

    def slope(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.sigmoid().mul_(self.total).sub_(self.positive)


def context_targets(sessions: torch.Tensor, usable: torch.Tensor, window: int) -> Targets:
    """[windows, clicks, clicks + negatives]. A click's negatives weigh as much as its positives.

    Nearer clicks weigh more, as in Word2Vec. Pairs within the first `window` clicks belong to the
    record before.
    """
    places = torch.arange(sessions.shape[1], device=sessions.device)
    apart = (places[:, None] - places).abs()
    nearness = (window + 1 - apart).clamp(min=0) / window * (apart > 0)
    nearness[:window, :window] = 0
    pairs = (sessions[:, :, None] == sessions.where(sessions >= 0, -2)[:, None]) * nearness
    shares = usable / usable.sum(1, keepdim=True).clamp(min=1)
    negatives = pairs.sum(2, keepdim=True) * shares[:, None]
    return Targets(
        torch.cat([pairs, torch.zeros_like(negatives)], 2), torch.cat([pairs, negatives], 2)
    )


def page_view_targets(buckets: torch.Tensor, counted: torch.Tensor, count: int) -> Targets:
    """[clicks, buckets]. The item's own bucket is the positive, and the others share a negative."""
    own = torch.eye(count, device=buckets.device)
    own = torch.cat([own, torch.zeros_like(own[:1])])
    total = own + (own.sum(1, keepdim=True) - own) / max(count - 1, 1)
    rows = buckets.where(counted, count).flatten()
    return Targets(own.index_select(0, rows), total.index_select(0, rows))


def gradients(
    centres: torch.Tensor, others: torch.Tensor, targets: Targets
) -> tuple[torch.Tensor, torch.Tensor]:
    """Of `targets.loss(centres @ others.mT)`, for the centres and for the others."""
    slope = targets.slope(centres @ others.mT)
    return slope @ others, slope.mT @ centres


class Embeddings:
    """Vectors trained by row-wise Adagrad.

    A row that a batch names k times has its squared gradients counted k times over. However hot
    the item, one step then moves it by at most the learning rate, as a root mean square.
    """

    def __init__(self, vectors: torch.Tensor) -> None:
        self.vectors = vectors
        self._squares = torch.full_like(vectors[:, 0], 1e-4)
        self._uses = torch.zeros_like(self._squares)
        self._agreed: tuple[torch.Tensor, torch.Tensor] | None = None

    def at(self, rows: torch.Tensor) -> torch.Tensor:
        return self.vectors.index_select(0, rows.flatten()).view(*rows.shape, -1)

    def step(self, rows: torch.Tensor, gradient: torch.Tensor, rate: float) -> None:
        rows, gradient = rows.flatten(), gradient.flatten(0, -2)
        squares = torch.linalg.vector_norm(gradient, dim=1).square_() / gradient.shape[1]
        self._uses.index_add_(0, rows, torch.ones_like(squares))
        self._squares.index_add_(0, rows, squares * self._uses.index_select(0, rows))
        self._uses.index_fill_(0, rows, 0)
        gradient *= (-rate * self._squares.index_select(0, rows).rsqrt_())[:, None]
        self.vectors.index_add_(0, rows, gradient)

    def average(self, group: ProcessGroup) -> None:
        """Each row becomes its mean over the workers that have moved it since the last time."""
        if self._agreed is None:
            group.broadcast(self.vectors)
        else:
            vectors, squares = self._agreed
            moves = self.vectors - vectors
            moved = moves.any(1, keepdim=True)
            sums = group.sum(torch.cat([moves, moved, (self._squares - squares)[:, None]], 1))
            self.vectors = vectors + sums[:, :-2] / sums[:, -2:-1].clamp(min=1)
            self._squares = squares + sums[:, -1] / sums[:, -2].clamp(min=1)
        self._agreed = self.vectors.clone(), self._squares.clone()


class SkipGram:
    def __init__(self, views: np.ndarray, settings: DLRASNSettings, trainer: Trainer) -> None:
        device, width = trainer.device, settings.dimensions
        self._settings = settings
        self._sampler = NegativeSampler.of(views, settings.negatives, device)
        self._random = torch.Generator(device).manual_seed(trainer.seed // 2 + trainer.group.rank)
        self._buckets = torch.from_numpy(np.log2(views.clip(1)).astype(np.int64)).to(device)
        first = np.random.default_rng(trainer.seed).random((len(views), width), np.float32)
        self.first = torch.from_numpy((first - 0.5) / width).to(device)
        self.inputs = Embeddings(self.first.clone())
        self.outputs = Embeddings(torch.zeros_like(self.first))
        self.page_views = Embeddings(self.first.new_zeros(int(self._buckets.max()) + 1, width))

    def step(self, batch: dict[str, torch.Tensor], rate: float, measure: bool) -> float:
        """Returns the loss for each click before the step, if asked to `measure` it."""
        items, sessions, window = batch["items"].long(), batch["sessions"], self._settings.window
        negatives, usable = self._sampler.draw(batch["read"], self._random)
        scored = torch.cat([items, negatives], 1)
        centres, others = self.inputs.at(items), self.outputs.at(scored)
        context = context_targets(sessions, usable, window)
        loss = context.loss(centres @ others.mT) if measure else 0
        for_centres, for_others = gradients(centres, others, context)
        if self._settings.page_views:
            counted, buckets = sessions >= 0, self.page_views.vectors
            counted[:, :window] = False
            views = page_view_targets(self._buckets[items], counted, len(buckets))
            loss += views.loss(centres.flatten(0, 1) @ buckets.T) if measure else 0
            more, for_buckets = gradients(centres.flatten(0, 1), buckets, views)
            for_centres += more.view_as(centres)
            self.page_views.step(torch.arange(len(buckets), device=items.device), for_buckets, rate)
        self.inputs.step(items, for_centres, rate)
        self.outputs.step(scored, for_others, rate)
        return float(loss) / items[:, window:].numel()

    def average(self, group: ProcessGroup) -> None:
        if group.size > 1:
            for rows in (self.inputs, self.outputs, self.page_views):
                rows.average(group)

    def vectors(self) -> np.ndarray:
        """float32[items, 2 * dimensions]: input, then output. An item with no context has zeros."""
        inputs = self.inputs.vectors
        learned = (inputs != self.first).any(1)[:, None]
        return (torch.cat([inputs, self.outputs.vectors], 1) * learned).cpu().numpy()


def fit_skipgram(
    shard: Shard, trainer: Trainer, views: np.ndarray, settings: DLRASNSettings, changes: dict
) -> tuple[np.ndarray, list[float]]:
    """The vectors, and each epoch's loss. `changes` may hold epochs, batch_size, learning_rate."""
    group, model = trainer.group, SkipGram(views, settings, trainer)
    clicks = max(int(views.sum()), 1)
    epochs = changes.get("epochs", min(-(-CLICKS_TO_SEE // clicks), MOST_EPOCHS))
    size = changes.get("batch_size", BATCH_WINDOWS * 16 * group.size) // 16
    _, steps, batches = deal_batches(shard, max(size, 1), trainer)
    between = min(STEPS_BETWEEN_AVERAGING, -(-steps // FEWEST_AVERAGINGS))
    model.average(group)
    history = []
    for epoch in range(epochs):
        losses = []
        for step, positions in enumerate(islice(batches, steps)):
            if len(positions):
                measure = step % STEPS_BETWEEN_LOSSES == 0
                rate = changes.get("learning_rate", LEARNING_RATE)
                loss = model.step(shard.batch(positions, trainer.device), rate, measure)
                losses += [loss] * measure
            if (steps - 1 - step) % between == 0:
                model.average(group)
        history.append(round(sum(losses) / max(len(losses), 1), 5))
        trainer.report(f"epoch {epoch + 1}: loss {history[-1]:.4f}")
    return model.vectors(), history
