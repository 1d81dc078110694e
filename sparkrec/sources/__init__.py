"""The candidate sources. A `Source` in any file here runs wherever its needs are met."""

from collections.abc import Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from sparkrec.data.snapshot import Snapshot
from sparkrec.ranking.candidates import Sources
from sparkrec.ranking.source import Source
from sparkrec.ranking.spec import ModelSpec


def find_sources() -> dict[str, type[Source]]:
    """By name, in the order of their files' names."""
    modules = [import_module(f"{__name__}.{file.name}") for file in iter_modules(__path__)]
    return {
        found.NAME: found
        for module in modules
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, Source) and "NAME" in vars(found)
        if found.__module__ == module.__name__
    }


def open_sources(
    spec: ModelSpec, tables: Mapping[str, Mapping[str, Any]], now: Snapshot
) -> Sources:
    """Those that a model was trained with, ready to score."""
    found = find_sources()

    def opened(name: str) -> Source:
        owners = *found[name].BORROWS, name
        return found[name](spec, {n: t for each in owners for n, t in tables[each].items()}, now)

    return [(opened(name), config) for name, config in spec.sources.items()]
