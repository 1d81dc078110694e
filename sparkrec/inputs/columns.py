"""Finds an input's columns among the names that it really has."""

import re
import shlex
from collections.abc import Callable, Sequence

from sparkrec.inputs.kinds import CLICKS, EVENTS, FORGET, RATINGS, Kind
from sparkrec.inputs.settings import InputSettings
from sparkrec.runtime.errors import InputError

Rows = list[list[str]]
UNNAMED = "column_"  # and its position, where a file has no header
_TIME = r"\d{8,}([.,]\d*)?|.*\d([-/.]\d+[-/.]|:\d|[ -][A-Za-z]{3,}[ -]|, )\d.*"
_FRACTION = r"[-+]?\d{1,4}[.,]\d*[1-9]\d*"
_NO_ID = rf"(?is)true|false|{_FRACTION}|.*\d[-/.]\d\d?[-/.]\d\d(\d\d)?\b.*|.*\d:\d\d.*|.{{100,}}"
_COULD_BE = {"rating": r"(?i)[-+]?(\d{1,2}|100)([.,]\d*)?|true|false", "timestamp": _TIME}
_AS_EVENTS = "If these are views, plays or purchases, give the file to jobs/train.py as --events."


def find_columns(
    kind: Kind,
    names: Sequence[str],
    sample: Callable[[], Rows],
    settings: InputSettings,
    source: str,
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
    spare = [place for place, name in enumerate(names) if name and place not in found.values()]
    for column in kind.required:
        # Ratings that have nothing but ids and times are all likes.
        if column not in found and (column != "rating" or spare):
            fitting = [names[place] for place in _fitting(column, spare, sample())]
            raise InputError(
                f"{source} has no column for {column}. Its columns are: {', '.join(names)}.\n"
                + _advice(kind, column, fitting)
            )
    return found


def unnamed_columns(
    kind: Kind, width: int, sample: Rows, settings: InputSettings, source: str
) -> dict[str, int]:
    """With no header, columns come in the documented order, unless that could be wrong."""
    found = _chosen(kind, [""] * width, settings, source)
    required = kind.required[:width] if kind == RATINGS and width == 2 else kind.required
    if width < len(required):
        raise InputError(
            f"{source} has {width} column(s), and so no column for {required[width]}. "
            f"It needs {', '.join(required)}.\n"
            f"If its separator was not recognised, give it with --set {kind.name}.separator=..."
        )
    if kind == FORGET and width > 1 and not found:  # a miss here would go unseen
        raise InputError(
            f"{source} has {width} values on a line and no header, so all of them could be ids.\n"
            "Give one id a line, or the position of their column: --set forget.columns.user_id=1"
        )
    last, no_time = required[-1], rf"-?\d{{1,{7 if kind == EVENTS else 2}}}([.,]\d*)?|\D+"
    moved = [
        name for name in found.keys() - set(kind.ids) if found[name] != kind.columns.index(name)
    ]
    in_order = width <= len(kind.columns) and not (moved and kind == EVENTS)
    if "timestamp" in kind.columns[:width]:  # where a count, a rating or a type may stand instead
        times = filter(None, (row[kind.columns.index("timestamp")] for row in sample))
        in_order &= {bool(re.fullmatch(no_time, cell)) for cell in times} != {True}
    if not in_order and kind == EVENTS and not found.keys() - set(kind.ids):
        raise InputError(
            f"{source} has no header, and what follows its ids is not plainly "
            f"{', '.join(kind.optional)}.\nGive positions, as in --set events.columns.weight=3"
        )
    # Ids come first in every export, so inputs made of ids alone can ignore the columns after them.
    if not in_order and last not in kind.ids and last not in found:
        fitting = _fitting(last, range(len(kind.ids), width), sample)
        raise InputError(
            f"{source} has {width} columns and no header, so which is {last} is not plain.\n"
            + _advice(kind, last, [str(place + 1) for place in fitting])
        )
    for place, column in enumerate(kind.columns if in_order else required):
        if column not in found and place < width and place not in found.values():
            found[column] = place
    if missing := [column for column in required if column not in found]:
        raise InputError(
            f"{source} has no header. Give the position of {missing[0]} too, "
            f"with --set {kind.name}.columns.{missing[0]}=N"
        )
    return found


def header_cells(
    kind: Kind, cells: Sequence[str], settings: InputSettings
) -> tuple[list[int], bool]:
    """The cells that could name one of the kind's columns, and whether one surely does."""
    given = [name for _, name in settings.columns if isinstance(name, str) and not name.isdigit()]
    exact = set(map(plain_name, [*kind.ids, *given]))
    certain = [place for place, cell in enumerate(cells) if plain_name(cell) in exact]
    likely = [place for column in kind.columns for place in _matches(kind, column, cells)]
    return sorted({*certain, *likely}), bool(certain)


def names_for(kind: Kind, column: str, names: Sequence[str]) -> list[str]:
    """All the `names` that the column commonly goes by."""
    common = {plain_name(column), *kind.common_names(column)}
    return [name for name in names if plain_name(name) in common]


def plain_name(name: str) -> str:
    """RecBole's headers have types, as in user_id:token."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.lower())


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
            places = [i for i, name in enumerate(names) if plain_name(name) == plain_name(text)]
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
    plain = list(map(plain_name, names))
    for candidate in (plain_name(column), *kind.common_names(column)):
        if places := [place for place, name in enumerate(plain) if name == candidate]:
            return places
    return []


def _fitting(column: str, places: Sequence[int], sample: Rows) -> list[int]:
    """The places whose values could be `column`'s; last, those that have only one."""

    def could_be(cell: str) -> bool:
        if column in _COULD_BE:
            return bool(re.fullmatch(_COULD_BE[column], cell))
        return not re.fullmatch(_NO_ID, cell)

    values = {place: [row[place] for row in sample if row[place]] for place in places}
    fit = [p for p, cells in values.items() if sum(map(could_be, cells)) > 0.95 * len(cells)]
    return sorted(fit, key=lambda place: len(set(values[place])) == 1)


def _advice(kind: Kind, column: str, fitting: list[str]) -> str:
    setting = f"--set {kind.name}.columns.{column}"
    if not fitting:
        otherwise = _AS_EVENTS if kind in (RATINGS, CLICKS) and column not in kind.ids else ""
        return f"No other column has values that could be {column}. {otherwise or 'Add one.'}"
    word = column.removesuffix("_id")
    fitting = sorted(fitting, key=lambda name: word not in name.lower().rpartition(".")[2])
    choice = f"{setting}={shlex.quote(fitting[0])}"
    return f"By its values, it could be {' or '.join(fitting)}. Say which, as in {choice}"
