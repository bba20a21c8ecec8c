"""Passes on Dask's workers. Columns stay where they were read; only tasks and pieces travel.

Every stored column is the result of a Dask task, so a lost worker's share is worked out again.
"""

import copy
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from slant.data.blocks import Block, Handle
from slant.data.files.loading import Collector, Loaded
from slant.data.files.parts import Batch, Job, Part, Wanted, rows_from
from slant.data.files.rules import Rule, Tally
from slant.data.files.source import Member, Source
from slant.data.passes import Columns, block_rows, first_answer, fold
from slant.data.progress import track
from slant.errors import DataError, InputError
from slant.numerics.arrays import Array
from slant.numerics.pieces import merge

try:
    import cloudpickle
    import dask
    import distributed
except ImportError as error:
    raise InputError("Running on a cluster needs Dask: pip install 'dask[complete]'.") from error

_FAN_IN = 8


def _call(work: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(work, pure=False, traverse=False)(*arguments)


def _opaque(value: Any) -> Any:
    """The value as one task, which Dask sends once to each worker and does not look into."""
    return _call(pickle.loads, cloudpickle.dumps(value))


@dataclass(frozen=True)
class Remote:
    """A column in shares, one for each part of the source."""

    shares: Sequence[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, ((),)


class ClusterEngine:
    def __init__(self, sizes: Sequence[int], loader: ClusterLoader) -> None:
        self.rows = sum(sizes)
        self._loader = loader
        starts = accumulate(sizes, initial=0)
        self._spans = [range(at, at + size) for at, size in zip(starts, sizes, strict=False)]

    def _on_shares(self, work: Callable[..., Any], task: Any, columns: Columns) -> Iterator[Any]:
        # As bytes: Dask fails to copy a task between workers while a run fills its caches.
        sent = _call(bytes, cloudpickle.dumps((task, list(columns))))
        for at, rows in enumerate(self._spans):
            shares = (
                one.shares[at] if isinstance(one, Remote) else one[rows.start : rows.stop]
                for one in columns.values()
            )
            yield _call(_run, work, sent, rows.start, len(rows), *shares)

    def reduce[T](self, task: Callable[[Block], T], columns: Columns, width: int) -> T:
        pieces = steps = list(
            self._on_shares(partial(_fold, block_rows(width, self.rows)), task, columns)
        )
        while len(pieces) > 1:
            starts = range(0, len(pieces), _FAN_IN)
            pieces = [_call(_merged, *pieces[at : at + _FAN_IN]) for at in starts]
        return self._loader.compute(pieces, steps)[0]

    def derive(self, task: Callable[[Block], Array], columns: Columns) -> Handle:
        shares = self._loader.persist(list(self._on_shares(_values, task, columns)))
        self._loader.compute([_call(len, share) for share in shares])  # errors come now
        return Remote(shares)

    def first[T](self, task: Callable[[Block], T | None], columns: Columns) -> T:
        calls = self._on_shares(first_answer, task, columns)
        answers = (self._loader.compute([call])[0] for call in calls)
        return next((answer for answer in answers if answer is not None), None)  # type: ignore[return-value]


def _run(work: Callable[..., Any], sent: bytes, start: int, rows: int, *shares: Any) -> Any:
    task, keys = pickle.loads(sent)
    return work(task, dict(zip(keys, shares, strict=True)), rows, start)


def _fold[T](step: int, task: Callable[[Block], T], columns: Columns, rows: int, start: int) -> T:
    return fold(task, columns, range(0, rows, step), start)


def _values(task: Callable[[Block], Array], columns: Columns, rows: int, start: int) -> Array:
    runs = _fold(block_rows(1, rows), lambda block: [task(block)], columns, rows, start)
    return np.concatenate(runs or [np.empty(0, int)])


def _merged(*pieces: Any) -> Any:
    # A merge may write to its pieces, and Dask may run this task again on the same ones.
    whole = None
    for piece in copy.deepcopy(pieces):
        whole = merge(whole, piece)
    return whole


_clients: dict[str, Any] = {}


def connected(address: str) -> Any:
    """One connection to each scheduler, which Dask closes at exit."""
    if address not in _clients or _clients[address].status != "running":
        try:
            _clients[address] = distributed.Client(address, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address!r}: {error}. "
                "Give its address, such as 'tcp://host:8786'."
            ) from error
    return _clients[address]


class ClusterLoader:
    """Reads each part on a worker. Without an `address`, Dask's current scheduler does the work."""

    is_remote = True
    engine: ClusterEngine | None = None

    def __init__(self, address: str | None) -> None:
        self._client = None if address is None else connected(address)

    def __getstate__(self) -> dict[str, Any]:
        return {"engine": self.engine}

    def persist(self, calls: Sequence[Any]) -> Sequence[Any]:
        if self._client is None:
            return dask.persist(*calls, optimize_graph=False)
        return self._client.persist(list(calls), optimize_graph=False)

    def compute(self, calls: Sequence[Any], steps: Sequence[Any] = ()) -> Sequence[Any]:
        """The results of `calls`. Progress is counted in the `steps` that lead to them, if any."""
        if self._client is None:
            return dask.compute(*calls, optimize_graph=False)
        futures = self._client.compute([*calls, *steps], optimize_graph=False)
        watched = futures[len(calls) :] or futures
        for future in track(watched, len(watched), "On the cluster"):
            future.exception()  # waits without fetching the result
        return self._client.gather(futures[: len(calls)])

    def load(self, source: Source, rules: Mapping[str, Rule]) -> list[Loaded]:
        sent = _opaque(rules)
        reads = self.persist([_call(_read, sent, member) for member in _members(source)])
        summaries = self.compute([_call(_summary, read) for read in reads])
        self.engine = self.engine or ClusterEngine([rows for rows, _ in summaries], self)
        collectors, shares = [Collector() for _ in rules], []
        for read, (_, columns) in zip(reads, summaries, strict=True):
            for at, (tally, levels) in enumerate(columns):
                collectors[at].tally += tally
                shares.append(_call(_share, read, at, collectors[at].lookup(levels)))
        kept = self.persist(shares)
        return [
            Loaded(Remote(kept[at :: len(rules)]), one.tally, one.levels)
            for at, one in enumerate(collectors)
        ]


@dataclass
class Partition(Part):
    """One pandas frame of a Dask frame: a promise of it here, and the frame itself on a worker."""

    name: str
    names: Sequence[str]
    types: Sequence[Any] = ()
    frame: Any = None

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        cells = [_cells(self.frame.iloc[:, at]) for at in columns]
        yield partial(Batch, cells, len(self.frame), rows_from(0, self.name))


def _cells(series: Any) -> Any:
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        problem = f"Column {series.name!r} holds neither numbers nor labels: {error}"
        raise DataError(problem) from error
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def partitions(frame: Any, loader: ClusterLoader) -> list[Partition]:
    """The frame's parts, computed once: a second shuffle might order the rows differently."""
    names, empty = list(map(str, frame.columns)), frame._meta
    types = [_type(empty.iloc[:, at]) for at in range(len(names))]
    promises = loader.persist(frame.to_delayed())
    return [Partition(f"partition {at}", names, types, one) for at, one in enumerate(promises)]


def _type(series: Any) -> Any:
    return pa.null() if series.dtype.kind == "c" else _cells(series).type


def _members(source: Source) -> Iterator[Any]:
    """A promise of each share's member."""
    for member in source.members:
        if isinstance(part := member.part, Partition):
            hollow = replace(member, part=replace(part, frame=None))
            yield _call(_filled, _opaque(hollow), part.frame)
        else:
            yield from (_opaque(replace(member, part=one)) for one in part.divided() or [part])


def _filled(member: Member, frame: Any) -> Member:
    assert isinstance(member.part, Partition)
    return replace(member, part=replace(member.part, frame=frame))


_Read = list[tuple[Array, Collector]]


def _read(rules: Mapping[str, Rule], member: Member) -> _Read:
    collectors = [Collector() for _ in rules]
    runs = [[rule.nothing(0, Tally()).values] for rule in rules.values()]
    for job in member.jobs(rules):
        for column, collector, run in zip(runs, collectors, job(), strict=True):
            column.append(collector.add(run))
    return list(zip(map(np.concatenate, runs), collectors, strict=True))


def _summary(read: _Read) -> tuple[int, list[tuple[Tally, list[Any]]]]:
    return len(read[0][0]), [(collector.tally, collector.levels) for _, collector in read]


def _share(read: _Read, at: int, lookup: Array) -> Array:
    values = read[at][0]
    return values if values.dtype.kind == "f" else lookup.take(values)
