"""Turns one block's stored parts into rows of the published tables. This runs in tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import torch
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Tables
from sparkrec.data.snapshot import Snapshot
from sparkrec.data.votes import Votes
from sparkrec.kernels.ids import Ids
from sparkrec.kernels.linear_algebra import nearest
from sparkrec.kernels.sparse import best_entries, row_batches, scaled
from sparkrec.pipeline import parts
from sparkrec.pipeline.ratings import rating_predictor
from sparkrec.pipeline.settings import Context
from sparkrec.pipeline.state import ROWS_AT_A_TIME
from sparkrec.ranking.candidates import Sources
from sparkrec.ranking.eligible import EligibleItems, pool_size
from sparkrec.ranking.model_order import ByCosine, ByRating
from sparkrec.ranking.orders import Blend, ByRanker, Order, first_source
from sparkrec.ranking.ranker import Ranker
from sparkrec.ranking.spec import FILLER
from sparkrec.ranking.top_n import BATCH_USERS, Entries, TopN
from sparkrec.runtime.parts import Parts
from sparkrec.runtime.threads import in_threads
from sparkrec.sources import open_sources
from sparkrec.sources.item_knn import ItemKNN
from sparkrec.sources.skipgram import SkipGram
from sparkrec.sources.svd import SVD
from sparkrec.training.devices import task_device

if TYPE_CHECKING:
    from sparkrec.pipeline.saved import Learned
    from sparkrec.ranking.rules import RuleResults

PAIRS_AT_A_TIME = 1 << 15
SIMILAR_ITEMS, SIMILAR_POOL = 10, 8192
PAIR = ["user_id", "item_id"]
Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class TableBuilder:
    context: Context
    learned: "Learned"
    rules: "RuleResults | None"
    given: Parts
    inputs: Tables  # this block's users, pairs and exclusions

    def recommendations(self) -> Batches:
        """For the users who were asked for, of whom the data may never have heard."""
        top_n, known, items = self._top_n(), self.given.of(parts.USER_IDS), self._items
        asked = Ids.of([self.inputs["users"]["user_id"]]) if "users" in self.inputs else known
        numbers = known.number(asked.values)
        excluded = csr_array((len(asked), len(items)), dtype=bool)
        if (exclude := self.inputs.get("exclude")) is not None:
            pairs = asked.number(exclude["user_id"]), items.number(exclude["item_id"])
            excluded = csr_array((np.ones(len(exclude), bool), pairs), shape=excluded.shape)
        reasons = pa.array([*(config.reason.code for _, config in top_n.sources), FILLER.code])

        def as_batch(positions: np.ndarray, entries: Entries) -> pa.RecordBatch:
            columns = {
                "user_id": asked.name(positions),
                "item_id": items.name(entries.item),
                "rank": entries.rank.astype(np.int32),
                "score": entries.score.astype(np.float32),
                "reason": reasons.take(entries.source % len(reasons)),
                "because_of": items.name(entries.because_of),
            }
            if self.learned.spec.scale:
                columns["predicted_rating"] = self._predict(numbers[positions], entries.item)
            return pa.record_batch(columns)

        def lists(part: slice) -> list[pa.RecordBatch]:
            users = self.given.of(parts.USERS).take(numbers[part])
            blocked = users.events.barred(self.learned.spec.repeats) + excluded[part]
            found = top_n.lists(numbers[part], users, blocked)
            return [as_batch(part.start + each.position, each) for each in found if len(each.item)]

        for batches in in_threads(lists, row_batches(len(numbers), BATCH_USERS)):
            yield from batches

    def predictions(self) -> Batches:
        pairs = self.inputs["pairs"].group_by(PAIR, use_threads=False).aggregate([])
        pairs = pairs.sort_by([(name, "ascending") for name in PAIR]).combine_chunks()
        users = self.given.of(parts.USER_IDS).number(pairs["user_id"])
        items = self._items.number(pairs["item_id"])

        def predict(part: slice) -> pa.Table:
            ratings = pa.array(self._predict(users[part], items[part]))
            return pairs[part].append_column("predicted_rating", ratings)

        for table in in_threads(predict, row_batches(len(pairs), PAIRS_AT_A_TIME)):
            yield from table.to_batches()

    def similar_items(self) -> Batches:
        """Each item's nearest neighbours among those that may be listed."""
        eligible, items = self._eligible(self._now.counts, SIMILAR_POOL), self._items
        if self.learned.spec.lasting:
            table = ItemKNN.substitutes(self._tables(ItemKNN.NAME)["neighbours"], self._now.counts)
        else:
            table = nearest(self._embedder.item_vectors, eligible.pool, SIMILAR_ITEMS, self._device)
        for part in row_batches(items.unknown, ROWS_AT_A_TIME):
            near = table[part]
            allowed = np.append(near.data * (eligible.factor[near.indices] > 0), np.float32(0))
            places = best_entries(near, SIMILAR_ITEMS, allowed[:-1])
            row, rank = np.nonzero(allowed[places])
            names = items.name(part.start + row), items.name(near.indices[places[row, rank]])
            columns = [*names, (rank + 1).astype(np.int32), allowed[places[row, rank]]]
            yield pa.record_batch(columns, ["item_id", "similar_item_id", "rank", "score"])

    def user_embeddings(self) -> Batches:
        ids, users = self.given.of(parts.USER_IDS), self.given.of(parts.USERS)
        source = self._embedder
        return self._embeddings("user_id", ids, lambda rows: source.user_vectors(users.take(rows)))

    def item_embeddings(self) -> Batches:
        """An item that training never met gets the mean of those that are described like it."""
        vectors, content = self._embedder.item_vectors, self._now.content
        is_known = np.count_nonzero(vectors, axis=1) > 0

        def filled(items: np.ndarray) -> np.ndarray:
            own, new = vectors[items], ~is_known[items]
            if content and new.any():
                alike = scaled(content.neighbours[items[new]], 1.0, is_known)
                own[new] = alike @ vectors / (alike.sum(axis=1)[:, None] + 1e-9)
            return own

        return self._embeddings("item_id", self._items, filled)

    def _embeddings(self, name: str, ids: Ids, vectors: Callable[..., np.ndarray]) -> Batches:
        """Padded with zeros, so that the table's shape does not follow the data's size."""
        model, by_svd = self.context.settings, self.learned.spec.lasting
        width = model.light_ngsr.taste_dimensions if by_svd else model.dlrasn.dimensions
        for part in row_batches(ids.unknown, ROWS_AT_A_TIME):
            own = vectors(np.arange(part.start, part.stop)).astype(np.float32)
            padded = np.pad(own, [(0, 0), (0, width - own.shape[1])])
            starts = np.arange(len(padded) + 1, dtype=np.int32) * width
            embedding = pa.ListArray.from_arrays(starts, padded.ravel())
            yield pa.record_batch({name: ids.values[part], "embedding": embedding})

    def _top_n(self) -> TopN:
        spec, now, size = self.learned.spec, self._now, self.context.settings.lists.size
        if self.context.settings.lists.order == "model":
            alone, pool = self._model_order()
            return TopN(alone, self._eligible(now.counts, pool), first_source, size, self._device)
        sources = open_sources(spec, {name: self._tables(name) for name in spec.sources}, now)
        order: Order = (blend := Blend(list(spec.sources.values())))
        if weights := self.learned.weights["ranker"]:
            order = ByRanker(Ranker.restore(weights, self._device), self.learned.features, blend)
        eligible = self._eligible(now.popularity, pool_size(now.popularity, spec.lasting))
        return TopN(sources, eligible, order, size, self._device)

    def _model_order(self) -> tuple[Sources, int]:
        """With the size of its pool. Where neither paper's model applies, the SVD stands in."""
        spec = self.learned.spec
        if spec.ratings:
            return [(ByRating(self._rate), ByRating.config(spec))], ByRating.POOL
        if not spec.skipgram:
            return [(self._embedder, spec.sources[SVD.NAME])], ByCosine.POOL
        vectors = SkipGram(spec, self._tables(SkipGram.NAME), self._now).item_vectors
        source = ByCosine(vectors, self._now.catalogue, spec.skipgram.title_weight)
        return [(source, ByCosine.config(spec))], ByCosine.POOL

    def _eligible(self, popularity: np.ndarray, usual_pool: int) -> EligibleItems:
        lists = self.context.settings.lists
        pool = lists.pool_size or usual_pool
        return EligibleItems.by_rules(self._items, popularity, self.rules, pool, lists.cap.items)

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """As doubles, because a float could round past the end of the scale."""
        scale = self.learned.spec.scale
        assert scale
        return self._rate(users, items).astype(np.float64).clip(scale.low, scale.high)

    def _tables(self, source: str) -> parts.Matrices:
        return (self.given.find(parts.learned(source)) or {}) | self.given.of(parts.counted(source))

    @cached_property
    def _rate(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return rating_predictor(self.learned, self.given, self._device)

    @cached_property
    def _embedder(self) -> SVD | SkipGram:
        source = SVD if self.learned.spec.lasting else SkipGram
        return source(self.learned.spec, self._tables(source.NAME), self._now)

    @cached_property
    def _now(self) -> Snapshot:
        spec, given = self.learned.spec, self.given
        sample, counts = given.find(parts.ACTIVE_USERS), given.of(parts.COUNTS)
        votes, end = Votes.of(sample, spec.repeats) if sample else None, self.context.clock.end
        catalogue, content = given.find(parts.CATALOGUE), given.find(parts.CONTENT)
        return Snapshot(spec.holdout, end, counts, catalogue, votes, content=content)

    @property
    def _items(self) -> Ids:
        return self.given.of(parts.ITEM_IDS)

    @cached_property
    def _device(self) -> torch.device:
        return task_device(self.context.settings.training.device)
