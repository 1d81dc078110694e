"""How likely each user is to take up an item, in terms that compare across users.

The ranker says which item a user would choose, if they chose one. So an item's share of a user's
odds is multiplied by the number of items that the user can be expected to take up.
"""

from collections.abc import Iterable

import numpy as np

from sparkrec.data.interactions import Interactions
from sparkrec.data.snapshot import fading
from sparkrec.kernels.sparse import row_batches
from sparkrec.ranking.affinity import places_among
from sparkrec.ranking.candidates import Sources, describe, propose
from sparkrec.ranking.orders import Order
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.spec import ModelSpec

ITEMS_AT_A_TIME = 256
HALF_LIFE = 8  # of a user's activity, in horizons
LEAD_UP = 0.1  # what a view or a cart counts for, beside a target event
ANYONE = 0.05  # the activity of a user with no events


def activity(events: Interactions, spec: ModelSpec) -> np.ndarray:
    """float32[users]: in proportion to how many items each can be expected to take up."""
    live = events.live
    weights = np.where(live.liked, np.float32(1), np.float32(LEAD_UP))
    if spec.holdout.kind == "time":
        weights *= fading(live.ago / np.float32(spec.holdout.horizon), HALF_LIFE)
    return live.matrix(weights).sum(axis=1) + np.float32(ANYONE)


def shares(sources: Sources, order: Order, batch: Batch, asked: np.ndarray) -> np.ndarray:
    """float32[users, asked]: each item's odds over those of all the user's own candidates, or 0 if
    it is blocked. Those stay in view, as the ranker sees every score against the user's best."""
    scores = [source.scores(batch) for source, _ in sources]
    own, found = propose(sources, batch, scores, breadth=1, fallback=1), []
    for some in (asked[part] for part in row_batches(len(asked), ITEMS_AT_A_TIME)):
        is_open = batch.blocked[:, some].toarray() == 0
        places = places_among(some, len(batch.eligible.factor))[own]
        is_asked = places < len(some)
        items = np.hstack([np.where(is_open, some, -1), np.where(is_asked, -1, own)])
        odds = order(describe(sources, batch, scores, items)).clip(1e-12) * (items >= 0)
        places = np.where(is_asked, places, len(some) + np.arange(own.shape[1]))
        total = np.take_along_axis(odds, places, 1).sum(axis=1, keepdims=True)
        found.append(odds[:, : len(some)] / np.maximum(total, 1e-12))
    return np.hstack(found, dtype=np.float32)


def best_users(batches: Iterable[np.ndarray], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each item's highest scores and their users' positions, both [size or fewer, items], from
    batches of [users, items]. Ties go to the earlier user."""
    scores: list[np.ndarray] = []
    users: list[np.ndarray] = []

    def merged() -> tuple[np.ndarray, np.ndarray]:
        every = np.vstack(scores)
        best = np.argsort(-every, axis=0, kind="stable")[:size]
        return np.take_along_axis(every, best, 0), np.take_along_axis(np.vstack(users), best, 0)

    seen = 0
    for batch in batches:
        positions = np.arange(seen, seen := seen + len(batch), dtype=np.int32)
        scores.append(batch)
        users.append(np.broadcast_to(positions[:, None], batch.shape))
        if sum(map(len, scores)) > 2 * size:
            scores[:], users[:] = ([each] for each in merged())
    return merged()
