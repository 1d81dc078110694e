"""Light_NGSR in the pipeline: what it prepares, and how it predicts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from sparkrec.data.dataset import Dataset
from sparkrec.data.scale import Scale
from sparkrec.light_ngsr import end_to_end, precomputed
from sparkrec.light_ngsr.biases import Biases, fit_biases
from sparkrec.light_ngsr.factors import Factors, biases_of_all, fit_factors, is_worthwhile
from sparkrec.light_ngsr.graph import Graph, rating_graph
from sparkrec.light_ngsr.precomputed import Nodes, cross_fitted, describe_nodes, head_examples
from sparkrec.light_ngsr.settings import RatingSpec
from sparkrec.pipeline import parts
from sparkrec.pipeline.settings import Settings
from sparkrec.ranking.source import State
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.parts import Named, Parts
from sparkrec.training.networks import Tower
from sparkrec.training.shards import dealt

if TYPE_CHECKING:
    from sparkrec.pipeline.saved import Learned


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
            versions = graph.blocks.map(partial(cross_fitted, ratings=graph.rating_count))
            biases, model = fit_biases(graph, spec.scale, versions), settings.light_ngsr
            dense = is_worthwhile(graph, biases, version=1)
            own = RatingSpec(model.mode, model.layers, dense, implicit=True)
            share = settings.training.validation_share
        factors = fit_factors(graph, biases, own.implicit) if own.factors else None
        return RatingModel(graph, spec.scale, own, biases, factors, share)

    def parts(self, layer_zero: State | None) -> list[Named]:
        graph, scale, share = self.graph, self.scale, self.validation_share
        if self.spec.mode == "end_to_end":
            whole = graph.blocks.map(end_to_end.whole_graph, graph.trust.blocks)
            if layer_zero:
                both = [*layer_zero.users["vectors"].collect(), layer_zero.items["vectors"]]
                return final_vectors(whole.collect()[0], np.concatenate(both), self.spec.layers)
            assert share
            rows = graph.blocks.map(lambda b: dealt(end_to_end.rating_examples(b, scale, share)))
            return [parts.RATING_EXAMPLES.holds(rows), parts.WHOLE_GRAPH.holds(whole)]
        users, items = describe_nodes(graph, scale, self.biases, self.factors, self.spec.layers)
        made = [parts.RATED_USERS.holds(users.map(Nodes.for_predicting))]
        if share:
            examples = partial(head_examples, items=items, scale=scale, validation_share=share)
            rows = graph.blocks.map(lambda block, own: dealt(examples(block, own)), users)
            made.append(parts.RATING_EXAMPLES.holds(rows))
        return [*made, parts.RATED_ITEMS.holds(items.for_predicting())]


def rating_predictor(
    learned: "Learned", given: Parts, device: torch.device
) -> Callable[..., np.ndarray]:
    """Rates (user, item) pairs on the scale, without clipping."""
    spec, scale = learned.spec, learned.spec.scale
    assert scale
    if spec.ratings is None:  # every rating is the same
        return lambda rows, items: np.full(len(rows), scale.mean)
    mode = precomputed if spec.ratings.mode == "precomputed" else end_to_end
    nodes = given.of(parts.RATED_USERS), given.of(parts.RATED_ITEMS)
    predict = partial(mode.predict, Tower.restore(learned.weights["ratings"], device), *nodes)
    return lambda rows, items: scale.restore(predict(rows, items))


def final_vectors(graph: end_to_end.WholeGraph, first: np.ndarray, layers: int) -> list[Named]:
    users, items = graph.final_vectors(first, layers)
    return [parts.RATED_USERS.holds(users), parts.RATED_ITEMS.holds(items)]
