"""The users of one block who were asked for, and what is kept from each."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparkrec.blocks.interface import Tables
from sparkrec.kernels.ids import Ids, lexical_order
from sparkrec.kernels.sparse import row_batches
from sparkrec.pipeline import parts
from sparkrec.pipeline.settings import Context
from sparkrec.ranking.rotation import Listing, demotions
from sparkrec.ranking.rulebook import SEGMENT, Rulebook
from sparkrec.ranking.slant import Slant
from sparkrec.ranking.top_n import BATCH_USERS
from sparkrec.ranking.users import Users
from sparkrec.runtime.parts import Parts


@dataclass(frozen=True)
class Recipients:
    context: Context
    rules: Rulebook
    everyone: Users
    ids: Ids  # of whom the data may never have heard
    numbers: np.ndarray  # among `everyone`
    segments: np.ndarray  # of the rules that see the user
    excluded: csr_array
    listings: list[Listing]

    @staticmethod
    def of(context: Context, given: Parts, inputs: Tables, rules: Rulebook) -> "Recipients":
        """`inputs` may have `users`, `exclude` and what was `listed` lately."""
        known, items = given.of(parts.USER_IDS), given.of(parts.ITEM_IDS)
        ids = Ids.of([inputs["users"]["user_id"]]) if "users" in inputs else known
        segments = np.zeros(ids.unknown, int)
        if "users" in inputs and SEGMENT in (users := inputs["users"]).column_names:
            segments[ids.number(users["user_id"])] = rules.segments_of(users[SEGMENT])

        def as_matrix(pairs: pa.Table | None) -> csr_array:
            if pairs is None:
                return csr_array((len(ids), len(items)), dtype=bool)
            places = ids.number(pairs["user_id"]), items.number(pairs["item_id"])
            return csr_array((np.ones(len(pairs), bool), places), shape=(len(ids), len(items)))

        listed, listings = inputs.get("listed", pa.table({"age": []})), []
        for age in sorted(pc.unique(listed["age"]).to_pylist()):
            rows = listed.filter(pc.field("age") == age)
            listings.append(Listing(as_matrix(rows), age, rows["ago"][0].as_py()))
        numbers, excluded = known.number(ids.values), as_matrix(inputs.get("exclude"))
        return Recipients(
            context, rules, given.of(parts.USERS), ids, numbers, segments, excluded, listings
        )

    def at(self, rows: np.ndarray) -> tuple[np.ndarray, Users, csr_array, Slant]:
        """As `TopN.lists` takes them: numbers, users, what is blocked, and their slant."""
        users, demoted = self.everyone.take(self.numbers[rows]), None
        blocked = users.events.barred(self.context.spec.repeats) + self.excluded[rows]
        if self.listings:
            strength = self.context.settings.lists.rotation
            demoted = demotions(self.listings, rows, users.events, strength)
        slant = Slant(self.rules, self.segments[rows], demoted)
        return self.numbers[rows], users, blocked, slant

    @property
    def filters(self) -> np.ndarray:
        return self.rules.filter_of[self.segments]


def batches_alike(*keys: np.ndarray) -> Iterator[np.ndarray]:
    """Positions, in batches that agree in all the `keys`."""
    order = lexical_order(*keys, np.arange(len(keys[0])))
    changes = np.any([np.diff(key[order]) for key in keys], axis=0)
    for alike in np.split(order, np.flatnonzero(changes) + 1) if len(order) else ():
        yield from (alike[part] for part in row_batches(len(alike), BATCH_USERS))
