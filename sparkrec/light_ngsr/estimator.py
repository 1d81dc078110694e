"""Fits Light_NGSR: clean, propagate, then train."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.graph.programs import Layout
from sparkrec.light_ngsr.history import Given, History
from sparkrec.light_ngsr.model import LightNGSRModel, graph_stage
from sparkrec.light_ngsr.saved import Learned
from sparkrec.light_ngsr.settings import Settings
from sparkrec.lists.rules import Verdicts, apply_rules
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stages, Stored
from sparkrec.training.launch import check_workers, train_stage
from sparkrec.training.settings import TrainingSettings

TASKS = "sparkrec.light_ngsr.tasks"


class LightNGSR:
    """Learns from ratings and, if there is any, trust.

    `settings` are the job's, nested or with dotted keys: `LightNGSR({"lists.size": 20})`.
    """

    def __init__(
        self, settings: Mapping[str, Any] | None = None, stages: Stages | None = None
    ) -> None:
        self.settings = Settings().updated(settings or {})
        self.stages = stages or Stages()

    def fit(
        self,
        ratings: DataFrame,
        trust: DataFrame | None = None,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
    ) -> LightNGSRModel:
        """The DataFrames have the columns of the job's inputs of the same names."""
        check_workers(ratings.sparkSession, self.settings.training)
        given = {"ratings": ratings, "trust": trust, "items": items, "exclude": exclude}
        return self.prepare(given).train()

    def prepare(self, inputs: Mapping[str, Given]) -> "Prepared":
        """The first half of `fit`, which needs no GPU."""
        settings = self.settings
        history = History.clean(inputs, settings, self.stages)
        layout = history.layout(settings)
        verdicts = apply_rules(
            history.tables["ratings"].frame, history.frame("items"), settings.lists
        )
        depends_on = settings.model_dump(
            include={
                "seed": True,
                "light_ngsr": True,
                "ratings": {"scale"},
                "training": {"validation_share"},
            }
        )
        graph = graph_stage(
            self.stages, "propagate", history, layout, "for_training", settings, depends_on
        )
        return Prepared(settings, self.stages, history, layout, verdicts, graph)


@dataclass(frozen=True)
class Prepared:
    settings: Settings
    stages: Stages
    history: History
    layout: Layout
    verdicts: Verdicts | None
    graph: Stored

    def train(self) -> LightNGSRModel:
        rater, ranker = side_by_side(self.history.spark, [self._train_rater, self._train_ranker])
        learned = Learned(
            design=self.graph.summary["design"],
            rater=rater.summary["weights"],
            ranker=ranker.summary["weights"],
            layer_zero=self._layer_zero(rater) if self._end_to_end else None,
            metrics={
                "ratings": self._rating_metrics(rater.summary),
                "ranker": ranker.summary["metrics"],
            },
            fingerprint=rater.fingerprint,
        )
        return LightNGSRModel(
            self.settings, self.stages, self.history, learned, [self.graph], self.verdicts
        )

    @property
    def _end_to_end(self) -> bool:
        return self.settings.light_ngsr.mode == "end_to_end"

    def _train_rater(self) -> Stored:
        return train_stage(
            self.stages,
            self.graph,
            name="train ratings",
            examples="examples",
            fit=deferred(TASKS, "train_rater", settings=self.settings),
            settings=self.settings.training,
            seed=self.settings.seed,
            for_everyone=["graph"],
            threaded=self._end_to_end,
        )

    def _train_ranker(self) -> Stored:
        return train_stage(
            self.stages,
            self.graph,
            name="train ranker",
            examples="lessons",
            fit=deferred(TASKS, "train_ranker"),
            settings=TrainingSettings(device=self.settings.training.device),  # one worker is enough
            seed=self.settings.seed,
        )

    def _layer_zero(self, rater: Stored) -> DataFrame:
        parts = rater.select("layer_zero").union(self.graph.select("users", "items"))
        schema = self.history.with_id_types("user_id {user_id}, item_id {item_id}, vector binary")
        return self.layout.serve(deferred(TASKS, "layer_zero_rows"), parts, {}, schema).frame()

    def _rating_metrics(self, summary: dict[str, Any]) -> dict[str, Any]:
        spread = self.graph.summary["design"].scale.spread
        errors = [round((2 * loss) ** 0.5 * spread, 5) for loss in summary["losses"]]
        return {
            "validation_rmse": min(errors) or None,  # 0 means no rows, or nothing to predict
            "validation_rmse_by_epoch": errors,
            "device": summary["device"],
            "weight_digest_by_worker": summary["weight_digests"],
        }
