"""Whatever the user calls data becomes a table."""

import os
import sys
from collections.abc import Mapping
from typing import Any, Unpack

lazy import narwhals as nw
lazy import pandas as pd

from slant.data.frames import NarwhalsTable, PandasTable
from slant.data.table import Table
from slant.errors import DataError, InputError
from slant.options import Reading, public
lazy from slant.data.cluster import ClusterLoader, partitions
lazy from slant.data.files.columnar import captured
lazy from slant.data.files.loading import LocalLoader
lazy from slant.data.files.locating import locate
lazy from slant.data.files.source import Source
lazy from slant.data.files.table import SourceTable

Data = Any  # a path or glob; a pandas, Polars, Arrow or Dask frame; a DuckDB relation; a Table

_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


@public
def read(data: Data, **reading: Unpack[Reading]) -> Table:
    """Open data once, to hand to several calls.

    `sheet` is a workbook's sheet, by name or counted from 0. `decimal` is "." or ",", for a file
    whose numbers do not show it. `scheduler` is the address of a Dask scheduler, whose workers
    then read the files and run the passes.
    """
    decimal, scheduler = reading.get("decimal"), reading.get("scheduler")
    if decimal is not None and (not isinstance(decimal, str) or decimal not in _MARKS):
        raise InputError(f"decimal must be '.' or ','; got {decimal!r}.")
    if scheduler is not None and not isinstance(scheduler, str):
        raise InputError(
            f"scheduler must be an address such as 'tcp://host:8786'; got {scheduler!r:.80}. "
            "A client has it as client.scheduler.address."
        )
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        mark = None if decimal is None else _MARKS[decimal]
        return _files(os.fsdecode(data), reading.get("sheet"), mark, scheduler)
    if _is_a(data, "pandas", "DataFrame"):
        return PandasTable(data)
    if _is_a(data, "dask.dataframe", "DataFrame"):
        return _dask_frame(data, scheduler)
    if _is_a(data, "duckdb", "DuckDBPyRelation") or _is_a(data, "pyarrow", "RecordBatchReader"):
        return _stream(data)
    return _frame(data)


def _is_a(data: Data, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the data cannot be from it."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _files(path: str, sheet: str | int | None, decimal: str | None, scheduler: str | None) -> Table:
    source = Source.of(locate(path), sheet, decimal)
    if scheduler is None:
        return SourceTable(source, LocalLoader(), decimal)
    return SourceTable(source, ClusterLoader(scheduler), decimal)


def _dask_frame(frame: Data, scheduler: str | None) -> Table:
    loader = ClusterLoader(scheduler)
    return SourceTable(Source(partitions(frame, loader)), loader)


def _stream(stream: Data) -> Table:
    return SourceTable(Source([captured(stream, "the query's result")]), LocalLoader())


def _frame(data: Data) -> Table:
    if isinstance(data, Mapping):
        try:
            return PandasTable(pd.DataFrame(data))
        except ValueError as error:
            raise DataError(f"data is not a set of equally long columns: {error}") from error
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            "data must be a path, a pandas, Polars, Arrow or Dask frame, or a DuckDB relation; "
            f"got {type(data).__name__}."
        )
    return NarwhalsTable(frame)
