"""The tables that a model makes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    schema: str  # {user_id} and {item_id} stand for those columns' types
    parts: tuple[str, ...]  # the stored parts that it is made from
    asks: str = ""  # the kind of input that says which rows are wanted


_RATING_PARTS = ("users", "items", "rated_users", "rated_items")

OUTPUTS = {
    "recommendations": Output(
        "user_id {user_id}, item_id {item_id}, rank int, score float, reason string, "
        "because_of {item_id}, predicted_rating double",
        (*_RATING_PARTS, "list_users", "list_items"),
        asks="users",
    ),
    "predictions": Output(
        "user_id {user_id}, item_id {item_id}, predicted_rating double", _RATING_PARTS, asks="pairs"
    ),
    "similar_items": Output(
        "item_id {item_id}, similar_item_id {item_id}, rank int, score float",
        ("items", "list_items"),
    ),
    "user_embeddings": Output("user_id {user_id}, embedding array<float>", ("users", "list_users")),
    "item_embeddings": Output("item_id {item_id}, embedding array<float>", ("items", "list_items")),
}
