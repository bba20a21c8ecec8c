"""`fit` from a file, against its format's quickest reader and a peer's fit, with HC1 errors."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
from harness import Race

import slant

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4 + region"
USED = ["y", "x0", "x1", "x2", "x3", "x4", "region"]


def table(rows, unused=0):
    """Seven columns in use and four or more that are not. One in use has gaps."""
    rng = np.random.default_rng(rows)
    columns = {f"x{place}": rng.normal(size=rows).round(5) for place in range(8)}
    columns["y"] = (columns["x0"] + rng.normal(size=rows)).round(5)
    columns["x1"][rng.random(rows) < 0.01] = np.nan
    columns["region"] = rng.choice(["north", "south", "east", "west"], rows)
    columns |= {f"z{place}": rng.integers(0, 99, rows) for place in range(unused)}
    return pl.DataFrame({**columns, "id": np.arange(rows)}).fill_nan(None)


def race(name, path, readers):
    """The first reader is the quickest on large files, and the last on small ones."""
    (quickest, read), (lightest, read_small) = readers[0], readers[-1]

    def ours():
        fit = slant.fit(FORMULA, path, vcov="HC1")
        return fit.coef["x0"], fit.se["x0"]

    def statsmodels():
        from statsmodels.formula.api import ols

        fit = ols(FORMULA, read_small(path)).fit(cov_type="HC1")
        return fit.params["x0"], fit.bse["x0"]

    def pyfixest():
        from pyfixest import feols

        fit = feols(FORMULA, read(path), vcov="HC1")
        return fit.coef()["x0"], fit.se()["x0"]

    peers = {f"{lightest} and statsmodels": statsmodels, f"{quickest} and pyfixest": pyfixest}
    return Race(f"fit from {name}", ours, peers, reading=lambda: read(path))


def by_polars(scan, **options):
    return "Polars", lambda path: scan(path, **options).select(USED).collect().to_pandas()


def by_pandas(read, **options):
    return "pandas", lambda path: read(path, **options)


def text_and_parquet(folder):
    csv, parquet = folder / "rows.csv", folder / "rows.parquet"
    for rows, unused in ((300, 0), (50_000, 0), (2_000_000, 0), (100_000, 200)):
        frame = table(rows, unused)
        shape = f"{rows:,} rows" + f" by {frame.width}" * bool(unused)
        frame.write_csv(csv)
        yield race(
            f"CSV, {shape}", csv, [by_polars(pl.scan_csv), by_pandas(pd.read_csv, usecols=USED)]
        )
        frame.write_parquet(parquet)
        yield race(
            f"Parquet, {shape}",
            parquet,
            [by_polars(pl.scan_parquet), by_pandas(pd.read_parquet, columns=USED)],
        )
    european = {"separator": ";", "decimal_comma": True}
    table(500_000).write_csv(csv, **european)
    read = by_polars(pl.scan_csv, **european)
    yield race("CSV with decimal commas, 500,000 rows", csv, [read])
    (parts := folder / "parts").mkdir()
    for place, part in enumerate(table(20_000).iter_slices(400)):
        part.write_csv(parts / f"{place}.csv")
    yield race("50 CSV files of 400 rows", parts / "*.csv", [by_polars(pl.scan_csv)])


def other_programs(folder):
    frame = table(500_000).to_pandas()
    frame.astype({"region": "category"}).to_stata(path := folder / "rows.dta", version=118)
    yield race("Stata, 500,000 rows", path, [by_pandas(pd.read_stata, columns=USED)])
    frame.to_stata(path, version=118)
    yield race(
        "Stata with a column of text, 500,000 rows", path, [by_pandas(pd.read_stata, columns=USED)]
    )
    pyreadstat.write_sav(frame, path := folder / "rows.sav")
    yield race("SPSS, 500,000 rows", path, [by_pandas(pd.read_spss, usecols=USED)])
    frame.head(20_000).to_excel(path := folder / "rows.xlsx", index=False)
    options = {"usecols": USED, "engine": "calamine"}
    yield race("Excel, 20,000 rows", path, [by_pandas(pd.read_excel, **options)])


def races():
    with tempfile.TemporaryDirectory() as folder:
        yield from text_and_parquet(Path(folder))
        yield from other_programs(Path(folder))
