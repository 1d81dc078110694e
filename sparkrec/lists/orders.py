"""The ways to put candidates in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from sparkrec.lists.candidates import Candidates
from sparkrec.lists.ranker import Ranker
from sparkrec.lists.sources import Role


class Order(Protocol):
    def __call__(self, candidates: Candidates) -> np.ndarray:
        """float32[users, candidates]; higher is better."""


@dataclass(frozen=True)
class Blend:
    """The sources' own order: each score relative to its source's best, weighted."""

    roles: Sequence[Role]

    def __call__(self, candidates: Candidates) -> np.ndarray:
        weights = np.array([role.blend for role in self.roles], np.float32)
        return np.einsum("s,suc->uc", weights, candidates.relative[: len(weights)])


@dataclass(frozen=True)
class Learned:
    """The ranker's odds. It has met few users with no history, so those keep the blend."""

    ranker: Ranker
    blend: Blend

    def __call__(self, candidates: Candidates) -> np.ndarray:
        features = torch.from_numpy(candidates.features()).to(self.ranker.device)
        with torch.no_grad():
            odds = self.ranker(features.movedim(0, 2)).clamp(-60, 60).exp().cpu().numpy()
        known = candidates.has_history
        return odds if known.all() else np.where(known, odds, self.blend(candidates))


def first_source(candidates: Candidates) -> np.ndarray:
    """The model's own order, where the first source is the model."""
    return candidates.scores[0]
