"""What a task needs to turn one block's stored parts into lists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch

from sparkrec.kernels.ids import Ids
from sparkrec.lists import tables
from sparkrec.lists.candidates import ItemSide, UserSide
from sparkrec.lists.orders import Blend, Learned, Order, first_source
from sparkrec.lists.ranker import Ranker
from sparkrec.lists.shelf import Shelf
from sparkrec.lists.sources import Source
from sparkrec.lists.top_n import Lister
from sparkrec.training.devices import task_device
from sparkrec.training.networks import Weights

if TYPE_CHECKING:
    from sparkrec.lists.rules import Verdicts

Parts = dict[str, Any]
Tables = dict[str, pa.Table]
Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class Server:
    """Each model adds a method for each of its tables, which takes `parts` and `inputs`."""

    design: Any
    settings: Any
    networks: dict[str, Weights]
    verdicts: "Verdicts | None"

    @property
    def device(self) -> torch.device:
        return task_device(self.settings.training.device)

    def shelf(self, parts: Parts, popularity: np.ndarray, usual_pool: int) -> Shelf:
        lists = self.settings.lists
        pool = lists.pool_size or usual_pool
        return tables.stock_shelf(parts["items"], popularity, self.verdicts, pool, lists.cap.items)

    def by_ranker(self, items: ItemSide, users: UserSide, shelf: Shelf) -> Lister:
        order: Order = (blend := Blend([source.role for source in items.sources]))
        if weights := self.networks["ranker"]:
            order = Learned(Ranker.restore(weights, self.device), blend)
        return Lister(items, users, shelf, order, self.settings.lists.size, self.device)

    def by_model(self, source: Source, parts: Parts, shelf: Shelf) -> Lister:
        """In the order of the one `source`, whose users' side is that of the first stored one."""
        items, users = replace(parts["list_items"], sources=[source]), parts["list_users"]
        users = replace(users, sources=users.sources[:1])
        return Lister(items, users, shelf, first_source, self.settings.lists.size, self.device)

    def lists(
        self,
        lister: Lister,
        parts: Parts,
        inputs: Tables,
        more_columns: Callable[..., dict[str, np.ndarray]] = lambda rows, items: {},
    ) -> Batches:
        asked = Ids.of([inputs["users"]["user_id"]]) if "users" in inputs else parts["users"]
        return tables.recommendation_rows(
            lister, parts["users"], parts["items"], asked, inputs.get("exclude"), more_columns
        )
