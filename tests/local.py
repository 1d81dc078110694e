"""The pipeline on blocks in this process, from pandas tables with integer user ids. No Spark."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from sparkrec.blocks.interface import Blocks, LocalBlocks
from sparkrec.data.dataset import build_dataset
from sparkrec.data.encoding import Encoding
from sparkrec.data.holdout import Clock, Holdout
from sparkrec.data.scale import measure_scale
from sparkrec.inputs.event_types import TYPE_OF_LOG, EventTypes, TypeCount
from sparkrec.light_ngsr.graph import rating_graph
from sparkrec.pipeline import parts
from sparkrec.pipeline.fit import train_ranker, train_ratings, train_skipgram
from sparkrec.pipeline.program import prepare
from sparkrec.pipeline.settings import Context, Settings
from sparkrec.pipeline.tables import TableBuilder
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.parts import SUMMARY, Parts, Separate
from sparkrec.training.devices import task_device
from sparkrec.training.loop import Task, Trainer
from sparkrec.training.shards import Shard

KEY = ["user_id", "item_id"]


class Local:
    """Logs are given by name, with `seconds` for their times. `trust` is pairs of users."""

    def __init__(
        self, settings=(), trust=(), blocks=1, holdout=None, clock=None, items=None, **logs
    ):
        self.items = items
        self.settings, self.count = Settings().updated(dict(settings)), blocks
        self.logs = {name: rows.assign(seconds=rows.get("seconds")) for name, rows in logs.items()}
        self.trust = pd.DataFrame(list(trust), columns=["user_id", "trustee_id"], dtype=int)
        times = pd.concat([rows.seconds.astype(float) for rows in self.logs.values()]).fillna(
            np.nan
        )
        first, last = (times.min(), times.max()) if times.notna().any() else (0, 0)
        self.clock, repeats = (
            clock or Clock(first, last + 1, last, last),
            self.settings.lists.repeats,
        )
        timed = [name for name, rows in self.logs.items() if rows.seconds.notna().any()]
        kinds = pd.concat(
            [r.assign(t=r.get("event", TYPE_OF_LOG[n])).t for n, r in self.logs.items()]
        )
        counts = {name: TypeCount(rows, rows) for name, rows in kinds.value_counts().items()}
        self.draft = ModelSpec(
            seed=self.settings.seed,
            inputs=(*logs, *["trust"] * ("ratings" in logs or len(self.trust) > 0)),
            types=EventTypes.choose(counts, self.settings.events, "events" in logs),
            repeats=repeats,
            holdout=holdout or Holdout("random", repeats=repeats),
            timed=bool(timed),
            published=False,
            dimensions=self.settings.light_ngsr.taste_dimensions,
            layers=self.settings.light_ngsr.layers,
            content=() if items is None else tuple(items.columns.drop("item_id")),
            skipgram=self.settings.dlrasn if set(timed) - {"ratings"} else None,
        )

    def tables(self):
        """With the edges' weights worked out in pandas."""
        frames = {name: rows.astype({"seconds": float}) for name, rows in self.logs.items()}
        if (ratings := frames.get("ratings")) is not None:
            users, items = (ratings.groupby(name).rating.transform("size") for name in KEY)
            more = {
                "edge_weight": (users * items) ** -0.5,
                "superseded": ratings.get("superseded", False),
            }
            frames["ratings"] = ratings.assign(**more)
        trust, out = self.trust, self.trust.user_id.value_counts()
        frames["trust"] = trust.assign(
            weight=(trust.user_id.map(out) * trust.trustee_id.map(out).fillna(1)) ** -0.5,
            trustee_block=trust.trustee_id % self.count,
            strength=1.0,
        )

        def of_block(rows, block):
            own = rows[rows.user_id.fillna(0) % self.count == block]
            return pa.Table.from_pandas(own.astype({"user_id": "Int64"}), preserve_index=False)

        return LocalBlocks(
            [{n: of_block(f, b) for n, f in frames.items()} for b in range(self.count)]
        )

    def dataset(self):
        ratings, gap = self.logs.get("ratings"), self.settings.session_gap(self.logs)
        scale = None if ratings is None else measure_scale(LocalBlocks([ratings.rating]), None)[0]
        return build_dataset(
            self.tables(), [], Encoding(self.draft.types, scale, self.clock, gap, 0)
        )

    def prepare(self):
        """The context with its completed spec, the first block's parts and all the examples."""
        items = pa.table({"item_id": pa.array(next(iter(self.logs.values())).item_id[:1])})
        if self.items is not None:
            cells = self.items.drop(columns="item_id").fillna("").astype(str).values.tolist()
            items = pa.table(
                {"item_id": pa.array(self.items.item_id, items[0].type), "content": cells}
            )
        made = Parts()
        context = Context(self.draft, self.settings, self.clock)
        for name, value in prepare(self.tables(), context, items, is_new=True):
            each = value.collect() if isinstance(value, Blocks) else [value]
            is_dealt = isinstance(each[0], Separate)
            made[name] = (
                np.concatenate([c for e in each for c in e.values]) if is_dealt else each[0]
            )
        return replace(context, spec=ModelSpec.model_validate(made.of(SUMMARY)[0])), made

    def fit(self):
        """What makes the tables, and the ranker's metrics."""
        context, made = self.prepare()
        trainer = Trainer(
            device=task_device(self.settings.training.device), seed=self.settings.seed
        )

        def train(function, part):
            torch.manual_seed(self.settings.seed)
            shard = Shard.of(made.get(part.name, np.zeros(0, [("validation", bool)])))
            trained = function(Task(shard, trainer, made), context)
            made.update(trained.parts)
            return trained

        ranker, weights = train(train_ranker, parts.EARLIER_WINDOWS), {}
        if context.spec.skipgram:
            train(train_skipgram, parts.WINDOWS)
        if context.spec.ratings:
            weights = train(train_ratings, parts.RATING_EXAMPLES).weights
        weights = {"ratings": weights, "ranker": ranker.weights}
        learned = SimpleNamespace(spec=context.spec, weights=weights, features=ranker.features)
        return TableBuilder(context, learned, None, made, {}), ranker.metrics

    def lists(self):
        return rows_of(self.fit()[0].lists().recommendations())


def rating_rows(ratings):
    """From rows of (user, item, rating) and, perhaps, seconds."""
    rows = pd.DataFrame(ratings, columns=[*KEY, "rating", "seconds"][: np.shape(ratings)[1]])
    return rows.astype(dict.fromkeys(KEY, int))


def local_graph(ratings, trust=(), blocks=1):
    return rating_graph(Local(trust=trust, blocks=blocks, ratings=rating_rows(ratings)).dataset())


def local_clicks(clicks, blocks=1):
    """A dataset from rows of (user, item, seconds), with a session a user."""
    rows = pd.DataFrame(clicks, columns=[*KEY, "seconds"])
    return Local({"clicks.session_gap": "9999d"}, blocks=blocks, clicks=rows).dataset()


def rows_of(batches, columns=()):
    """A table that tasks make, in pandas. If it is empty, it has those `columns`."""
    batches = list(batches)
    return pa.Table.from_batches(batches).to_pandas() if batches else pd.DataFrame(columns=columns)
