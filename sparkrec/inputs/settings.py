"""How each input is read. All of it is worked out from the file unless set here."""

from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from sparkrec.runtime.durations import Duration
from sparkrec.runtime.settings import Section

Column = int | str | None  # the file's own header, or a position from 1
NULL_VALUES = (
    *("\\N", "NULL", "null", "(null)", "(not set)", "undefined"),
    *("None", "NaN", "nan", "NaT", "<NA>", "N/A", "n/a", "#N/A"),
)
NO_NUMBER = "NA"  # R's empty cell. As text, it may be an id, Namibia or North America


class InputSettings(Section):
    columns: Section
    separator: str | None = None
    header: bool | None = None
    multiline: bool | None = None  # whether a quoted cell may hold line breaks
    encoding: str = "utf-8"
    null_values: tuple[str, ...] = NULL_VALUES
    max_rejected_share: Annotated[float, Field(ge=0, le=1)] = 0.02
    check_ids: bool = True

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("Name an encoding, such as windows-1252 or utf-16") from None
        return encoding

    @field_validator("null_values", mode="before")
    @classmethod
    def _as_list(cls, given: object) -> object:
        return given.split(",") if isinstance(given, str) else given or ()


class UserColumns(Section):
    user_id: Column = None


class PairColumns(UserColumns):
    item_id: Column = None


class RatingColumns(PairColumns):
    rating: Column = None
    timestamp: Column = None


class TrustColumns(Section):
    truster_id: Column = None
    trustee_id: Column = None
    weight: Column = None


class ItemIdColumns(Section):
    item_id: Column = None


class ItemColumns(ItemIdColumns):
    title: Column = None
    published_at: Column = None


class ClickColumns(PairColumns):
    timestamp: Column = None
    session_id: Column = None


class EventColumns(ClickColumns):
    event: Column = None
    weight: Column = None


class DatedInput(InputSettings):
    timestamp_format: str | None = None


class ClicksInput(DatedInput):
    columns: ClickColumns = Field(default_factory=ClickColumns)
    session_gap: Duration = "24h"


class EventsInput(DatedInput):
    columns: EventColumns = Field(default_factory=EventColumns)
    session_gap: Duration = "24h"
    target: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()

    @field_validator("target", "negative", mode="before")
    @classmethod
    def _as_names(cls, given: object) -> tuple[str, ...]:
        """One type, a list, or several with commas, spelled as the events' types are stored."""
        names = given if isinstance(given, list | tuple) else str(given).split(",")
        plain = {str(name).strip().lower() for name in names} - {""}
        return () if given is None else tuple(sorted(plain))

    @field_validator("negative")
    @classmethod
    def _no_target(cls, negative: tuple[str, ...], others: ValidationInfo) -> tuple[str, ...]:
        if both := set(negative) & set(others.data.get("target", ())):
            raise ValueError(f"{min(both)} is in events.target too")
        return negative


class RatingsInput(DatedInput):
    columns: RatingColumns = Field(default_factory=RatingColumns)
    scale: tuple[float, float] | None = None

    @field_validator("scale")
    @classmethod
    def _low_then_high(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("Give the lowest rating and then the highest, as in [1, 5]")
        return scale


class TrustInput(InputSettings):
    columns: TrustColumns = Field(default_factory=TrustColumns)


class PairsInput(InputSettings):
    columns: PairColumns = Field(default_factory=PairColumns)


class UsersInput(InputSettings):
    columns: UserColumns = Field(default_factory=UserColumns)


class AudiencesInput(InputSettings):
    columns: ItemIdColumns = Field(default_factory=ItemIdColumns)
    size: Annotated[int, Field(ge=1, le=1_000_000)] = 500  # users for each item


class ItemsInput(DatedInput):
    columns: ItemColumns = Field(default_factory=ItemColumns)
