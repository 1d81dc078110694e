"""The ranker's examples: at each cut, the candidates of that moment and which of them came next."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array

from sparkrec.data.snapshot import Snapshot
from sparkrec.kernels.ids import scramble, uniform
from sparkrec.kernels.sparse import look_up, row_batches
from sparkrec.ranking.candidates import Sources, describe, propose
from sparkrec.ranking.eligible import EligibleItems, pool_size
from sparkrec.ranking.orders import Blend
from sparkrec.ranking.ranker import DISCOUNT
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.spec import ModelSpec
from sparkrec.ranking.top_n import BATCH_USERS
from sparkrec.ranking.users import Users
from sparkrec.ranking.validation import Outcomes
from sparkrec.runtime.threads import in_threads

MOST_EXAMPLES = 25_000  # over all the cuts
VALIDATION_SHARE = 0.15
WIDTH = 64  # the candidates that an example keeps


@dataclass(frozen=True)
class Examples:
    records: np.ndarray  # one for each user and cut with a candidate that came next
    features: tuple[str, ...]
    outcomes: list[Outcomes]  # to validate on: of the newest cuts, or else of some users


@dataclass(frozen=True)
class RankerExamples:
    """`sources` and `then` must know nothing of the events that the hold-out hides."""

    spec: ModelSpec
    users: Users  # a sample, with their hidden events
    item_hashes: np.ndarray
    sources: Callable[[Snapshot], Sources]
    then: Callable[[float], Snapshot]

    def make(self) -> Examples:
        made = [each for cut in range(len(self.spec.holdout.cuts)) for each in self._at(cut)]
        as_bytes = np.concatenate([each.records.view(np.uint8) for each in made])  # for speed
        records = as_bytes.view(made[0].records.dtype)
        return Examples(records, made[0].features, [o for each in made for o in each.outcomes])

    def repeat_share(self) -> float | None:
        """Of the items that users went on to at the newest cut, how many they had had before."""
        holdout, events = replace(self.spec.holdout, repeats=True), self.users.events
        hidden = holdout.hidden(events, self.item_hashes, 0)
        shown = events.only(~hidden)
        due = events.matrix(
            holdout.due(events, self.item_hashes, 0) & (shown.lengths > 0)[events.user]
        )
        again = due.multiply(shown.matrix(shown.target | shown.is_rating))
        return round(again.nnz / due.nnz, 4) if due.nnz else None

    def _at(self, cut: int) -> list[Examples]:
        holdout, now = self.spec.holdout, self.then(self.spec.holdout.cuts[cut])
        users, wanted = self._split(cut)
        known = now.is_known
        known[0] |= not known.any()
        pool = pool_size(now.popularity, self.spec.lasting)
        eligible = EligibleItems.of(now.popularity, known.astype(np.float32), pool)
        newest = holdout.validation_cuts[0]
        sources, cpu = self.sources(now), torch.device("cpu")

        def of_batch(part: slice) -> Examples:
            own = users.take(rows := np.arange(part.start, part.stop))
            batch = Batch(rows, own, own.events.barred(holdout.repeats), eligible, cpu)
            aside = uniform(own.events.hashes, 7) < VALIDATION_SHARE
            checked = np.full(len(rows), cut < newest) if newest else aside
            return _examples(sources, batch, wanted[part], cut, aside, checked)

        return list(in_threads(of_batch, row_batches(len(users.events), BATCH_USERS)))

    def _split(self, cut: int) -> tuple[Users, csr_array]:
        """The users as they stood at a cut, and what each went on to that a list could hold."""
        holdout, events = self.spec.holdout, self.users.events
        hidden = holdout.hidden(events, self.item_hashes, cut)
        due = holdout.due(events, self.item_hashes, cut)
        rows = np.flatnonzero(events.users_with(due) & events.users_with(~hidden))
        shown = Users(events.only(~hidden), self.users.rows).take(rows)
        wanted = events.matrix(due)[rows] > shown.events.barred(holdout.repeats)
        useful = np.flatnonzero(np.diff(wanted.indptr))
        draws = scramble(shown.events.hashes[useful], cut)
        useful = np.sort(useful[np.argsort(draws)[: MOST_EXAMPLES // len(holdout.cuts)]])
        return shown.take(useful), wanted[useful]


def _examples(
    sources: Sources,
    batch: Batch,
    wanted: csr_array,
    cut: int,
    aside: np.ndarray,
    checked: np.ndarray,
) -> Examples:
    """Training stops by the loss of the users set `aside`. The `checked` ones give outcomes."""
    scores = [source.scores(batch) for source, _ in sources]
    items = propose(sources, batch, scores, breadth=1, fallback=1)
    ideal = np.cumsum(DISCOUNT)[np.diff(wanted.indptr).clip(max=len(DISCOUNT)) - 1]
    gain = look_up(wanted, np.arange(len(ideal))[:, None], items) / ideal[:, None]
    useful = gain.any(axis=1)
    candidates, gain = describe(sources, batch, scores, items, useful), gain[useful]
    outcomes = Outcomes(candidates.of_users(checked[useful]), gain[checked[useful]], checked.sum())

    blend = Blend([config for _, config in sources])(candidates)
    draws = uniform(batch.events.hashes[useful, None] + candidates.items.astype(np.uint64), 15)
    places, weight = _sample(candidates.items >= 0, gain > 0, blend, draws)
    kept = candidates.only(places)
    features, users = kept.features(), kept.user_features()
    fields = [
        ("features", np.float16, (WIDTH, len(features))),
        ("users", np.float32, users.shape[1:]),
        ("log_weight", np.float32, (WIDTH,)),  # of how many candidates each stands for
        ("gain", np.float32, (WIDTH,)),
        ("cut", np.int16),
        ("validation", bool),
    ]
    records = np.zeros(useful.sum(), fields)
    records["features"] = torch.from_numpy(features).movedim(0, 2).half().numpy()
    records["users"], records["cut"], records["validation"] = users, cut, aside[useful]
    records["log_weight"] = np.where(weight > 0, np.log(weight.clip(1)), -np.inf)
    records["gain"] = np.take_along_axis(gain, places, 1) * weight
    return Examples(records, candidates.feature_names, [outcomes] if checked.any() else [])


def _sample(
    present: np.ndarray, found: np.ndarray, blend: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places of WIDTH candidates, and how many each stands for. This is priority sampling: what
    came next is all but sure to stay, and of the rest, the blend's best are likeliest to."""
    rank = np.argsort(np.argsort(np.where(present, -blend, np.inf), axis=1), axis=1)
    spare = [(0, 0), (0, max(WIDTH + 1 - present.shape[1], 0))]
    size = np.where(found, 1, 1 / (rank + 20)) * present
    priority = np.pad(size / (draws + 1e-9), spare)
    order = np.argsort(-priority, axis=1, kind="stable")
    bar = np.take_along_axis(priority, order[:, WIDTH : WIDTH + 1], 1)
    sizes = np.take_along_axis(np.pad(size, spare), order[:, :WIDTH], 1)
    weight = np.maximum(1, bar / (sizes + 1e-12)) * (sizes > 0)
    return order[:, :WIDTH].clip(max=present.shape[1] - 1), weight
