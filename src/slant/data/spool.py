"""Columns too large to hold, kept in a temporary file that has no name.

The system frees such a file however the process ends. It is read by plain reads and never mapped,
so that its pages do not count as the process's memory.
"""

import os
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from slant.data.blocks import Block, Handle
from slant.data.passes import Columns, LocalEngine
from slant.errors import DataError
from slant.numerics.arrays import Array

HELD_BYTES = 1 << 25  # columns that are read together stay in memory up to this size
_WRITTEN_BYTES = 1 << 22  # few long runs are quicker to write and read than many short ones


@contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot keep the columns in the temporary folder: {error.strerror}. "
            "Set TMPDIR to a folder with room for 8 bytes a row for each column in use."
        ) from error


def temporary_file(owner: object) -> IO[bytes]:
    """A file without a name, which is closed with its owner."""
    with _room():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


class Spool:
    """Collects `count` columns, a run of rows at a time."""

    def __init__(self, count: int) -> None:
        self._runs: list[list[Array]] = [[] for _ in range(count)]
        self._held = 0
        self._columns: list[Spooled] = []

    def append(self, values: list[Array]) -> None:
        for runs, run in zip(self._runs, values, strict=True):
            runs.append(run)
            self._held += run.nbytes
        if self._held > (_WRITTEN_BYTES if self._columns else HELD_BYTES):
            self._spill()

    def _spill(self) -> None:
        if not self._columns:
            disk = _Disk()
            self._columns = [Spooled(disk, runs[0].dtype) for runs in self._runs]
        for column, runs in zip(self._columns, self._runs, strict=True):
            column.append(runs)
            runs.clear()
        self._held = 0

    def columns(self) -> list[Handle]:
        if self._columns and self._held:
            self._spill()
        return self._columns or [np.concatenate(runs or [np.empty(0, int)]) for runs in self._runs]


class _Disk:
    def __init__(self) -> None:
        self._file = temporary_file(self)
        self._lock = threading.Lock()

    def write(self, runs: list[Array]) -> int:
        with _room():
            at = self._file.tell()
            self._file.writelines(run.data for run in runs)
            self._file.flush()
        return at

    def read_into(self, values: Array, at: int) -> None:
        if hasattr(os, "preadv"):  # keeps no position, so threads and forks can share the file
            os.preadv(self._file.fileno(), [values.data], at)
            return
        with self._lock:
            self._file.seek(at)
            self._file.readinto(values.data)  # type: ignore[attr-defined]


class Spooled:
    """A column on disk, which slices like an array."""

    _MOST_READ = 1 << 26  # rows of one read; the system cuts far longer ones short

    def __init__(self, disk: _Disk, dtype: np.dtype[Any]) -> None:
        self._disk, self.dtype = disk, dtype
        self._starts = [0]
        self._places: list[int] = []

    def append(self, runs: list[Array]) -> None:
        place = self._disk.write([np.ascontiguousarray(run, self.dtype) for run in runs])
        rows = sum(map(len, runs))
        for at in range(0, rows, self._MOST_READ):
            self._places.append(place + at * self.dtype.itemsize)
            self._starts.append(self._starts[-1] + min(rows - at, self._MOST_READ))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        values = np.empty(stop - start, self.dtype)
        run, at = bisect_right(self._starts, start) - 1, start
        while at < stop:
            end = min(stop, self._starts[run + 1])
            place = self._places[run] + (at - self._starts[run]) * self.dtype.itemsize
            self._disk.read_into(values[at - start : end - start], place)
            run, at = run + 1, end
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:],)  # another process cannot reach the file


class SpoolEngine(LocalEngine):
    """Threads over a file's columns. What passes derive from them is spooled too."""

    def derive(self, task: Callable[[Block], Array], columns: Columns) -> Handle:
        spool = Spool(1)
        for runs in self.spans(lambda block: [task(block)], columns, 1):
            for run in runs:
                spool.append([run])
        return spool.columns()[0]
