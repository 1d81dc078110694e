"""The grammar of delimited text: where a record ends, and where its cells do.

The patterns mean the same to Python and to Java, so that Spark splits as the driver has seen it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, tee

import pyarrow.compute as pc

SPACES = " "  # as a separator: any run of spaces and tabs
RULE = "-+\x1a"  # a row of nothing else is a line that an SQL client drew, or DOS's end of file
MOST_LINES = 10_000  # in one record
_OPEN_QUOTE = r'"[^"]*+(?:""[^"]*+)*+'
QUOTED = rf'\A{_OPEN_QUOTE}"\Z'


# The line that it starts on, from 1; its text, with the quotes inside its quoted cells doubled; and
# whether it has a stray quote. A class would take longer to make than the record does to read.
Record = tuple[int, str, bool]


@dataclass(frozen=True)
class Grammar:
    """Its patterns take a record with one more separator at the end."""

    separator: str

    @cached_property
    def mark(self) -> str:
        return r"[ \t]++" if self.separator == SPACES else re.escape(self.separator)

    @cached_property
    def _end(self) -> str:
        """The last cell may end in the `:` of a `::`."""
        return self.mark + rf"(?!.{{1,{len(self.separator) - 1}}}\Z)" * (len(self.separator) > 1)

    @cached_property
    def padding(self) -> str:
        return {SPACES: "", "\t": " *+"}.get(self.separator, "[ \t]*+")

    @cached_property
    def cell(self) -> re.Pattern[str]:
        """A quote that does not enclose a cell is a letter like any other."""
        pad = self.padding
        return re.compile(rf'(?s){pad}({_OPEN_QUOTE}"|.*?){pad}{self._end}')

    @cached_property
    def whole(self) -> re.Pattern[str]:
        """A record in which every quote that opens a cell also closes it."""
        return re.compile(rf"(?s)\A{self._sound_cells}\Z")

    @cached_property
    def _unfinished(self) -> re.Pattern[str]:
        return re.compile(rf"(?s)\A{self._sound_cells}{self.padding}{_OPEN_QUOTE}\Z")

    @cached_property
    def _sound_cells(self) -> str:
        pad = self.padding
        return rf'(?:{pad}(?:{_OPEN_QUOTE}"|(?!").*?){pad}{self._end})*+'

    def cells(self, record: str) -> list[str]:
        found = self.cell.findall(self._ended(record))
        return [c[1:-1].replace('""', '"') if re.fullmatch(QUOTED, c) else c for c in found]

    def are_bare(self, lines: str) -> bool:
        """Whether the lines split at every separator, and any quotes can simply be dropped."""
        if "\\\n" in lines or ("\t" in lines and "\t" in self.padding):
            return False
        inside = rf'[^"\n\t\\{re.escape(self.separator)}]'
        edge, empty = inside.replace("^", "^ ", 1), "?" * (self.separator != SPACES)
        quoted = f'"(?:{edge}(?:{inside}*{edge})?){empty}"'
        return '"' not in lines or self._all_cells_are(lines, quoted)

    def are_plain(self, lines: str) -> bool:
        """Whether each line is a record as it stands."""
        if '\\"' in lines or "\\\n" in lines:
            return False
        return self._all_cells_are(lines, r'"(?:[^"\n]|"")*"') or all(
            self._is_plain(line) for line in lines.split("\n") if '"' in line
        )

    def records(
        self, lines: Iterable[str], width: int = 0, multiline: bool = True
    ) -> Iterator[Record]:
        """Of the ways to read a line's quotes, the first that gives `width` cells is taken."""
        (rest,) = tee(enumerate(lines, 1), 1)
        # For each way to write a quote, the line up to which an open one is known not to close.
        unclosed: dict[Callable[[str], str], int] = {str: 0, _without_backslashes: 0}
        for number, line in rest:
            if '"' not in line:
                is_cut = line.endswith("\\")
                yield (
                    number,
                    self._continued(line, rest, width * multiline) if is_cut else line,
                    False,
                )
                continue
            if self._is_plain(line):
                yield number, line, False
                continue
            readings = []
            for respell, until in unclosed.items():
                ahead = islice(tee(rest, 1)[0], MOST_LINES * (multiline and number >= until))
                taken, is_closed = self._take(line, (text for _, text in ahead), respell)
                readings += ["\n".join(taken)] * is_closed
                unclosed[respell] = until if is_closed else max(until, number + len(taken) - 1)
            best = min(
                readings,
                key=lambda text: (len(self.cells(text)) != width, text.count("\n")),
                default=None,
            )
            yield number, best or line, best is None
            for _ in range(best.count("\n") if best else 0):
                next(rest)

    def could_be_rows(self, record: str, width: int) -> bool:
        """Whether the lines of a record look like rows that two stray quotes have run together."""
        first, *others = (self.cells(line) for line in record.split("\n") if line)
        alike = [len(row) == width and outline(row[0]) == outline(first[0]) for row in others]
        return len(first) == width and 2 * sum(alike) > len(alike)

    def _all_cells_are(self, lines: str, quoted: str) -> bool:
        """Or have no quotes. Arrow's engine is many times faster, but cannot look ahead."""
        signs = re.escape(self.separator)
        cell = rf'(?:{quoted}|[^"\n{signs}]*)'
        return pc.match_substring_regex(lines, rf"\A(?:{cell}(?:{signs}|\n))*{cell}\z").as_py()

    def _is_plain(self, line: str) -> bool:
        return '\\"' not in line and bool(self.whole.match(self._ended(line)))

    def _continued(self, line: str, rest: Iterator[tuple[int, str]], width: int) -> str:
        """MySQL quotes nothing, and writes a backslash before a cell's line break."""
        while line.endswith("\\") and len(self.cells(line)) < width and len(line) < 1 << 16:
            line = f"{line[:-1]}\n{next(rest, (0, ''))[1]}"
        return line

    def _take(
        self, line: str, ahead: Iterator[str], respell: Callable[[str], str]
    ) -> tuple[list[str], bool]:
        """The lines of the record that `line` starts, and whether its quotes are in order."""
        taken = [last := respell(line)]
        while not self.whole.match(self._ended(last)):
            if not self._unfinished.match(self._ended(last)) or (line := next(ahead, "\0")) == "\0":
                return taken, False
            taken.append(respell(line))
            last = f'"{taken[-1]}'
        return taken, True

    def _ended(self, record: str) -> str:
        return (record.strip(" \t") if self.separator == SPACES else record) + self.separator


def outline(cell: str) -> tuple[bool, bool]:
    """Enough to tell an id from a title, or from a line of prose."""
    return any(map(str.isdigit, cell)), " " in cell


def _without_backslashes(line: str) -> str:
    """MySQL and Spark write a quote as \\", where others double it."""
    return re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", line)
