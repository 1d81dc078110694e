"""The tables that a model makes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparkrec.pipeline import parts
from sparkrec.runtime.parts import Part

if TYPE_CHECKING:
    import pyarrow as pa

    from sparkrec.pipeline.tables import TableBuilder
    from sparkrec.ranking.spec import ModelSpec


@dataclass(frozen=True)
class Output:
    name: str
    schema: str  # {user_id} and {item_id} stand for those columns' types
    rows: Callable[["TableBuilder"], Iterable["pa.RecordBatch"]]
    parts: Callable[["ModelSpec"], list[Part]]  # all that `rows` reads
    asked_by: str | None = None  # the input that names its rows


def _of_sources(*names: str) -> list[Part]:
    states = (part(name) for name in names for part in (parts.learned, parts.counted))
    return [parts.ITEM_IDS, parts.COUNTS, *states]


def _of_embedder(spec: "ModelSpec") -> list[Part]:
    return _of_sources("svd" if spec.lasting else "skipgram")


_USERS: list[Part] = [parts.USER_IDS, parts.USERS]
_CURRENT: list[Part] = [parts.ACTIVE_USERS, parts.CATALOGUE, parts.CONTENT]
_RATED: list[Part] = [parts.RATED_USERS, parts.RATED_ITEMS]

RECOMMENDATIONS = Output(
    "recommendations",
    "user_id {user_id}, item_id {item_id}, rank int, score float, reason string, "
    "because_of {item_id}",
    lambda builder: builder.recommendations(),
    lambda spec: [*_of_sources(*spec.sources), *_USERS, *_RATED, *_CURRENT],
    asked_by="users",
)
PREDICTIONS = Output(
    "predictions",
    "user_id {user_id}, item_id {item_id}, predicted_rating double",
    lambda builder: builder.predictions(),
    lambda spec: [parts.USER_IDS, parts.ITEM_IDS, *_RATED],
    asked_by="pairs",
)
SIMILAR_ITEMS = Output(
    "similar_items",
    "item_id {item_id}, similar_item_id {item_id}, rank int, score float",
    lambda builder: builder.similar_items(),
    lambda spec: _of_sources("item_knn" if spec.lasting else "skipgram"),
)
USER_EMBEDDINGS = Output(
    "user_embeddings",
    "user_id {user_id}, embedding array<float>",
    lambda builder: builder.user_embeddings(),
    lambda spec: [*_of_embedder(spec), *_USERS],
)
ITEM_EMBEDDINGS = Output(
    "item_embeddings",
    "item_id {item_id}, embedding array<float>",
    lambda builder: builder.item_embeddings(),
    lambda spec: [*_of_embedder(spec), parts.CONTENT],
)
OUTPUTS = (RECOMMENDATIONS, PREDICTIONS, SIMILAR_ITEMS, USER_EMBEDDINGS, ITEM_EMBEDDINGS)
OUTPUT_NAMES = tuple(output.name for output in OUTPUTS)
