"""The ways to put candidates in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from sparkrec.kernels.sparse import row_batches
from sparkrec.ranking.candidates import Candidates
from sparkrec.ranking.ranker import Ranker
from sparkrec.ranking.spec import SourceConfig

PAIRS_IN_CACHE = 8192


class Order(Protocol):
    def __call__(self, candidates: Candidates) -> np.ndarray:
        """float32[users, candidates]; higher is better."""


@dataclass(frozen=True)
class Blend:
    """The sources' own order: each score relative to its source's best, weighted."""

    configs: Sequence[SourceConfig]

    def __call__(self, candidates: Candidates) -> np.ndarray:
        weights = np.array([config.blend for config in self.configs], np.float32)
        return np.einsum("s,suc->uc", weights, candidates.relative(len(weights)))


@dataclass(frozen=True)
class ByRanker:
    """The ranker's odds. It has met few users with no history, so those keep the blend."""

    ranker: Ranker
    features: tuple[str, ...]  # the names of those that it was trained on
    blend: Blend

    def __call__(self, candidates: Candidates) -> np.ndarray:
        if candidates.feature_names != self.features:
            odd = sorted(set(candidates.feature_names) ^ set(self.features)) or ["their order"]
            raise ValueError(
                f"The ranker's features differ from the sources' in {odd[0]}. Train anew."
            )
        users, width = candidates.items.shape
        at_once = PAIRS_IN_CACHE // width + 1 if self.ranker.device.type == "cpu" else users + 1
        parts = (candidates.of_users(part) for part in row_batches(users, at_once))
        odds = np.concatenate([self._odds(each) for each in parts])
        known = candidates.has_history
        return odds if known.all() else np.where(known, odds, self.blend(candidates))

    def _odds(self, candidates: Candidates) -> np.ndarray:
        both = candidates.features(), candidates.user_features()
        features, users = (torch.from_numpy(each).to(self.ranker.device) for each in both)
        with torch.no_grad():
            logits = self.ranker.logits(features.movedim(0, 2), users)
        return logits.clamp(-60, 60).exp().cpu().numpy()


def first_source(candidates: Candidates) -> np.ndarray:
    """The model's own order, where the first source is the model."""
    return candidates.scores[0]
