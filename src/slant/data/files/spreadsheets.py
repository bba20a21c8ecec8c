"""A sheet of an Excel or OpenDocument workbook. Its cells are typed as a text file's are."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from types import NoneType
from typing import Any, cast

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from slant.data.files.cells import Cells, from_numbers, from_texts
from slant.data.files.grid import Grid, Row, is_blank, is_value
from slant.data.files.locating import File
from slant.data.files.parts import Batch, Job, Part, Wanted
from slant.data.files.rules import Rule
from slant.data.files.sums import refuse_named_totals
from slant.errors import DataError, InputError, listed, suggestion

_VISIBLE = SheetVisibleEnum.Visible


class Sheet(Part):
    def __init__(self, file: File, sheet: str | int | None, decimal: str | None) -> None:
        with file.errors(CalamineError), file.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
            names = book.sheet_names
            shown = [one.name for one in book.sheets_metadata if one.visible == _VISIBLE]
            wanted = (shown or names) if sheet is None else [_chosen(sheet, names, file)]
            found = []
            for name in wanted:
                found.append((name, rows := _rows(book, name, decimal)))
                if sum(sum(map(is_value, row.cells)) > 0 for row in rows[:100]) > 3:
                    break  # this is a table, and no cover sheet
        name, rows = max(found, key=lambda pair: len(pair[1])) if len(rows) < 4 else found[-1]
        self.name = f"{file.name}, sheet {name!r}"
        self.grid = Grid.find(rows, self.name, "row")
        self.names = self.grid.names
        self._rows = self.grid.without_footnotes(
            [row for row in rows if row.line >= self.grid.first_line]
        )
        refuse_named_totals(self.grid, self._rows, [row.cells for row in self._rows])
        self.sample = list(map(list, self.grid.sample(self._rows)))
        others = [one for one in shown if one != name and sheet is None]
        rest = f" It also has {listed(others)}; choose with `sheet`." if others else ""
        self.notes = [f"Read the sheet {name!r} of {file.name}.{rest}", *self.grid.notes]
        self.aside = self.notes[0] if others else ""

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        rows = self._rows
        cells = [self._column(at, rule) for at, rule in columns.items()]
        yield partial(Batch, cells, len(rows), lambda row: self.grid.place(rows[row].line))

    def _column(self, at: int, rule: Rule) -> Cells:
        values = [cast(_Texts, row.cells).values[at] for row in self._rows]
        if rule.plain_mark:
            numbers = [None if value == "" else value for value in values]
            if set(map(type, numbers)) <= {float, int, NoneType}:
                return from_numbers(numbers)
        return from_texts(list(map(_text, values)))


class _Texts(Sequence[str]):
    """A row's cells as text, each written only when asked for: most never are."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[str]:
        return map(_text, self.values)

    def __getitem__(self, at: Any) -> Any:
        found = self.values[at]
        return list(map(_text, found)) if isinstance(at, slice) else _text(found)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Texts, (list(self),)  # calamine's errors cannot be pickled


def _rows(book: CalamineWorkbook, name: str, decimal: str | None) -> list[Row]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in merged:
        if left == right and top < len(cells) and left < len(cells[top]):
            for row in cells[top + 1 : bottom + 1]:  # a label merged down applies to each row
                row[left] = cells[top][left]
    if decimal == ",":  # stored numbers must be spelt like those that were typed as text
        cells = [[_with_comma(cell) for cell in row] for row in cells]
    return [
        Row(line, _Texts(row))
        for line, row in enumerate(cells, start=1)
        if float in map(type, row) or not is_blank(_Texts(row))
    ]


def _chosen(sheet: str | int, names: list[str], file: File) -> str:
    for name in sorted(names, key=lambda name: name != sheet):
        if isinstance(sheet, str) and name.strip().casefold() == sheet.strip().casefold():
            return name
    if not re.fullmatch(r"[0-9]{1,9}", str(sheet)):
        raise InputError(f"{file.name} has no sheet {sheet!r}. {suggestion(str(sheet), names)}")
    if str(sheet) in names and int(sheet) >= len(names):
        return str(sheet)
    if int(sheet) >= len(names):
        raise DataError(
            f"{file.name} has no sheet {sheet}: they count from 0. Choose from {listed(names)}."
        )
    return names[int(sheet)]


def _with_comma(cell: object) -> object:
    return _text(cell).replace(".", ",") if isinstance(cell, float | timedelta) else cell


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):  # in days, as a frame's durations are
        cell = cell / timedelta(days=1)
    if not isinstance(cell, float):
        return cell.value if isinstance(cell, CellError) else str(cell)
    if cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    text = repr(cell)
    return text + "0" if text[-4:-3] == "." else text  # 1.234 could be read as thousands
