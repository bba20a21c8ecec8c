"""Stata and SPSS files, with their value labels."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa
import pyreadstat

from slant.data.files.cells import Cells
from slant.data.files.locating import File
from slant.data.files.parts import Batch, Job, Part, Wanted, batch_rows, rows_from

_READERS = {"Stata": pyreadstat.read_dta, "SPSS": pyreadstat.read_sav}


class Statistical(Part):
    def __init__(self, file: File, program: str) -> None:
        self.file, self.name, self._program = file, file.name, program
        first, described = self._read(row_limit=1_000)
        self.names = described.column_names
        self.types = [_cells(first[name]).type for name in self.names]
        self.value_labels = described.variable_value_labels
        self.notes = [f"Read {file.name} as a {program} file.".replace("a SPSS", "an SPSS")]

    def _read(self, **options: Any) -> tuple[dict[str, Any], Any]:
        failures = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError)
        with self.file.errors(*failures), self.file.open() as stream:
            return _READERS[self._program](stream, output_format="dict", **options)

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        names, size = [self.names[at] for at in columns], 4 * batch_rows(len(columns))
        for start in count(step=size):
            # Asking for one row more tells whether any are left.
            found, _ = self._read(usecols=names, row_offset=start, row_limit=size + 1)
            cells = [_cells(found[name][:size]) for name in names]
            yield partial(Batch, cells, len(cells[0]), rows_from(start, self.name))
            if len(found[names[0]]) <= size:
                return


def _cells(values: Sequence[Any]) -> Cells:
    """Both programs pad text, and store missing text as empty."""
    return pa.array([one.strip() or None if isinstance(one, str) else one for one in values])
