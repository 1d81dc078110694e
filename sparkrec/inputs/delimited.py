"""Turns the start of a delimited text file into the options that Spark reads it with."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

from sparkrec.inputs.columns import names_a_column
from sparkrec.inputs.kinds import EVENTS, Kind
from sparkrec.inputs.settings import InputSettings
from sparkrec.runtime.errors import InputError

SAMPLE_BYTES = 1 << 16
SPACES = " "  # any run of spaces and tabs
SEPARATORS = ("\t", "::", ";", "|", ",", SPACES)  # a comma may be decimal, so it comes late
SPELLINGS = {"\\t": "\t", "tab": "\t", "space": SPACES}
LONGEST_PREAMBLE = 20


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    header: list[str] | None
    titles: list[list[str]]  # the rows above the header or the data
    multiline: bool  # quoted fields may hold line breaks
    grades: list[bool]  # whether each column holds only small numbers, and so is no time


def decode(start: bytes, kind: Kind, settings: InputSettings, source: str) -> str:
    try:
        text = codecs.getincrementaldecoder(settings.encoding)().decode(start)
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{source} is not {settings.encoding} text, Parquet or JSON Lines.\n"
            f"If it is text, save it as UTF-8, or --set {kind.name}.encoding=iso-8859-1 or utf-16"
        )
    return text.removeprefix("\ufeff")


def find_dialect(text: str, kind: Kind, settings: InputSettings) -> Dialect | None:
    """None if there are no rows. `text` must end where a line does."""
    given = settings.separator
    options = [SPELLINGS.get(given, given)] if given else SEPARATORS
    tables = {separator: _rows(text, separator) for separator in options}
    if not any(rows for rows, _ in tables.values()):
        return None
    separator = max(tables, key=lambda option: _fit(tables[option][0], option, kind, settings))
    rows, quotes_in_order = tables[separator]
    first, has_header = _first_row(rows, kind, settings)
    width = len(rows[first]) if has_header else _usual_width(rows)[0]
    broken = kind.keeps_other_columns or any("\n" in cell for row in rows for cell in row)
    multiline = quotes_in_order and broken
    columns = zip(*(row for row in rows[first:] if len(row) == width), strict=True)
    small = rf"-?\d{{1,{7 if kind == EVENTS else 2}}}([.,]\d*)?"  # a play count, or a rating
    grades = [all(re.fullmatch(small, cell) for cell in each) for each in columns]
    header = rows[first] if has_header else None
    return Dialect(separator, width, header, rows[:first], multiline, grades)


def _rows(text: str, separator: str) -> tuple[list[list[str]], bool]:
    """The rows, and whether their quotes are in order. If not, each line is a row of its own."""
    if separator == SPACES:
        text = re.sub(r"(?m)^ | (?=\r?$)", "", re.sub(r"[ \t]+", SPACES, text))
    lines = list(io.StringIO(text.replace(separator, "\x1f"), newline=""))
    split = partial(csv.reader, delimiter="\x1f", skipinitialspace=True)
    reader, rows, ended = split(lines, strict=True), [], 0
    try:
        for row in reader:
            rows.append(row)
            ended = reader.line_num
        in_order = True
    except csv.Error:
        # The sample itself may have been cut inside a field.
        unread = sum(map(len, lines[ended:]))
        in_order = reader.line_num == len(lines) and unread < SAMPLE_BYTES // 8 < len(text)
    if not in_order:
        rows = [next(split([line.rstrip("\r\n")])) for line in lines]
    stripped = ([cell.replace("\x1f", separator).strip(" \t") for cell in row] for row in rows)
    return [row for row in stripped if any(row)], in_order


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(row) for row in reversed(rows))
    width, count = widths.most_common(1)[0] if rows else (0, 0)
    return width, count / max(len(rows), 1)


def _fit(rows: list[list[str]], separator: str, kind: Kind, settings: InputSettings) -> tuple:
    """Prefer a separator that reveals a header, then one that splits the rows evenly."""
    width, share = _usual_width(rows)
    named = any(
        names_a_column(kind, row, settings) and len(row) == width for row in rows[:LONGEST_PREAMBLE]
    )
    # In a lone column of ids, a space is part of an id.
    splits = width > 1 and share > 0.5 and (separator != SPACES or len(kind.required) > 1)
    return named and width >= len(kind.required), splits, separator == "," and not splits


def _first_row(rows: list[list[str]], kind: Kind, settings: InputSettings) -> tuple[int, bool]:
    """Where the table starts, and whether it starts with a header."""
    top, width = rows[:LONGEST_PREAMBLE], _usual_width(rows)[0]
    needed = min(len(kind.required), width)
    full = [place for place, row in enumerate(top) if sum(map(bool, row)) >= needed]
    full = [place for place in full if len(top[place]) == width] or full or [0]
    if settings.header is False:
        return full[0], False
    for place in full:
        if any(map(_is_number, top[place])):
            break
        # Further down a lone column, "user" is more likely an id than a header.
        plausible = width > 1 or place == 0 or top[place][0].lower() == kind.required[0]
        if plausible and names_a_column(kind, top[place], settings):
            return place, True
    return full[0], settings.header or _stands_out(*rows[full[0] :])


def _stands_out(first: list[str], *body: list[str]) -> bool:
    """Whether `first` is a header of unknown names: it has no digits where the others have some."""
    columns = zip(first, *(row for row in body if len(row) == len(first)), strict=True)
    return not any(map(_is_number, first)) and any(
        not _has_digit(name) and sum(map(_has_digit, cells)) > 0.9 * len(cells)
        for name, *cells in columns
        if name and cells
    )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+([.,]\d*)?", cell))
