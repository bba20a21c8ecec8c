"""A rule turns one column's cells into numbers or codes, and tallies the cells that do not fit."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slant.data.files.cells import Cells, floats, indices
from slant.data.table import Kind
from slant.numerics.arrays import Array

MOST_EXAMPLES = 50
USABLE = (*get_args(Kind), "truth")
_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


class Example(NamedTuple):
    text: str
    place: Any  # a row of the batch, and then that row in words


@dataclass(frozen=True)
class Tally:
    """What a rule saw of a column. Tallies add in row order."""

    filled: int = 0
    strays: int = 0  # filled cells that the rule cannot read
    examples: tuple[Example, ...] = ()
    settled: bool = False  # whether some cell can be read by this rule and not by its rival
    doubt: Example | None = None  # a cell that the rival would read as something else
    kinds: frozenset[str] = frozenset()  # the stored types of the strays
    unordered: bool = False  # whether later rows brought levels that the first did not declare

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.filled + other.filled,
            self.strays + other.strays,
            (self.examples + other.examples)[:MOST_EXAMPLES],
            self.settled or other.settled,
            self.doubt or other.doubt,
            self.kinds | other.kinds,
            self.unordered or other.unordered,
        )


class Run(NamedTuple):
    """Some rows of a column: float64, or int32 codes into `levels`."""

    values: Array
    tally: Tally
    levels: list[Any] | None = None


@dataclass(frozen=True)
class Rule:
    coded: ClassVar[bool] = False

    @property
    def kind(self) -> Kind:
        return "number"

    @property
    def plain_mark(self) -> str | None:
        """The decimal mark, if a parser that finds only plain numbers may hand them as floats."""
        return None

    def read(self, cells: Cells) -> Run:
        raise NotImplementedError

    def nothing(self, rows: int, tally: Tally) -> Run:
        """A run of missing values."""
        if self.coded:
            return Run(np.full(rows, -1, np.int32), tally, [])
        return Run(np.full(rows, np.nan), tally)


def stored_kind(dtype: Any) -> str:
    """A `Kind`, "truth", or the name of an Arrow type that no model can use."""
    types = pa.types
    if types.is_dictionary(dtype):
        return "category"
    if types.is_boolean(dtype):
        return "truth"
    if types.is_date(dtype) or types.is_timestamp(dtype):
        return "date"
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return "text"
    numbers = (types.is_integer, types.is_floating, types.is_decimal, types.is_duration)
    return "number" if types.is_null(dtype) or any(test(dtype) for test in numbers) else str(dtype)


@dataclass(frozen=True)
class Stored(Rule):
    """Cells that carry their type, as in Parquet. Cells of another type are strays."""

    stored: str = "number"

    @property
    def kind(self) -> Kind:
        kinds: dict[str, Kind] = {"date": "date", "text": "text", "category": "category"}
        return kinds.get(self.stored, "number")

    def read(self, cells: Cells) -> Run:
        found = stored_kind(cells.type)
        filled = len(cells) - cells.null_count
        alike = found == self.stored or {found, self.stored} == {"text", "category"}
        if filled and alike and found in USABLE:
            return self._convert(cells, Tally(filled))
        rest = pc.indices_nonzero(pc.invert(pc.is_null(cells, nan_is_null=True)))
        if not len(rest):
            return self.nothing(len(cells), Tally())
        example = Example(str(cells[rest[0].as_py()]), rest[0].as_py())
        tally = Tally(len(rest), len(rest), (example,), kinds=frozenset([found]))
        return self.nothing(len(cells), tally)

    def _convert(self, cells: Cells, tally: Tally) -> Run:
        if pa.types.is_date(cells.type):
            cells = pc.cast(cells, pa.timestamp("ms"))
        if pa.types.is_temporal(cells.type):
            return Run(floats(pc.cast(cells, pa.int64())) / _PER_DAY[cells.type.unit], tally)
        values = floats(cells)
        # A file with no value in a column often stores it as floats, all NaN.
        return Run(values, Tally() if np.isnan(values[0]) and np.isnan(values).all() else tally)


@dataclass(frozen=True)
class StoredLabels(Stored):
    coded = True

    def _convert(self, cells: Cells, tally: Tally) -> Run:
        if pa.types.is_string_view(cells.type):
            cells = pc.cast(cells, pa.string())
        coded = pc.dictionary_encode(cells)
        levels = [level if level == level else None for level in coded.dictionary.to_pylist()]
        return Run(indices(coded.indices), tally, levels)


def stored_rule(kind: str) -> Stored:
    return StoredLabels(kind) if kind in ("text", "category") else Stored(kind)
