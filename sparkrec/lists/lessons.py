"""The ranker's examples: candidates made without a hidden slice, and which of them it holds."""

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.graph.blocks import Blocks
from sparkrec.graph.ids import uniform
from sparkrec.graph.sparse import look_up, row_batches
from sparkrec.graph.user_blocks import Graph, UserBlock
from sparkrec.lists.candidates import ItemSide, UserSide, gather
from sparkrec.lists.orders import Blend
from sparkrec.lists.ranker import DISCOUNT
from sparkrec.lists.scores import Batch
from sparkrec.lists.shelf import Shelf
from sparkrec.lists.top_n import BATCH_USERS
from sparkrec.runtime.threads import in_threads

MOST_USERS = 25_000
VALIDATION_SHARE = 0.15


def make_lessons(
    graph: Graph,
    items: ItemSide,
    users: Blocks[UserSide],
    wanted: Blocks[csr_array],
    pool_size: int,
    seed: int,
) -> Blocks[np.ndarray]:
    """One record for each user in a sample whose candidates include something in `wanted`.

    `items` and `users` must have been built without the hidden slice, which `wanted` is part of.
    """
    (eligible,) = wanted.sum(lambda own: [np.array([np.count_nonzero(np.diff(own.indptr))])])
    share = MOST_USERS / max(eligible[0], 1)
    # An item known only from the hidden slice would give itself away by having no popularity.
    known = items.popularity >= min(1, items.popularity.max())
    shelf = Shelf.stock(items.popularity, known.astype(np.float32), pool_size)
    roles = [source.role for source in items.sources]
    width = sum(role.candidates for role in roles) + 1

    def of_block(block: UserBlock, own: UserSide, hidden: csr_array) -> np.ndarray:
        hashes = block.users.hashes(seed)
        sample = np.flatnonzero((np.diff(hidden.indptr) > 0) & (uniform(hashes, 6) < share))

        def of_batch(part: slice) -> np.ndarray:
            rows = sample[part]
            batch = Batch(rows, own.seen[rows], shelf, torch.device("cpu"))
            candidates = gather(items, own, batch, reserve=1)
            found = look_up(hidden[rows], np.arange(len(rows))[:, None], candidates.items) > 0
            useful = found.any(axis=1)
            features = np.moveaxis(candidates.features()[:, useful], 0, 2)
            records = np.zeros(useful.sum(), _record(width, features.shape[2]))
            used = slice(candidates.items.shape[1])
            records["features"][:, used] = features
            records["present"][:, used] = candidates.items[useful] >= 0
            records["found"][:, used] = found[useful]
            records["blend"][:, used] = Blend(roles)(candidates)[useful]
            likes = np.diff(hidden.indptr)[rows[useful]].clip(max=len(DISCOUNT))
            records["ideal"] = np.cumsum(DISCOUNT)[likes - 1]
            records["validation"] = uniform(hashes[rows[useful]], 7) < VALIDATION_SHARE
            return records

        return np.concatenate(list(in_threads(of_batch, row_batches(len(sample), BATCH_USERS))))

    return graph.blocks.map(of_block, users, wanted)


def _record(width: int, features: int) -> np.dtype:
    return np.dtype(
        [
            ("features", np.float16, (width, features)),
            ("blend", np.float32, (width,)),
            ("present", bool, (width,)),
            ("found", bool, (width,)),
            ("ideal", np.float32),  # the gain of a perfect list
            ("validation", bool),
        ]
    )
