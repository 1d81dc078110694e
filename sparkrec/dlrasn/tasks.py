"""What DLRASN's tasks do with the stored parts: train and list."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from sparkrec.dlrasn.design import Design
from sparkrec.dlrasn.negatives import NegativeSampler
from sparkrec.dlrasn.settings import Settings
from sparkrec.dlrasn.sides import LARGEST_POOL, pool_size, role, with_source
from sparkrec.dlrasn.skipgram import fit_skipgram
from sparkrec.dlrasn.sources.vectors import ByCosine, InContext, folded_in, mean_vectors, nearest
from sparkrec.kernels.linear_algebra import unit_rows
from sparkrec.kernels.sparse import row_batches
from sparkrec.lists import tables
from sparkrec.lists.ranker import Course, fit_ranker
from sparkrec.recommender import server
from sparkrec.recommender.server import Batches, Parts, Tables
from sparkrec.runtime.parts import SUMMARY
from sparkrec.training.loop import Schedule, Trainer
from sparkrec.training.process_groups import Alone
from sparkrec.training.shards import Shard

TRANSITIONS = 0  # its place among the sources
SIMILAR_POOL = 8192
# Small and heavily decayed, because the lessons hold many users but few distinct top stories.
COURSE = Course(
    (24, 8),
    Schedule(epochs=8, patience=2, batch_size=128, learning_rate=0.006, weight_decay=4e-3),
    least_spread=0.5,
)


def train_vectors(shard: Shard, trainer: Trainer, parts: Parts, settings: Settings) -> Parts:
    vectors, losses = _skipgram(shard, trainer, parts["readers"], settings)
    return {SUMMARY: {"losses": losses}, "vectors": vectors}


def train_ranker(shard: Shard, trainer: Trainer, parts: Parts, settings: Settings) -> Parts:
    """Skip-gram learns from what came before the oldest cut, and the ranker from what followed."""
    practice = parts["practice"]
    vectors, _ = _skipgram(
        shard, replace(trainer, report=lambda _: None), practice.readers, settings
    )
    if trainer.group.rank > 0:
        return {SUMMARY: {}}
    filled = folded_in(vectors, practice.transitions.nearby)
    lessons = practice.lessons(_in_context(filled, practice.readers, settings, practice.design))
    return {
        SUMMARY: {"ranker": fit_ranker(Shard.of(lessons), replace(trainer, group=Alone()), COURSE)}
    }


def vector_rows(parts: Parts, inputs: Tables) -> Batches:
    """Each item's input vector and then its output vector, as little-endian float32 bytes."""
    for part in row_batches(parts["items"].unknown, 1 << 13):
        vectors = [row.tobytes() for row in parts["vectors"][part].astype("<f4")]
        yield pa.record_batch({"item_id": parts["items"].values[part], "vector": vectors})


def serve(parts: Parts, inputs: Tables, table: str, **fields: Any) -> Batches:
    vectors = folded_in(parts["vectors"], parts["list_items"].sources[TRANSITIONS].nearby)
    return getattr(Server(**fields), table)(parts | {"vectors": vectors}, inputs)


class Server(server.Server):
    def recommendations(self, parts: Parts, inputs: Tables) -> Batches:
        items, vectors, readers = parts["list_items"], parts["vectors"], parts["readers"]
        if self.settings.lists.order == "model":
            shelf = self.shelf(parts, readers, LARGEST_POOL)
            titles, weight = parts.get("titles"), self.settings.dlrasn.title_weight
            lister = self.by_model(ByCosine(unit_rows(vectors[:, 0]), titles, weight), parts, shelf)
        else:
            items = with_source(items, _in_context(vectors, readers, self.settings, self.design))
            shelf = self.shelf(parts, items.popularity, pool_size(items.popularity))
            lister = self.by_ranker(items, parts["list_users"], shelf)
        return self.lists(lister, parts, inputs)

    def similar_items(self, parts: Parts, inputs: Tables) -> Batches:
        shelf = self.shelf(parts, parts["readers"], SIMILAR_POOL)
        directions = unit_rows(parts["vectors"][:, 0])
        table = nearest(directions, shelf.pool, tables.SIMILAR_ITEMS, self.device)
        return tables.similar_item_rows(parts["items"], table, shelf)

    def user_embeddings(self, parts: Parts, inputs: Tables) -> Batches:
        users, vectors = parts["users"], np.ascontiguousarray(parts["vectors"][:, 0])
        recent = parts["list_users"].sources[0].recent(np.arange(len(users)))
        return tables.embedding_rows("user_id", users, mean_vectors(recent, vectors))

    def item_embeddings(self, parts: Parts, inputs: Tables) -> Batches:
        return tables.embedding_rows("item_id", parts["items"], parts["vectors"][:, 0])


def _skipgram(
    shard: Shard, trainer: Trainer, readers: np.ndarray, settings: Settings
) -> tuple[np.ndarray, list[float]]:
    changes = settings.training.schedule_changes()
    return fit_skipgram(shard, trainer, readers, settings.dlrasn, changes)


def _in_context(
    vectors: np.ndarray, readers: np.ndarray, settings: Settings, design: Design
) -> InContext:
    bands = NegativeSampler.of(readers, settings.dlrasn.negatives, torch.device("cpu"))
    return InContext.of(vectors, bands.log_chances(len(readers)), role("similar_taste", design))
