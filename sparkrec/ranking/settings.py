"""Settings of the lists, business rules included."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from sparkrec.runtime.settings import Section, Share


class Cap(Section):
    """At most `items` items in a list for each value of `column`."""

    column: str | None = None
    items: PositiveInt = 1


class NamedCap(Cap):
    column: str


class Boost(Section):
    """Multiplies the score of the items that meet a condition. Below 1, it demotes them."""

    where: str
    factor: Annotated[float, Field(ge=1e-6, le=1e6)]


class ListSettings(Section):
    size: Annotated[int, Field(ge=1, le=1000)] = 10
    repeats: bool = False
    order: Literal["ranker", "model"] = "ranker"
    pool_size: PositiveInt | None = None
    only_listed_items: bool = False
    where: str | None = None
    cap: Cap = Field(default_factory=Cap)
    caps: tuple[NamedCap, ...] = ()
    boosts: tuple[Boost, ...] = ()
    group_by: str | None = None
    groups: Annotated[int, Field(ge=1, le=100)] = 5
    rotation: Share = 0

    @property
    def all_caps(self) -> list[NamedCap]:
        return [*self.caps, *([NamedCap(**vars(self.cap))] if self.cap.column else [])]
