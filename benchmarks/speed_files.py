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


def race(name, path, reader, read):
    def ours():
        fit = slant.fit(FORMULA, path, vcov="HC1")
        return fit.coef["x0"], fit.se["x0"]

    def statsmodels():
        from statsmodels.formula.api import ols

        fit = ols(FORMULA, read(path)).fit(cov_type="HC1")
        return fit.params["x0"], fit.bse["x0"]

    def pyfixest():
        from pyfixest import feols

        fit = feols(FORMULA, read(path), vcov="HC1")
        return fit.coef()["x0"], fit.se()["x0"]

    peers = {f"{reader} and statsmodels": statsmodels, f"{reader} and pyfixest": pyfixest}
    return Race(f"fit from {name}", ours, peers, reading=lambda: read(path))


def by_polars(scan, **options):
    return lambda path: scan(path, **options).select(USED).collect().to_pandas()


def text_and_parquet(folder):
    csv, parquet = folder / "rows.csv", folder / "rows.parquet"
    for rows, unused in ((300, 0), (50_000, 0), (2_000_000, 0), (100_000, 200)):
        frame = table(rows, unused)
        shape = f"{rows:,} rows" + f" by {frame.width}" * bool(unused)
        frame.write_csv(csv)
        yield race(f"CSV, {shape}", csv, "Polars", by_polars(pl.scan_csv))
        frame.write_parquet(parquet)
        yield race(f"Parquet, {shape}", parquet, "Polars", by_polars(pl.scan_parquet))
    european = {"separator": ";", "decimal_comma": True}
    table(500_000).write_csv(csv, **european)
    read = by_polars(pl.scan_csv, **european)
    yield race("CSV with decimal commas, 500,000 rows", csv, "Polars", read)
    (parts := folder / "parts").mkdir()
    for place, part in enumerate(table(20_000).iter_slices(400)):
        part.write_csv(parts / f"{place}.csv")
    yield race("50 CSV files of 400 rows", parts / "*.csv", "Polars", by_polars(pl.scan_csv))


def other_programs(folder):
    frame = table(500_000).to_pandas()
    frame.astype({"region": "category"}).to_stata(path := folder / "rows.dta", version=118)
    yield race("Stata, 500,000 rows", path, "pandas", lambda p: pd.read_stata(p, columns=USED))
    pyreadstat.write_sav(frame, path := folder / "rows.sav")
    yield race("SPSS, 500,000 rows", path, "pandas", lambda p: pd.read_spss(p, usecols=USED))
    frame.head(20_000).to_excel(path := folder / "rows.xlsx", index=False)
    options = {"usecols": USED, "engine": "calamine"}
    yield race("Excel, 20,000 rows", path, "pandas", lambda p: pd.read_excel(p, **options))


def races():
    with tempfile.TemporaryDirectory() as folder:
        yield from text_and_parquet(Path(folder))
        yield from other_programs(Path(folder))
