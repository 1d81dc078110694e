"""Fits Light_NGSR: clean, propagate, then train."""

from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.blocks.layout import Layout
from sparkrec.light_ngsr.edges import graph_stage, lay_out
from sparkrec.light_ngsr.model import LightNGSRModel
from sparkrec.light_ngsr.settings import Settings
from sparkrec.recommender.estimator import Estimator, Prepared
from sparkrec.recommender.history import History
from sparkrec.recommender.saved import Learned
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stored
from sparkrec.training.launch import train_stage
from sparkrec.training.settings import TrainingSettings

TASKS = LightNGSRModel.TASKS


class LightNGSR(Estimator[Settings, LightNGSRModel]):
    """Learns from ratings and, if there is any, trust.

    `settings` are the job's, nested or with dotted keys: `LightNGSR({"lists.size": 20})`.
    """

    MODEL = LightNGSRModel

    def fit(
        self,
        ratings: DataFrame,
        trust: DataFrame | None = None,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
    ) -> LightNGSRModel:
        """The DataFrames have the columns of the job's inputs of the same names."""
        return self._fit({"ratings": ratings, "trust": trust, "items": items, "exclude": exclude})

    def train(self, prepared: Prepared) -> LightNGSRModel:
        history, graph = prepared.history, prepared.parts
        steps = [partial(step, graph) for step in (self._train_rater, self._train_ranker)]
        rater, ranker = side_by_side(history.spark, steps)
        design = graph.summary["design"]
        learned = Learned(
            design=design,
            networks={"ratings": rater.summary["weights"], "ranker": ranker.summary["weights"]},
            tables={name: _layer_zero(prepared, rater) for name in design.learned_tables},
            metrics={
                "ratings": _rating_metrics(rater.summary, design.scale.spread),
                "ranker": ranker.summary["metrics"],
            },
            fingerprint=rater.fingerprint,
        )
        return LightNGSRModel(
            self.settings, self.stages, history, learned, [graph], prepared.verdicts
        )

    def shares_machine(self, history: History) -> bool:
        """`end_to_end` takes every core, and its threads spin while they wait for one."""
        return super().shares_machine(history) and self.settings.light_ngsr.mode != "end_to_end"

    def layout(self, history: History) -> Layout:
        return lay_out(history, self.settings)

    def _prepare(self, history: History, layout: Layout) -> Stored:
        settings = self.settings
        model = settings.light_ngsr.model_dump(exclude={"dimensions"})
        depends_on = (
            settings.seed,
            model,
            settings.ratings.scale,
            settings.training.validation_share,
        )
        where = self.stages, "propagate", history, layout
        return graph_stage(*where, "for_training", model["trust"], settings, depends_on)

    def _train_rater(self, graph: Stored) -> Stored:
        return train_stage(
            self.stages,
            graph,
            name="train ratings",
            examples="examples",
            fit=deferred(TASKS, "train_rater", settings=self.settings),
            settings=self.settings.training,
            seed=self.settings.seed,
            for_everyone=["graph"],
            threaded=self.settings.light_ngsr.mode == "end_to_end",
            depends_on=self.settings.light_ngsr.dimensions,
        )

    def _train_ranker(self, graph: Stored) -> Stored:
        return train_stage(
            self.stages,
            graph,
            name="train ranker",
            examples="lessons",
            fit=deferred(TASKS, "train_ranker"),
            settings=TrainingSettings(device=self.settings.training.device),  # one worker is enough
            seed=self.settings.seed,
        )


def _layer_zero(prepared: Prepared, rater: Stored) -> DataFrame:
    parts = rater.select("layer_zero").union(prepared.parts.select("users", "items"))
    schema = prepared.history.with_id_types("user_id {user_id}, item_id {item_id}, vector binary")
    return prepared.layout.serve(deferred(TASKS, "layer_zero_rows"), parts, {}, schema).frame()


def _rating_metrics(summary: dict[str, Any], spread: float) -> dict[str, Any]:
    errors = [round((2 * loss) ** 0.5 * spread, 5) for loss in summary["losses"]]
    return {
        "validation_rmse": min(errors) or None,  # 0 means no rows, or nothing to predict
        "validation_rmse_by_epoch": errors,
        "validation_rows": summary["validation_rows"],
        "rmse_of_mean": round(spread, 5),
        "device": summary["device"],
        "weight_digest_by_worker": summary["weight_digests"],
    }
