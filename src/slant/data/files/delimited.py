"""CSV and its kin, in chunks that threads parse side by side.

The file's two ends are looked at row by row, to find where the data start and stop. Arrow parses a
chunk whose every line is a full row. Any other goes row by row too, which is where blank rows are
skipped and damage is refused.
"""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count, filterfalse, islice, repeat, takewhile
from typing import IO, Any

import chardet

from slant.data.files.chunks import CHUNK_BYTES, Chunk, cut, head_of
from slant.data.files.grid import Grid, Row, is_blank, is_value
from slant.data.files.locating import File
from slant.data.files.parts import Batch, Job, Part, Wanted
from slant.data.files.regular import RegularParser
from slant.data.files.sums import refuse_named_totals
from slant.errors import DataError, listed

_PEEKED_BYTES, _DETECTED_BYTES, _SEARCHED_BYTES = 1 << 16, 1 << 17, 1 << 23
# A table has few words, so with further code pages to choose from chardet mistakes Western ones.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_DAMAGE = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, UnicodeError)
_END = "\ufdd0"  # no text holds this character


def _unzipped(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    names = [one for one in archive.namelist() if not one.endswith("/") and "__MACOSX" not in one]
    if len(names) != 1 or not names[0].lower().endswith((".csv", ".tsv", ".tab", ".txt")):
        raise DataError(f"The archive holds {listed(names) or 'nothing'}, not one CSV. Unpack it.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise DataError(f"Cannot open {names[0]!r} in the archive. Unpack it.") from error


_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _unzipped,
}


class Delimited(Part):
    def __init__(self, file: File, magic: bytes) -> None:
        self.file, self.name = file, file.name
        self._unpack = next((way for at, way in _UNPACKERS.items() if magic.startswith(at)), None)
        with file.errors(*_DAMAGE), self._open() as stream:
            start = _telling_bytes(stream)
        found = chardet.detect(start, max_bytes=_DETECTED_BYTES, include_encodings=_ENCODINGS)
        if found["encoding"] is None:
            raise DataError(
                f"{file.name} is neither plain text nor in a format that slant reads. "
                "Save it as CSV in UTF-8, Excel, Parquet, Stata or SPSS."
            )
        self.encoding = codecs.lookup(found["encoding"]).name
        share = CHUNK_BYTES if self._unpack else file.size // 4 + 1  # for threads to share
        self._chunk_bytes = min(max(share, CHUNK_BYTES // 4), CHUNK_BYTES)
        head, is_whole = self._head()
        self.separator = _separator(head.text[:_PEEKED_BYTES].decode(errors="replace"))
        rows = self._rows(head)
        self.grid = Grid.find(rows, file.name, "line")
        if self.separator != ",":
            self.grid.align_header(rows)
        self.names = self.grid.names
        rows = [row for row in rows if row.line >= self.grid.first_line]
        rows = self._data(head, rows, first=True, last=is_whole)
        self.sample = self.grid.sample(rows)
        self._last_line = _last_line(rows) if is_whole else None

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        encoding = {"ascii": "plain", "cp1252": "Windows-1252"}.get(self.encoding)
        encoding = encoding or self.encoding.upper().removesuffix("-SIG")
        separated = f", separated by {_SEPARATORS[self.separator]}" * (len(self.names) > 1)
        return [f"Read {self.name} as {encoding} text{separated}.", *self.grid.notes]

    def count_jobs(self, columns: int) -> int | None:
        return None if self._unpack else self.file.size // self._chunk_bytes + 1

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        parser = RegularParser(self.separator, self.grid, columns)
        return (partial(self._parse, chunk, parser) for chunk in self._data_chunks())

    def _head(self) -> tuple[Chunk, bool]:
        sizes = (min(_PEEKED_BYTES << step, CHUNK_BYTES) for step in count())
        return head_of(cut(self._blocks(sizes), self.name))

    def _data_chunks(self) -> Iterator[Chunk]:
        """The text between the header and the footnotes."""
        if self._last_line is not None:
            yield self._head()[0].between(self.grid.first_line, self._last_line)
            return
        chunks = cut(self._blocks(repeat(self._chunk_bytes)), self.name, self.grid.first_line)
        chunk = next(chunks)
        for following in chunks:
            yield chunk
            chunk = following
        body, tail = chunk.divided()
        rows = self._data(tail, self._rows(tail), first=False, last=True)
        yield body.then(tail.between(tail.line, _last_line(rows))) if rows else body

    def _data(self, chunk: Chunk, rows: list[Row], *, first: bool, last: bool) -> list[Row]:
        """Of a file's first or last rows, those that are data."""
        grid = self.grid
        rows = grid.without_footnotes(rows) if last else rows
        cells = [*(() if first else self.sample), *(row.cells for row in rows)]
        refuse_named_totals(grid, rows, cells, first=first, last=last)
        grid.check(rows)
        if rows and rows[-1].line == chunk.line + chunk.lines:  # it has no line end
            grid.refuse_cut_off(rows[-1].line, cells)
        return rows

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self.file.open() as raw:
            yield self._unpack(raw) if self._unpack else raw

    def _blocks(self, sizes: Iterable[int]) -> Iterator[bytes]:
        """The file in UTF-8."""
        with self.file.errors(*_DAMAGE), self._open() as stream:
            blocks = takewhile(len, map(stream.read, sizes))
            if self.encoding in ("ascii", "utf-8"):
                yield from blocks
            else:
                yield from map(str.encode, codecs.iterdecode(blocks, self.encoding))

    def _rows(self, chunk: Chunk) -> list[Row]:
        text = chunk.text.decode(errors="surrogateescape")
        if self.separator == " ":
            text = re.sub(r" +$", "", text, flags=re.M)
        rows, line = [], chunk.line
        reader = _reader(f"{text}\n{_END}", self.separator)
        try:
            for cells in reader:
                if not is_blank(cells):
                    rows.append(Row(line, cells))
                if chunk.line + reader.line_num > line + 1 and self._swallowed(cells):
                    raise csv.Error
                line = chunk.line + reader.line_num
        except csv.Error:
            raise DataError(
                f"A quote in line {line:,} of {self.name} is never closed, so the rows after it "
                "would be read as one cell. Close it or remove it."
            ) from None
        return rows[:-1]

    def _swallowed(self, cells: Sequence[str]) -> bool:
        """Whether a cell of several lines holds what look like rows."""
        lines = [line for cell in cells for line in cell.split("\n")[1:]]
        rows = [line.split(self.separator) for line in lines]
        full = (len(row) >= len(cells) > 1 and any(map(is_value, row)) for row in rows)
        return _END in lines or any(full)

    def _parse(self, chunk: Chunk, parser: RegularParser) -> Batch:
        cells = parser.parse(chunk)
        if cells is None:
            rows = self._rows(chunk)
            self.grid.check(rows)
            return self.grid.batch(rows, parser.columns)
        return Batch(cells, chunk.lines, lambda row: self.grid.place(chunk.line + row))


def _last_line(rows: Sequence[Row]) -> int:
    return rows[-1].line + "".join(rows[-1].cells).count("\n") if rows else 0


def _telling_bytes(stream: IO[bytes]) -> bytes:
    """The start of a file, less later blocks of ASCII, which say nothing about the encoding."""
    blocks = map(stream.read, repeat(_PEEKED_BYTES, _SEARCHED_BYTES // _PEEKED_BYTES))
    telling = filterfalse(bytes.isascii, takewhile(len, blocks))
    return b"".join([next(blocks), *islice(telling, _DETECTED_BYTES // _PEEKED_BYTES)])


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _separator(text: str) -> str:
    """The one that cuts most lines into equally many cells, of which some are words."""
    text = "\n".join(text.splitlines()[:100])

    def rows_alike(separator: str) -> int:
        if separator not in text:
            return 0
        rows = [row for row in _reader(text, separator) if not is_blank(row)]
        width, alike = Counter(map(len, rows or [[]])).most_common(1)[0]
        wide = [row for row in rows if width > 1 and len(row) >= max(width - 1, 2)]
        # Under a lone name, 1,5 and 2,5 are one column with decimal commas.
        return alike * (any(not all(map(is_value, row)) for row in wide) or rows[:1] == wide[:1])

    counts = {separator: rows_alike(separator) for separator in _SEPARATORS if separator != " "}
    best = max(counts, key=counts.__getitem__)
    if counts[best]:
        return best
    spaced = rows_alike(" ") and re.search(r"\d +\S|\S +\d", text)
    return " " if spaced and not _is_one_column(text) else "\t"


def _is_one_column(text: str) -> bool:
    """Whether cells such as "Ward 3" stand under a lone name, with no row of names to part them."""
    first, *rows = filter(None, map(str.split, text.splitlines()))
    words = [sum(not is_value(cell) for cell in row) for row in rows if len(row) > 1]
    if len(first) > 1 or re.search(r"\d[.,]\d", text):  # fractions stand in columns of their own
        return False
    return max(words[:5]) <= sorted(words)[len(words) // 2]
