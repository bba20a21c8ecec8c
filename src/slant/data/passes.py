"""Running a pass: a task on every block, with the pieces merged in row order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np
lazy from threadpoolctl import ThreadpoolController

from slant.data.blocks import Block, Handle
from slant.data.progress import track
from slant.numerics.arrays import Array
from slant.numerics.pieces import merge

Columns = Mapping[Hashable, Handle]

MOST_BLOCK_ROWS = 1 << 16
_FEWEST_CELLS, _MOST_CELLS = 1 << 18, 1 << 20
_SPAN_ROWS = 1 << 18
_FIRST_ROWS = 1 << 10

# Once glibc has freed an array this large, it reuses smaller ones' memory; until then it hands that
# back to the system, and every block pays for fresh pages. See M_MMAP_THRESHOLD in mallopt(3).
np.empty(2 * _MOST_CELLS)


class Engine(Protocol):
    """Where a table's columns live, and how passes reach them.

    `width` is about how many numbers the task makes for each row; it sets the size of a block.
    """

    rows: int

    def reduce[T](self, task: Callable[[Block], T], columns: Columns, width: int) -> T:
        """The merged pieces of `task` over all blocks."""

    def derive(self, task: Callable[[Block], Array], columns: Columns) -> Handle:
        """A new stored column, from the task's one value for each row."""

    def first[T](self, task: Callable[[Block], T | None], columns: Columns) -> T:
        """The answer of the first small block for which the task has one."""


def block_rows(width: int, rows: int) -> int:
    """Rows in a block: a small share of all, but so many that threads seldom wait on each other."""
    cells = min(max(rows * width // 16, _FEWEST_CELLS), _MOST_CELLS)
    return min(max(cells // width, 2048), MOST_BLOCK_ROWS)


def fold[T](task: Callable[[Block], T], columns: Columns, rows: range, offset: int = 0) -> T:
    """The merged pieces of the blocks that start at each of `rows`."""
    piece: Any = None
    with np.errstate(all="ignore"):
        for start in rows:
            block = Block(columns, start, min(start + rows.step, rows.stop), offset)
            piece = merge(piece, task(block))
    return piece


def first_answer(task: Callable[[Block], Any], columns: Columns, rows: int, offset: int = 0) -> Any:
    """The answer of the first small block that has one, or None."""
    for start in range(0, rows, _FIRST_ROWS):
        stop = min(start + _FIRST_ROWS, rows)
        answer = fold(task, columns, range(start, stop, _FIRST_ROWS), offset)
        if answer is not None:
            return answer
    return None


class LocalEngine:
    """Threads over columns that slice like arrays."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def reduce[T](self, task: Callable[[Block], T], columns: Columns, width: int) -> T:
        piece: Any = None
        if 0 < self.rows <= block_rows(width, self.rows):
            with lone_blas(self.rows, width):
                return fold(task, columns, range(0, self.rows, self.rows))
        for part in self.spans(task, columns, width):
            piece = merge(piece, part)
        return piece

    def derive(self, task: Callable[[Block], Array], columns: Columns) -> Handle:
        return np.concatenate(self.reduce(lambda block: [task(block)], columns, 1))

    def first[T](self, task: Callable[[Block], T | None], columns: Columns) -> T:
        return first_answer(task, columns, self.rows)

    def spans[T](self, task: Callable[[Block], T], columns: Columns, width: int) -> Iterator[T]:
        """The pieces of runs of blocks, in order. The runs do not depend on the threads."""
        size = block_rows(width, self.rows)
        length = size * max(1, min(self.rows // 8, _SPAN_ROWS) // size)
        spans = [range(at, min(at + length, self.rows), size) for at in range(0, self.rows, length)]
        over = threading.Event()

        def unless_over(block: Block) -> T:
            if over.is_set():  # after Ctrl-C or an error, a thread does not finish its run
                raise CancelledError
            return task(block)

        try:
            pieces = in_threads(lambda rows: fold(unless_over, columns, rows), spans)
            with lone_blas(self.rows, width):
                yield from track(pieces, len(spans), f"Passing over {self.rows:,} rows")
        finally:
            over.set()


def in_threads[S, T](work: Callable[[S], T], jobs: Iterable[S]) -> Iterator[T]:
    """`work` on each job, in order, with only a few results in memory at a time."""
    rest = iter(jobs)
    first = list(islice(rest, 2))
    jobs = chain(first, rest)
    if len(first) < 2 or threading.current_thread().name.startswith("slant"):
        yield from map(work, jobs)
        return
    running: deque[Future[T]] = deque()
    with one_blas_thread():
        try:
            for job in jobs:
                running.append(_pool().submit(work, job))
                if len(running) > _threads() + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


@cache
def _threads() -> int:
    return min(os.process_cpu_count() or 1, 8)  # past this, threads mostly wait for the interpreter


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_threads(), thread_name_prefix="slant")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Stop BLAS's threads from fighting ours. The last caller out restores the user's setting."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


def lone_blas(rows: int, width: int = 1) -> AbstractContextManager[None]:
    """BLAS shares out sums over many rows, and on a busy machine waits long for its threads."""
    return one_blas_thread() if rows > 8192 or rows * width > 32_768 else nullcontext()
