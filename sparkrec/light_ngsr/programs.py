"""The programs that run on blocks of users, and the parts that they store.

| part                     | holds                                             |
| ------------------------ | ------------------------------------------------- |
| users, items             | the ids                                           |
| list_users, list_items   | the candidate sources                             |
| rated_users, rated_items | what the rating network takes                     |
| examples, lessons        | what the rating network and the ranker learn from |
| graph                    | the whole adjacency, for `end_to_end`             |
"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.graph.propagation import propagate
from sparkrec.graph.user_blocks import Graph, UserBlock, build_graph
from sparkrec.kernels.sparse import keep_entries
from sparkrec.light_ngsr import end_to_end, precomputed
from sparkrec.light_ngsr.biases import Biases, fit_biases
from sparkrec.light_ngsr.design import POOL_SIZES, Design
from sparkrec.light_ngsr.factors import Factors, fit_factors, is_worthwhile
from sparkrec.light_ngsr.hidden_slice import Timeline, hidden_slice, measure_timeline
from sparkrec.light_ngsr.scale import measure_scale
from sparkrec.light_ngsr.settings import Settings
from sparkrec.light_ngsr.sources import build_sources
from sparkrec.lists.candidates import UserSide
from sparkrec.lists.lessons import make_lessons, sample_share, sample_users
from sparkrec.lists.shelf import Shelf
from sparkrec.lists.sources.taste import supported_dimensions
from sparkrec.runtime.parts import SUMMARY
from sparkrec.runtime.threads import in_threads
from sparkrec.training.shards import dealt

Tables = Blocks[dict[str, pa.Table]]
Parts = dict[str, Any]
Named = Iterable[tuple[str, Any]]


def for_training(tables: Tables, new_items: pa.Array, settings: Settings) -> Named:
    graph = build_graph(tables, new_items, settings.seed)
    scale, timeline = measure_scale(graph, settings.ratings.scale), measure_timeline(graph)
    versions = graph.blocks.map(partial(precomputed.cross_fitted, ratings=graph.rating_count))
    biases = fit_biases(graph, scale, versions)
    rated_items = int(np.count_nonzero(biases.item_counts[:, 0]))
    design = Design(
        seed=settings.seed,
        mode=settings.light_ngsr.mode,
        layers=settings.light_ngsr.layers,
        taste_dimensions=supported_dimensions(
            settings.light_ngsr.taste_dimensions, graph.user_count, rated_items
        ),
        scale=scale,
        agreement=scale.low < scale.high and is_worthwhile(graph, biases, version=1),
        half_life=timeline.half_life if timeline else None,
    )
    agreement = fit_factors(graph, biases) if design.agreement else None
    share = settings.training.validation_share

    def for_rater() -> Parts:
        if design.mode == "end_to_end":
            examples = graph.blocks.map(
                lambda b: dealt(end_to_end.rating_examples(b, scale, share))
            )
            return {"examples": examples, "graph": graph.blocks.map(end_to_end.whole_graph)}
        users, items = precomputed.describe_nodes(graph, scale, biases, agreement, design.layers)
        examples = graph.blocks.map(
            lambda block, own: dealt(precomputed.head_examples(block, own, items, scale, share)),
            users,
        )
        return {"examples": examples} | _for_head(users, items)

    return _all_of(
        lambda: _for_lists(graph, design, timeline, agreement),
        lambda: {"lessons": ranker_lessons(graph, design, timeline).map(dealt)},
        for_rater,
    )


def for_serving(tables: Tables, new_items: pa.Array, design: Design) -> Named:
    """The same parts for a trained model, less what only training needs."""
    graph = build_graph(tables, new_items, design.seed)
    biases = _biases_of(graph, design, graph.blocks.map(_everything))
    agreement = fit_factors(graph, biases) if design.agreement else None

    def for_rater() -> Parts:
        if design.mode == "end_to_end":
            return {}
        return _for_head(
            *precomputed.describe_nodes(graph, design.scale, biases, agreement, design.layers)
        )

    return _all_of(lambda: _for_lists(graph, design, measure_timeline(graph), agreement), for_rater)


def propagate_learned(tables: Tables, new_items: pa.Array, design: Design) -> Named:
    """`end_to_end`'s final vectors. Users and items that it never trained on start from zero."""
    graph = build_graph(tables, new_items, design.seed)
    ((block, learned),) = graph.blocks.map(lambda b, t: (b, t["layer_zero"]), tables).collect()
    vectors = np.frombuffer(b"".join(learned["vector"].to_pylist()), "<f4").reshape(
        len(learned), -1
    )

    def layer_zero(ids: Any, name: str) -> np.ndarray:
        placed = np.zeros((len(ids), vectors.shape[1]), np.float32)
        placed[ids.number(learned[name])] = vectors
        placed[ids.unknown] = 0
        return placed

    first_users = graph.blocks.map(lambda _: layer_zero(block.users, "user_id"))
    users, items = propagate(graph, first_users, layer_zero(graph.items, "item_id"), design.layers)
    return {"rated_users": users, "rated_items": items, SUMMARY: None}.items()


def _all_of(*branches: Callable[[], Parts]) -> Named:
    """Independent branches, which share out the threads of a program that runs in one task."""
    return (named for parts in in_threads(call, branches) for named in parts.items())


def _for_head(users: Blocks[precomputed.Nodes], items: precomputed.Nodes) -> Parts:
    return {
        "rated_users": users.map(precomputed.Nodes.for_predicting),
        "rated_items": items.for_predicting(),
    }


def _for_lists(
    graph: Graph, design: Design, timeline: Timeline | None, agreement: Factors | None
) -> Parts:
    now = timeline.newest if timeline else 0
    items, users = build_sources(graph, design, graph.blocks.map(_everything), now, agreement)
    return {
        "users": graph.blocks.map(lambda block: block.users),
        "items": graph.items,
        "list_users": users,
        "list_items": items,
        SUMMARY: {"design": design, "users": graph.user_count, "items": graph.items.unknown},
    }


def ranker_lessons(graph: Graph, design: Design, timeline: Timeline | None) -> Blocks[np.ndarray]:
    visible = graph.blocks.map(lambda block: ~hidden_slice(block, timeline))
    agreement = fit_factors(graph, _biases_of(graph, design, visible)) if design.agreement else None
    items, users = build_sources(graph, design, visible, timeline.cut if timeline else 0, agreement)

    def hidden_likes(block: UserBlock, shown: np.ndarray) -> Any:
        likes = ~shown & (block.ratings >= design.scale.liked)
        return keep_entries(block.matrix(likes), likes)

    wanted = graph.blocks.map(hidden_likes, visible)
    share = sample_share(wanted)
    # An item known only from the hidden slice would give itself away by having no popularity.
    known = items.popularity >= min(1, items.popularity.max())
    shelf = Shelf.stock(items.popularity, known.astype(np.float32), POOL_SIZES["ranker"])

    def of_block(block: UserBlock, own: UserSide, likes: csr_array) -> np.ndarray:
        hashes = block.users.hashes(design.seed)
        return make_lessons(items, own, shelf, likes, hashes, sample_users(likes, hashes, share))

    return graph.blocks.map(of_block, users, wanted)


def _biases_of(graph: Graph, design: Design, included: Blocks[np.ndarray]) -> Biases:
    return fit_biases(graph, design.scale, included.map(lambda keep: keep[:, None].astype("f4")))


def _everything(block: UserBlock) -> np.ndarray:
    return np.ones(block.rated.nnz, bool)
