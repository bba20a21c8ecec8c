"""Rows of text as people lay them out: titles, a header, units, the data and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slant.data.files.cells import from_texts
from slant.data.files.parts import Batch
from slant.data.files.spellings import MISSING_VALUES, clean
from slant.display.values import counted
from slant.errors import DataError

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 60
_VALUE = re.compile(r"\W*\d[\d\W]*(?:[eEtT][\d\W]+)?")
_ANNOUNCED = re.compile(r"(?:notes?|sources?) ?[:.]|[*#†‡©]+ ", re.I)
_SENTENCE = re.compile(rf"{_ANNOUNCED.pattern}|[*#†‡©`(\[]|.*: |\S+ \S+ \S+ \S", re.I)


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


def is_value(cell: str) -> bool:
    return cell.isdecimal() or _VALUE.fullmatch(cell) is not None


def is_blank(cells: Sequence[str]) -> bool:
    return not (cells and cells[0].strip()) and not "".join(cells).strip()


def _filled(row: Row) -> list[int]:
    return [at for at, cell in enumerate(row.cells) if cell.strip()]


def _words(row: Row, columns: Sequence[int]) -> set[str]:
    cells = (row.cells[at].strip() for at in columns if at < len(row.cells))
    return {cell for cell in cells if cell.lower() not in MISSING_VALUES and not is_value(cell)}


def _has_value(row: Row) -> bool:
    return any(map(is_value, row.cells))


def _text(row: Row) -> str:
    return row.cells[_filled(row)[0]].strip()


def _may_be_remark(row: Row, width: int) -> bool:
    """Whether the row could be a sentence, which its commas may have cut into cells."""
    if _ANNOUNCED.match(_text(row)):
        return True
    if len(_filled(row)) == 1:
        return width > 1 and not _has_value(row)
    return len(row.cells) != width and not _has_value(row) and bool(_words(row, [1]))


@dataclass
class Grid:
    """Where the data lie in a file or sheet. `unit` is what its rows are called."""

    file: str
    unit: str
    names: list[str]
    width: int  # of a data row, which may end in empty cells that the header lacks
    first_line: int
    notes: list[str]

    @classmethod
    def find(cls, rows: Sequence[Row], file: str, unit: str) -> Grid:
        """The grid of the first rows, none of them blank."""
        if not rows:
            raise DataError(f"{file} is empty.")
        rows = rows[: SAMPLE_ROWS + _MOST_TITLE_ROWS]
        used, numeric = _columns(rows)
        top = _header(rows, used, numeric)
        header, notes = rows[top], []
        if top:
            notes.append(f"The header is {unit} {header.line}; what stands above it was skipped.")
        below = top + 1
        for row in rows[below : top + 3]:
            if _is_units(row, numeric):
                held = f"holds units or comments such as {min(_words(row, numeric))[:40]!r}"
            elif _numbers_the_columns(row, numeric):
                held = "numbers the columns"
            else:
                break
            notes.append(f"{unit.capitalize()} {row.line} {held}, and was skipped.")
            below += 1
        names = [" ".join(clean(cell).splitlines()) for cell in header.cells]
        if not all(names):  # a column with neither a name nor values keeps the name ""
            for at in {at for row in rows[below:] for at in _filled(row) if at < len(names)}:
                names[at] = names[at] or f"unnamed_{at + 1}"
        widths = Counter(len(row.cells) for row in rows[below:] or [header])
        first_line = rows[below - 1].line + 1
        return cls(file, unit, names, widths.most_common(1)[0][0], first_line, notes)

    def align_header(self, rows: Sequence[Row]) -> None:
        """Mend the headers of R, which leaves row names unnamed, and of NumPy, which adds "#".

        Not for commas, where a cell too many may come from a decimal comma.
        """
        data = [row.cells for row in rows[:SAMPLE_ROWS] if row.line >= self.first_line]
        if self.names[0] == "#" and self.width == len(self.names) - 1:
            del self.names[0]
        elif (
            self.width == len(self.names) + 1
            and len({cells[0] for cells in data}) == len(data)
            and all(len(cells) == self.width and cells[-1].strip() for cells in data)
        ):
            self.names.insert(0, "")
            self._note("The header is one name short, so each row's first cell is its name.")

    def place(self, line: int) -> str:
        return f"{self.unit} {line:,} of {self.file}"

    def without_footnotes(self, rows: list[Row]) -> list[Row]:
        """The file's last rows, less the remarks under the table."""
        start = len(rows)
        while start > 1 and _may_be_remark(rows[start - 1], len(self.names)):
            start -= 1
        if start < len(rows) and not _ANNOUNCED.match(_text(rows[0])):
            for at in range(start, len(rows)):
                apart = rows[at].line > rows[at - 1].line + 1 and len(self.names) > 1
                if apart or _SENTENCE.match(_text(rows[at])):
                    return self._cut(rows, at)
        return rows

    def _cut(self, rows: list[Row], at: int) -> list[Row]:
        text = " ".join(rows[at].cells).strip()[:40]
        count = counted(len(rows) - at, self.unit)
        self._note(f"Skipped {count} of remarks under the table, from {text!r}.")
        return rows[:at]

    def refuse_cut_off(self, line: int, cells: Sequence[Sequence[str]]) -> None:
        """Where a file ends without a line end, refuse a last cell that looks like a stump."""
        *others, last = (row[-1].strip() for row in cells)
        others = [cell for cell in others if cell.lower() not in MISSING_VALUES]
        if last.lower() in MISSING_VALUES or last in others or len(others) < 10:
            stump = False
        elif is_value(last):
            stump = len(last) < min(map(len, others)) and not re.search(r"[.,]\d", last)
        else:
            stump = any(cell.startswith(last) for cell in others)
        if stump:
            raise DataError(
                f"The last cell, {last!r} in {self.place(line)}, looks cut off. Copy the "
                "file again; or if the cell is whole, add a line end after it."
            )
        self._note("The last line has no line end, so check that the file is not cut off.")

    def _note(self, note: str) -> None:
        if note not in self.notes:  # a large file's end is met by every read
            self.notes.append(note)

    def check(self, rows: Sequence[Row]) -> None:
        """Refuse a row whose cells cannot be matched to the names."""
        named = len(self.names)
        for line, cells in rows:
            if len(cells) == named:
                continue
            unpaired = [*cells[named:], *self.names[len(cells) :]]
            if (len(cells) == self.width or len(cells) < named) and is_blank(unpaired):
                continue
            cause = "A separator inside a cell needs quotes round the cell"
            if len(cells) < named:
                cause = "The row may be cut off"
            raise DataError(
                f"Found {counted(len(cells), 'cell')} in {self.place(line)}, but the header "
                f"has {named}. It starts {', '.join(cells)[:60]!r}. {cause}: mend or delete it."
            )

    def sample(self, rows: Sequence[Row]) -> list[Sequence[str]]:
        """The first and last of some checked rows, each as wide as the header."""
        ends = [*rows[:SAMPLE_ROWS], *rows[SAMPLE_ROWS:][-20:]]
        width = len(self.names)
        padding = [""] * width
        return [one if len(one) == width else [*one, *padding][:width] for _, one in ends]

    def batch(self, rows: Sequence[Row], columns: Iterable[int]) -> Batch:
        cells = [
            from_texts([row.cells[at] if at < len(row.cells) else "" for row in rows])
            for at in columns
        ]
        return Batch(cells, len(rows), lambda row: self.place(rows[row].line))


def _columns(rows: Sequence[Row]) -> tuple[int, list[int]]:
    """How many cells a full row fills, and the columns that mostly hold values."""
    wanted = 30 if len(rows[-1].cells) <= 10 else 12  # a wide row tells more, and costs more
    probes = rows[len(rows) // 3 :: max(len(rows) // wanted, 1)]
    sizes = sorted(len(_filled(row)) for row in probes)
    votes: Counter[int] = Counter()
    for row in probes:
        if 2 * len(filled := _filled(row)) > sizes[-1]:
            for at in filled:
                cell = row.cells[at].strip()
                votes[at] += 1 if is_value(cell) else -(cell.lower() not in MISSING_VALUES)
    return sizes[-1], [at for at, vote in votes.items() if vote > 0]


def _header(rows: Sequence[Row], used: int, numeric: Sequence[int]) -> int:
    """Of the full rows above the data, the first with most names over the columns of values."""
    scores: dict[int, tuple[int, int]] = {}
    for at, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if 2 * (filled := len(_filled(row))) > used:
            holds_data = _has_value(row) and 2 * len(_words(row, numeric)) < len(numeric)
            if not holds_data or filled > 2 or not scores:
                scores[at] = len(_words(row, numeric)), filled * bool(numeric)
            if holds_data and filled > 2:
                break
    most = max((score[0] for score in scores.values()), default=0)
    best = [at for at, score in scores.items() if score[0] == most]
    return max(best, key=lambda at: scores[at][1] * bool(most), default=0)


def _is_units(row: Row, numeric: Sequence[int]) -> bool:
    cells = [row.cells[at] for at in numeric if at < len(row.cells)]
    worded = sum(bool(_words(row, [at])) for at in numeric)
    return worded >= 2 and not any(map(is_value, cells))


def _numbers_the_columns(row: Row, numeric: Sequence[int]) -> bool:
    """Whether the row reads 1, 2, 3 also above a column of labels, as in official tables."""
    width = len(row.cells)
    counting = all(cell.strip("() ") == str(at) for at, cell in enumerate(row.cells, start=1))
    return counting and width > max(len(numeric), 2)
