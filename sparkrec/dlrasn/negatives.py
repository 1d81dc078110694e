"""Negatives: unread items, from a band of popular ones and a band of rare ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from sparkrec.dlrasn.settings import NegativeSettings

FILTER_WORDS = 32
FILTER_BITS = 32 * FILTER_WORDS
SHARED = 8  # negatives for each window, which all its clicks share
DRAWS = 3  # tries at finding an unread item for each of them


def read_filters(users: np.ndarray, items: np.ndarray, user_count: int) -> np.ndarray:
    """int32[users, FILTER_WORDS]: Bloom filters, which may take an unread item for read, but
    never the reverse. They spare the trainers the users' histories."""
    filters, bits = np.zeros(user_count * FILTER_WORDS, np.int32), items % FILTER_BITS
    np.bitwise_or.at(filters, users.astype(np.int64) * FILTER_WORDS + bits // 32, 1 << bits % 32)
    return filters.reshape(user_count, FILTER_WORDS)


@dataclass(frozen=True)
class NegativeSampler:
    items: torch.Tensor  # the popular band, then the rare one
    popular: int
    popular_share: float

    @classmethod
    def of(cls, views: np.ndarray, settings: NegativeSettings, device: torch.device) -> Self:
        """An empty band leaves its share to the other. If both are empty, any item will do."""
        popular = np.flatnonzero(views > settings.popular_above)
        rare = np.flatnonzero((views >= settings.rare_from) & (views <= settings.popular_above))
        if not len(popular) + len(rare):
            rare = np.arange(len(views))
        share = settings.popular_share if len(popular) and len(rare) else float(len(popular) > 0)
        return cls(torch.from_numpy(np.append(popular, rare)).to(device), len(popular), share)

    def log_chances(self, item_count: int) -> np.ndarray:
        """Of each item's being drawn. Nothing holds down the odds of one that never is, so it is
        given a chance that keeps it off the lists."""
        popular, rare = np.split(self.items.cpu().numpy(), [self.popular])
        chances = np.zeros(item_count)
        chances[popular] = self.popular_share / max(len(popular), 1)
        chances[rare] = (1 - self.popular_share) / max(len(rare), 1)
        return np.log(chances + 1e-9)

    def draw(
        self, filters: torch.Tensor, random: torch.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """[windows, SHARED] items, and which of them surely are unread and may be used."""
        draws = torch.rand(1 + DRAWS, len(filters), SHARED, generator=random, device=filters.device)
        is_popular = draws[0] < self.popular_share
        sizes = torch.where(is_popular, self.popular, len(self.items) - self.popular)
        places = (draws[1:] * sizes).long().minimum(sizes - 1) + ~is_popular * self.popular
        tries = self.items[places]
        bits = tries % FILTER_BITS
        unread = filters.expand(DRAWS, -1, -1).gather(2, bits // 32) >> bits % 32 & 1 == 0
        usable, choice = unread.max(0, keepdim=True)
        return tries.gather(0, choice)[0], usable[0]
