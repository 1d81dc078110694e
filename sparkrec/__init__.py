"""A distributed batch recommender: `LightNGSR().fit(ratings, trust)` or `DLRASN().fit(clicks)`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparkrec.dlrasn.estimator import DLRASN
    from sparkrec.dlrasn.model import DLRASNModel
    from sparkrec.light_ngsr.estimator import LightNGSR
    from sparkrec.light_ngsr.model import LightNGSRModel
    from sparkrec.runtime.errors import ClusterError, InputError

__version__ = "0.1.0"
__all__ = ["DLRASN", "ClusterError", "DLRASNModel", "InputError", "LightNGSR", "LightNGSRModel"]

_HOMES = {
    "ClusterError": "runtime.errors",
    "DLRASN": "dlrasn.estimator",
    "DLRASNModel": "dlrasn.model",
    "InputError": "runtime.errors",
    "LightNGSR": "light_ngsr.estimator",
    "LightNGSRModel": "light_ngsr.model",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `--help` and the kernels need no Spark."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sparkrec' has no attribute {name!r}")
    return getattr(import_module(f"sparkrec.{_HOMES[name]}"), name)
