"""A fitted DLRASN."""

from collections.abc import Mapping
from datetime import date
from typing import Any, ClassVar, Self

from pyspark.sql import DataFrame

from sparkrec.blocks.layout import Layout
from sparkrec.dlrasn.clicks import clicks_stage, lay_out
from sparkrec.dlrasn.design import Design
from sparkrec.dlrasn.settings import Settings
from sparkrec.inputs.selection import Selection
from sparkrec.inputs.window import Window
from sparkrec.recommender.model import Model
from sparkrec.recommender.outputs import Output
from sparkrec.runtime.stages import Stages, Stored

_ITEM_PARTS = ("items", "list_items", "readers", "vectors")
_USER_PARTS = ("users", "list_users")


class DLRASNModel(Model[Settings]):
    SETTINGS, DESIGN, TASKS = Settings, Design, "sparkrec.dlrasn.tasks"
    OUTPUTS: ClassVar = {
        "recommendations": Output((*_ITEM_PARTS, *_USER_PARTS, "titles")),
        "similar_items": Output(_ITEM_PARTS),
        "user_embeddings": Output(_ITEM_PARTS + _USER_PARTS),
        "item_embeddings": Output(_ITEM_PARTS),
    }

    def update(
        self,
        clicks: DataFrame | None = None,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
        forget: DataFrame | None = None,
        until: str | date | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """A model with the same vectors and ranker, and newer data, other rules, or both.

        Clicks add to the history. `items` and `exclude` replace the earlier ones. The users in
        `forget` are dropped from all of it.
        """
        given = {"clicks": clicks, "items": items, "exclude": exclude, "forget": forget}
        selection = Selection(Window.of(until=until))
        return self.continued(given, self.settings_with(settings), Stages(), selection)

    def stored(self) -> list[Stored]:
        if not self._stored:
            learned, context = (
                self.learned,
                (self._stages, self.history, self.layout, self.settings),
            )
            vectors = learned.tables["vectors"]
            self._stored = [clicks_stage(*context, learned.design, vectors, learned.fingerprint)]
        return self._stored

    @property
    def layout(self) -> Layout:
        return lay_out(self.history, self.settings)
