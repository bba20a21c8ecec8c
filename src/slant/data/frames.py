"""Tables held in memory: pandas frames directly, and Polars and Arrow through narwhals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd
lazy import pyarrow as pa

from slant.data.passes import Engine, LocalEngine
from slant.data.table import Kind, Labels, Table
from slant.errors import DataError
from slant.numerics.arrays import Array
from slant.numerics.pieces import unique

_PANDAS_OBJECTS: dict[str, Kind] = {
    **dict.fromkeys(
        ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"), "number"
    ),
    **dict.fromkeys(("date", "datetime", "datetime64"), "date"),
}


class MemoryTable(Table):
    """Columns as arrays: numbers, datetime64 or `Labels`. Subclasses load them from a frame."""

    def __init__(self, columns: Mapping[str, Array | Labels], rows: int) -> None:
        self.names = list(columns)
        self._engine = LocalEngine(rows)
        self._loaded: dict[str, tuple[Kind, Array | Labels]] = {
            name: (_kind(values), values) for name, values in columns.items()
        }
        self._labels: dict[str, Labels] = {}

    @property
    def engine(self) -> Engine:
        return self._engine

    def _load(self, column: str) -> tuple[Kind, Array | Labels]:
        raise KeyError(column)

    def _encode(self, column: str, values: Array) -> Labels:
        return encode(values)

    def _column(self, column: str) -> tuple[Kind, Array | Labels]:
        if column not in self._loaded:
            self._loaded[column] = kind, values = self._load(column)
            if kind == "text" and isinstance(values, Labels):
                self.note_twins(column, values)
        return self._loaded[column]

    def kind(self, column: str) -> Kind:
        return self._column(column)[0]

    def numbers(self, column: str) -> Array:
        values = self._column(column)[1]
        if isinstance(values, Labels):
            raise DataError(f"Column {column!r} holds text where numbers are needed.")
        return as_numbers(values)

    def labels(self, column: str) -> Labels:
        values = self._column(column)[1]
        if isinstance(values, Labels):
            return values
        if column not in self._labels:
            self._labels[column] = self._encode(column, values)
        return self._labels[column]


class PandasTable(MemoryTable):
    can_change = True

    def __init__(self, frame: Any) -> None:
        super().__init__({}, len(frame))
        self.frame = frame.copy(deep=False)  # later sorting or new columns leave this alone
        self._keys = frame.columns.tolist()
        self.names = list(map(str, self._keys))

    def _series(self, column: str) -> Any:
        return self.frame[self._keys[self.names.index(column)]]

    def _load(self, column: str) -> tuple[Kind, Array | Labels]:
        return load_pandas(self._series(column))

    def _encode(self, column: str, values: Array) -> Labels:
        # Nullable integers became floats, in which long identifiers would merge.
        exact = values.dtype.kind != "f" or self._series(column).dtype.kind == "f"
        return encode(values) if exact else _factorize(self._series(column).astype(object))


def load_pandas(series: Any) -> tuple[Kind, Array | Labels]:
    """A pandas column's kind and values."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubMm":
        values = series.values
        return _kind(values), values
    if isinstance(dtype, pd.CategoricalDtype):
        levels = np.asarray(dtype.categories)
        if dtype.categories.dtype == object and len(set(map(str, levels))) < len(levels):
            return "text", _factorize(_texts(series.astype(object)))  # 1 beside "1"
        return "category", Labels(series.array.codes, levels)
    if dtype.kind == "c":
        raise DataError(f"Column {series.name!r} holds complex numbers. Split it into real ones.")
    inferred = pd.api.types.infer_dtype(series)
    if inferred.startswith("timedelta"):
        return "number", pd.to_timedelta(series.astype(object)).to_numpy()
    kind = _PANDAS_OBJECTS.get(inferred, "text")
    if kind == "date":
        return kind, pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
    if kind == "number":
        return kind, series.to_numpy(dtype=float, na_value=np.nan)
    try:
        return kind, _factorize(series if dtype.kind != "O" or _is_text(series) else _texts(series))
    except TypeError as error:
        raise DataError(f"Column {series.name!r} holds {dtype}, not numbers or labels.") from error


def _is_text(series: Any) -> bool:
    return bool(pd.api.types.infer_dtype(series) == "string")


def _texts(series: Any) -> Any:
    return series.map(str, na_action="ignore")


def _factorize(series: Any) -> Labels:
    codes, levels = series.factorize()
    return in_order(codes, np.asarray(levels, dtype=object))


class NarwhalsTable(MemoryTable):
    def __init__(self, frame: Any) -> None:
        super().__init__({}, len(frame))
        self._frame = frame.select(frame.columns)
        self.names = list(frame.columns)

    def _load(self, column: str) -> tuple[Kind, Array | Labels]:
        series = self._frame.get_column(column)
        dtype = series.dtype
        if dtype.is_temporal() and dtype != nw.Time:
            values = series.to_numpy()
            return _kind(values), values
        if dtype.is_numeric() or dtype == nw.Boolean or series.null_count() == len(series):
            exact = dtype.is_float() or (not dtype.is_decimal() and not series.null_count())
            return "number", series.to_numpy() if exact else _rounded(series)
        if dtype not in (nw.String, nw.Categorical, nw.Enum):
            raise DataError(f"Column {column!r} holds {dtype}, not numbers or labels.")
        # A Polars Categorical has no order of its own; an Enum and an Arrow dictionary do.
        ordered = dtype == nw.Enum or (dtype != nw.String and not series.implementation.is_polars())
        return "text" if dtype == nw.String else "category", _arrow_labels(series, ordered)

    def _encode(self, column: str, values: Array) -> Labels:
        series = self._frame.get_column(column)
        exact = values.dtype.kind != "f" or series.dtype.is_float()
        return encode(values) if exact else _arrow_labels(series, ordered=False)


def _rounded(series: Any) -> Array:
    """Decimals, or integers with gaps, as the nearest floats."""
    return pa.chunked_array(series).cast(pa.float64(), safe=False).to_numpy()


def _arrow_labels(series: Any, ordered: bool) -> Labels:
    column = pa.chunked_array(series).dictionary_encode().unify_dictionaries().combine_chunks()
    codes = column.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    levels = column.dictionary.to_numpy(zero_copy_only=False)
    return Labels(codes, levels) if ordered else in_order(codes, levels)


def in_order(codes: Array, levels: Array) -> Labels:
    """The same labels with their levels sorted; text sorts alphabetically in any letter case."""
    keys = levels.tolist()
    if keys and isinstance(keys[0], str):
        keys = [(key.casefold(), key) for key in keys]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    rank = np.full(len(order) + 1, -1, np.int32)
    rank[order] = np.arange(len(order))
    return Labels(rank.take(codes), levels[order])


def encode(values: Array) -> Labels:
    """Numbers or dates as labels."""
    if values.dtype.kind == "b":
        return Labels(values.view(np.int8), np.array([False, True]))
    if values.dtype.kind == "i" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low <= len(values):  # dense identifiers are their own codes
            codes = values if low == 0 else np.subtract(values, low, dtype=np.int64)
            return Labels(codes, np.arange(low, high + 1))
    if len(values) < 4096:
        levels = unique(values[values == values])
        return Labels(np.where(values == values, np.searchsorted(levels, values), -1), levels)

    return Labels(*pd.factorize(values, sort=True))


def as_numbers(values: Array) -> Array:
    """Dates become days since 1970, and durations days."""
    if values.dtype.kind == "M":
        values = values - np.datetime64("1970-01-01")
    return values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values


def _kind(values: Array | Labels) -> Kind:
    if isinstance(values, Labels):
        return "category"
    return "date" if values.dtype.kind == "M" else "number"
