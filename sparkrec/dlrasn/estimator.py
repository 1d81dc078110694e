"""Fits DLRASN: cut sessions, count transitions, then train the vectors and the ranker."""

from datetime import date
from functools import partial

from pyspark.sql import DataFrame

from sparkrec.blocks.layout import Layout
from sparkrec.dlrasn.clicks import clicks_stage, lay_out, read_clock
from sparkrec.dlrasn.design import Design
from sparkrec.dlrasn.model import DLRASNModel
from sparkrec.dlrasn.settings import Settings
from sparkrec.inputs.window import Window
from sparkrec.recommender.estimator import Estimator, Prepared
from sparkrec.recommender.history import History
from sparkrec.recommender.saved import Learned
from sparkrec.runtime.deferred import deferred
from sparkrec.runtime.session import side_by_side
from sparkrec.runtime.stages import Stored
from sparkrec.training.launch import train_stage

TASKS = DLRASNModel.TASKS


class DLRASN(Estimator[Settings, DLRASNModel]):
    """Learns from clicks.

    `settings` are the job's, nested or with dotted keys: `DLRASN({"dlrasn.horizon": "6h"})`.
    """

    MODEL = DLRASNModel

    def fit(
        self,
        clicks: DataFrame,
        *,
        items: DataFrame | None = None,
        exclude: DataFrame | None = None,
        until: str | date | None = None,
    ) -> DLRASNModel:
        """The arguments are the job's, with DataFrames for its inputs."""
        inputs = {"clicks": clicks, "items": items, "exclude": exclude}
        return self._fit(inputs, Window.of(until=until))

    def train(self, prepared: Prepared) -> DLRASNModel:
        history, parts = prepared.history, prepared.parts
        steps = [
            partial(self._train, parts, "ranker", "practice_passages", "practice"),
            partial(self._train, parts, "vectors", "passages", "readers"),
        ]
        # Two teams at once could each hold some of the slots, and wait for the rest.
        alone = self.settings.training.workers == 1
        ranker, vectors = side_by_side(history.spark, steps) if alone else (s() for s in steps)
        rows = Layout(history.spark, 1).serve(
            deferred(TASKS, "vector_rows"),
            vectors.select("vectors").union(parts.select("items")),
            {},
            history.with_id_types("item_id {item_id}, vector binary"),
        )
        skipgram = {
            "loss_by_epoch": vectors.summary["losses"],
            "device": vectors.summary["device"],
            "weight_digest_by_worker": vectors.summary["weight_digests"],
        }
        learned = Learned(
            design=self._design(history),
            networks={"ranker": ranker.summary["ranker"]["weights"]},
            tables={"vectors": rows.frame()},
            metrics={"skipgram": skipgram, "ranker": ranker.summary["ranker"]["metrics"]},
            fingerprint=vectors.fingerprint,
        )
        return DLRASNModel(
            self.settings, self.stages, history, learned, [parts, vectors], prepared.verdicts
        )

    def layout(self, history: History) -> Layout:
        return lay_out(history, self.settings)

    def _prepare(self, history: History, layout: Layout) -> Stored:
        return clicks_stage(self.stages, history, layout, self.settings, self._design(history))

    def _design(self, history: History) -> Design:
        clock, settings = read_clock(history), self.settings
        dated = bool(history.facts("items").get("published"))
        span, clicks = clock.end - clock.oldest, history.events.facts["rows"]
        return Design.of(settings.dlrasn.horizon_seconds, span, clicks, settings.seed, dated)

    def _train(self, parts: Stored, what: str, examples: str, shared: str) -> Stored:
        return train_stage(
            self.stages,
            parts,
            name=f"train {what}",
            examples=examples,
            fit=deferred(TASKS, f"train_{what}", settings=self.settings),
            settings=self.settings.training,
            seed=self.settings.seed,
            for_everyone=[shared],
            depends_on=self.settings.dlrasn.model_dump(),
        )
