"""What Light_NGSR's tasks do with the stored parts: train, predict and list."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparkrec.kernels.sparse import row_batches
from sparkrec.light_ngsr import end_to_end, precomputed
from sparkrec.light_ngsr.design import POOL_SIZES
from sparkrec.light_ngsr.settings import Settings
from sparkrec.lists import tables
from sparkrec.lists.ranker import fit_ranker
from sparkrec.lists.shelf import Shelf
from sparkrec.lists.sources import Role
from sparkrec.lists.sources.model_order import ModelOrder
from sparkrec.recommender import server
from sparkrec.recommender.server import Batches, Parts, Tables
from sparkrec.runtime.parts import SUMMARY
from sparkrec.runtime.threads import in_threads
from sparkrec.training.loop import Trainer
from sparkrec.training.networks import Tower
from sparkrec.training.shards import Shard

TASTE, NEIGHBOURS = 0, 1  # their places among the sources
PAIRS_AT_A_TIME = 1 << 15


def train_rater(shard: Shard, trainer: Trainer, parts: Parts, settings: Settings) -> Parts:
    model, changes = settings.light_ngsr, settings.training.schedule_changes()
    if model.mode == "precomputed":
        schedule = replace(precomputed.SCHEDULE, **changes)
        return {SUMMARY: precomputed.fit_head(shard, trainer, schedule)}
    schedule = replace(end_to_end.SCHEDULE, **changes)
    summary, layer_zero = end_to_end.fit_end_to_end(
        shard, trainer, schedule, parts["graph"], model.dimensions, model.layers
    )
    return {SUMMARY: summary, "layer_zero": layer_zero}


def train_ranker(shard: Shard, trainer: Trainer, parts: Parts) -> Parts:
    return {SUMMARY: fit_ranker(shard, trainer)}


def layer_zero_rows(parts: Parts, inputs: Tables) -> Batches:
    """A row for each user, with no item_id, and one for each item, with no user_id."""
    users, items = parts["users"], parts["items"]
    for part in row_batches(len(users) + len(items) - 1, 1 << 14):
        nodes = np.arange(part.start, part.stop)
        nodes = nodes[nodes != users.unknown]
        yield pa.record_batch(
            {
                "user_id": users.name(np.where(nodes < users.unknown, nodes, -1)),
                "item_id": items.name(nodes - len(users)),
                "vector": [row.tobytes() for row in parts["layer_zero"][nodes].astype("<f4")],
            }
        )


def serve(parts: Parts, inputs: Tables, table: str, **fields: Any) -> Batches:
    return getattr(Server(**fields), table)(parts, inputs)


class Server(server.Server):
    def predictions(self, parts: Parts, inputs: Tables) -> Batches:
        rate = self._rate(parts)
        pairs = inputs["pairs"].group_by(["user_id", "item_id"], use_threads=False).aggregate([])
        pairs = pairs.sort_by([("user_id", "ascending"), ("item_id", "ascending")]).combine_chunks()
        rows, columns = (
            parts["users"].number(pairs["user_id"]),
            parts["items"].number(pairs["item_id"]),
        )

        def predict(part: slice) -> pa.Table:
            ratings = self._in_scale(rate(rows[part], columns[part]))
            return pairs[part].append_column("predicted_rating", pa.array(ratings))

        for table in in_threads(predict, row_batches(len(pairs), PAIRS_AT_A_TIME)):
            yield from table.to_batches()

    def recommendations(self, parts: Parts, inputs: Tables) -> Batches:
        rate, shelf = self._rate(parts), self._shelf(parts)
        if self.settings.lists.order == "model":
            source = ModelOrder(rate, Role("predicted_rating", candidates=40, blend=1))
            lister = self.by_model(source, parts, shelf)
        else:
            lister = self.by_ranker(parts["list_items"], parts["list_users"], shelf)
        return self.lists(
            lister, parts, inputs, lambda *pairs: {"predicted_rating": self._in_scale(rate(*pairs))}
        )

    def similar_items(self, parts: Parts, inputs: Tables) -> Batches:
        neighbours = parts["list_items"].sources[NEIGHBOURS]
        return tables.similar_item_rows(parts["items"], neighbours.table, self._shelf(parts))

    def user_embeddings(self, parts: Parts, inputs: Tables) -> Batches:
        return tables.embedding_rows(
            "user_id",
            parts["users"],
            parts["list_users"].sources[TASTE].vectors,
            self.settings.light_ngsr.taste_dimensions,
        )

    def item_embeddings(self, parts: Parts, inputs: Tables) -> Batches:
        return tables.embedding_rows(
            "item_id",
            parts["items"],
            parts["list_items"].sources[TASTE].vectors,
            self.settings.light_ngsr.taste_dimensions,
        )

    def _rate(self, parts: Parts) -> Callable[..., np.ndarray]:
        """Scores (user, item) pairs on the rating scale, without clipping."""
        mode = precomputed if self.design.mode == "precomputed" else end_to_end
        tower = Tower.restore(self.networks["ratings"], self.device)
        predict = partial(mode.predict, tower, parts["rated_users"], parts["rated_items"])
        return lambda rows, columns: self.design.scale.restore(predict(rows, columns))

    def _in_scale(self, ratings: np.ndarray) -> np.ndarray:
        """As doubles, because a float could round past the end of the scale."""
        return ratings.astype(np.float64).clip(self.design.scale.low, self.design.scale.high)

    def _shelf(self, parts: Parts) -> Shelf:
        pool = POOL_SIZES[self.settings.lists.order]
        return self.shelf(parts, parts["list_items"].popularity, pool)
