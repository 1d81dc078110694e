"""Item kNN: what the people who chose the user's items also chose."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from sparkrec.data.dataset import Dataset
from sparkrec.data.interactions import Interactions
from sparkrec.data.together import Sides, item_by_item
from sparkrec.kernels.ids import uniform
from sparkrec.kernels.products import pruned_product
from sparkrec.kernels.sparse import (
    entry_rows,
    keep_entries,
    prune,
    scaled,
    strongest_terms,
)
from sparkrec.ranking.scores import Batch, Features, ProductScores, Scores, familiar_log
from sparkrec.ranking.source import Source, State
from sparkrec.ranking.spec import ModelSpec, Reason, SourceConfig

# These caps keep the work linear, however active a user or popular an item.
ITEMS_PER_USER = 150
USERS_PER_ITEM = 1000
NEIGHBOURS, FEWEST_NEIGHBOURS = 100, 40
TABLE_ENTRIES = 4_000_000  # a large catalogue gets fewer neighbours an item
# A user's vote and both items' counts are damped by these powers.
DAMPING = 4
USER_POWER = 0.3
FROM_POWER = 0.9
TO_POWER = 0.25


class ItemKNN(Source):
    NAME = "item_knn"

    @classmethod
    def config(cls, spec: ModelSpec) -> SourceConfig | None:
        reason = Reason("similar_item", "liked by people with the same items", "goes with {}")
        return SourceConfig(reason, 60, 1.0) if spec.lasting else None

    @classmethod
    def learn(cls, data: Dataset, spec: ModelSpec) -> State:
        tables = {"neighbours": _neighbours(data, lambda events: events.interest)}
        if spec.has_lead_ups:
            tables["targets"] = _neighbours(data, lambda own: own.live.strengths(own.live.target))
        return State(tables)

    @classmethod
    def count(cls, data: Dataset, spec: ModelSpec, learned: State) -> State:
        """The items that have each as a neighbour."""
        backwards = csr_array(learned.items["neighbours"].T)
        mass = familiar_log(backwards.sum(axis=1), 1e-2)
        return State({"backwards": prune(backwards, 4 * NEIGHBOURS), "mass": mass})

    @staticmethod
    def substitutes(neighbours: csr_array, counts: np.ndarray) -> csr_array:
        """With both counts damped alike: lists favour best sellers, and these should not."""
        damped = counts + DAMPING
        return scaled(neighbours, damped ** (FROM_POWER - 0.5), damped ** (TO_POWER - 0.5))

    def scores(self, batch: Batch) -> Scores:
        events, table = batch.events, self.tables["neighbours"]
        onwards = self.tables.get("targets", table)
        codes = self.spec.type_codes.items()
        views = {f"of_{name}": events.strengths(events.type == code) for name, code in codes}
        if self.spec.has_dislikes:
            views["of_dislikes"] = events.dislikes
        if self.spec.next_event:
            views |= {"lately": events.lately, "last": events.last}
        elif self.spec.timed:
            views["of_latest"] = events.broad
        others = {name: (view, onwards) for name, view in views.items()}
        others["backwards"] = views.get("lately", events.interest), self.tables["backwards"]
        return ProductScores(batch, events.interest, table, others)

    def statistics(self, batch: Batch, items: np.ndarray) -> Features:
        return {"item.mass": self.tables["mass"][items]}

    def because_of(self, batch: Batch, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return strongest_terms(batch.events.interest[rows], self.tables["neighbours"], items)


def _neighbours(data: Dataset, towards: Callable[[Interactions], csr_array]) -> csr_array:
    """[items, items]: from any interest in an item, to its users' items in the view `towards`."""
    item_hashes = data.item_hashes
    count = min(max(TABLE_ENTRIES // len(data.items), FEWEST_NEIGHBOURS), NEIGHBOURS)
    sampled_share = np.minimum(1, USERS_PER_ITEM / np.maximum(data.counts, 1))
    from_scale = (data.counts + DAMPING) ** -FROM_POWER / sampled_share
    to_scale = (data.counts + DAMPING) ** -TO_POWER

    def sides(events: Interactions) -> Sides:
        def draws(view: csr_array, salt: int) -> np.ndarray:
            return uniform(events.pair_hashes(entry_rows(view), item_hashes[view.indices]), salt)

        def capped(view: csr_array) -> csr_array:
            return prune(view, ITEMS_PER_USER, view.data * (1 + draws(view, 3) / 100))

        own, goal = capped(events.interest), towards(events)
        sample = keep_entries(own, draws(own, 4) < sampled_share[own.indices])
        user_scale = (np.diff(own.indptr) + 1.0) ** -USER_POWER
        users_of = scaled(sample, user_scale, from_scale).T.tocsr()
        return users_of, scaled(own if goal is events.interest else capped(goal), 1.0, to_scale)

    def nearest(_: np.ndarray, users_of: csr_array, items_of: csr_array) -> csr_array:
        return pruned_product(users_of, items_of, count + 1)

    table = item_by_item(data.events, len(data.items), sides, nearest)
    return keep_entries(table, entry_rows(table) != table.indices).tocsc().tocsr()
