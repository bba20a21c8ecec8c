"""Stata and SPSS files, with their value labels."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from slant.data.files.cells import Cells
from slant.data.files.locating import File
from slant.data.files.parts import BATCH_CELLS, Batch, Job, Part, Wanted, batch_rows, rows_from

_DAY_MS = 86_400_000
_STATA_EPOCH_MS = -3_653 * _DAY_MS  # 1960
# pandas takes the text of Stata 13 and earlier for Latin-1, which lacks these signs of Windows.
_WINDOWS_SIGNS = {code: bytes([code]).decode("cp1252", "replace") for code in range(0x80, 0xA0)}


class Stata(Part):
    """pandas reads the rows, ten times as fast; only pyreadstat says which labels are whose."""

    def __init__(self, file: File) -> None:
        self.file, self.name = file, file.name
        _, described = _read(file, pyreadstat.read_dta, metadataonly=True)
        self.names = described.column_names
        self.value_labels = described.variable_value_labels
        self.notes = [f"Read {file.name} as a Stata file."]
        self._units = [_date_unit(described.original_variable_types[one]) for one in self.names]
        texts = [described.readstat_variable_types[one] == "string" for one in self.names]
        self.types = [
            pa.string() if text else pa.timestamp("ms") if unit else pa.float64()
            for text, unit in zip(texts, self._units, strict=True)
        ]
        self._batch_rows = 4 * BATCH_CELLS * described.number_rows // file.size + 1

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        with (
            self.file.errors(ValueError, LookupError, struct.error),
            self.file.open() as stream,
            pd.read_stata(
                stream,
                columns=[self.names[at] for at in columns],
                convert_dates=False,  # it would make dates of years and quarters too
                convert_categoricals=False,
                chunksize=self._batch_rows,
            ) as frames,
        ):
            for frame in frames:
                cells = [self._cells(at, frame[self.names[at]]) for at in columns]
                yield partial(Batch, cells, len(frame), rows_from(frame.index[0], self.name))

    def _cells(self, at: int, series: Any) -> Cells:
        if series.dtype.kind not in "fiu":
            return _unpadded(pa.array(series.to_numpy(object), pa.string()))
        if unit := self._units[at]:
            moments = (series.astype(float) * unit + _STATA_EPOCH_MS).round()
            return pa.array(moments).cast(pa.int64()).cast(pa.timestamp("ms"))
        return pa.array(series.to_numpy())


class Spss(Part):
    def __init__(self, file: File) -> None:
        self.file, self.name = file, file.name
        first, described = _read(file, pyreadstat.read_sav, row_limit=100)
        self.names = described.column_names
        self.types = [pa.array(first[name]).type for name in self.names]
        self.value_labels = described.variable_value_labels
        self.notes = [f"Read {file.name} as an SPSS file."]

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        names, size = [self.names[at] for at in columns], 4 * batch_rows(len(columns))
        for start in count(step=size):
            # Asking for one row more tells whether any are left.
            found, _ = _read(
                self.file, pyreadstat.read_sav, usecols=names, row_offset=start, row_limit=size + 1
            )
            cells = [pa.array(found[name])[:size] for name in names]
            cells = [_unpadded(one) if one.type == pa.string() else one for one in cells]
            yield partial(Batch, cells, len(cells[0]), rows_from(start, self.name))
            if len(found[names[0]]) <= size:
                return


def _read(file: File, reader: Callable[..., Any], **options: Any) -> tuple[dict[str, Any], Any]:
    failures = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)
    with file.errors(*failures), file.open() as stream:
        return reader(stream, output_format="dict", **options)


def _date_unit(display: str | None) -> int | None:
    """The milliseconds in one unit of a Stata column that is displayed as days or as moments."""
    display = (display or "").replace("%-", "%")
    if display.startswith(("%tc", "%tC")):
        return 1
    return _DAY_MS if display.startswith(("%td", "%d")) else None


def _unpadded(texts: Cells) -> Cells:
    """Both programs pad text, and store missing text as empty."""
    coded = pc.dictionary_encode(texts)
    levels = [one.translate(_WINDOWS_SIGNS).strip() or None for one in coded.dictionary.to_pylist()]
    return pa.array(levels, pa.string()).take(coded.indices)
