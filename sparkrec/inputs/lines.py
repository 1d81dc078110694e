"""Reads text files as records, and checks all through them what their first lines showed."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain, groupby
from operator import itemgetter
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from sparkrec.inputs.columns import plain_name
from sparkrec.inputs.delimited import Dialect
from sparkrec.inputs.found import FILE, PLACE, SPLIT, is_among, place, placed
from sparkrec.inputs.records import SPACES, Record
from sparkrec.inputs.settings import InputSettings
from sparkrec.runtime.errors import InputError
from sparkrec.runtime.storage import SparkPlace

BOM = "\ufeff"
MOST_FILES_HERE, MOST_BYTES_HERE, MOST_LINES_HERE = 100, 1 << 29, 300_000
_RECORDS = pa.schema({"file": pa.string(), "value": pa.string(), "fault": pa.string()})


@dataclass(frozen=True)
class Records:
    frame: DataFrame  # `value` and PLACE
    needs_care: bool  # whether any may have quotes, or tabs around its cells


class LineError(Exception):
    """Its text follows the name of the file."""


def decoded_lines(chunks: Iterable[bytes], name: str, encoding: str) -> Iterator[str]:
    """`name` is the input's. A character that the last chunk leaves unfinished is left out."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    rest, count = "", 0
    for chunk in chunks:
        try:
            text = rest + decoder.decode(chunk)
        except UnicodeDecodeError as error:
            text = rest + error.object[: error.start].decode(encoding, "replace") + "\0"
        if "\0" in text:
            line = count + len(re.split("\r\n?|\n", text[: text.index("\0")]))
            raise LineError(
                f"is not {encoding} text, at line {line:,}.\nSave it as UTF-8, or name its "
                f"encoding: --set {name}.encoding=windows-1252, or utf-16, or another"
            )
        *lines, rest = text.split("\n")
        count += len(lines)
        yield from (line.removeprefix(BOM) for line in lines)
    yield rest.removeprefix(BOM)


@dataclass(frozen=True)
class TextFiles:
    """Files of one dialect."""

    name: str  # of the input
    dialect: Dialect
    id_names: tuple[str, ...]  # a row that has all of these is a header
    settings: InputSettings

    def read(
        self, spark: SparkSession, globs: list[str], files: list[SparkPlace], source: str
    ) -> Records:
        """Spark's own lines will do, unless a scan finds cause for doubt."""
        reader = spark.read.option("recursiveFileLookup", True)
        if codecs.lookup(self.settings.encoding).name == "utf-8":
            lines = reader.text(globs)
            if (needs_care := self._scan_here(files)) is not None:
                return Records(placed(lines), needs_care)
            if not self._count_doubts(lines):
                return Records(placed(lines), True)
        pieces = reader.text(globs, lineSep="\n").select(
            F.col(FILE).alias("file"),
            F.col("value").cast("binary"),
            place(start=F.col(SPLIT)).alias(PLACE),
        )
        by_file = pieces.repartition("file").sortWithinPartitions("file", PLACE).drop(PLACE)
        records = by_file.mapInArrow(self._batches, "file string, value string, fault string")
        records.unpersist().persist(StorageLevel.DISK_ONLY)  # anew, as the files may have changed
        if faults := records.where(F.isnotnull("fault")).collect():
            file, _, fault = min(faults)
            raise InputError(f"{in_source(source, unquote(file))} {fault}")
        return Records(records.select("value", place(F.col("file")).alias(PLACE)), True)

    def _scan_here(self, files: list[SparkPlace]) -> bool | None:
        """Whether they need care. It spares a Spark job, but only for sound local files."""
        paths = [file.local_path for file in files[: MOST_FILES_HERE + 1]]
        sizes = [path.stat().st_size for path in paths if path]
        if len(sizes) != len(files) or sum(sizes) > MOST_BYTES_HERE:
            return None
        grammar, needs_care, budget = self.dialect.grammar, False, MOST_LINES_HERE
        for chunk in chain.from_iterable(map(_whole_lines, filter(None, paths))):
            if any(sign in chunk for sign in ("\0", BOM, "\ufffd")) or budget < 0:
                return None
            needs_care |= '"' in chunk or ("\t" in chunk and "\t" in grammar.padding)
            if '"' in chunk or "\\\n" in chunk or self._names_an_id(chunk):
                lines = chunk.split("\n")
                data = "\n".join(line for line in lines if line not in self.dialect.preamble)
                if self._names_an_id(data) or not all(map(grammar.is_plain, lines)):
                    return None
                budget -= len(lines)
        return needs_care

    def _count_doubts(self, lines: DataFrame) -> int:
        line, grammar = F.col("value"), self.dialect.grammar
        ended = F.concat(evened(line, grammar.separator), F.lit(grammar.separator))
        odd_quotes = line.contains('"') & (
            line.contains('\\"') | ~ended.rlike(grammar.whole.pattern)
        )
        header = ~is_among(line, self.dialect.preamble)
        for name in self.id_names:  # the cheap test first
            header &= F.lower(line).contains(max(re.split(r"[\W_]", name.lower()), key=len))
        for name in self.id_names:
            header &= line.rlike(f"(?iu){_spelled_freely(name)}")
        garbled = ~F.is_valid_utf8(line) | line.contains("\0") | line.startswith(BOM)
        return lines.where(garbled | odd_quotes | line.endswith("\\") | header).count()

    def _names_an_id(self, text: str) -> bool:
        return bool(self._id_name.search(text.lower()))

    @cached_property
    def _id_name(self) -> re.Pattern[str]:
        return re.compile(_spelled_freely(self.id_names[0]))

    def _batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for file, chunks in groupby(_chunks(batches), itemgetter(0)):
            lines = decoded_lines(map(itemgetter(1), chunks), self.name, self.settings.encoding)
            try:
                for texts in batched(self._checked(lines), 4096):
                    columns = pa.repeat(file, len(texts)), texts, pa.nulls(len(texts), pa.string())
                    yield pa.record_batch(list(columns), schema=_RECORDS)
            except LineError as error:
                yield pa.record_batch([[file], [""], [str(error)]], schema=_RECORDS)

    def _checked(self, lines: Iterable[str]) -> Iterator[str]:
        """A file's records. One that is its header again, as after `cat`, is left out."""
        grammar, width = self.dialect.grammar, self.dialect.width
        multiline = self.settings.multiline
        joined, doubtful, has_strays = 0, list[int](), False
        for record in grammar.records(lines, width, multiline is not False):
            if self._names_an_id(record.text) and self._is_the_header(record):
                continue
            has_strays |= record.has_stray_quote
            if multiline is None and "\n" in record.text and '"' in record.text:
                joined += 1
                doubtful += [record.line] * grammar.could_be_rows(record.text, width)
            yield record.text
        if doubtful and (has_strays or 2 * len(doubtful) > joined):
            raise LineError(
                f"has a quote at line {doubtful[0]:,} that is closed only on a later line, and "
                "what lies between looks like rows.\nIf it is a stray quote, "
                f"--set {self.name}.multiline=false. If a cell holds those lines, =true"
            )

    def _is_the_header(self, record: Record) -> bool:
        """Refuses any other. One name is no sign of that, as "product" may be a value too."""
        cells = list(map(plain_name, self.dialect.grammar.cells(record.text)))
        header = [plain_name(name) for name in self.dialect.header or ()]
        if record.text in self.dialect.preamble or (cells == header and len(cells) > 1):
            return True
        ids = set(map(plain_name, self.id_names))
        if ids <= set(cells) and len(set(cells) & set(header) if header else cells) > 1:
            raise LineError(
                f"has another header at line {record.line:,}: {record.text[:200]}\n"
                "Save each table as a file of its own, and name their folder."
            )
        return False


def evened(line: Column, separator: str) -> Column:
    return F.btrim(line, F.lit(" \t")) if separator == SPACES else line


def in_source(source: str, file: str) -> str:
    """How a message names one of an input's files."""
    name = file.rpartition("/")[2]
    return source if source.endswith(name) else f"{name}, in {source},"


def _spelled_freely(name: str) -> str:
    """A pattern for a header's name. It leaves out ids such as user-1 and user_1."""
    return r"[ _.-]?".join(plain_name(name)) + r"(?![\w-])"


def _whole_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        while chunk := text.read(1 << 18) + text.readline():
            yield chunk


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, bytes]]:
    """Each file's own bytes again, from the pieces that Spark cut at every byte 10."""
    for batch in batches:
        rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        for file, pieces in groupby(rows, itemgetter(0)):
            yield file, b"".join(piece + b"\n" for _, piece in pieces)
