"""Every setting of the ratings job."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from sparkrec.graph.settings import GraphSettings
from sparkrec.inputs.settings import (
    InputSettings,
    ItemsInput,
    PairsInput,
    RatingsInput,
    TrustInput,
    UsersInput,
)
from sparkrec.lists.settings import ListSettings
from sparkrec.runtime.settings import Section
from sparkrec.training.settings import TrainingSettings

Dimensions = Annotated[int, Field(ge=2, le=512)]


class ModelSettings(Section):
    mode: Literal["precomputed", "end_to_end"] = "precomputed"
    layers: Annotated[int, Field(ge=0, le=8)] = 3
    dimensions: Dimensions = 64  # the paper's K, in `end_to_end`
    taste_dimensions: Dimensions = 128


class Settings(Section):
    seed: Annotated[NonNegativeInt, Field(lt=2**63)] = 0
    light_ngsr: ModelSettings = Field(default_factory=ModelSettings)
    lists: ListSettings = Field(default_factory=ListSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    graph: GraphSettings = Field(default_factory=GraphSettings)
    ratings: RatingsInput = Field(default_factory=RatingsInput)
    trust: TrustInput = Field(default_factory=TrustInput)
    pairs: PairsInput = Field(default_factory=PairsInput)
    exclude: PairsInput = Field(default_factory=PairsInput)
    users: UsersInput = Field(default_factory=UsersInput)
    items: ItemsInput = Field(default_factory=ItemsInput)

    def of_input(self, name: str) -> InputSettings:
        return getattr(self, name)
