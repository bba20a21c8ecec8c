"""Rules for cells that are written as text: numbers, dates, truth values and labels."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slant.data.files.cells import Cells, flags, floats, from_texts, indices, selected, spread
from slant.data.files.rules import MOST_EXAMPLES, Example, Rule, Run, Tally
from slant.data.table import Kind
from slant.numerics.arrays import Array

# "None", "-" and a spreadsheet's errors are not here: the first two may mean zero.
MISSING_LABELS = frozenset(("", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"))
MISSING_LABELS |= {"null", "Null", "na", "N/a", "n.a.", "N.A.", r"\N", "NAN", "NaT", "(null)"}
MISSING_LABELS |= {"#n/a", "#NV", "#N/D", "#N/B", "#NULL!"}  # as Excel abroad and SPSS export it
MISSING_VALUES = frozenset(word.lower() for word in MISSING_LABELS)
MISSING_VALUES |= {"missing", "(blank)", "k.a.", "1.#qnan"}
MISSING_VALUES |= {"..", "...", "…", ":", "?", *(f".{chr(97 + at)}" for at in range(26))}
MISSING_WORDS = sorted(MISSING_VALUES | MISSING_LABELS)

_GAPS = " \u00a0\u202f\u2009'’"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _DAY, _MONTH = r"(?P<y>[12]\d{3})", r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>\d\d?)"
_FIRST_DAY, _END_DAY = np.array(["1000", "3000"], "M8[D]").astype(int)
_NAME = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_TIME = (
    r"(?:[t ,:]+(?P<h>\d\d?):(?P<min>[0-5]\d)(?::(?P<s>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<east>[-+])(?P<zh>\d\d):?(?P<zm>\d\d)?)?)?"
)
_STEP = r"(?:[-/.]|\. )"
# Spellings that allow one reading only, and so may share a column. The other two may not join
# them: a spreadsheet that converts only some cells has swapped those cells' days and months.
CLEAR = "year first, or with the month's name"
DATES = {
    CLEAR: (
        rf"{_YEAR}(?:{_STEP}|[年년] ?){_MONTH}(?:{_STEP}|[月월] ?){_DAY}[.日일]?",
        rf"{_DAY}[-/. ]*(?:of )?{_NAME}[-/, ]*{_YEAR}",
        rf"{_NAME}[-/ ]?{_DAY}[-/, ]+{_YEAR}",
        rf"{_YEAR}[-/ ]{_NAME}[-/ ]{_DAY}",
    ),
    "day first": (rf"{_DAY}{_STEP}{_MONTH}{_STEP}{_YEAR}",),
    "month first": (rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}",),
}
_UNSEEN = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\ufeff")) | {0xA0: " "}
_OTHER_MARK = bytes.maketrans(b".,", b",.")
_RIVALS = {"day first": "month first", "month first": "day first"}


def clean(text: str) -> str:
    """A label or name without padding, and with one spelling of accents and spaces."""
    if text.isascii():
        return text.replace("\0", "").strip()
    return unicodedata.normalize("NFC", text).translate(_UNSEEN).strip()


@dataclass(frozen=True)
class Words(Rule):
    coded = True

    @property
    def kind(self) -> Kind:
        return "text"

    def read(self, cells: Cells) -> Run:
        coded = pc.dictionary_encode(cells)
        levels = [clean(level) for level in coded.dictionary.to_pylist()]
        return Run(indices(coded.indices), Tally(), levels)


@dataclass(frozen=True)
class Spelling(Rule):
    """A way to write values. Its `rival`, if any, reads some of the same cells differently."""

    @property
    def rival(self) -> Spelling | None:
        return None

    @property
    def is_plain(self) -> bool:
        """Whether Arrow knows the spelling."""
        return False

    def values(self, cells: Cells) -> Array:
        """The value of each trimmed, lower-case cell; NaN where it is not spelt this way."""
        raise NotImplementedError

    def read(self, cells: Cells) -> Run:
        """Plain values, even with padding or missing words, need no patterns."""
        for sift in (False, True) if self.is_plain else ():
            written = pc.ascii_trim_whitespace(cells) if sift else cells
            written = selected(written, filled := _filled(written)) if sift else written
            try:
                values = self._plain_values(written)
            except ValueError:
                continue
            tally = self._weighed(Tally(len(values) - written.null_count), written, values)
            if tally.doubt:
                break
            return Run(spread(values, filled) if sift else values, tally)
        return self._read_by_patterns(cells)

    def _plain_values(self, cells: Cells) -> Array:
        """The values by Arrow's own conversion, which raises ValueError unless all are plain."""
        raise NotImplementedError

    def _read_by_patterns(self, cells: Cells) -> Run:
        trimmed = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
        filled = _filled(trimmed)
        written, rows = selected(trimmed, filled), np.flatnonzero(filled)
        values = self.values(written)
        strays = rows[np.isnan(values)]
        examples = tuple(_example(cells, row) for row in strays[:MOST_EXAMPLES])
        tally = self._weighed(Tally(len(rows), len(strays), examples), written, values)
        if tally.doubt:
            tally = replace(tally, doubt=_example(cells, rows[tally.doubt.place]))
        return Run(spread(values, filled), tally)

    def of_texts(self, texts: Sequence[str]) -> Array:
        return self.values(from_texts([text.strip().lower() for text in texts]))

    def _may_differ(self, cells: Cells) -> bool:
        return True

    def _weighed(self, tally: Tally, cells: Cells, values: Array) -> Tally:
        """The tally, with what these cells say for this spelling against its rival."""
        if self.rival is None or not self._may_differ(cells):
            return tally
        for rows in (64, len(cells)):  # a few cells nearly always settle it
            ours, theirs = values[:rows], self.rival.values(cells[:rows])
            if (np.isnan(theirs) & ~np.isnan(ours)).any():
                return replace(tally, settled=True)
        differing = np.flatnonzero((ours != theirs) & ~np.isnan(ours))[:1].tolist()
        return replace(tally, doubt=_example(cells, differing[0])) if differing else tally


@dataclass(frozen=True)
class Numbers(Spelling):
    """Numbers with the decimal `mark`, perhaps in thousands, and the `sign` of their unit.

    With `bracketed`, negative numbers stand in brackets, as in accounts.
    `unsure` holds the marks that could be either a decimal mark or one of thousands in this file.
    """

    mark: str = "."
    unsure: str = ""
    sign: str = ""
    bracketed: bool = False

    @property
    def rival(self) -> Numbers | None:
        return self.with_other_mark() if self.unsure else None

    @property
    def is_plain(self) -> bool:
        return not self.sign and not self.bracketed

    @property
    def plain_mark(self) -> str | None:
        return self.mark if self.is_plain and self.mark not in self.unsure else None

    def with_other_mark(self) -> Numbers:
        return replace(self, mark="," if self.mark == "." else ".", unsure=".,")

    def _may_differ(self, cells: Cells) -> bool:
        written = _bytes(cells)
        return any(mark.encode() in written for mark in self.unsure)

    def read(self, cells: Cells) -> Run:
        if cells.type == pa.float64():
            return Run(floats(cells), Tally(len(cells) - cells.null_count))
        return super().read(cells)

    def _plain_values(self, cells: Cells) -> Array:
        return floats(cells if self.mark == "." else _with_marks_swapped(cells))

    def values(self, cells: Cells) -> Array:
        # Beside 12%, a bare 0.12 may be a share; beside $12, a bare 12 is the same money.
        signed = flags(pc.match_substring(cells, "%")) if self.sign == "%" else np.True_
        if self.sign:
            sign = re.escape(self.sign.lower())
            cells = pc.replace_substring_regex(cells, rf"[{_GAPS}]*{sign}[{_GAPS}]*", "")
        if self.bracketed:
            signed = signed & ~flags(pc.match_substring_regex(cells, "^[-−–]"))
            cells = pc.replace_substring_regex(cells, r"^\( *(.*?) *\)$", r"-\1")
        marks = ("," if self.mark == "." else ".") + _GAPS
        grouped, mark = rf"[1-9]\d?\d?(?:[{marks}]\d\d\d?)*[{marks}]\d\d\d", re.escape(self.mark)
        size = rf"(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?|inf(?:inity)?"
        fits = flags(pc.match_substring_regex(cells, rf"^[-+−–]?(?:{size})$")) & signed
        plain = selected(cells, fits)
        written = _bytes(plain)
        changes = (*((mark, "") for mark in marks), (self.mark, "."), ("−", "-"), ("–", "-"))
        for old, new in changes:
            if old != new and old.encode() in written:
                plain = pc.replace_substring(plain, old, new)
        return spread(floats(plain), fits)


@dataclass(frozen=True)
class Dates(Spelling):
    """Days since 1970. A time with a zone becomes UTC."""

    order: str = CLEAR

    @property
    def kind(self) -> Kind:
        return "date"

    @property
    def rival(self) -> Spelling | None:
        return Dates(_RIVALS[self.order]) if self.order in _RIVALS else None

    @property
    def is_plain(self) -> bool:
        return self.order == CLEAR

    def _plain_values(self, cells: Cells) -> Array:
        days = floats(pc.cast(cells, pa.timestamp("s")).view(pa.int64())) / 86_400
        if ((days < _FIRST_DAY) | (days >= _END_DAY)).any():
            raise ValueError("A year such as 9999 stands for something else.")
        return days

    def values(self, cells: Cells) -> Array:
        coded = pc.dictionary_encode(cells)
        days = np.full(len(coded.dictionary), np.nan)
        for pattern in DATES[self.order]:
            found = pc.extract_regex(coded.dictionary, f"^{_WEEKDAY}{pattern}{_TIME}$")
            if (fits := flags(found.is_valid())).any():
                days[fits] = _days(selected(found, fits))
            if not np.isnan(days).any():
                break
        return days.take(indices(coded.indices))


@dataclass(frozen=True)
class Truths(Spelling):
    def values(self, cells: Cells) -> Array:
        return _place_in(cells, ("false", "true"))


def _days(found: Cells) -> Array:
    def number(field: str) -> Array:
        cells = found.field(field)
        given = flags(pc.cast(pc.binary_length(cells), pa.bool_()))
        return np.nan_to_num(spread(floats(selected(cells, given)), given))

    named = _place_in(found.field("m"), _MONTHS)
    month, day = number("m") - 1 if np.isnan(named[0]) else named, number("d") - 1
    months = ((number("y") - 1970) * 12 + month).astype(np.int64)
    first, after = np.array([months, months + 1], "M8[M]").astype("M8[D]").astype(np.int64)
    half = _place_in(found.field("half"), ("am", "pm"))
    hour = np.where(np.isnan(half), number("h"), number("h") % 12 + 12 * half)
    zone = np.nan_to_num(2 * _place_in(found.field("east"), ("-", "+")) - 1)
    minutes = 60 * hour + number("min") - zone * (60 * number("zh") + number("zm"))
    real = (month >= 0) & (month < 12) & (day >= 0) & (first + day < after) & (hour <= 24)
    return np.where(real, (86_400 * (first + day) + 60 * minutes + number("s")) / 86_400, np.nan)


def _place_in(cells: Cells, words: Sequence[str]) -> Array:
    return floats(pc.index_in(cells, value_set=from_texts(words)))


@cache
def _missing() -> Cells:
    return from_texts(MISSING_WORDS)


def _filled(cells: Cells) -> Array:
    return ~flags(pc.is_in(cells, value_set=_missing())) & flags(cells.is_valid())


def _bytes(cells: Cells) -> bytes:
    return cells.buffers()[2].to_pybytes() if len(cells) else b""


def _with_marks_swapped(cells: Cells) -> Cells:
    valid, ends, _ = cells.buffers()
    text = pa.py_buffer(_bytes(cells).translate(_OTHER_MARK))
    return pa.Array.from_buffers(cells.type, len(cells), [valid, ends, text], offset=cells.offset)


def _example(cells: Cells, row: int) -> Example:
    return Example(cells[int(row)].as_py().strip(), int(row))
