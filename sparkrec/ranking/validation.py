"""How good an order is, on users or cuts that the ranker did not learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparkrec.ranking.candidates import Candidates
from sparkrec.ranking.orders import ByRanker
from sparkrec.ranking.ranker import DISCOUNT
from sparkrec.ranking.reasons import without_source
from sparkrec.ranking.spec import SourceConfig
from sparkrec.runtime.threads import in_threads

USERS_FOR_SOURCES = 1000  # about as many are ranked again without each source


@dataclass(frozen=True)
class Outcomes:
    """Some users' candidates, and which of them came next."""

    candidates: Candidates  # of those users who had any that did
    gain: np.ndarray  # [users, candidates]: what each adds to NDCG in first place
    users: int  # with those whose candidates all missed

    def ndcg(self, order: Callable[[Candidates], np.ndarray]) -> np.ndarray:
        scores = np.where(self.candidates.items >= 0, -order(self.candidates), np.inf)
        ranked = np.argsort(scores, axis=1)[:, : len(DISCOUNT)]
        return np.take_along_axis(self.gain, ranked, 1) @ DISCOUNT[: ranked.shape[1]]


def validate(
    outcomes: Sequence[Outcomes], ranker: ByRanker, sources: dict[str, SourceConfig]
) -> dict[str, Any]:
    """The figures for the manifest. `order` says whether the ranker may be used."""
    common = list(sources).index("trending" if "trending" in sources else "popularity")
    ours, blend = _gains(outcomes, ranker), _gains(outcomes, ranker.blend)
    baseline = _gains(outcomes, lambda candidates: candidates.scores[common])
    metrics = {
        "order": "ranker",
        "validation_ndcg": round(float(ours.sum()), 5),
        "validation_ndcg_of_blend": round(float(blend.sum()), 5),
        "validation_ndcg_of_baseline": round(float(baseline.sum()), 5),
        "validation_users": len(ours),
    }
    lead = ours - blend
    if len(lead) > 1 and lead.mean() < -2 * lead.std() / np.sqrt(len(lead)):
        why = "the ranker did clearly worse than the blend on examples that it had not learned from"
        return metrics | {"order": "blend", "why": why}
    some = outcomes[:: len(ours) // USERS_FOR_SOURCES + 1]
    return metrics | {"validation_ndcg_lost_without": _lost_without(some, ranker, sources)}


def _lost_without(
    outcomes: Sequence[Outcomes], ranker: ByRanker, sources: dict[str, SourceConfig]
) -> dict[str, float]:
    """Each source's scores are taken away in turn. Its candidates stay."""

    def without(number: int, config: SourceConfig) -> float:
        return _gains(outcomes, lambda own: ranker(without_source(own, own, number, config))).sum()

    whole, numbered = _gains(outcomes, ranker).sum(), enumerate(sources.items())
    return {name: round(float(whole - without(n, config)), 5) for n, (name, config) in numbered}


def _gains(outcomes: Sequence[Outcomes], order: Callable[[Candidates], np.ndarray]) -> np.ndarray:
    """Each user's part of the mean NDCG."""
    each = in_threads(lambda own: own.ndcg(order), outcomes)
    return np.concatenate(list(each)) / sum(own.users for own in outcomes)
