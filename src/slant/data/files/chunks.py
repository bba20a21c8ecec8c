"""Cutting a stream of text into runs of whole rows."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from slant import limits

CHUNK_BYTES = 1 << 20
_HEAD_LINES, _TAIL_LINES = 300, 60
_MOST_CELL_LINES = 2_000
_HEAD = re.compile(rb"(?:.*+\n){%d}" % _HEAD_LINES)


class Chunk(NamedTuple):
    """UTF-8 text with `lines` line ends, whose first line is number `line` of its file."""

    text: bytes
    line: int
    lines: int

    @classmethod
    def of(cls, text: bytes, line: int) -> Chunk:
        return cls(text, line, _count(text, "\n"))

    def between(self, first: int, last: int) -> Chunk:
        """The lines with these numbers, each with its end."""
        lines = self.text.splitlines()[first - self.line : max(last + 1 - self.line, 0)]
        return Chunk(b"\n".join([*lines, b""]), first, len(lines))

    def divided(self) -> tuple[Chunk, Chunk]:
        """All but the last few rows, and those."""
        start = len(self.text)
        for _ in range(_TAIL_LINES):
            start = _line_before(self.text, start)
        body = Chunk.of(_outside_quotes(self.text[:start]), self.line)
        return body, Chunk.of(self.text[len(body.text) :], body.line + body.lines)

    def then(self, other: Chunk) -> Chunk:
        return Chunk(self.text + other.text, self.line, self.lines + other.lines)


def cut(blocks: Iterable[bytes], file: str, first: int = 1) -> Iterator[Chunk]:
    """A chunk for each block, from line `first` on. The last one has enough rows to be divided."""
    rest, line = b"", 1
    advice = f"Check that {file} is a table with a row on each line."
    skipped = re.compile(rb"(?:[^\r\n]*+(?:\r?\n|\r(?=[^\n]))){%d}" % (first - 1))
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        rest += block
        if b"\n" not in block:  # lines end as on old Macs; a last return may await its feed
            rest = rest[:-1].replace(b"\r\n", b"\n").replace(b"\r", b"\n") + rest[-1:]
        if line < first and (found := skipped.match(rest)):
            rest, line = rest[found.end() :], first
        stop = rest.rfind(b"\n") + 1
        limits.enforce(len(rest) - stop, limits.LINE_BYTES, "bytes in one line", advice)
        for _ in range(_TAIL_LINES + 1):
            stop = _line_before(rest, stop)
        if following is not None and line >= first and (text := _outside_quotes(rest[:stop])):
            yield (chunk := Chunk.of(text, line))
            rest, line = rest[len(text) :], line + chunk.lines
    yield Chunk.of(rest, line)


def head_of(chunks: Iterator[Chunk]) -> tuple[Chunk, bool]:
    """The first rows, and whether they are all that there are."""
    start = Chunk(b"", 1, 0)
    for chunk in chunks:
        start = start.then(chunk)
        if start.lines > _HEAD_LINES + _TAIL_LINES and (found := _HEAD.match(start.text)):
            return Chunk.of(_outside_quotes(found[0]) or found[0], 1), False
    return start, True


def _line_before(text: bytes, start: int) -> int:
    """Where the line starts that ends at `start`."""
    return text.rfind(b"\n", 0, max(start - 1, 0)) + 1


def _count(text: bytes, mark: str) -> int:
    """Ten times as fast as `bytes.count`, and other threads can run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(mark)))


def _outside_quotes(text: bytes) -> bytes:
    """As many of these lines as do not stop inside a quoted cell.

    A lone quote, as in 5'11", upsets the count; a cut that then does split a cell is refused.
    """
    quotes, stop = _count(text, '"') if b'"' in text else 0, len(text)
    for _ in range(_MOST_CELL_LINES):
        if not quotes % 2:
            return text[:stop]
        start = _line_before(text, stop)
        quotes, stop = quotes - text.count(b'"', start, stop), start
    return text
