"""Works out a delimited text file's layout from its first lines.

General sniffers, such as DuckDB's and CleverCSV, are wrong more often on these files: they know no
column's name, no title above a header, and no `::`.
"""

import re
from collections import Counter
from dataclasses import dataclass

from sparkrec.inputs.columns import Rows, header_cells
from sparkrec.inputs.kinds import Kind
from sparkrec.inputs.records import RULE, SPACES, Grammar, outline
from sparkrec.inputs.settings import InputSettings

SEPARATORS = ("\t", "::", ";", "|", ",", SPACES)  # a comma may be decimal, so it comes late
SPELLINGS = {"\\t": "\t", "tab": "\t", "space": SPACES}
LONGEST_PREAMBLE, SAMPLE_ROWS = 20, 500


@dataclass(frozen=True)
class Dialect:
    grammar: Grammar
    width: int
    header: tuple[str, ...] | None
    preamble: tuple[str, ...]  # the text of any titles, and of the header
    sample: Rows

    @property
    def layout(self) -> tuple:
        """Files that agree on this can be read together."""
        return self.grammar, self.width, self.header

    def suits(self, lines: list[str]) -> bool:
        """Whether another file starts as this one does."""
        if self.preamble:
            return bool(self.header) and tuple(lines[: len(self.preamble)]) == self.preamble
        row = self.grammar.cells(lines[0])
        return len(row) == self.width and _is_like(row, self.sample)


def find_dialect(lines: list[str], kind: Kind, settings: InputSettings) -> Dialect | None:
    """None if there are no rows."""
    given = settings.separator
    grammars = [Grammar(each) for each in ([SPELLINGS.get(given, given)] if given else SEPARATORS)]
    tables = {grammar: _table(lines, grammar) for grammar in grammars}
    grammar = max(tables, key=lambda each: _fit(tables[each][1], each.separator, kind, settings))
    texts, rows = tables[grammar]
    if not rows:
        return None
    first, has_header = _first_row(rows, kind, settings)
    width, header, data = _usual_width(rows[first:])[0], None, first + has_header
    if has_header:
        header = tuple(rows[first])
        if rows[data:] and all(row[len(header) :] == [""] for row in rows[data:]):
            header += ("",)  # the rows end in a separator
        width = len(header)
    sample = [
        ["" if cell in settings.null_values else cell for cell in row]
        for row in rows[data:]
        if len(row) == width
    ]
    return Dialect(grammar, width, header, tuple(texts[:data]), sample)


def _table(lines: list[str], grammar: Grammar) -> tuple[list[str], Rows]:
    """The first records that are not blank, as text and as cells."""
    texts, rows = [], []
    for _, text, _ in grammar.records(lines):
        if "".join(row := grammar.cells(text)).strip(RULE):
            texts.append(text)
            rows.append(row)
        if len(rows) == SAMPLE_ROWS:
            break
    return texts, rows


def _usual_width(rows: Rows) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(row) for row in reversed(rows))
    width, count = widths.most_common(1)[0] if rows else (0, 0)
    return width, count / max(len(rows), 1)


def _fit(rows: Rows, separator: str, kind: Kind, settings: InputSettings) -> tuple:
    """Prefer a separator that reveals a header, then one that splits the rows evenly, and then,
    among signs that ids and titles may hold, the one that leaves most cells free of the others."""
    width, share = _usual_width(rows)
    named = width >= len(kind.ids) and _named_header(rows, kind, settings) is not None
    splits = width > 1 and share > 0.5
    if len(kind.required) == 1:  # a space may be part of an id, and so may the bar of auth0|123
        is_prefix = separator == "|" and 2 * len({row[0] for row in rows}) <= len(rows)
        splits &= separator != SPACES and not is_prefix
    if not splits:
        return named, 0, separator == ","
    clean = sum(_is_number(c) or not re.search("[;|,]", c) for row in rows[:50] for c in row)
    return (named, 2, clean) if separator in ";|," else (named, 1 if separator == SPACES else 3, 0)


def _first_row(rows: Rows, kind: Kind, settings: InputSettings) -> tuple[int, bool]:
    """Where the table starts, and whether it starts with a header."""
    if settings.header is not False and (named := _named_header(rows, kind, settings)) is not None:
        return named, True
    width = _usual_width(rows)[0]
    needed = min(len(kind.required), width)
    ids = {outline(row[0]) for row in rows[1:] if len(row) == width}

    def is_title(row: list[str]) -> bool:
        filled = sum(map(bool, row))
        return filled < min(needed, 2) or (
            (filled < needed or len(row) != width) and outline(row[0]) not in ids
        )

    first = next((n for n, row in enumerate(rows[:LONGEST_PREAMBLE]) if not is_title(row)), 0)
    if settings.header is None and _stands_out(*rows[first:], empty=settings.null_values):
        return first, True
    return first, bool(settings.header)


def _named_header(rows: Rows, kind: Kind, settings: InputSettings) -> int | None:
    """The first row that names the columns, if only titles stand above it."""
    width, under_a_full_row = _usual_width(rows)[0], False
    for place, row in enumerate(rows[:LONGEST_PREAMBLE]):
        named, certain = header_cells(kind, row, settings)
        below = [other for other in rows[place + 1 :] if len(other) == len(row) and other != row]
        # "news" or "title" may just as well be a value.
        likely = not any(other[cell] == row[cell] for other in below for cell in named)
        if (certain or (likely and len(named) > 1)) and (len(row) > 1) == (width > 1):
            return place
        if len(row) != width or sum(map(bool, row)) < min(len(kind.required), width):
            continue
        if width == 1 and " " in row[0] and not named:  # a title
            under_a_full_row = True
            continue
        if _is_like(row, below) or (width == 1 and not named):
            return None
        if named and likely and not under_a_full_row:
            return place
        under_a_full_row = True
    return None


def _is_like(row: list[str], others: Rows) -> bool:
    """Whether a row has a number, or a cell that differs from most below only in its digits."""

    def shape(cell: str) -> str:
        return re.sub(r"(?i)(?=[a-f]*\d)[\da-f]{4,}|\d+", "0", cell[:100])

    return any(map(_is_number, row)) or any(
        outline(cell)[0] and 2 * sum(shape(each) == shape(cell) for each in cells) > len(cells)
        for cell, *cells in zip(row, *others[:50], strict=True)
    )


def _stands_out(first: list[str], *body: list[str], empty: tuple[str, ...]) -> bool:
    """Whether `first` is a header of unknown names: it has no digits where the others have some."""
    below = [row for row in body if len(row) == len(first)]
    return not _is_like(first, below) and any(
        not outline(name)[0] and sum(outline(cell)[0] for cell in cells) > 0.9 * len(cells)
        for name, *cells in zip(first, *below, strict=True)
        if name and name not in empty and cells
    )


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+([.,]\d*)?", cell))
