"""What a model settles when it first sees its data. Its weights fit only that."""

from dataclasses import dataclass

from sparkrec.data.holdout import Holdout
from sparkrec.data.scale import Scale
from sparkrec.dlrasn.settings import DLRASNSettings
from sparkrec.inputs.event_types import RATING, EventTypes
from sparkrec.light_ngsr.settings import RatingSpec
from sparkrec.runtime.settings import Section

TYPES_TOLD_APART = 6  # the commonest


@dataclass(frozen=True)
class Reason:
    code: str  # in the `reason` column
    words: str
    because: str | None = None  # the words, where {} stands for one of the user's own items
    vague: bool = False  # it would be true of most of a list, so it gives way to any other


@dataclass(frozen=True)
class SourceConfig:
    reason: Reason
    candidates: int  # how many it proposes for each user
    blend: float  # its weight when there is no ranker
    scores_all: bool = False  # every item gets some score from it, so 0 is no neutral value
    decisive: bool = False  # it is the reason for any item that it has a score for


FILLER = Reason("filler", "fills the list")
BY_TASTE = Reason("similar_taste", "fits their taste", "fits their taste for {}", vague=True)
BY_TREND = Reason("trending", "popular right now")
BY_RATING = Reason("predicted_rating", "they would rate it highly")


class ModelSpec(Section):
    seed: int
    inputs: tuple[str, ...]  # which of events, ratings, clicks and trust it takes
    types: EventTypes
    repeats: bool
    holdout: Holdout
    timed: bool  # whether most of some log's events have times
    published: bool  # whether items have publication times
    dimensions: int  # of the SVD
    skipgram: DLRASNSettings | None  # None where the events make no sessions
    layers: int = 0  # of propagation
    content: tuple[str, ...] = ()  # the columns of --items
    scale: Scale | None = None
    ratings: RatingSpec | None = None  # None where there are no ratings to predict
    sources: dict[str, SourceConfig] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def lasting(self) -> bool:
        """Whether any input shows a lasting taste. A page that was read once shows little."""
        return "events" in self.inputs or "ratings" in self.inputs

    @property
    def has_baskets(self) -> bool:
        return "events" in self.inputs or "clicks" in self.inputs

    @property
    def reads_titles(self) -> bool:
        return self.published or bool(self.skipgram and self.skipgram.title_weight)

    @property
    def next_event(self) -> bool:
        return self.holdout.kind == "last-event"

    @property
    def type_codes(self) -> dict[str, int]:
        """The types that get features of their own."""
        names = self.types.names if len(self.types.names) > 1 else ()
        return {name: code for code, name in enumerate(names[:TYPES_TOLD_APART])}

    @property
    def has_dislikes(self) -> bool:
        return self.scale is not None and self.scale.disliked is not None

    @property
    def has_lead_ups(self) -> bool:
        """Whether some events, such as views, only lead up to the target."""
        others = set(self.types.names) - {RATING, *self.types.negatives}
        return not all(map(self.types.is_target, others))

    @property
    def by_sequence(self) -> Reason:
        if "clicks" in self.inputs and "events" not in self.inputs:
            return Reason("read_next", "often read next", "often read after {}")
        return Reason("comes_next", "often chosen next", "often chosen with or after {}")

    @property
    def reasons(self) -> list[Reason]:
        return [FILLER, BY_TASTE, BY_RATING, *(each.reason for each in self.sources.values())]
