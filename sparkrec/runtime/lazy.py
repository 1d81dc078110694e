"""Lets the driver name what tasks will run, without importing it, and so torch.

if TYPE_CHECKING:
    from sparkrec.pipeline import fit
else:
    fit = LazyModule("sparkrec.pipeline.fit")
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class LazyModule:
    path: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as pickling asks for
            raise AttributeError(name)
        return getattr(import_module(self.path), name)
