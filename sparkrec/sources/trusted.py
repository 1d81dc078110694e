"""What the people whom the user trusts liked."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.trust import TrustBlock
from sparkrec.kernels.sparse import product, prune
from sparkrec.ranking.scores import Batch, Features, Scores, SparseScores
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig

TRUSTEES_PER_USER = 100
ITEMS_PER_TRUSTEE = 50


@dataclass(frozen=True)
class TrusteesLikes:
    """[users, items], multiplied out only for the users at hand."""

    trusts: csr_array  # [users, trustees]
    liked: csr_array  # [trustees, items]

    def __getitem__(self, rows: np.ndarray) -> csr_array:
        return product(self.trusts[rows], self.liked)


class Trusted(Source):
    NAME = "trusted"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        reason = Reason("trusted_users", "liked by people they trust")
        return SourceConfig(reason, 20, 1.0) if "trust" in spec.inputs else None

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        counts = data.counts

        def some_likes(events: Interactions) -> csr_array:
            """The best known items are the likeliest to suit."""
            liked = events.live.matrix(events.live.liked).astype(np.float32)
            return prune(liked, ITEMS_PER_TRUSTEE, counts[liked.indices])

        def listen(trust: TrustBlock, theirs: csr_array) -> TrusteesLikes:
            trusts = trust.some_trustees(TRUSTEES_PER_USER, np.diff(theirs.indptr) > 0)
            return TrusteesLikes(trusts, theirs)

        likes = data.trust.blocks.map(listen, data.trust.from_trustees(data.events.map(some_likes)))
        trustees = data.trust.blocks.map(lambda trust: np.diff(trust.strengths.indptr)[:, None])
        return State(users={"likes": likes, "trustees": trustees})

    def scores(self, batch: Batch) -> Scores:
        return SparseScores(batch, self.rows_of(batch.users, "likes"))

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        return {"user.trustees": np.log1p(self.rows_of(batch.users, "trustees"))}
