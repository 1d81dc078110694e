"""The program that runs on blocks of users, and the parts that it stores.

| part                        | holds                                              |
| --------------------------- | -------------------------------------------------- |
| users, items                | the ids                                            |
| list_users, list_items      | the candidate sources, but for Skip-gram           |
| readers                     | how many users read each item                      |
| passages, practice_passages | what Skip-gram learns from; all, and before a cut  |
| practice                    | all else that the ranker's lessons are made of     |
| titles                      | for `dlrasn.title_weight`                          |
| vectors                     | a saved model's vectors, numbered as the items are |
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa

from sparkrec.blocks.interface import Blocks
from sparkrec.dlrasn.design import Catalogue, Clock, Design
from sparkrec.dlrasn.examples import passages
from sparkrec.dlrasn.panel import Moment, draw_panel
from sparkrec.dlrasn.practice import Practice
from sparkrec.dlrasn.sides import Articles, item_side, role, user_facts
from sparkrec.dlrasn.sources.transitions import build_transitions
from sparkrec.dlrasn.stream import ClickBlock, build_stream
from sparkrec.dlrasn.titles import title_vectors
from sparkrec.kernels.ids import Ids
from sparkrec.lists.candidates import UserSide
from sparkrec.runtime.parts import SUMMARY
from sparkrec.runtime.threads import in_threads
from sparkrec.training.shards import dealt


def prepare(
    tables: Blocks[dict[str, pa.Table]],
    catalogue: Catalogue,
    design: Design,
    clock: Clock,
    window: int,
    with_titles: bool,
) -> Iterator[tuple[str, Any]]:
    described = catalogue.described
    stream = build_stream(tables, [] if described is None else described["item_id"].chunks, clock)
    items, blocks, training = stream.items, stream.blocks, catalogue.vectors is None
    degrees, found = np.zeros((2, len(items))), catalogue.degrees
    degrees[np.asarray(found["hidden"], int), items.number(found["item_id"])] = found["degree"]

    def examples() -> dict[str, Any]:
        return {
            name: blocks.map(lambda block, p=practice: dealt(passages(block, window, p)))
            for name, practice in (("passages", False), ("practice_passages", True))
            if training
        }

    branches: list[Callable[[], Any]] = [
        lambda: build_transitions(stream, degrees, role("read_next", design)),
        lambda: draw_panel(stream, design),
        examples,
    ]
    (earlier, transitions), panel, for_skipgram = in_threads(call, branches)
    readers, earlier_readers, counts = blocks.sum(_count)
    articles = _articles(described, items, clock) if design.articles or with_titles else None
    side = item_side(Moment.now(panel, design), readers, transitions, articles)
    item_facts, source_count = side.facts, len(side.sources) + 1

    def user_side(block: ClickBlock) -> UserSide:
        rows = np.arange(len(block.users))
        facts = user_facts(block.histories, rows, item_facts, design, clock.end, 0)
        return UserSide([block.histories] * source_count, facts, block.seen)

    yield from for_skipgram.items()
    if catalogue.vectors is None:
        bare = replace(panel)  # without what it has cached
        yield "practice", Practice(design, clock.end, bare, earlier_readers, earlier, articles)
    else:
        yield "vectors", _numbered(catalogue.vectors, items)
    if with_titles and articles:
        yield "titles", articles.titles
    yield from {"items": items, "readers": readers, "list_items": side}.items()
    yield "users", blocks.map(lambda block: block.users)
    yield "list_users", blocks.map(user_side)
    users, sessions = counts.tolist()
    yield SUMMARY, {"users": users, "items": items.unknown, "sessions": sessions}


def _count(block: ClickBlock) -> list[np.ndarray]:
    """Each item's readers, the same without the hidden clicks, and the users and sessions."""
    clicks, size = block.sessions, block.seen.shape[1]
    reads = (clicks.item[clicks.first], clicks.item[clicks.first & ~clicks.hidden])
    readers = [np.bincount(each, None, size).astype(np.float32) for each in reads]
    return [*readers, np.array([block.users.unknown, clicks.number.max(initial=0)])]


def _articles(described: pa.Table, items: Ids, clock: Clock) -> Articles:
    places = np.full(len(items), -1)
    places[items.number(described["item_id"])] = np.arange(len(described))
    rows = described.take(pa.array(places, mask=places < 0))
    published = clock.as_of - np.asarray(rows["published"], np.float64)
    return Articles(published.astype(np.float32), title_vectors(rows["title"].combine_chunks()))


def _numbered(saved: pa.Table, items: Ids) -> np.ndarray:
    flat = np.frombuffer(b"".join(saved["vector"].to_pylist()), "<f4")
    vectors = np.zeros((len(items), 2, flat.size // len(saved) // 2), np.float32)
    vectors[items.number(saved["item_id"])] = flat.reshape(len(saved), 2, -1)
    vectors[items.unknown] = 0
    return vectors
