"""One table of items, as different programs might save it, with one oddity somewhere."""

import random
from dataclasses import dataclass

NAMES = ["item_id", "title", "genre"]
TITLES = {
    "separator": "Salt{0} pepper",
    "quote": 'The "best" one',
    "backslashed quote": 'A 12" single{0} "live"',
    "line break": "Side one\nand side two",
    "stray quote": '"Weird one',
    "accent": "Café \u2019 €",
    "wrong encoding": "Café",
}
ODDITIES = [*TITLES, "line ends", "blank rows", "header again", "other header", "null", "none"]
REFUSALS = {"wrong encoding": r"items\.encoding=windows-1252", "other header": "another header"}


@dataclass(frozen=True)
class Saved:
    content: bytes
    rows: list[tuple]
    oddity: str
    line: int  # of the oddity
    separator: str
    has_header: bool
    encoding: str


def save(seed):
    draw = random.Random(seed)
    oddity, separator = ODDITIES[seed % len(ODDITIES)], draw.choice([",", ";", "\t", "|", "::"])
    count = draw.choice([30, 4000])  # the longer goes past the sample
    place = draw.choice([0, 2, count - 1, draw.randrange(count)])
    spelling = draw.choice(["{}", "sku-{:04}", "{:06}"])
    genres = ["news", "drama", "science fiction"]
    rows = [
        [spelling.format(n), f"A title, no. {n}"[:: draw.choice([1, -1])], draw.choice(genres)]
        for n in range(count)
    ]
    if oddity in TITLES:
        rows[place][1] = TITLES[oddity].format(separator)
    always, escape = draw.random() < 0.3, '\\"' if oddity == "backslashed quote" else '""'

    def line(cells):
        def written(cell):
            needs = always or any(sign in cell for sign in (separator, '"', "\n"))
            plain = not needs or cell == TITLES["stray quote"]
            return cell if plain else '"' + cell.replace('"', escape) + '"'

        return separator.join(map(written, cells))

    has_header = "header" in oddity or draw.random() < 0.8
    header = [draw.choice([str, str.upper])(name) for name in NAMES]
    above = draw.choice([[], [], ["Catalogue export", ""]]) + [line(header)] * has_header
    lines = list(map(line, rows))
    if oddity == "null":
        lines[place], rows[place][2] = line([*rows[place][:2], draw.choice(["\\N", "NULL"])]), None
    extra = {
        "blank rows": ["", separator * 2, "  "],
        "header again": [line(header)],
        "other header": [line(header[::-1])],
    }
    lines[place + 1 : place + 1] = extra.get(oddity, [])
    end, later = draw.sample(["\n", "\r\n", "\r"], 2)
    ends = [
        later if oddity == "line ends" and n > place else end for n in range(len(above + lines))
    ]
    text = "".join(map(str.__add__, above + lines, ends)).removesuffix(draw.choice([end, ""]))
    encoding = draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "windows-1252"])
    if oddity == "wrong encoding":
        content, encoding = text.encode("windows-1252"), "utf-8"
    else:
        content, encoding = text.encode(encoding), encoding.removesuffix("-sig")
    at = len(above) + place + 1 + (oddity == "other header")
    return Saved(content, list(map(tuple, rows)), oddity, at, separator, has_header, encoding)
