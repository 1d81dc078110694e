"""Settings of the graph's blocks."""

from pydantic import PositiveInt

from sparkrec.runtime.settings import Section


class GraphSettings(Section):
    blocks: PositiveInt | None = None  # unset, it follows the size of the data
    max_items: PositiveInt = 1_000_000  # the catalogue is copied to the driver and to every task
