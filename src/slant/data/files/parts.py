"""A part: one file, or a run of a file's rows, that can be read in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from slant.data.files.cells import Cells
from slant.data.files.rules import Rule

BATCH_CELLS = 1 << 20


def batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), 1 << 11), 1 << 17)


class Batch(NamedTuple):
    """Some rows of the wanted columns, in the order asked for. `place` puts a row in words."""

    columns: Sequence[Cells]
    rows: int
    place: Callable[[int], str]


Job = Callable[[], Batch]  # the work that any thread can do
Wanted = Mapping[int, Rule]  # the positions of columns, and the rules that will read their cells


def rows_from(first: int, file: str) -> Callable[[int], str]:
    return lambda row: f"row {first + row + 1:,} of {file}"


class Part(ABC):
    """A part is either written, and has `sample` rows of text, or stores `types` with its cells."""

    name: str
    names: Sequence[str]
    notes: Sequence[str] = ()
    sample: Sequence[Sequence[str]] = ()
    separator = ""
    aside = ""  # where else a column may be, for a message
    types: Sequence[Any] | None = None
    value_labels: Mapping[str, Mapping[float, str]] = {}

    @abstractmethod
    def jobs(self, columns: Wanted) -> Iterator[Job]: ...

    def forget_rows(self) -> None:
        """Let go of the rows that were kept on opening: a folder may hold thousands of files."""
        self.sample = ()

    def count_jobs(self, columns: int) -> int | None:
        """About how many jobs a read of so many columns takes, where that is known."""
        return None

    def divided(self) -> Sequence[Part]:
        """Parts that different workers can read."""
        return [self]
