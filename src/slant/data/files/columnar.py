"""Parquet and Arrow files, and anything that offers a stream of Arrow batches."""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.ipc
lazy from pyarrow.parquet import ParquetFile

from slant.data.files.locating import Copy, File
from slant.data.files.parts import Batch, Job, Part, Wanted, batch_rows, rows_from
from slant.errors import DataError

_WORKER_ROWS = 1 << 19


class Parquet(Part):
    def __init__(self, file: File) -> None:
        self.file, self.name = file, file.name
        with file.errors(pa.ArrowException), file.open() as stream:
            opened = _parquet(stream)
            schema, described = opened.schema_arrow, opened.metadata
        self.names, self.types = schema.names, list(map(_type, schema))
        self._sizes = [described.row_group(at).num_rows for at in range(described.num_row_groups)]
        self._groups = range(len(self._sizes))
        self.notes = [f"Read {file.name} as Parquet."]

    def count_jobs(self, columns: int) -> int:
        return sum(math.ceil(self._sizes[group] / batch_rows(columns)) for group in self._groups)

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        names, first = [self.names[at] for at in columns], sum(self._sizes[: self._groups.start])
        with self.file.errors(pa.ArrowException), self.file.open() as stream:
            opened = _parquet(stream)
            for group in self._groups:  # a reader of several groups keeps what it has read
                for batch in opened.iter_batches(batch_rows(len(names)), [group], names):
                    cells = [batch.column(name) for name in names]
                    yield partial(Batch, cells, len(batch), rows_from(first, self.name))
                    first += len(batch)

    def divided(self) -> Sequence[Part]:
        step = math.ceil(_WORKER_ROWS / max([1, *self._sizes]))
        parts = []
        for start in range(0, len(self._groups), step):
            parts.append(part := copy.copy(self))
            part._groups = self._groups[start : start + step]
        return parts


def _type(field: Any) -> Any:
    """A Polars Categorical has no order of its own, so its levels sort as text does."""
    unordered = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
    return pa.string() if unordered else field.type


def _parquet(stream: IO[bytes]) -> Any:
    return ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)


class Arrow(Part):
    """An Arrow file (Feather), or with `streamed` the form that has no index at its end."""

    def __init__(self, file: File, *, streamed: bool) -> None:
        self.file, self.name, self._streamed = file, file.name, streamed
        with file.errors(pa.ArrowException), file.open() as stream:
            schema = (pa.ipc.open_stream if streamed else pa.ipc.open_file)(stream).schema
        self.names, self.types = schema.names, list(map(_type, schema))
        self.notes = [f"Read {file.name} as Arrow."]

    def jobs(self, columns: Wanted) -> Iterator[Job]:
        fields, size, first = sorted(columns), batch_rows(len(columns)), 0
        options = pa.ipc.IpcReadOptions(included_fields=fields)
        with self.file.errors(pa.ArrowException), self.file.open() as stream:
            if self._streamed:
                batches = pa.ipc.open_stream(stream, options=options)
            else:
                opened = pa.ipc.open_file(stream, options=options)
                batches = map(opened.get_batch, range(opened.num_record_batches))
            for whole in batches:
                for batch in (whole.slice(at, size) for at in range(0, len(whole), size)):
                    cells = [batch.column(fields.index(at)) for at in columns]
                    yield partial(Batch, cells, len(batch), rows_from(first, self.name))
                    first += len(batch)


def captured(source: Any, name: str) -> Arrow:
    """A query's result, run once: a second run might give its rows in another order."""

    def write(file: IO[bytes]) -> None:
        reader = pa.RecordBatchReader.from_stream(source)
        with pa.ipc.new_stream(file, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)

    try:
        part = Arrow(Copy(write, name), streamed=True)
    except pa.ArrowException as error:
        raise DataError(f"Cannot read {name}: {error}") from error
    part.notes = []
    return part
