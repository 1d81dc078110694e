"""Which rows a run may use: those inside its window, of users who are not to be forgotten."""

from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.inputs.forgetting import Forgetting
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.window import Window


@dataclass(frozen=True)
class Selection:
    window: Window = field(default_factory=Window)
    forgetting: Forgetting = field(default_factory=Forgetting)
    cuts_saved: bool = True  # whether the window's end applies to a saved history too

    def apply(self, rows: DataFrame, kind: Kind) -> DataFrame:
        """Drop the rows dated outside the window, and mark those of forgotten users."""
        if kind.is_log:
            time, since, until = F.col("timestamp"), self.window.since, self.window.until
            rows = rows.where(time.isNull() | (time >= since)) if since else rows
            rows = rows.where(time.isNull() | (time < until)) if until else rows
        return self.forgetting.mark(rows, kind.users)

    def for_saved(self, kind: Kind, facts: dict[str, Any]) -> "Selection":
        """What is left to do to a saved table. `since` only says which events are new."""
        until = self.window.until if self.cuts_saved and kind.is_log else None
        done = not kind.users or facts.get("forgetting", []) == self.forgetting.revisions
        return Selection(Window(until=until), Forgetting() if done else self.forgetting)

    @property
    def keeps_all(self) -> bool:
        return not (self.window or self.forgetting.sets)
