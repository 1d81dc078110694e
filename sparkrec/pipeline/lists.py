"""The tables that the sources and the ranker make, for one block's users. This runs in tasks."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from sparkrec.kernels.sparse import row_batches
from sparkrec.pipeline.opened import Batches, Opened
from sparkrec.pipeline.recipients import Recipients, batches_alike
from sparkrec.ranking.audiences import activity, best_users, shares
from sparkrec.ranking.candidates import Sources
from sparkrec.ranking.caps import UNGROUPED, GroupCap
from sparkrec.ranking.eligible import EligibleItems, pool_size
from sparkrec.ranking.groups import TELLING_ITEMS, best_groups
from sparkrec.ranking.model_order import ByCosine, ByRating
from sparkrec.ranking.orders import Blend, ByRanker, Order, first_source
from sparkrec.ranking.ranker import Ranker
from sparkrec.ranking.scores import Batch
from sparkrec.ranking.spec import FILLER
from sparkrec.ranking.top_n import BATCH_USERS, Entries, TopN
from sparkrec.runtime.threads import in_threads
from sparkrec.sources import open_sources
from sparkrec.sources.skipgram import SkipGram
from sparkrec.sources.svd import SVD

Scoring = tuple[Sources, Order, np.ndarray, int]  # with the popularity that fills a pool this large
Columns = dict[str, pa.Array | np.ndarray]


class Lists:
    def __init__(self, block: Opened) -> None:
        self.block, self.settings, self.rules = block, block.context.settings.lists, block.rules
        self.recipients = Recipients.of(block.context, block.given, block.inputs, block.rules)

    def recommendations(self) -> Batches:
        filters, caps = self.recipients.filters, self._caps()
        top_n = self._top_n(self.settings.size, caps, self.rules.factors)

        def lists(rows: np.ndarray) -> list[pa.RecordBatch]:
            found = top_n(filters[rows[0]]).lists(*self.recipients.at(rows))
            return [self._as_batch(rows[each.position], each, {}) for each in found]

        for batches in in_threads(lists, batches_alike(filters)):
            yield from filter(len, batches)

    def grouped_recommendations(self) -> Batches:
        """First the groups, and then a list from each as if it were the whole catalogue."""
        assert self.settings.group_by
        groups, names = self.rules.groups(self.settings.group_by)
        users, group, ranks = np.hstack([np.empty((3, 0), int), *self._best_groups(groups)])
        filters = self.recipients.filters[users]

        def within(number: int, group: int) -> np.ndarray:
            return self.rules.factors(number) * (groups == group)

        top_n = self._top_n(self.settings.size, self._caps(self.settings.group_by), within)

        def lists(some: np.ndarray) -> list[pa.RecordBatch]:
            def as_batch(entries: Entries) -> pa.RecordBatch:
                at = some[entries.position]
                heading = {"group": names.name(group[at]), "group_rank": ranks[at].astype("i4")}
                return self._as_batch(users[at], entries, heading)

            own = top_n(filters[some[0]], group[some[0]])
            return list(map(as_batch, own.lists(*self.recipients.at(users[some]))))

        for batches in in_threads(lists, batches_alike(filters, group)):
            yield from filter(len, batches)

    def audiences(self) -> Batches:
        """This block's best users for each item that was asked for."""
        block, people, items = self.block, self.recipients, self.block.items
        asked = np.unique(items.number(block.inputs["audiences"]["item_id"]))
        if not len(asked := asked[self.rules.for_anyone()[asked]]) or not len(people.numbers):
            return
        # A user who may have few items is no likelier to take one of them.
        sources, order, popularity, pool = self._by_ranker
        eligible = EligibleItems.of(popularity, np.append(np.ones(items.unknown, "f4"), 0), pool)

        def chances(part: slice) -> np.ndarray:
            numbers, users, blocked, _ = people.at(np.arange(part.start, part.stop))
            found = shares(
                sources, order, Batch(numbers, users, blocked, eligible, block.device), asked
            )
            found *= activity(users.events, block.learned.spec)[:, None]
            return found * self.rules.overall(people.segments[part], asked)

        batches = in_threads(chances, row_batches(len(people.numbers), BATCH_USERS))
        scores, users = best_users(batches, block.context.settings.audiences.size)
        for item, own, who in zip(asked, scores.T, users.T, strict=True):
            ranks = np.arange(1, len(own) + 1, dtype=np.int32)
            columns = [items.name(np.full(len(own), item)), people.ids.name(who), ranks, own]
            yield pa.record_batch(columns, ["item_id", "user_id", "rank", "score"]).filter(own > 0)

    def _best_groups(self, groups: np.ndarray) -> Iterator[np.ndarray]:
        count, filters = self.settings.groups, self.recipients.filters
        top_n = self._top_n(
            count * TELLING_ITEMS,
            [GroupCap(groups, TELLING_ITEMS)],
            lambda number: self.rules.factors(number) * (groups != UNGROUPED),
        )

        def choose(rows: np.ndarray) -> list[np.ndarray]:
            found = top_n(filters[rows[0]]).lists(*self.recipients.at(rows))
            chosen = (best_groups(entries, groups, count) for entries in found)
            return [np.stack([rows[user], group, rank]) for user, group, rank in chosen]

        for chosen in in_threads(choose, batches_alike(filters)):
            yield from chosen

    def _as_batch(self, rows: np.ndarray, entries: Entries, heading: Columns) -> pa.RecordBatch:
        block, people = self.block, self.recipients
        reasons = pa.array([*(config.reason.code for _, config in self._scoring[0]), FILLER.code])
        columns = {
            "user_id": people.ids.name(rows),
            **heading,
            "item_id": block.items.name(entries.item),
            "rank": entries.rank.astype(np.int32),
            "score": entries.score.astype(np.float32),
            "reason": reasons.take(entries.source % len(reasons)),
            "because_of": block.items.name(entries.because_of),
        }
        if block.learned.spec.scale and len(rows):
            columns["predicted_rating"] = block.predict(people.numbers[rows], entries.item)
        return pa.record_batch(columns)

    def _top_n(
        self, size: int, caps: list[GroupCap], factors: Callable[..., np.ndarray]
    ) -> Callable[..., TopN]:
        """For the items that `factors` allows, given the same arguments."""
        sources, order, popularity, pool = self._scoring

        @lru_cache(4)
        def top_n(*key: int) -> TopN:
            eligible = EligibleItems.of(popularity, factors(*key), pool, caps)
            return TopN(sources, eligible, order, size, self.block.device)

        return top_n

    def _caps(self, but: str = "") -> list[GroupCap]:
        caps = (cap for cap in self.settings.all_caps if cap.column.lower() != but.lower())
        return [GroupCap(self.rules.groups(cap.column)[0], cap.items) for cap in caps]

    @cached_property
    def _scoring(self) -> Scoring:
        if self.settings.order == "ranker":
            return self._by_ranker
        alone, pool = self._model_order()
        return alone, first_source, self.block.now.counts, self.settings.pool_size or pool

    @cached_property
    def _by_ranker(self) -> Scoring:
        block, learned, now = self.block, self.block.learned, self.block.now
        spec = learned.spec
        sources = open_sources(spec, {name: block.tables(name) for name in spec.sources}, now)
        order: Order = (blend := Blend(list(spec.sources.values())))
        if weights := learned.weights["ranker"]:
            order = ByRanker(Ranker.restore(weights, block.device), learned.features, blend)
        pool = self.settings.pool_size or pool_size(now.popularity, spec.lasting)
        return sources, order, now.popularity, pool

    def _model_order(self) -> tuple[Sources, int]:
        """With the size of its pool. Where neither paper's model applies, the SVD stands in."""
        block, spec = self.block, self.block.learned.spec
        if spec.ratings:
            return [(ByRating(block.rate), ByRating.config(spec))], ByRating.POOL
        if not spec.skipgram:
            return [(block.embedder, spec.sources[SVD.NAME])], ByCosine.POOL
        vectors = SkipGram(spec, block.tables(SkipGram.NAME), block.now).item_vectors
        source = ByCosine(vectors, block.now.catalogue, spec.skipgram.title_weight)
        return [(source, ByCosine.config(spec))], ByCosine.POOL
