"""All that sources and networks are fitted on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparkrec.blocks.interface import Blocks, Tables
from sparkrec.data.encoding import Encoding
from sparkrec.data.interactions import Interactions
from sparkrec.data.trust import TrustBlock, TrustGraph, trustees_by_block
from sparkrec.inputs.kinds import LOGS
from sparkrec.kernels.ids import Ids


@dataclass(frozen=True)
class Dataset:
    items: Ids
    item_hashes: np.ndarray
    users: Blocks[Ids]  # guests have no id, and are not among them
    events: Blocks[Interactions]
    trust: TrustGraph
    user_count: int
    end: float  # of the log, in Unix seconds
    counts: np.ndarray  # float32[items]: the users and guests who have shown interest in each

    def without(self, hidden: Callable[[Interactions], np.ndarray]) -> "Dataset":
        """Nothing that is fitted on the result can know of the hidden events."""
        events = self.events.map(lambda own: own.only(~hidden(own)))
        return replace(self, events=events, counts=_count_users(events))


def build_dataset(tables: Blocks[Tables], new_items: list[pa.Array], encoding: Encoding) -> Dataset:
    """`tables` has the logs that `Encoding` takes, and perhaps `trust`, with user_id, trustee_id,
    trustee_block, weight and strength. `new_items` join the catalogue even with no events."""
    count, items = tables.count, _number_items(tables, new_items)

    def number_users(inputs: Tables, asked: list[pa.Array]) -> Ids:
        named = (rows["user_id"].drop_null() for rows in (*_logs(inputs).values(), _trust(inputs)))
        return Ids.of([*named, *asked])

    def link(inputs: Tables, users: Ids, events: Interactions, *ids: list) -> TrustBlock:
        return TrustBlock.of(_trust(inputs), users, len(events), ids[0], ids[1], encoding.seed)

    wanted = tables.map(lambda inputs: trustees_by_block(_trust(inputs), count))
    asked = wanted.exchange(list, list)
    users = tables.map(number_users, asked)
    events = tables.map(lambda inputs, ids: encoding.encode(_logs(inputs), ids, items), users)
    trust = tables.map(link, users, events, wanted, asked)
    (sizes,) = users.sum(lambda ids, own: [np.array([ids.unknown, own.strengths.nnz])], trust)
    graph, hashes = TrustGraph(trust, int(sizes[1])), items.hashes(encoding.seed)
    counts = _count_users(events)
    return Dataset(items, hashes, users, events, graph, int(sizes[0]), encoding.clock.end, counts)


def _logs(inputs: Tables) -> Tables:
    return {name: inputs[name] for name in LOGS if name in inputs}


def _trust(inputs: Tables) -> pa.Table:
    nobody, nothing = next(iter(_logs(inputs).values()))["user_id"][:0], np.empty(0)
    numbers = dict.fromkeys(("trustee_block", "weight", "strength"), nothing)
    return inputs.get("trust", pa.table({"user_id": nobody, "trustee_id": nobody} | numbers))


def _number_items(tables: Blocks[Tables], new_items: list[pa.Array]) -> Ids:
    """Each block first makes one share of the catalogue distinct, to spare the driver."""
    count = tables.count

    def share_items(inputs: Tables) -> list[pa.Array]:
        ids = pc.unique(pa.concat_arrays([pc.unique(t["item_id"]) for t in _logs(inputs).values()]))
        owners = Ids(ids).hashes(0)[:-1] % count if count > 1 else np.zeros(len(ids))
        return [ids.filter(owners == block) for block in range(count)]

    found = tables.exchange(share_items, lambda ids: pc.unique(pa.concat_arrays(ids)))
    return Ids.of([*found.collect(), *new_items])


def _count_users(events: Blocks[Interactions]) -> np.ndarray:
    def count(own: Interactions) -> list[np.ndarray]:
        return [np.bincount(own.live.item[own.live.previous < 0], minlength=own.item_count)]

    return events.sum(count)[0].astype(np.float32)
