"""Light_NGSR in the pipeline: what it prepares, how it trains and how it predicts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from sparkrec.data.dataset import Dataset
from sparkrec.data.scale import Scale
from sparkrec.light_ngsr import end_to_end, precomputed
from sparkrec.light_ngsr.biases import Biases, fit_biases
from sparkrec.light_ngsr.factors import Factors, biases_of_all, fit_factors, is_worthwhile
from sparkrec.light_ngsr.graph import Graph, rating_graph
from sparkrec.light_ngsr.settings import RatingSpec
from sparkrec.pipeline import parts
from sparkrec.pipeline.settings import Settings
from sparkrec.ranking.source import State
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.parts import Named, Parts
from sparkrec.training.loop import Trainer
from sparkrec.training.networks import Tower
from sparkrec.training.results import Trained, Weights
from sparkrec.training.shards import Shard, dealt


@dataclass(frozen=True)
class RatingModel:
    graph: Graph
    scale: Scale
    spec: RatingSpec
    biases: Biases
    factors: Factors | None
    validation_share: float | None  # None if the network is already trained

    @staticmethod
    def fit(data: Dataset, spec: ModelSpec, settings: Settings) -> "RatingModel":
        assert spec.scale
        graph, own, share = rating_graph(data), spec.ratings, None
        if own:
            biases = biases_of_all(graph, spec.scale)
        else:
            versions = graph.blocks.map(
                partial(precomputed.cross_fitted, ratings=graph.rating_count)
            )
            biases, model = fit_biases(graph, spec.scale, versions), settings.light_ngsr
            own = RatingSpec(model.mode, model.layers, is_worthwhile(graph, biases, version=1))
            share = settings.training.validation_share
        factors = fit_factors(graph, biases) if own.factors else None
        return RatingModel(graph, spec.scale, own, biases, factors, share)

    def parts(self, layer_zero: State | None) -> list[Named]:
        graph, scale, share = self.graph, self.scale, self.validation_share
        if self.spec.mode == "end_to_end":
            whole = graph.blocks.map(end_to_end.whole_graph, graph.trust.blocks)
            if layer_zero:
                both = [*layer_zero.users["vectors"].collect(), layer_zero.items["vectors"]]
                return _final_vectors(whole.collect()[0], np.concatenate(both), self.spec.layers)
            assert share
            rows = graph.blocks.map(lambda b: dealt(end_to_end.rating_examples(b, scale, share)))
            return [parts.RATING_EXAMPLES.holds(rows), parts.WHOLE_GRAPH.holds(whole)]
        users, items = precomputed.describe_nodes(
            graph, scale, self.biases, self.factors, self.spec.layers
        )
        made = [
            parts.RATED_USERS.holds(users.map(precomputed.Nodes.for_predicting)),
            parts.RATED_ITEMS.holds(items.for_predicting()),
        ]
        if share:
            examples = partial(
                precomputed.head_examples, items=items, scale=scale, validation_share=share
            )
            made.append(parts.RATING_EXAMPLES.holds(graph.blocks.map(examples, users).map(dealt)))
        return made


def train_ratings(
    shard: Shard, trainer: Trainer, given: Parts, settings: Settings
) -> tuple[Trained, list[Named]]:
    model, changes = settings.light_ngsr, settings.training.schedule_changes()
    if model.mode == "precomputed":
        return precomputed.fit_head(shard, trainer, replace(precomputed.SCHEDULE, **changes)), []
    schedule, graph = replace(end_to_end.SCHEDULE, **changes), given.of(parts.WHOLE_GRAPH)
    trained, first = end_to_end.fit_end_to_end(
        shard, trainer, schedule, graph, model.dimensions, model.layers
    )
    return trained, [
        parts.learned_of_users(parts.LAYER_ZERO).holds({"vectors": first[: graph.users]}),
        parts.learned(parts.LAYER_ZERO).holds({"vectors": first[graph.users :]}),
        *_final_vectors(graph, first, model.layers),
    ]


def rating_predictor(
    spec: ModelSpec, weights: Weights, given: Parts, device: torch.device
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Rates (user, item) pairs on the scale, without clipping."""
    scale = spec.scale
    assert scale
    if spec.ratings is None:  # every rating is the same
        return lambda rows, items: np.full(len(rows), scale.mean)
    mode = precomputed if spec.ratings.mode == "precomputed" else end_to_end
    nodes = given.of(parts.RATED_USERS), given.of(parts.RATED_ITEMS)
    predict = partial(mode.predict, Tower.restore(weights, device), *nodes)
    return lambda rows, items: scale.restore(predict(rows, items))


def _final_vectors(
    graph: end_to_end.WholeGraph, layer_zero: np.ndarray, layers: int
) -> list[Named]:
    users, items = graph.final_vectors(layer_zero, layers)
    return [parts.RATED_USERS.holds(users), parts.RATED_ITEMS.holds(items)]
