"""The clickstream as arrays, one set for each block of users."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Blocks
from sparkrec.dlrasn.design import CLICKS_PER_USER, Clock
from sparkrec.dlrasn.histories import Histories
from sparkrec.graph.user_blocks import number_items
from sparkrec.kernels.ids import Ids


@dataclass(frozen=True)
class Sessions:
    """The clicks that teach the model, one value each, by user, then session, then time."""

    user: np.ndarray
    item: np.ndarray
    number: np.ndarray  # of the session
    first: np.ndarray  # whether its user had not read the item before
    hidden: np.ndarray  # from the model that the ranker practises with


@dataclass(frozen=True)
class ClickBlock:
    users: Ids
    seen: csr_array  # bool[users, items]: every click, whatever its date
    histories: Histories
    sessions: Sessions


@dataclass(frozen=True)
class Stream:
    items: Ids
    blocks: Blocks[ClickBlock]


def build_stream(
    tables: Blocks[dict[str, pa.Table]], new_items: list[pa.Array], clock: Clock
) -> Stream:
    """`clicks` has user_id, item_id, seconds, age (1 for a user's newest), opens (a session),
    hidden and, where sessions are named, session (a hash)."""
    items = number_items(tables, "clicks", new_items)

    def assemble(inputs: dict[str, pa.Table]) -> ClickBlock:
        rows = inputs["clicks"]
        users = Ids.of([rows["user_id"]])
        user = users.number(rows["user_id"])
        order = np.argsort((user.astype(np.int64) << 32) - np.asarray(rows["age"]))

        def column(name: str, keep: np.ndarray | slice = slice(None)) -> np.ndarray:
            return np.asarray(rows[name])[order[keep]]

        user, item, seconds = user[order], items.number(rows["item_id"])[order], column("seconds")
        seen = csr_array((np.ones(len(user), bool), (user, item)), (len(users), len(items)))
        dated = (seconds >= clock.oldest) & (seconds < clock.last + 1)
        first = _first_reads(user, item, dated, len(items))
        recent = dated & (column("age") <= CLICKS_PER_USER)

        taught = np.flatnonzero(recent)
        if "session" in rows.column_names:  # named sessions may interleave
            taught = taught[np.lexsort((column("session", taught), user[taught]))]
        opens = column("opens", taught) | (np.diff(user[taught], prepend=-1) != 0)
        if "session" in rows.column_names:
            opens[1:] |= np.diff(column("session", taught)) != 0
        numbers, hidden = np.cumsum(opens, dtype=np.int32), column("hidden", taught)

        kept = recent | first
        starts = np.searchsorted(user[kept], np.arange(len(users) + 1, dtype=np.int32))
        ago = (clock.end - seconds[kept]).clip(0).astype(np.float32)
        return ClickBlock(
            users,
            seen,
            Histories(starts[:-1], starts[1:], item[kept], ago, first[kept], len(items)),
            Sessions(user[taught], item[taught], numbers, first[taught], hidden),
        )

    return Stream(items, tables.map(assemble))


def _first_reads(user: np.ndarray, item: np.ndarray, dated: np.ndarray, items: int) -> np.ndarray:
    """Transposing is a counting sort by item, which keeps the clicks' own order."""
    places = np.flatnonzero(dated)
    entries = places, item[places], np.arange(len(places) + 1)
    order = csr_array(entries, shape=(len(places), items)).tocsc().data
    first = np.zeros(len(user), bool)
    first[order] = (np.diff(user[order], prepend=-1) != 0) | (np.diff(item[order], prepend=-1) != 0)
    return first
