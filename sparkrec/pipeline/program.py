"""The program that runs on the blocks: everything that needs all the events, and no GPU.

Whatever a saved model brings is taken as it is, and the rest is fitted.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import call
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkrec.blocks.interface import Blocks, Tables
from sparkrec.data.catalogue import Catalogue, Content, Descriptions
from sparkrec.data.dataset import Dataset, build_dataset
from sparkrec.data.encoding import Encoding
from sparkrec.data.holdout import RANDOM_SHARE, Holdout
from sparkrec.data.interactions import Interactions
from sparkrec.data.scale import measure_scale
from sparkrec.data.votes import UserSample
from sparkrec.dlrasn.windows import cut_windows
from sparkrec.kernels.ids import Ids, uniform
from sparkrec.pipeline import parts
from sparkrec.pipeline.ratings import RatingModel
from sparkrec.pipeline.settings import Context, Settings
from sparkrec.pipeline.state import read_state
from sparkrec.ranking.examples import MOST_EXAMPLES
from sparkrec.ranking.ranker import FEWEST_USERS
from sparkrec.ranking.related import related_items
from sparkrec.ranking.source import State
from sparkrec.ranking.spec import ModelSpec
from sparkrec.ranking.users import Users
from sparkrec.runtime.parts import SUMMARY, Named
from sparkrec.runtime.threads import in_threads
from sparkrec.sources import find_sources
from sparkrec.sources.predicted_rating import PredictedRating
from sparkrec.training.shards import dealt

NODES_PER_DIMENSION = 16  # with nearly one for each, the SVD would merely repeat the events
MOST_STEPS_BACK, MOST_NEW_SHARE, UNMET_ITEMS = 4, 0.05, 8
MOST_SAMPLED_EVENTS = 5_000_000
States = dict[str, tuple[State, State]]  # what each source has learned, and what it has counted


def prepare(
    tables: Blocks[Tables],
    context: Context,
    items: pa.Table,
    is_new: bool,
    state_folder: Path | None = None,
) -> Iterator[Named]:
    """A spec with no sources is a draft, which this completes. `items` is what --items says."""
    spec, settings, clock = context.spec, context.settings, context.clock
    needs_ranker, varied = not spec.sources, spec.ratings is not None
    if is_new and "ratings" in spec.inputs:
        scale, varied = measure_scale(tables.map(_standing_ratings), settings.ratings.scale)
        spec = spec.model_copy(update={"scale": scale})
    encoding = Encoding(spec.types, spec.scale, clock, settings.session_gap(spec.inputs), spec.seed)
    data = build_dataset(tables, items["item_id"].chunks, encoding)
    saved = {} if is_new else read_state(tables, data, state_folder)
    ratings = RatingModel.fit(data, spec, settings) if varied else None
    spec = spec.model_copy(update={"ratings": ratings.spec if ratings else None})
    spec = _completed(spec, data, settings) if needs_ranker else spec

    described = Descriptions.of(items, spec.content, data.items) if spec.content else None
    branches: list[Callable[[], list[Named]]] = [partial(_for_lists, data, spec, saved, ratings)]
    branches += [partial(_for_ranker, data, spec, described)] * needs_ranker
    if ratings:
        branches.append(partial(ratings.parts, saved.get(parts.LAYER_ZERO)))
    if spec.skipgram and is_new:
        branches.append(lambda: [parts.WINDOWS.holds(_windows(data, spec))])
    if spec.timed:
        within = spec.holdout.cuts[-1] + spec.holdout.reach
        branches.append(lambda: [parts.ACTIVE_USERS.holds(UserSample.draw(data.events, within))])
    if spec.has_baskets:
        branches.append(lambda: [parts.RELATED.holds(related_items(data, clock.span))])
    if spec.reads_titles:
        branches.append(
            lambda: [parts.CATALOGUE.holds(Catalogue.of(items, data.items, clock.as_of))]
        )
    if described:
        alike = partial(described.neighbours, data.counts, data.item_hashes)
        content = partial(Content, described.columns, described.numeric)
        branches.append(lambda: [parts.CONTENT.holds(content(alike()))])
    for made in in_threads(call, branches):
        yield from made
    counts = {"users": data.user_count, "items": data.items.unknown}
    if spec.skipgram:
        (sessions,) = data.events.sum(lambda own: [own.sessions[1].max(keepdims=True, initial=0)])
        counts["sessions"] = int(sessions[0])
    yield SUMMARY.holds((spec.model_dump(mode="json"), counts))


def _completed(spec: ModelSpec, data: Dataset, settings: Settings) -> ModelSpec:
    """Where too few users come back to learn from periods of time, a random slice must do."""
    nodes = min(data.user_count, int(np.count_nonzero(data.counts)))
    dimensions = min(spec.dimensions, max(4, nodes // NODES_PER_DIMENSION))
    holdout = spec.holdout
    chosen_for_them = holdout.kind == "time" and spec.lasting and not settings.horizon
    if chosen_for_them and _users_to_learn_from(data, holdout)[1][0] < 2 * FEWEST_USERS:
        holdout = Holdout("random", holdout.horizon, repeats=spec.repeats)
    if spec.next_event:  # few users with long histories can each give several examples
        users, events = _users_to_learn_from(data, holdout)[1]
        steps = min(MOST_EXAMPLES, RANDOM_SHARE * events) // max(users, 1)
        holdout = replace(holdout, cuts=(0.0,) * int(np.clip(steps, 1, MOST_STEPS_BACK)))
    if spec.content and holdout.kind != "time":  # in time, items come new of themselves
        new_share = float(np.mean(data.counts[: data.items.unknown] == 0))
        holdout = replace(holdout, new_share=min(new_share, MOST_NEW_SHARE))
    spec = spec.model_copy(update={"dimensions": dimensions, "holdout": holdout})
    configs = {name: source.config(spec) for name, source in find_sources().items()}
    return spec.model_copy(update={"sources": {n: each for n, each in configs.items() if each}})


def _for_lists(
    data: Dataset, spec: ModelSpec, saved: Mapping[str, State], ratings: RatingModel | None
) -> list[Named]:
    counted = {}
    if ratings and ratings.factors:  # the rating model has already done this source's work
        counted[PredictedRating.NAME] = PredictedRating.from_factors(data, ratings.factors)
    states = _fit_sources(data, spec, saved, counted)
    made = [
        parts.ITEM_IDS.holds(data.items),
        parts.USER_IDS.holds(data.users),
        parts.COUNTS.holds(data.counts),
        parts.USERS.holds(_users(data.events, states)),
    ]
    for name, state in ({n: each for n, (each, _) in states.items()} | dict(saved)).items():
        made += [parts.learned(name).holds(state.items)] * bool(state.items)
        if state.users:
            made.append(parts.learned_of_users(name).holds(_by_name(data.events, state.users)))
    return made + [parts.counted(name).holds(state.items) for name, (_, state) in states.items()]


def _for_ranker(data: Dataset, spec: ModelSpec, described: Descriptions | None) -> list[Named]:
    holdout, item_hashes = spec.holdout, data.item_hashes
    earlier = data.without(lambda events: holdout.hidden(events, item_hashes))
    states = _fit_sources(earlier, spec, _learned_without_some_items(earlier, spec), {})
    teachers, (users, events) = _users_to_learn_from(data, holdout)
    share = min(MOST_EXAMPLES / max(users, 1), MOST_SAMPLED_EVENTS / max(events, 1))

    def sample(own: Users, eligible: np.ndarray) -> Users:
        return own.take(np.flatnonzero(eligible & (uniform(own.events.hashes, 6) < share)))

    sampled = Users.join(_users(data.events, states).map(sample, teachers).collect())
    tables = {name: learned.items | counted.items for name, (learned, counted) in states.items()}
    alike = described.neighbours(earlier.counts, item_hashes) if described else None
    inputs = parts.BeforeHoldout(tables, earlier.counts, sampled, item_hashes, alike)
    windows = [parts.EARLIER_WINDOWS.holds(_windows(earlier, spec))] if spec.skipgram else []
    return [parts.BEFORE_HOLDOUT.holds(inputs), *windows]


def _learned_without_some_items(data: Dataset, spec: ModelSpec) -> dict[str, State]:
    """They stand in for what sells between trainings, which the ranker must not take for junk."""
    if not (spec.lasting and spec.holdout.kind == "time"):
        return {}
    unmet = uniform(data.item_hashes, 18) < min(UNMET_ITEMS / len(data.items), MOST_NEW_SHARE)
    fewer, sources = data.without(lambda events: unmet[events.item]), find_sources()
    return {name: sources[name].learn(fewer, spec) for name in spec.sources}


def _fit_sources(
    data: Dataset, spec: ModelSpec, saved: Mapping[str, State], counted: Mapping[str, State]
) -> States:
    sources, states = find_sources(), {}
    for name in spec.sources:
        learned = saved.get(name) or sources[name].learn(data, spec)
        states[name] = learned, counted.get(name) or sources[name].count(data, spec, learned)
    return states


def _users(events: Blocks[Interactions], states: States) -> Blocks[Users]:
    rows = {f"{s}.{n}": each for s, (_, state) in states.items() for n, each in state.users.items()}
    return events.map(lambda own, named: Users(own.for_lists(), named), _by_name(events, rows))


def _by_name(events: Blocks[Interactions], values: Mapping[str, Blocks]) -> Blocks[dict]:
    names = list(values)
    return events.map(lambda _, *own: dict(zip(names, own, strict=True)), *values.values())


def _users_to_learn_from(data: Dataset, holdout: Holdout) -> tuple[Blocks[np.ndarray], list[int]]:
    """With their number, and that of their events. Guests get no lists, so they are left out."""
    item_hashes = data.item_hashes

    def of_block(events: Interactions, users: Ids) -> np.ndarray:
        has_id = np.arange(len(events)) < len(users)
        return holdout.users_to_learn_from(events, item_hashes) & has_id

    found = data.events.map(of_block, data.users)
    (sizes,) = found.sum(lambda own, e: [np.array([own.sum(), e.lengths[own].sum()])], data.events)
    return found, sizes.tolist()


def _windows(data: Dataset, spec: ModelSpec) -> Blocks:
    assert spec.skipgram
    context = spec.skipgram.window
    return data.events.map(lambda events: dealt(cut_windows(events, context)))


def _standing_ratings(inputs: Tables) -> np.ndarray:
    ratings = inputs["ratings"]
    return np.asarray(ratings["rating"].filter(pc.invert(ratings["superseded"])), np.float32)
