"""Skip-gram's settings."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from sparkrec.runtime.settings import Section, Share


class NegativeSettings(Section):
    """Items with more than `popular_above` readers are popular; the rest, down to `rare_from`,
    are rare."""

    popular_above: NonNegativeInt = 20
    rare_from: PositiveInt = 2
    popular_share: Share = 0.25


class DLRASNSettings(Section):
    dimensions: Annotated[int, Field(ge=2, le=512)] = 64
    window: Annotated[int, Field(ge=1, le=32)] = 3
    page_views: bool = True
    title_weight: Share = 0  # in `lists.order=model`
    negatives: NegativeSettings = Field(default_factory=NegativeSettings)
