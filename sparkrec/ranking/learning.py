"""Trains the ranker, and decides whether it does better than the sources' own blend."""

import numpy as np

from sparkrec.ranking.examples import Examples
from sparkrec.ranking.orders import Blend, ByRanker
from sparkrec.ranking.ranker import FEWEST_USERS, fit_ranker, ranker_config
from sparkrec.ranking.spec import ModelSpec
from sparkrec.ranking.validation import validate
from sparkrec.training.loop import Trainer
from sparkrec.training.networks import weights_of
from sparkrec.training.results import Trained


def learn_order(examples: Examples, trainer: Trainer, spec: ModelSpec) -> Trained:
    """The weights and how they did. There are none if the blend should stay.

    With cuts enough, a ranker that knows only the older ones is validated on the newest. The one
    that is kept then learns from them all, as the newest are the most like what is to come.
    """
    records, config = examples.records, ranker_config(spec, len(examples.records))
    older = records["cut"] >= spec.holdout.validation_cuts[1]
    metrics = {"order": "blend", "users": len(records)}
    if len(records) < FEWEST_USERS or older.sum() < FEWEST_USERS // 4 or not examples.outcomes:
        why = f"too little data to learn from: {len(records)} users, of the {FEWEST_USERS} needed"
        if len(records) >= FEWEST_USERS:
            why = "too little data to learn from before the newest cuts, or to validate on in them"
        return Trained({}, [], metrics | {"why": why}, features=examples.features)
    ranker, losses = fit_ranker(records, np.flatnonzero(older), trainer, config)
    order = ByRanker(ranker, examples.features, Blend(list(spec.sources.values())))
    metrics |= validate(examples.outcomes, order, spec.sources)
    metrics["validated_on"] = "later cuts" if spec.holdout.validation_cuts[0] else "other users"
    if metrics["order"] == "ranker" and not older.all():
        ranker, losses = fit_ranker(records, np.arange(len(records)), trainer, config)
    weights = weights_of(ranker) if metrics["order"] == "ranker" else {}
    metrics["validation_loss_by_epoch"] = losses
    return Trained(weights, losses, metrics, features=examples.features)
