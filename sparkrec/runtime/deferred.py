"""Names a function for tasks to run, without importing it, and so torch, on the driver."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any


def deferred(module: str, name: str, /, **keywords: Any) -> Callable[..., Any]:
    return partial(_call, module, name, **keywords)


def _call(module: str, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(import_module(module), name)(*arguments, **keywords)
