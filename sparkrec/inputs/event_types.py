"""The types of event in the inputs: which of them lists lead to, and which push an item away."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from sparkrec.inputs.settings import EventsInput
from sparkrec.runtime.errors import InputError

UNTYPED, CLICK, RATING = "event", "click", "rating"
TYPE_OF_LOG = {"events": UNTYPED, "ratings": RATING, "clicks": CLICK}
MOST_TYPES = 100
_PURCHASE = re.compile(
    r"(ecommerce|inapp)?(purchased?|buy|bought|order(ed)?|transaction|sale|sold|paid|conversion)s?"
    r"|(order|checkout|purchase)(completed?|placed)|(completed?|placed?)(order|purchase)"
)


@dataclass(frozen=True)
class TypeCount:
    rows: int
    positive: int  # the rows that have no negative weight
    usual_weight: float = 1.0  # the geometric mean, which no skew moves far


@dataclass(frozen=True)
class EventTypes:
    """As they were when a model was trained. A type that appears later is `other`."""

    names: tuple[str, ...]  # the commonest first
    usual_weights: tuple[float, ...]
    targets: tuple[str, ...] | None  # None where every type is one, `other` included
    negatives: tuple[str, ...]

    @staticmethod
    def choose(
        counts: Mapping[str, TypeCount], settings: EventsInput, must_choose: bool
    ) -> "EventTypes":
        """Ratings and clicks are both targets, unless they come beside events: `must_choose`."""
        names = sorted(counts, key=lambda name: (-counts[name].rows, name))
        listing = ", ".join(f"{name} ({counts[name].rows:,})" for name in names)
        positive = [n for n in names if counts[n].positive and n not in settings.negative]
        for key, given in (("target", settings.target), ("negative", settings.negative)):
            # A night may have no returns at all, so only a near miss counts as a mistake.
            others = set(names) - {*settings.target, *settings.negative}
            for name in sorted(set(given) - set(names)):
                if near := get_close_matches(name, others, 1, 0.85):
                    raise InputError(f"events.{key} is {name}. Did you mean {near[0]}?")
        if not set(positive) & set(settings.target or positive):
            wanted = " or ".join(settings.target) or "event"
            raise InputError(
                f"There is no {wanted} for lists to lead to, or all of them are negative. "
                f"The types of event are: {listing}.\nCheck events.target and events.negative."
            )
        targets = settings.target or tuple(filter(is_purchase, positive))
        if must_choose and not targets and len(positive) > 1:
            likeliest = UNTYPED if UNTYPED in positive else positive[-1]
            raise InputError(
                f"The events have several types, and none is named like a purchase: {listing}.\n"
                f"Say what lists should lead to with --set events.target={likeliest}, "
                "or name several, with commas."
            )
        weights = tuple(counts[name].usual_weight for name in names)
        return EventTypes(tuple(names), weights, targets or None, settings.negative)

    @property
    def known(self) -> list[str]:
        """With those that the settings name, though training met none of them."""
        return list(dict.fromkeys([*self.names, *(self.targets or ()), *self.negatives]))

    def is_target(self, name: str) -> bool:
        return name in self.targets if self.targets else name not in self.negatives

    def check_default_target(self, counts: Mapping[str, TypeCount]) -> None:
        """Refuse new types that would have changed the choice, had they been there to see."""
        new = {name for name, count in counts.items() if count.positive} - set(self.known)
        if doubts := sorted(name for name in new if is_purchase(name) or not self.targets):
            raise InputError(
                f"The events have types that the model never met: {', '.join(doubts)}.\n"
                "They change what lists should lead to, so train again with them."
            )


def is_purchase(name: str) -> bool:
    return bool(_PURCHASE.fullmatch(re.sub(r"[\W_]", "", name)))
