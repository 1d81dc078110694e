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
    schema: str  # {user_id} and {item_id} stand for those columns' types, {rated} for a column
    rows: Callable[["TableBuilder"], Iterable["pa.RecordBatch"]]
    parts: Callable[["ModelSpec"], list[Part]]  # all that `rows` reads
    inputs: tuple[str, ...] = ()  # the tables whose rows each block gets
    has_rules: bool = True

    def columns(self, rated: bool) -> str:
        return self.schema.replace("{rated}", ", predicted_rating double" * rated)


def _of_sources(*names: str) -> list[Part]:
    states = (part(name) for name in names for part in (parts.learned, parts.counted))
    return [parts.ITEM_IDS, parts.COUNTS, *states]


def _of_embedder(spec: "ModelSpec") -> list[Part]:
    return _of_sources("svd" if spec.lasting else "skipgram")


def _of_lists(spec: "ModelSpec") -> list[Part]:
    current: list[Part] = [parts.ACTIVE_USERS, parts.CATALOGUE, parts.CONTENT]
    return [*_of_sources(*spec.sources), *_USERS, *_RATED, *current]


_USERS: list[Part] = [parts.USER_IDS, parts.USERS]
_RATED: list[Part] = [parts.RATED_USERS, parts.RATED_ITEMS]
_ENTRY = "item_id {item_id}, rank int, score float, reason string, because_of {item_id}{rated}"

RECOMMENDATIONS = Output(
    "recommendations",
    "user_id {user_id}, " + _ENTRY,
    lambda builder: builder.lists().recommendations(),
    _of_lists,
    ("users", "exclude", "listed"),
)
GROUPED_RECOMMENDATIONS = Output(
    "grouped_recommendations",
    "user_id {user_id}, `group` string, group_rank int, " + _ENTRY,
    lambda builder: builder.lists().grouped_recommendations(),
    _of_lists,
    ("users", "exclude", "listed"),
)
AUDIENCES = Output(
    "audiences",
    "item_id {item_id}, user_id {user_id}, rank int, score float",
    lambda builder: builder.lists().audiences(),
    _of_lists,
    ("users", "exclude", "audiences"),
)
PREDICTIONS = Output(
    "predictions",
    "user_id {user_id}, item_id {item_id}, predicted_rating double",
    lambda builder: builder.predictions(),
    lambda spec: [parts.USER_IDS, parts.ITEM_IDS, *_RATED],
    ("pairs",),
    has_rules=False,
)
SIMILAR_ITEMS = Output(
    "similar_items",
    "item_id {item_id}, similar_item_id {item_id}, rank int, score float",
    lambda builder: builder.similar_items(),
    lambda spec: [
        *_of_embedder(spec),
        parts.learned("item_knn"),
        parts.counted("item_knn"),
        parts.CONTENT,
    ],
)
RELATED_ITEMS = Output(
    "related_items",
    "item_id {item_id}, related_item_id {item_id}, rank int, score float, sessions int",
    lambda builder: builder.related_items(),
    lambda spec: [parts.ITEM_IDS, parts.RELATED],
)
USER_EMBEDDINGS = Output(
    "user_embeddings",
    "user_id {user_id}, embedding array<float>",
    lambda builder: builder.user_embeddings(),
    lambda spec: [*_of_embedder(spec), *_USERS],
    has_rules=False,
)
ITEM_EMBEDDINGS = Output(
    "item_embeddings",
    "item_id {item_id}, embedding array<float>",
    lambda builder: builder.item_embeddings(),
    lambda spec: [*_of_embedder(spec), parts.CONTENT],
    has_rules=False,
)
OUTPUTS = (
    *(RECOMMENDATIONS, GROUPED_RECOMMENDATIONS, AUDIENCES, PREDICTIONS),
    *(SIMILAR_ITEMS, RELATED_ITEMS, USER_EMBEDDINGS, ITEM_EMBEDDINGS),
)
OUTPUT_NAMES = tuple(output.name for output in OUTPUTS)
