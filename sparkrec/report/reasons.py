"""The words for a run's reasons. Its sources put them in its manifest."""

from collections.abc import Mapping
from typing import Any

_OF_FORMAT_1 = {
    "similar_taste": ("fits their taste", "fits their taste for {}"),
    "similar_item": ("liked by people with the same items", "goes with {}"),
    "trusted_users": ("liked by people they trust", None),
    "predicted_rating": ("they would rate it highly", None),
    "popular": ("widely liked", None),
    "trending": ("popular right now", None),
    "read_next": ("often read next", "often read after {}"),
    "similar_readers": ("read now by people like them", "read now by readers of {}"),
    "similar_title": ("new, with a title like what they read", "new, and like {}"),
    "fresh": ("just published", None),
    "filler": ("fills the list", None),
}


def reasons_of(run: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each code, its `words`, and those for when there is a `because`."""
    earlier = {code: {"words": a, "because": b} for code, (a, b) in _OF_FORMAT_1.items()}
    return run.get("reasons", earlier)
