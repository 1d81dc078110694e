"""The words of a run's own data: a shop has purchases, which were bought."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparkrec.inputs.event_types import CLICK, RATING, UNTYPED, is_purchase

PURCHASE = "purchase"
_VERBS = {PURCHASE: "bought", CLICK: "read", RATING: "liked", "view": "viewed", "play": "played"}
_NOUNS = {*_VERBS, UNTYPED, "return", "cart", "like", "dislike", "download"}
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


@dataclass(frozen=True)
class Wording:
    run: Mapping[str, Any]  # a manifest

    def kind(self, event_type: str) -> str:
        invoiced = event_type == UNTYPED and self.run.get("trained", {}).get("on_invoices")
        return PURCHASE if invoiced or is_purchase(event_type) else event_type

    @property
    def target(self) -> str:
        """The kind of event that lists lead to."""
        own = CLICK if self.run["model"] == "dlrasn" else RATING
        kinds = set(map(self.kind, self.run.get("targets", [own])))
        return kinds.pop() if len(kinds) == 1 else UNTYPED

    @property
    def verb(self) -> str:
        return _VERBS.get(self.target, "chosen")

    def reason(self, code: str, cause: str | None = None) -> str:
        """A run's sources put the words for their reasons in its manifest."""
        given = self.run.get("reasons", {}).get(code)
        words, because = (given["words"], given["because"]) if given else _OF_FORMAT_1[code]
        words = re.sub(r"\b(liked|chosen)\b", self.verb, because if cause and because else words)
        return words.replace("{}", cause or "")


def plural(kind: str, count: int = 2) -> str:
    return (kind if kind in _NOUNS else f"{kind} event") + "s" * (count != 1)
