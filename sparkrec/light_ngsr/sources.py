"""Light_NGSR's candidate sources, built on all the ratings or without a hidden slice of them."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.graph.user_blocks import Graph, UserBlock
from sparkrec.kernels.sparse import column_counts, keep_entries
from sparkrec.light_ngsr.design import Design
from sparkrec.light_ngsr.factorisation import USER_BIAS
from sparkrec.light_ngsr.factors import Factors
from sparkrec.lists.candidates import ItemSide, UserSide, bundle
from sparkrec.lists.sources import Built, Evidence
from sparkrec.lists.sources.neighbours import build_neighbours
from sparkrec.lists.sources.opinion import Opinion
from sparkrec.lists.sources.popularity import POPULAR, TRENDING, build_popularity
from sparkrec.lists.sources.taste import build_taste
from sparkrec.lists.sources.trusted import build_trusted

# A rating that is no like still shows what kind of item a user picks; the lower, the less.
LOWEST_INTEREST, HIGHEST_UNLIKED_INTEREST = 0.3, 0.8


def build_sources(
    graph: Graph,
    design: Design,
    visible: Blocks[np.ndarray],
    now: float,
    agreement: Factors | None,
) -> tuple[ItemSide, Blocks[UserSide]]:
    """Nothing here may depend on a rating that is not `visible`, which version 0 of `agreement`
    was fitted to."""
    scale = design.scale

    def events(values: Callable[[UserBlock], np.ndarray]) -> Blocks[csr_array]:
        def of_block(block: UserBlock, shown: np.ndarray) -> csr_array:
            data = values(block).astype(np.float32)
            return keep_entries(block.matrix(data), shown & (data != 0))

        return graph.blocks.map(of_block, visible)

    def is_liked(block: UserBlock) -> np.ndarray:
        return block.ratings >= scale.liked

    def interest_in(block: UserBlock) -> np.ndarray:
        span = [LOWEST_INTEREST, HIGHEST_UNLIKED_INTEREST]
        return np.where(is_liked(block), 1, np.interp(scale.fraction(block.ratings), [0, 1], span))

    def heat(block: UserBlock) -> np.ndarray:
        age = (now - block.times) / (design.half_life or 1)
        return np.where(is_liked(block) & (age >= 0), 0.5 ** np.abs(age), 0)

    liked, interest = events(is_liked), events(interest_in)
    ratings = events(lambda block: scale.standardise(block.ratings))
    counts, likes, totals, raters_activity = interest.sum(_item_sums, liked, ratings)
    evidence = Evidence(graph, interest, counts)
    taste = build_taste(evidence, design.taste_dimensions, design.seed)
    neighbours = build_neighbours(evidence)
    built: list[Built] = [
        taste,
        neighbours,
        build_popularity(liked, POPULAR),
        build_trusted(evidence, liked),
    ]
    if design.half_life:
        built.append(build_popularity(events(heat), TRENDING))
    if agreement:
        about_items = np.s_[:, USER_BIAS + 1 :]
        opinion = Opinion(agreement.items[0][about_items])
        built.append(
            (
                opinion,
                agreement.users.map(
                    lambda own, rated: own[0][about_items] * (np.diff(rated.indptr) > 0)[:, None],
                    interest,
                ),
            )
        )

    def user_facts(
        block: UserBlock, own: csr_array, likes: csr_array, rated: csr_array
    ) -> np.ndarray:
        count = np.diff(own.indptr)
        mainstream = own.astype(bool) @ np.log1p(counts) / np.maximum(count, 1)
        trustees = np.log1p(np.diff(block.trusts.indptr))
        return _facts(count, np.diff(likes.indptr), rated.sum(axis=1), trustees, mainstream)

    item_facts = _facts(
        counts,
        likes,
        totals,
        raters_activity / np.maximum(counts, 1),
        np.log(taste[0].lengths / np.sqrt(counts + 20) + 1e-3),
        np.log(neighbours[0].table.sum(axis=1) + 1e-2),
    )
    users = graph.blocks.map(user_facts, interest, liked, ratings)
    return bundle(built, item_facts, counts + likes, users, interest)


def _item_sums(interest: csr_array, liked: csr_array, ratings: csr_array) -> list[np.ndarray]:
    activity = np.log1p(np.diff(interest.indptr)) @ interest.astype(bool)
    return [column_counts(interest), column_counts(liked), ratings.sum(axis=0), activity]


def _facts(
    counts: np.ndarray, likes: np.ndarray, totals: np.ndarray, *more: np.ndarray
) -> np.ndarray:
    """The number of ratings, their share of likes and their damped mean, then `more`."""
    columns = np.log1p(counts), (likes + 1) / (counts + 2), totals / (counts + 3), *more
    return np.stack(columns, axis=1, dtype=np.float32)
