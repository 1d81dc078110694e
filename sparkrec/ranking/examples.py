"""The ranker's examples: at each cut, the candidates of that moment and which of them came next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.data.snapshot import Snapshot
from sparkrec.kernels.ids import scramble, uniform
from sparkrec.kernels.sparse import look_up, row_batches
from sparkrec.ranking.candidates import Sources, gather
from sparkrec.ranking.eligible import EligibleItems, pool_size
from sparkrec.ranking.orders import Blend
from sparkrec.ranking.ranker import DISCOUNT
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.spec import ModelSpec
from sparkrec.ranking.top_n import BATCH_USERS
from sparkrec.ranking.users import Users
from sparkrec.runtime.threads import in_threads

MOST_EXAMPLES = 25_000  # over all the cuts
VALIDATION_SHARE = 0.15
Records = tuple[np.ndarray, tuple[str, ...]]  # with the names of their features


@dataclass(frozen=True)
class RankerExamples:
    """`sources` and `then` must know nothing of the events that the hold-out hides."""

    spec: ModelSpec
    users: Users  # a sample, with their hidden events
    item_hashes: np.ndarray
    sources: Callable[[Snapshot], Sources]
    then: Callable[[float], Snapshot]

    def make(self) -> Records:
        """A record for each user and cut with a candidate that came next."""
        made = [each for cut in range(len(self.spec.holdout.cuts)) for each in self._at(cut)]
        return np.concatenate([records for records, _ in made]), made[0][1]

    def repeat_share(self) -> float | None:
        """Of the items that users went on to at the newest cut, how many they had had before."""
        holdout, events = replace(self.spec.holdout, repeats=True), self.users.events
        hidden = holdout.hidden(events, self.item_hashes, 0)
        shown = events.only(~hidden)
        due = events.matrix(holdout.due(events, hidden, 0) & (shown.lengths > 0)[events.user])
        again = due.multiply(shown.matrix(shown.target | shown.is_rating))
        return round(again.nnz / due.nnz, 4) if due.nnz else None

    def _at(self, cut: int) -> list[Records]:
        holdout, now = self.spec.holdout, self.then(self.spec.holdout.cuts[cut])
        users, wanted = self._split(cut)
        # An item that nobody could have known of would give itself away by having no events.
        known = (now.counts > 0) | ~np.isnan(now.item_ages)
        known[0] |= not known.any()
        pool = pool_size(now.popularity, self.spec.lasting)
        eligible = EligibleItems.of(now.popularity, known.astype(np.float32), pool)
        sources, cpu = self.sources(now), torch.device("cpu")

        def of_batch(part: slice) -> Records:
            own = users.take(rows := np.arange(part.start, part.stop))
            batch = Batch(rows, own, own.events.barred(holdout.repeats), eligible, cpu)
            return _records(sources, batch, wanted[part])

        return list(in_threads(of_batch, row_batches(len(users.events), BATCH_USERS)))

    def _split(self, cut: int) -> tuple[Users, csr_array]:
        """The users as they stood at a cut, and what each went on to that a list could hold."""
        holdout, events = self.spec.holdout, self.users.events
        hidden = holdout.hidden(events, self.item_hashes, cut)
        due = holdout.due(events, hidden, cut)
        rows = np.flatnonzero(events.users_with(due) & events.users_with(~hidden))
        shown = Users(events.only(~hidden), self.users.rows).take(rows)
        wanted = events.matrix(due)[rows] > shown.events.barred(holdout.repeats)
        useful = np.flatnonzero(np.diff(wanted.indptr))
        draws = scramble(shown.events.hashes[useful], cut)
        useful = np.sort(useful[np.argsort(draws)[: MOST_EXAMPLES // len(holdout.cuts)]])
        return shown.take(useful), wanted[useful]


def _records(sources: Sources, batch: Batch, wanted: csr_array) -> Records:
    configs, candidates = [config for _, config in sources], gather(sources, batch, fallback=1)
    names, width = candidates.feature_names, sum(config.candidates for config in configs) + 1
    found = look_up(wanted, np.arange(wanted.shape[0])[:, None], candidates.items)
    useful, used = found.any(axis=1), slice(candidates.items.shape[1])
    fields = [
        ("features", np.float16, (width, len(names))),
        ("blend", np.float32, (width,)),
        ("baseline", np.float32, (width,)),
        ("stands_for", np.float32),  # users, with those whose candidates all missed
        ("present", bool, (width,)),
        ("found", bool, (width,)),
        ("ideal", np.float32),  # the gain of a perfect list
        ("validation", bool),
    ]
    records, features = np.zeros(useful.sum(), fields), candidates.features()[:, useful]
    records["features"][:, used] = torch.from_numpy(features).movedim(0, 2).half().numpy()
    records["present"][:, used] = candidates.items[useful] >= 0
    records["found"][:, used] = found[useful]
    records["blend"][:, used] = Blend(configs)(candidates)[useful]
    common = "trending.score" if "trending.score" in candidates.signals else "popularity.score"
    records["baseline"][:, used] = candidates.scores[candidates.signals.index(common)][useful]
    records["stands_for"] = wanted.shape[0] / max(useful.sum(), 1)
    targets = np.diff(wanted.indptr)[useful].clip(max=len(DISCOUNT))
    records["ideal"] = np.cumsum(DISCOUNT)[targets - 1]
    records["validation"] = uniform(batch.events.hashes[useful], 7) < VALIDATION_SHARE
    return records, names
