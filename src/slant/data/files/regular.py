"""Arrow's parser, for chunks of text in which every line is a full row."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from slant.data.files.cells import Cells
from slant.data.files.chunks import Chunk
from slant.data.files.grid import Grid
from slant.data.files.parts import Wanted
from slant.data.files.spellings import MISSING_WORDS


class RegularParser:
    """Gives plain numbers as floats, until a chunk has a cell that their rule must see as text."""

    def __init__(self, separator: str, grid: Grid, columns: Wanted) -> None:
        self.columns, self._separator = list(columns), separator
        self._names = [str(at) for at in range(max(grid.width, len(grid.names)))]
        self._spare = self._names[len(grid.names) :]
        texts = dict.fromkeys([*map(str, columns), *self._spare], pa.string())
        mark = next((rule.plain_mark for rule in columns.values() if rule.plain_mark), ".")
        numbers = {str(at): pa.float64() for at, rule in columns.items() if rule.plain_mark == mark}
        self._conversions = [
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=MISSING_WORDS,
                decimal_point=mark,
                check_utf8=False,
            )
            for types in ([texts | numbers, texts] if numbers else [texts])
        ]

    def parse(self, chunk: Chunk) -> list[Cells] | None:
        """The cells of the columns, or None unless the chunk is a full row for each line."""
        text, separator = chunk.text, self._separator.encode()
        # One byte is far quicker to look for than several.
        if separator == b" " or (b" " in text and b'"' in text and separator + b' "' in text):
            return None
        table = self._table(text)
        if table is None or len(table) != chunk.lines:
            return None
        if any(pc.max(table.column(name)).as_buffer().size for name in self._spare):
            return None
        cells = [column.chunk(0) for column in table.columns[: len(self.columns)]]
        blank_row = rb'\n[ \t"%b]*\r?\n' % separator
        if all(map(_may_have_blanks, cells)) and re.search(blank_row, b"\n" + text):
            return None
        return cells

    def _table(self, text: bytes) -> pa.Table | None:
        reading = pyarrow.csv.ReadOptions(
            column_names=self._names, use_threads=False, block_size=len(text) + 1
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=self._separator)
        for at, conversion in enumerate(conversions := self._conversions):
            with suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(pa.py_buffer(text), reading, parsing, conversion)
                self._conversions = conversions[at:] if at else self._conversions
                return table
        return None


def _may_have_blanks(cells: Cells) -> bool:
    if cells.type == pa.float64():
        return bool(cells.null_count)
    return bool(pc.min(cells).as_buffer().to_pybytes()[:1] <= b" ")
