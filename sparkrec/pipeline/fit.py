"""What the training tasks do for Skip-gram and for the ranker."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sparkrec.data.snapshot import Snapshot, Votes
from sparkrec.dlrasn.skipgram import fit_skipgram
from sparkrec.pipeline import parts
from sparkrec.pipeline.settings import Settings
from sparkrec.ranking.examples import RankerExamples
from sparkrec.ranking.ranker import fit_ranker, ranker_config
from sparkrec.ranking.spec import ModelSpec
from sparkrec.runtime.parts import Named, Parts
from sparkrec.runtime.threads import using_threads
from sparkrec.sources import open_sources
from sparkrec.sources.skipgram import SkipGram
from sparkrec.training.loop import Trainer
from sparkrec.training.process_groups import Alone
from sparkrec.training.results import Trained
from sparkrec.training.shards import Shard


def train_skipgram(
    shard: Shard, trainer: Trainer, counts: np.ndarray, settings: Settings
) -> tuple[Trained, list[Named]]:
    changes = settings.training.schedule_changes()
    vectors, losses = fit_skipgram(shard, trainer, counts, settings.dlrasn, changes)
    return Trained({}, losses), [parts.learned(SkipGram.NAME).holds({"vectors": vectors})]


def train_ranker(
    shard: Shard,
    trainer: Trainer,
    given: Parts,
    spec: ModelSpec,
    settings: Settings,
    end: float,
    threads: int,
) -> tuple[Trained, list[Named]]:
    """The `shard` is for a second Skip-gram, which knows nothing of the hold-out."""
    before = given.of(parts.BEFORE_HOLDOUT)
    tables = dict(before.tables)
    if spec.skipgram:
        quietly = replace(trainer, report=lambda _: None)
        _, ((_, learned),) = train_skipgram(shard, quietly, before.counts, settings)
        tables[SkipGram.NAME] |= learned
    if trainer.group.rank > 0:
        return Trained({}, []), []
    examples = ranker_examples(given, tables, spec, end)
    with using_threads(threads):
        records, features = examples.make()
    trained = fit_ranker(Shard.of(records), replace(trainer, group=Alone()), ranker_config(spec))
    more = {"holdout": spec.holdout.kind, "repeat_share": examples.repeat_share()}
    return replace(trained, metrics=trained.metrics | more, features=features), []


def ranker_examples(
    given: Parts, tables: Mapping[str, parts.Matrices], spec: ModelSpec, end: float
) -> RankerExamples:
    before, holdout, votes = given.of(parts.BEFORE_HOLDOUT), spec.holdout, None
    if sample := given.find(parts.ACTIVE_USERS):
        if holdout.kind != "time":  # a snapshot leaves out only what came after it
            shown = sample.events.only(~holdout.hidden(sample.events, before.item_hashes))
            sample = replace(sample, events=shown)
        votes = Votes.of(sample, spec.repeats)

    def then(ago: float) -> Snapshot:
        counts = before.counts + (votes.newcomers(ago, holdout.cuts[-1]) if votes else 0)
        return Snapshot(holdout, end, counts, given.find(parts.CATALOGUE), votes, ago)

    sources = partial(open_sources, spec, tables)
    return RankerExamples(spec, before.users, before.item_hashes, sources, then)
