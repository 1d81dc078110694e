"""The ranker's examples: candidates made without a hidden slice, and which of them it holds."""

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.sparse import look_up, row_batches
from sparkrec.lists.candidates import ItemSide, UserSide, gather
from sparkrec.lists.orders import Blend
from sparkrec.lists.ranker import DISCOUNT
from sparkrec.lists.scores import Batch
from sparkrec.lists.shelf import Shelf
from sparkrec.lists.top_n import BATCH_USERS
from sparkrec.runtime.threads import in_threads

MOST_USERS = 25_000
VALIDATION_SHARE = 0.15


def sample_share(wanted: Blocks[csr_array], most: int = MOST_USERS) -> float:
    """The share of the users with something to find that the ranker has use for."""
    (eligible,) = wanted.sum(lambda own: [np.array([np.count_nonzero(np.diff(own.indptr))])])
    return most / max(eligible[0], 1)


def sample_users(wanted: csr_array, hashes: np.ndarray, share: float) -> np.ndarray:
    return np.flatnonzero((np.diff(wanted.indptr) > 0) & (uniform(hashes, 6) < share))


def make_lessons(
    items: ItemSide,
    users: UserSide,
    shelf: Shelf,
    wanted: csr_array,
    hashes: np.ndarray,
    sample: np.ndarray,
) -> np.ndarray:
    """One record for each user in `sample` whose candidates include something in `wanted`.

    `items` and `users` must have been built without the hidden slice, which `wanted` is part of.
    """
    roles = [source.role for source in items.sources]
    width = sum(role.candidates for role in roles) + 1
    common = next(place for place, role in enumerate(roles) if role.scores_all)

    def of_batch(part: slice) -> np.ndarray:
        rows = sample[part]
        batch = Batch(rows, users.seen[rows], shelf, torch.device("cpu"))
        candidates = gather(items, users, batch, reserve=1)
        found = look_up(wanted[rows], np.arange(len(rows))[:, None], candidates.items) > 0
        useful = found.any(axis=1)
        features = np.moveaxis(candidates.features()[:, useful], 0, 2)
        records = np.zeros(useful.sum(), _record(width, features.shape[2]))
        used = slice(candidates.items.shape[1])
        records["features"][:, used] = features
        records["present"][:, used] = candidates.items[useful] >= 0
        records["found"][:, used] = found[useful]
        records["blend"][:, used] = Blend(roles)(candidates)[useful]
        records["baseline"][:, used] = candidates.scores[common][useful]
        records["stands_for"] = len(rows) / max(useful.sum(), 1)
        likes = np.diff(wanted.indptr)[rows[useful]].clip(max=len(DISCOUNT))
        records["ideal"] = np.cumsum(DISCOUNT)[likes - 1]
        records["validation"] = uniform(hashes[rows[useful]], 7) < VALIDATION_SHARE
        return records

    return np.concatenate(list(in_threads(of_batch, row_batches(len(sample), BATCH_USERS))))


def _record(width: int, features: int) -> np.dtype:
    return np.dtype(
        [
            ("features", np.float16, (width, features)),
            ("blend", np.float32, (width,)),
            ("baseline", np.float32, (width,)),  # popular or trending
            ("stands_for", np.float32),  # users, with those whose candidates all missed
            ("present", bool, (width,)),
            ("found", bool, (width,)),
            ("ideal", np.float32),  # the gain of a perfect list
            ("validation", bool),
        ]
    )
