"""CSV and its kin, in chunks that threads parse side by side.

Arrow parses a chunk whose every line is a full row. Any other chunk, and the file's two ends, go
row by row, which is where blank rows are skipped and damage is refused.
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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, filterfalse, islice, pairwise, repeat, takewhile
from typing import IO, Any

import chardet

from slant.data.files.chunks import CHUNK_BYTES, Chunk, cut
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
        chunks = self._chunks(_PEEKED_BYTES)
        head = next(chunks)
        self.separator = _separator(head.text[:_PEEKED_BYTES].decode(errors="replace"))
        rows = self._rows(head)
        self.grid = Grid.find(rows, file.name, "line")
        if self.separator != ",":
            self.grid.align_header(rows)
        self.names = self.grid.names
        self._is_short = next(chunks, None) is None
        rows = self._data(head, rows, last=self._is_short)
        self.sample = self.grid.sample(rows)
        # Kept, since parsing row by row is most of a small file's cost.
        self._head: list[Row] | None = rows

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        encoding = {"ascii": "plain", "cp1252": "Windows-1252"}.get(self.encoding)
        encoding = encoding or self.encoding.upper().removesuffix("-SIG")
        separated = f", separated by {_SEPARATORS[self.separator]}" * (len(self.names) > 1)
        return [f"Read {self.name} as {encoding} text{separated}.", *self.grid.notes]

    def forget_rows(self) -> None:
        super().forget_rows()
        self._head = None

    def count_jobs(self, columns: int) -> int | None:
        return None if self._unpack else self.file.size // self._chunk_bytes + 3

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        if self._head is not None:
            yield partial(self.grid.batch, self._head, columns)
            if self._is_short:
                return
        parser = RegularParser(self.separator, self.grid, columns)
        chunks = islice(self._chunks(self._chunk_bytes), self._head is not None, None)
        for chunk, following in pairwise(chain(chunks, [None])):
            assert chunk is not None
            if chunk.line > 1 and following is not None:
                yield partial(self._parse, chunk, parser)
            else:
                rows = self._data(chunk, self._rows(chunk), last=following is None)
                yield partial(self.grid.batch, rows, columns)

    def _data(self, chunk: Chunk, rows: list[Row], *, last: bool) -> list[Row]:
        """Of the rows of the first or last chunk, those that are data."""
        grid, first = self.grid, chunk.line == 1
        rows = [row for row in rows if row.line >= grid.first_line]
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

    def _blocks(self, first_bytes: int) -> Iterator[bytes]:
        """The file in UTF-8."""
        with self.file.errors(*_DAMAGE), self._open() as stream:
            sizes = chain([first_bytes], repeat(self._chunk_bytes))
            blocks = takewhile(len, map(stream.read, sizes))
            if self.encoding in ("ascii", "utf-8"):
                yield from blocks
            else:
                yield from map(str.encode, codecs.iterdecode(blocks, self.encoding))

    def _chunks(self, first_bytes: int) -> Iterator[Chunk]:
        return cut(self._blocks(first_bytes), self.name)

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
        width, count = Counter(map(len, rows or [[]])).most_common(1)[0]
        wide = [row for row in rows if width > 1 and len(row) >= max(width - 1, 2)]
        # Under a lone name, 1,5 and 2,5 are one column with decimal commas.
        return count * (any(not all(map(is_value, row)) for row in wide) or rows[:1] == wide[:1])

    counts = {separator: rows_alike(separator) for separator in _SEPARATORS if separator != " "}
    best = max(counts, key=counts.__getitem__)
    if counts[best]:
        return best
    return " " if rows_alike(" ") and re.search(r"\d +\S|\S +\d", text) else "\t"
