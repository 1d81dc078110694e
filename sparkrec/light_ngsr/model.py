"""A fitted Light_NGSR."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pyspark.sql import DataFrame

from sparkrec.blocks.layout import Layout
from sparkrec.light_ngsr.design import Design
from sparkrec.light_ngsr.edges import graph_stage, lay_out
from sparkrec.light_ngsr.settings import Settings
from sparkrec.recommender.model import Model
from sparkrec.recommender.outputs import Output
from sparkrec.runtime.stages import Stages, Stored

_RATING_PARTS = ("users", "items", "rated_users", "rated_items")


class LightNGSRModel(Model[Settings]):
    SETTINGS, DESIGN, TASKS = Settings, Design, "sparkrec.light_ngsr.tasks"
    OUTPUTS: ClassVar = {
        "recommendations": Output(
            (*_RATING_PARTS, "list_users", "list_items"), ", predicted_rating double"
        ),
        "predictions": Output(_RATING_PARTS),
        "similar_items": Output(("items", "list_items")),
        "user_embeddings": Output(("users", "list_users")),
        "item_embeddings": Output(("items", "list_items")),
    }

    def update(
        self,
        ratings: DataFrame | None = None,
        trust: DataFrame | None = None,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
        forget: DataFrame | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Self:
        """A model with the same weights and newer data, other rules, or both.

        Ratings and trust add to the history, the newest winning. `items` and `exclude` replace
        the earlier ones. The users in `forget` are dropped from all of it.
        """
        given = {"ratings": ratings, "trust": trust, "items": items, "exclude": exclude}
        return self.continued(given | {"forget": forget}, self.settings_with(settings), Stages())

    def predict(self, pairs: DataFrame) -> DataFrame:
        """A rating for each distinct (user_id, item_id), even of unknown users and items."""
        return self.table("predictions", pairs).frame()

    def stored(self) -> list[Stored]:
        if not self._stored:
            self._stored = [self._stage("propagate", "for_serving")]
        if (learned := self.learned.tables) and len(self._stored) == 1:
            self._stored.append(self._stage("propagate layer 0", "propagate_learned", **learned))
        return self._stored

    @property
    def layout(self) -> Layout:
        return lay_out(self.history, self.settings)

    def _stage(self, name: str, program: str, **tables: DataFrame) -> Stored:
        design, depends_on = self.learned.design, self.learned.fingerprint
        where, trust = (
            (self._stages, name, self.history, self.layout),
            self.settings.light_ngsr.trust,
        )
        return graph_stage(*where, program, trust, design, depends_on, tables)
