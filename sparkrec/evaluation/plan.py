"""What an evaluation is asked to do."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from sparkrec.runtime.durations import Duration
from sparkrec.runtime.settings import Section

FOLDS = 5
QUICK_RIVALS, SLOW_RIVALS = ("favourites", "viewed"), ("item-knn", "spark-als")
MOST_EVENTS_FOR_SLOW_RIVALS = 500_000  # unless they are asked for


class Plan(Section):
    """Whatever is unset follows the model: see `splits.split`."""

    split: Literal["k-fold", "last-event", "time"] | None = None
    folds: Annotated[int, Field(ge=1, le=100)] | None = None
    first_folds: PositiveInt | None = None  # to run, of those
    cut: str | None = None  # where the newest fold of a split by time begins
    period: Duration | None = None  # the length of each such fold
    at: tuple[Annotated[int, Field(ge=1, le=1000)], ...] = (5, 10, 20)  # none: ratings only
    rivals: tuple[Literal["favourites", "viewed", "item-knn", "spark-als"], ...] | None = ()


Variants = dict[str, dict[str, Any]]  # changes to the settings, by the name of the system
