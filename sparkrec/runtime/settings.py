"""Typed settings, from defaults, a TOML file and `key=value` overrides, the later winning."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sparkrec.runtime.errors import InputError, did_you_mean

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A group of settings. Each lives beside the code that it configures."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    ALIASES: ClassVar[Mapping[str, str]] = {}  # other names for its keys

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy with `changes`, whose keys may be dotted: `{"lists.size": 20}`."""
        current = self.model_dump()
        merged = dict(_flatten(current))
        for given, value in _flatten(changes):
            key = self.ALIASES.get(given, given)
            if key not in merged:
                raise InputError(f"There is no setting {key}. {did_you_mean(key, merged)}")
            merged[key] = value
        try:
            return self.model_validate(_nest(merged))
        except ValidationError as error:
            first = error.errors()[0]
            key, problem = ".".join(map(str, first["loc"])), first["msg"]
            problem = problem.removeprefix("Value error, ")
            raise InputError(f"Setting {key} cannot be {first['input']!r}. {problem}.") from None


def read_changes(config: str | None, assignments: Iterable[str]) -> dict[str, Any]:
    """The settings given by `--config` and `--set`, under dotted keys."""
    changes: dict[str, Any] = {}
    if config:
        try:
            changes |= _flatten(tomllib.loads(Path(config).read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read --config {config}: {error}") from None
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes key=value, as in lists.size=20, not {assignment}")
        changes |= _flatten({key.strip(): _parse(text)})
    return changes


def _parse(text: str) -> Any:
    """Lists and tables are written as in TOML; the setting's own type converts anything else."""
    if text.startswith(("[", "{")):
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"--set cannot read {text} as TOML: {error}") from None
    return text or None


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".")
        reduce(lambda branch, section: branch.setdefault(section, {}), sections, tree)[name] = value
    return tree
