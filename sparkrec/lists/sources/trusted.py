"""What the people whom the user trusts liked."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.graph.user_blocks import UserBlock
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.sparse import product, prune, with_values
from sparkrec.lists.scores import Batch, SparseScores
from sparkrec.lists.sources import Built, Evidence, Role

TRUSTEES_PER_USER = 100
ITEMS_PER_TRUSTEE = 50


@dataclass(frozen=True)
class TrustOfUsers:
    trusts: csr_array  # [users, trustees]
    liked: csr_array  # [trustees, items]


@dataclass(frozen=True)
class Trusted:
    role: Role = Role("trusted_users", candidates=20, blend=1.0)

    def scores(self, users: TrustOfUsers, batch: Batch) -> SparseScores:
        return SparseScores(batch, product(users.trusts[batch.users], users.liked))

    def because_of(self, users: TrustOfUsers, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.full(len(rows), -1)


def build_trusted(evidence: Evidence, liked: Blocks[csr_array]) -> Built:
    counts = evidence.counts

    def cap_items(own: csr_array) -> csr_array:
        """The best known items are the likeliest to suit."""
        return prune(own, ITEMS_PER_TRUSTEE, counts[own.indices])

    def cap_trustees(block: UserBlock, theirs: csr_array) -> TrustOfUsers:
        trusts = with_values(block.trusts, block.trust_strengths)
        priority = uniform(block.trustee_hashes, 5) + (np.diff(theirs.indptr) > 0)
        return TrustOfUsers(prune(trusts, TRUSTEES_PER_USER, priority[trusts.indices]), theirs)

    graph = evidence.graph
    return Trusted(), graph.blocks.map(cap_trustees, graph.from_trustees(liked.map(cap_items)))
