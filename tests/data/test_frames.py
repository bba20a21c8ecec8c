"""A column means the same whatever type and library hold it."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import slant

ROWS = 48
RNG = np.random.default_rng(3)
Y = RNG.normal(size=ROWS)
WHOLE = [None if row == 5 else int(value) for row, value in enumerate(RNG.integers(100, size=ROWS))]
LABELS = [None if row == 5 else "bAc"[row % 3] for row in range(ROWS)]


def converted(values, convert):
    return [None if value is None else convert(value) for value in values]


DECIMALS = converted(WHOLE, Decimal)
DAYS = converted(WHOLE, lambda days: datetime.date(1970, 1, 1) + datetime.timedelta(days))
SPANS = converted(WHOLE, datetime.timedelta)


def coefficients(x, formula="y ~ x"):
    library = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(x), pa.table)
    fit = slant.fit(formula, library({"y": Y, "x": x}))
    assert fit.dropped == {"missing x": 1}
    return dict(fit.coef)


NUMBERS = [
    *(pd.Series(WHOLE, dtype=kind) for kind in ("Int8", "UInt64", "Float32", "int64[pyarrow]")),
    *(pd.Series(values, dtype=object) for values in (WHOLE, DECIMALS, DAYS, SPANS)),
    pd.Series(pd.to_datetime(DAYS)),
    pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo"),
    pd.Series(SPANS),
    pd.Series(pd.arrays.SparseArray(np.array(WHOLE, float))),
    *(pd.Series(pd.arrays.ArrowExtensionArray(pa.array(one))) for one in (DECIMALS, DAYS, SPANS)),
    *(make(one) for make in (pl.Series, pa.array) for one in (WHOLE, DECIMALS, DAYS, SPANS)),
    pl.Series(DAYS).cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone("Asia/Tokyo"),
    pa.chunked_array([WHOLE[:9], WHOLE[9:]]),
]


@pytest.mark.parametrize("x", NUMBERS)
def test_numbers_and_dates(x):
    known = np.arange(ROWS) != 5
    slope, intercept = np.polyfit(np.array(WHOLE, float)[known], Y[known], 1)
    assert coefficients(x) == pytest.approx({"Intercept": intercept, "x": slope})


TEXTS = [
    *(pd.Series(LABELS, dtype=kind) for kind in (object, "string", "string[pyarrow]")),
    *(pl.Series(LABELS, dtype=kind) for kind in (pl.String, pl.Categorical)),
    pa.array(LABELS),
]
ORDERED = [
    pd.Series(pd.Categorical(LABELS, ["unused", "c", "A", "b"])),
    pl.Series(LABELS, dtype=pl.Enum(["unused", "c", "A", "b"])),
    pa.array(pd.Categorical(LABELS, ["unused", "c", "A", "b"])),
]


@pytest.mark.parametrize(
    ("x", "order"), [*((x, "Abc") for x in TEXTS), *((x, "cAb") for x in ORDERED)]
)
def test_text_sorts_and_categories_keep_their_order(x, order):
    means = pd.Series(Y).groupby(pd.Series(LABELS)).mean()
    base, found = means[order[0]], coefficients(x)
    assert list(found) == ["Intercept", *(f"x[T.{level}]" for level in order[1:])]
    assert list(found.values()) == pytest.approx([base, *(means[list(order[1:])] - base)])


@pytest.mark.parametrize(
    "make",
    [pl.Series, pa.array, lambda x: pd.Series(x, dtype="Int64"), lambda x: pd.Series(x, dtype="O")],
)
def test_long_identifiers_stay_apart(make):
    ids = converted(WHOLE, lambda value: 2**60 + value % 4)
    assert len(coefficients(make(ids), "y ~ C(x)")) == 4


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["n.d.", *WHOLE[1:]], "'n.d.'"),
        (converted(WHOLE, "{}.5".format), "numbers stored as text"),
        (converted(WHOLE, "${}".format), "signs or units"),
        (converted(DAYS, str), "dates stored as text"),
        ([1j] * ROWS, "complex"),
    ],
)
def test_what_would_become_dummies_is_refused(values, message):
    with pytest.raises(slant.SlantError, match=message):
        coefficients(pd.Series(values))


@pytest.mark.parametrize("column", ["x", "kind"])
def test_a_fit_refuses_a_frame_that_was_written_to(column):
    arrays = {"x": np.arange(ROWS, dtype=float), "kind": np.arange(ROWS, dtype=np.int8) % 3}
    kind = pd.Categorical.from_codes(arrays["kind"], list("abc"))
    frame = pd.DataFrame({"y": Y, "x": arrays["x"], "kind": kind}, copy=False)
    fit = slant.fit("y ~ x + kind", frame)
    (arrays["x"] if column == "x" else frame.kind.array)[0] = 2 if column == "x" else "c"
    with pytest.raises(slant.SlantError, match=f"'{column}' changed"):
        _ = fit.residuals


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("formula", "size"),
    [("y ~ offset(1e308)", "large"), ("y ~ I(1e-320)*I(x)", "small"), ("I(y/1e200) ~ x", "small")],
)
def test_values_whose_squares_are_lost_are_refused(formula, size):
    with pytest.raises(slant.SlantError, match=f"too {size} to square"):
        slant.fit(formula, {"x": [1, 2, 3, 5, 4], "y": [2, 1, 5, 3, 9]})


def test_categories_that_print_alike_are_one_level():
    kinds = pd.Categorical([1, "1", "b", "b"] * 3)
    fit = slant.fit("y ~ g", pd.DataFrame({"y": np.arange(12.0), "g": kinds}))
    assert list(fit.coef) == ["Intercept", "g[T.b]"]
    with pytest.raises(slant.SlantError, match="'z'"):
        fit.predict(pd.DataFrame({"g": ["z"]}))
