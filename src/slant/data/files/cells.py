"""Between Arrow and NumPy, by buffers: Arrow's own conversions would import pandas."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slant.numerics.arrays import Array

Cells = Any  # a pyarrow.Array


def from_texts(texts: Sequence[str]) -> Cells:
    """Strings as cells. Bytes that did not decode stay as they were, for the rule to refuse."""
    joined = "".join(texts)
    sizes = map(len, texts if joined.isascii() else map(_encoded, texts))
    ends = np.fromiter(accumulate(sizes, initial=0), np.int32, len(texts) + 1)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(ends), pa.py_buffer(_encoded(joined))
    )


def from_numbers(numbers: Sequence[float | None]) -> Cells:
    values = np.array(numbers, float)
    buffers = [_bitmap(values == values), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)


def _bitmap(bits: Array) -> Any:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def repeated(text: str, rows: int) -> Cells:
    return pa.repeat(from_texts([text])[0], rows)


def flags(cells: Cells) -> Array:
    """Boolean cells, with false for null."""
    values = _bits(cells, 1)
    return values & _bits(cells, 0) if cells.null_count else values


def selected(cells: Cells, keep: Array) -> Cells:
    if keep.all():
        return cells
    return cells.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, _bitmap(keep)]))


def floats(cells: Cells) -> Array:
    """Cells as float64, with NaN for null. Text that is no plain number raises ArrowInvalid."""
    return _filled(cells, pa.float64(), np.float64, np.nan)


def indices(cells: Cells) -> Array:
    """Cells as int32, with -1 for null."""
    return _filled(cells, pa.int32(), np.int32, -1)


def spread(values: Array, where: Array) -> Array:
    """`values` in the places `where`, and NaN in the others."""
    if len(values) == len(where):
        return values
    full = np.full(len(where), np.nan)
    full[where] = values
    return full


def _filled(cells: Cells, target: Any, dtype: type, gap: float) -> Array:
    if not len(cells):
        return np.empty(0, dtype)
    if cells.type != target:
        cells = pc.cast(cells, target, safe=False)
    values = np.frombuffer(cells.buffers()[1], dtype, cells.offset + len(cells))[cells.offset :]
    return np.where(_bits(cells, 0), values, gap) if cells.null_count else values


def _bits(cells: Cells, buffer: int) -> Array:
    """A bitmap of the cells: 0 says which are valid, and 1 holds boolean values."""
    if not len(cells):
        return np.empty(0, bool)
    packed = np.frombuffer(cells.buffers()[buffer], np.uint8)
    bits = np.unpackbits(packed, count=cells.offset + len(cells), bitorder="little")
    return bits[cells.offset :].view(bool)
