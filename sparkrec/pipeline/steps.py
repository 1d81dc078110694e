"""The two halves of fitting: prepare, which needs no GPU, then train.

The functions that tasks run are imported inside the tasks, so that the driver loads no torch.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.blocks.interface import Blocks, Tables
from sparkrec.blocks.layout import Layout, LazyTable
from sparkrec.pipeline import parts
from sparkrec.pipeline.handover import block_tables, described_items, draft_spec, lay_out
from sparkrec.pipeline.history import History
from sparkrec.pipeline.saved import STATE_SCHEMAS, Inherited, Learned, Networks
from sparkrec.pipeline.settings import Settings
from sparkrec.ranking.rules import RuleResults
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.parts import Named, Part, Parts
from sparkrec.runtime.session import side_by_side, threads_per_task
from sparkrec.runtime.stages import Stages, Stored, fingerprint
from sparkrec.training.launch import train_stage
from sparkrec.training.results import Trained
from sparkrec.training.settings import TrainingSettings

if TYPE_CHECKING:
    from sparkrec.training.loop import Trainer
    from sparkrec.training.shards import Shard

Fitted = tuple[Trained, list[Named]]


@dataclass(frozen=True)
class Prepared:
    history: History
    layout: Layout
    spec: ModelSpec
    counts: dict[str, int]  # of users, items and sessions
    stored: tuple[Stored, ...]  # by `prepare`, and then by training
    rules: RuleResults | None = None

    def select(self, wanted: Iterable[Part]) -> DataFrame:
        names = list(wanted)
        return reduce(DataFrame.union, (each.select(*names) for each in self.stored))


def prepare(
    history: History, settings: Settings, stages: Stages, earlier: Learned | Inherited | None = None
) -> Prepared:
    layout, clock = lay_out(history, settings), history.clock
    spec = earlier.spec if isinstance(earlier, Learned) else draft_spec(history, settings)
    if isinstance(earlier, Inherited):
        spec = spec.model_copy(update={"scale": earlier.scale, "ratings": earlier.ratings})

    needs_networks = earlier is None

    def build() -> DataFrame:
        described = described_items(
            history, spec.published or bool(spec.skipgram and spec.skipgram.title_weight)
        )
        tables = block_tables(history, layout, settings.light_ngsr.trust)
        if earlier:
            tables |= earlier.state_frames()
            tables["item_state"] = tables["item_state"].withColumn("block", F.lit(0))

        def program(blocks: Blocks[Tables]) -> Iterable[Named]:
            from sparkrec.pipeline.prepare import prepare

            return prepare(blocks, spec, settings, clock, described, needs_networks)

        return layout.run(program, tables)

    fixed = settings.fixed(history.kind) | {
        "light_ngsr": settings.light_ngsr.model_dump(exclude={"dimensions"})
    }
    used = [fixed, settings.training.validation_share, earlier and earlier.fingerprint]
    stored = layout.stage(
        stages, "prepare", [history.digest, clock, spec.model_dump(), used], build
    )
    completed, counts = stored.summary
    return Prepared(history, layout, ModelSpec.model_validate(completed), counts, (stored,))


def train(
    prepared: Prepared, settings: Settings, stages: Stages, inherited: Inherited | None = None
) -> tuple[Learned, Prepared]:
    """Every network that the data calls for, but for those that are `inherited`."""
    spec, spark, end = prepared.spec, prepared.history.spark, prepared.history.clock.end
    threads, training = threads_per_task(spark, 1), settings.training

    def ranker(shard: "Shard", trainer: "Trainer", given: Parts) -> Fitted:
        from sparkrec.pipeline.fit import train_ranker

        return train_ranker(shard, trainer, given, spec, settings, end, threads)

    def ratings(shard: "Shard", trainer: "Trainer", given: Parts) -> Fitted:
        from sparkrec.pipeline.ratings import train_ratings

        return train_ratings(shard, trainer, given, settings)

    def skipgram(shard: "Shard", trainer: "Trainer", given: Parts) -> Fitted:
        from sparkrec.pipeline.fit import train_skipgram

        return train_skipgram(shard, trainer, given.of(parts.COUNTS), settings)

    stage = partial(train_stage, stages, prepared.stored[0], seed=settings.seed, settings=training)
    # The ranker needs several workers only for its Skip-gram, and a migration has only one.
    alone = training.model_copy(update={"workers": 1})
    own = (
        alone
        if inherited
        else training
        if spec.skipgram
        else TrainingSettings(device=training.device)
    )
    needs = [parts.BEFORE_HOLDOUT, parts.ACTIVE_USERS, parts.CATALOGUE]
    steps = {
        "ranker": partial(
            stage, "train ranker", parts.EARLIER_WINDOWS, ranker, for_everyone=needs, settings=own
        )
    }
    if spec.ratings and not inherited:
        more = {
            "threaded": spec.ratings.mode == "end_to_end",
            "depends_on": settings.light_ngsr.dimensions,
        }
        steps["ratings"] = partial(
            stage,
            "train ratings",
            parts.RATING_EXAMPLES,
            ratings,
            for_everyone=[parts.WHOLE_GRAPH],
            **more,
        )
    if spec.skipgram and not inherited:
        steps["skipgram"] = partial(
            stage, "train vectors", parts.WINDOWS, skipgram, for_everyone=[parts.COUNTS]
        )
    # Two groups of workers at once could each hold some of the slots, and wait for the rest.
    at_once = len(steps) if training.workers == 1 else 1
    done = dict(zip(steps, side_by_side(spark, list(steps.values()), at_once), strict=True))

    trained = replace(prepared, stored=(*prepared.stored, *done.values()))
    results: dict[str, Trained] = {name: stored.summary for name, stored in done.items()}
    weights = (
        results["ratings"].weights
        if "ratings" in results
        else inherited.weights
        if inherited
        else {}
    )
    return Learned(
        spec=spec,
        networks=Networks(weights, results["ranker"].weights, results["ranker"].features),
        state=_state_tables(trained),
        metrics=(inherited.metrics if inherited else {}) | _metrics(results, spec),
        fingerprint=inherited.fingerprint
        if inherited
        else fingerprint([s.fingerprint for s in done.values()]),
    ), trained


def _state_tables(trained: Prepared) -> dict[str, LazyTable | DataFrame]:
    history, names = trained.history, [*trained.spec.sources, parts.LAYER_ZERO]

    def of_items(given: Parts, _: Tables) -> Iterator[pa.RecordBatch]:
        from sparkrec.pipeline.state import item_state_rows

        return item_state_rows(given, names)

    def of_users(given: Parts, _: Tables) -> Iterator[pa.RecordBatch]:
        from sparkrec.pipeline.state import user_state_rows

        return user_state_rows(given, names)

    items = trained.select([parts.ITEM_IDS, *map(parts.learned, names)])
    users = trained.select([parts.USER_IDS, *map(parts.learned_of_users, names)])
    schemas = {name: history.with_id_types(schema) for name, schema in STATE_SCHEMAS.items()}
    return {
        "item_state": Layout(history.spark, 1).serve(of_items, items, {}, schemas["item_state"]),
        "user_state": trained.layout.serve(of_users, users, {}, schemas["user_state"]),
    }


def _metrics(results: dict[str, Trained], spec: ModelSpec) -> dict[str, Any]:
    metrics: dict[str, Any] = {"ranker": results["ranker"].metrics}
    for name in results.keys() - {"ranker"}:
        workers = list(results[name].weight_digests)
        metrics[name] = {"device": results[name].device, "weight_digest_by_worker": workers}
    if "skipgram" in results:
        metrics["skipgram"]["loss_by_epoch"] = results["skipgram"].losses
    if "ratings" in results and spec.scale:
        errors = [
            round((2 * loss) ** 0.5 * spec.scale.spread, 5) for loss in results["ratings"].losses
        ]
        metrics["ratings"] |= {
            "validation_rmse": min(errors) or None,  # 0 means no rows
            "validation_rmse_by_epoch": errors,
            "validation_rows": results["ratings"].validation_rows,
            "rmse_of_mean": round(spec.scale.spread, 5),
        }
    return metrics
