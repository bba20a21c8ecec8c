"""Stata and SPSS files, with their value labels."""

import struct
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from itertools import count, starmap
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from slant.data.files.cells import Cells
from slant.data.files.locating import File
from slant.data.files.parts import BATCH_CELLS, Batch, Job, Part, Wanted, batch_rows, rows_from

_READERS = {"Stata": pyreadstat.read_dta, "SPSS": pyreadstat.read_sav}
_FAILURES = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError)


class Statistical(Part):
    def __init__(self, file: File, program: str) -> None:
        self.file, self.name, self._program = file, file.name, program
        first, described = self._read(row_limit=100)
        self.names = described.column_names
        self.types = [_cells(first[name]).type for name in self.names]
        self.value_labels = described.variable_value_labels
        self.notes = [f"Read {file.name} as a {program} file.".replace("a SPSS", "an SPSS")]
        self._for_pandas = _plain_numbers(described) if program == "Stata" else set()
        self._row_bytes = sum(described.variable_storage_width.values())

    def _read(self, **options: Any) -> tuple[dict[str, Any], Any]:
        with self.file.errors(*_FAILURES), self.file.open() as stream:
            return _READERS[self._program](stream, output_format="dict", **options)

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        names = [self.names[at] for at in columns]
        plain = [name for name in names if name in self._for_pandas]
        others = [name for name in names if name not in self._for_pandas]
        # pandas holds every column of a batch, whichever are wanted.
        rows = 4 * BATCH_CELLS // self._row_bytes + 1 if plain else batch_rows(len(names))
        shares = ((self._by_pandas, plain), (self._by_pyreadstat, others))
        readers = [read(share, rows) for read, share in shares if share]
        for at, found in enumerate(starmap(ChainMap, zip(*readers, strict=True))):
            cells = [found[name] for name in names]
            yield partial(Batch, cells, len(cells[0]), rows_from(at * rows, self.name))

    def _by_pyreadstat(self, names: list[str], rows: int) -> Iterator[dict[str, Cells]]:
        size = rows * max(4 * batch_rows(len(names)) // rows, 1)  # each call parses the header
        for start in count(step=size):
            # Asking for one row more tells whether any are left.
            found, _ = self._read(usecols=names, row_offset=start, row_limit=size + 1)
            cells, length = {name: _cells(found[name]) for name in names}, len(found[names[0]])
            for at in range(0, min(length, size), rows):
                yield {name: cells[name].slice(at, rows) for name in names}
            if length <= size:
                return

    def _by_pandas(self, names: list[str], rows: int) -> Iterator[dict[str, Cells]]:
        """Ten times as fast, since no cell becomes a Python object."""
        options = {"convert_dates": False, "convert_categoricals": False}
        with (
            self.file.errors(ValueError, struct.error),
            self.file.open() as stream,
            pd.read_stata(stream, columns=names, chunksize=rows, **options) as frames,
        ):
            for frame in frames:
                yield {name: pa.array(frame[name].to_numpy()) for name in names}


def _plain_numbers(described: Any) -> set[str]:
    """The columns of a Stata file that pandas reads just as pyreadstat does."""
    # pandas would parse all long texts, whose width is 0, again for each batch.
    if not all(described.variable_storage_width.values()):
        return set()
    return {
        name
        for name, display in described.original_variable_types.items()
        if name.isascii()
        and described.readstat_variable_types[name] != "string"
        and not (display or "").startswith(("%td", "%d", "%tc", "%tC"))
    }


def _cells(values: list[Any]) -> Cells:
    """Both programs pad text, and store missing text as empty."""
    cells = pa.array(values)
    if cells.type != pa.string():
        return cells
    coded = pc.dictionary_encode(cells)
    levels = [one.strip() or None for one in coded.dictionary.to_pylist()]
    return pa.array(levels).take(coded.indices)
