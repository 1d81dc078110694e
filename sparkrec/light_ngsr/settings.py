"""Light_NGSR's settings, and what it settles when it first sees its ratings."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from sparkrec.runtime.settings import Section

Dimensions = Annotated[int, Field(ge=2, le=512)]
Mode = Literal["precomputed", "end_to_end"]


class LightNGSRSettings(Section):
    mode: Mode = "precomputed"
    trust: Literal["equal", "weight", "pagerank", "none"] = "equal"  # how much a trustee counts
    layers: Annotated[int, Field(ge=0, le=8)] = 3
    dimensions: Dimensions = 64  # the paper's K, in `end_to_end`
    taste_dimensions: Dimensions = 128


@dataclass(frozen=True)
class RatingSpec:
    mode: Mode
    layers: int
    factors: bool  # whether the ratings are dense enough for matrix factorisation
    implicit: bool = False  # whether its priors use implicit feedback, as they do from format 3 on
