"""Finds an input's columns among the names that it really has."""

import re
from collections.abc import Sequence

from sparkrec.inputs.kinds import EVENTS, FORGET, Kind
from sparkrec.inputs.settings import InputSettings
from sparkrec.runtime.errors import InputError


def find_columns(
    kind: Kind, names: Sequence[str], settings: InputSettings, source: str
) -> dict[str, int]:
    """The position of each of the kind's columns that is present."""
    found = _chosen(kind, names, settings, source)
    for column in kind.columns:
        if column not in found:
            free = [place for place in _matches(kind, column, names) if place not in found.values()]
            if len(free) > 1 and column in kind.required:
                raise InputError(
                    f"{source} has several columns that could be {column}: "
                    f"{', '.join(names[place] for place in free)}.\n"
                    f"Choose one with --set {kind.name}.columns.{column}={free[0] + 1}"
                )
            found |= {column: free[0]} if free else {}
    for column in kind.required:
        if column not in found:
            spare = [name for place, name in enumerate(names) if place not in found.values()]
            raise InputError(
                f"{source} has no column for {column}. Its columns are: {', '.join(names)}.\n"
                f"Name it with --set {kind.name}.columns.{column}={(spare or ['NAME'])[0]}, "
                f"or if that row is data, --set {kind.name}.header=false"
            )
    return found


def unnamed_columns(
    kind: Kind, width: int, grades: list[bool], settings: InputSettings, source: str
) -> dict[str, int]:
    """With no header, columns come in the documented order, unless that could be wrong."""
    found = _chosen(kind, [""] * width, settings, source)
    if width < len(kind.required):
        raise InputError(
            f"{source} has {width} column(s), and so no column for {kind.required[width]}. "
            f"It needs {', '.join(kind.required)}.\n"
            f"If its separator was not recognised, give it with --set {kind.name}.separator=..."
        )
    if kind == FORGET and width > 1 and not found:  # a miss here would go unseen
        raise InputError(
            f"{source} has {width} values on a line and no header, so all of them could be ids.\n"
            "Give one id a line, or the position of their column: --set forget.columns.user_id=1"
        )
    last = kind.required[-1]
    in_order = width <= len(kind.columns)
    in_order &= ("timestamp", True) not in zip(kind.columns, grades, strict=False)
    if not in_order and kind == EVENTS and not found.keys() - set(kind.ids):
        raise InputError(
            f"{source} has no header, and what follows its ids is not plainly "
            f"{', '.join(kind.optional)}.\nGive positions, as in --set events.columns.weight=3"
        )
    # Ids come first in every export, so inputs made of ids alone can ignore the columns after them.
    if not in_order and last not in kind.ids and last not in found:
        raise InputError(
            f"{source} has {width} columns and no header, so any of them could be {last}.\n"
            f"Give its position with --set {kind.name}.columns.{last}={len(kind.required)}"
        )
    for place, column in enumerate(kind.columns if in_order else kind.required):
        if column not in found and place < width and place not in found.values():
            found[column] = place
    if missing := [column for column in kind.required if column not in found]:
        raise InputError(
            f"{source} has no header. Give the position of {missing[0]} too, "
            f"with --set {kind.name}.columns.{missing[0]}=N"
        )
    return found


def names_a_column(kind: Kind, cells: Sequence[str], settings: InputSettings) -> bool:
    """Whether these cells look like a header of this kind of input."""
    given = {
        _plain(name) for _, name in settings.columns if isinstance(name, str) and not name.isdigit()
    }
    known = any(_matches(kind, column, cells) for column in kind.columns)
    return known or any(_plain(cell) in given for cell in cells)


def _chosen(
    kind: Kind, names: Sequence[str], settings: InputSettings, source: str
) -> dict[str, int]:
    found = {}
    for column, given in settings.columns:
        if given is None or column not in kind.columns:
            continue
        text = str(given)
        places = [i for i, name in enumerate(names) if name == text]
        if not places and text.isdigit():
            places = [int(text) - 1] if 1 <= int(text) <= len(names) else []
        elif not places:
            places = [i for i, name in enumerate(names) if _plain(name) == _plain(text)]
        if not places:
            present = ", ".join(names) if any(names) else f"1 to {len(names)}, with no header"
            raise InputError(
                f"{kind.name}.columns.{column} is {text}, but {source} has no such column. "
                f"Its columns are: {present}."
            )
        if text.isdigit() and names[places[0]] in set(kind.columns) - {column}:
            raise InputError(
                f"{kind.name}.columns.{column} is {text}, but in {source} that column is headed "
                f"{names[places[0]]}.\nName it with --set {kind.name}.columns.{column}=NAME"
            )
        found[column] = places[0]
    return found


def _matches(kind: Kind, column: str, names: Sequence[str]) -> list[int]:
    """The places of the column's own name, or else of its likeliest common name."""
    for candidate in (_plain(column), *kind.common_names(column)):
        if places := [place for place, name in enumerate(names) if _plain(name) == candidate]:
            return places
    return []


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
