"""Workbooks, Stata, SPSS, Parquet, Arrow, folders and queries give the frame's answer."""

import io
import os
import pickle

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import slant
from slant.data.files import statistical

FORMULA = "y ~ x + kind + day"


@pytest.fixture
def frame():
    rng = np.random.default_rng(5)
    x = rng.uniform(1, 9, 60).round(3)
    x[7] = np.nan
    return pd.DataFrame(
        {
            "y": rng.normal(size=60),
            "x": x,
            "kind": rng.choice(["Adélie", "b", "C"], 60),
            "day": pd.date_range("2024-01-01", periods=60, freq="36h"),
            "year": np.repeat([2019, 2020, 2021], 20),
        }
    )


def assert_same(data, frame, formula=FORMULA, **options):
    found, clean = slant.fit(formula, data, **options), slant.fit(formula, frame)
    assert dict(found.coef) == pytest.approx(dict(clean.coef), rel=1e-8)
    assert (found.n, found.dropped) == (clean.n, clean.dropped)


WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=25),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=25),
    "xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1, index=False),
    "dta": lambda frame, path: frame.to_stata(path, version=118),
    "sav": lambda frame, path: pyreadstat.write_sav(frame, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_format_is_known_by_its_content_and_its_damage_is_named(suffix, frame, tmp_path):
    WRITERS[suffix](frame, path := tmp_path / f"rows.{suffix}")
    path = path.rename(tmp_path / 'it\'s [1] a "file"; *.csv')
    assert_same(path, frame)
    assert_same(path, frame, "y ~ C(year)")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(slant.SlantError, match="Cannot read it's"):
        slant.fit(FORMULA, path)


def test_a_sheets_durations_are_days(frame, tmp_path):
    frame["x"] = pd.to_timedelta(frame.index * 7, "h")
    book = openpyxl.Workbook()
    for row in [("y", "x"), *zip(frame.y, frame.x, strict=True)]:
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert_same(path, frame, "y ~ x")


def test_sheets(frame, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Two waves"]}).to_excel(book, sheet_name="Cover", index=False)
        frame.to_excel(book, sheet_name="First", index=False)
        frame[:30].to_excel(book, sheet_name="Second", index=False)
    assert_same(path, frame)
    assert "'Second'" in slant.read(path).notes[0]
    for sheet in ("Second", "second", 2, "2"):
        assert_same(path, frame[:30], sheet=sheet)
    with pytest.raises(slant.SlantError, match="Did you mean 'Second'"):
        slant.read(path, sheet="Secnd")
    with pytest.raises(slant.SlantError, match="count from 0"):
        slant.read(path, sheet=3)


def test_a_spreadsheets_error_is_named(frame, tmp_path):
    frame.astype({"x": object}).fillna("#DIV/0!").to_excel(path := tmp_path / "book.xlsx")
    with pytest.raises(slant.SlantError, match="'#DIV/0!' in row 9"):
        slant.fit(FORMULA, path)
    copied = pickle.loads(pickle.dumps(slant.read(path)))
    assert_same(copied, frame, "y ~ year + kind")


def test_a_label_merged_down_applies_to_each_of_its_rows(frame, tmp_path):
    frame.set_index(["year", "kind"]).to_excel(path := tmp_path / "book.xlsx", merge_cells=True)
    assert_same(path, frame, "y ~ year + kind")


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels(write, frame, tmp_path):
    frame["level"], frame["age"] = np.resize([3, 1, 2], 60), np.resize([30, 41, 99, 52], 60)
    labels = {"level": {1: "low", 2: "mid", 3: "high", 9: "unused"}, "age": {99: "refused"}}
    write(frame, path := tmp_path / "rows.dta", variable_value_labels=labels)
    fit = slant.fit("y ~ level + age", path)
    assert list(fit.coef) == ["Intercept", "level[T.mid]", "level[T.high]", "age"]
    by_code = slant.fit("y ~ C(level) + age", frame)
    assert list(fit.coef.values()) == pytest.approx(list(by_code.coef.values()))
    assert "99 = refused" in " ".join(str(fit).split())


@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_in_several_batches(version, frame, tmp_path, monkeypatch):
    monkeypatch.setattr(statistical, "BATCH_CELLS", 200)
    monkeypatch.setattr(statistical, "batch_rows", lambda columns: 5)
    frame["small"] = pd.array(np.resize([1, None, 3, 9], 60), "Int8")
    frame.loc[3, "kind"], frame.loc[5, "day"] = None, None
    padded = frame.assign(kind=frame.kind + np.resize(["", " "], 60))
    long_text = {"convert_strl": ["kind"]} if version == 119 else {}
    padded.to_stata(path := tmp_path / "rows.dta", version=version, **long_text)
    assert_same(path, frame, f"{FORMULA} + small")
    assert_same(path, frame, "y ~ small + x")


@pytest.mark.parametrize("version", [117, 118])
def test_statas_two_readers_can_share_a_pipes_copy(version, frame, monkeypatch):
    """They take turns at one file position, over more bytes than a reader buffers."""
    monkeypatch.setattr(statistical, "BATCH_CELLS", 50_000)
    monkeypatch.setattr(statistical, "batch_rows", lambda columns: 1000)
    frame = frame.sample(30_000, replace=True, random_state=0)
    frame.to_stata(content := io.BytesIO(), version=version)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
    assert_same("-", frame)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_a_file_without_rows_says_so(suffix, frame, tmp_path):
    WRITERS[suffix](frame[["y", "x"]].assign(kind="a")[:0], path := tmp_path / f"rows.{suffix}")
    with pytest.raises(slant.SlantError, match="no rows"):
        slant.fit("y ~ x + kind", path)


def test_old_stata_text_is_from_windows(frame, tmp_path):
    frame["kind"] = np.resize(["a", "5 €", "men’s"], 60)
    as_bytes = frame.kind.str.encode("cp1252").str.decode("latin-1")
    frame.assign(kind=as_bytes).to_stata(path := tmp_path / "rows.dta", version=114)
    path.write_bytes(path.read_bytes().replace(b"year", "cœur".encode("cp1252")))
    assert_same(path, frame)
    assert_same(path, frame.rename(columns={"year": "cœur"}), "y ~ cœur")


@pytest.mark.parametrize(("display", "first"), [("%td", 0), ("%tq", 3653.5), ("%ty", 3653.5)])
def test_statas_days_are_dates_and_its_years_are_not(display, first, tmp_path):
    """Stata counts days from 1960, which is 3,653 days before 1970."""
    frame = pd.DataFrame({"at": 3653.5 + np.arange(3)})
    pyreadstat.write_dta(frame, path := tmp_path / "rows.dta", variable_format={"at": display})
    assert list(slant.read(path).numbers("at")) == [first, first + 1, first + 2]


def test_a_date_past_the_calendar_is_named(tmp_path):
    frame = pd.DataFrame({"at": [1.3e10, 1e15]})
    pyreadstat.write_sav(frame, path := tmp_path / "rows.sav", variable_format={"at": "DATE11"})
    with pytest.raises(slant.SlantError, match=r"Cannot read rows\.sav"):
        slant.read(path).numbers("at")


def test_a_sheets_stored_numbers_need_no_decimal_mark(frame, tmp_path):
    frame["typed"] = 1 + frame.index % 7 / 8
    typed = frame.typed.map("{:.3f}".format).str.replace(".", ",")
    frame.assign(typed=typed).to_excel(path := tmp_path / "book.xlsx")
    assert_same(path, frame, "y ~ x + typed", decimal=",")


def test_stored_types(frame, tmp_path):
    frame["level"] = pd.Categorical(np.resize(["hi", "lo"], 60), ["unused", "lo", "hi"])
    frame["flag"] = pd.array([True, False, None] * 20, "boolean")
    frame["id"] = pd.array([2**60, 2**60 + 1, 2**60 + 2, None] * 15, "Int64")
    frame["lists"] = [[1]] * 60
    frame.to_parquet(path := tmp_path / "rows.parquet")
    for formula in ("y ~ level + flag", "y ~ C(id)"):
        assert_same(path, frame, formula)
    with pytest.raises(slant.SlantError, match="'lists' holds list"):
        slant.fit("y ~ lists", path)


def test_categories_without_a_shared_order_are_sorted(frame, tmp_path):
    frame = frame.sort_values("kind", ascending=False)
    pl.from_pandas(frame).cast({"kind": pl.Categorical}).write_parquet(tmp_path / "all.pq")
    assert_same(tmp_path / "all.pq", frame)
    for number, part in enumerate((frame[:5], frame[5:])):
        part.astype({"kind": "category"}).to_parquet(tmp_path / f"{number}.parquet")
    assert_same(str(tmp_path / "*.parquet"), frame)


def test_a_folder_with_partitions(frame, tmp_path):
    frame.to_parquet(tmp_path, partition_cols=["year", "kind"])
    (tmp_path / "_SUCCESS").touch()
    assert_same(tmp_path, frame, "y ~ x + kind + year")
    assert_same(str(tmp_path / "year=2019/*/*.parquet"), frame[:20], "y ~ x + kind")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_are_matched_by_column_name(suffix, frame, tmp_path):
    later = frame[20:40].iloc[:, ::-1].rename(columns={"x": "X"})
    for number, part in ((1, frame[:20]), (2, later), (10, frame[40:].drop(columns="kind"))):
        getattr(part, f"to_{suffix}")(tmp_path / f"part-{number}.{suffix}", index=False)
    pattern = str(tmp_path / "part-*")
    frame.loc[40:, "kind"] = None
    assert_same(pattern, frame)
    fit = slant.fit("y ~ x", pattern)
    assert fit.fitted == pytest.approx(slant.fit("y ~ x", frame).fitted)


def test_a_type_that_changes_between_files(frame, tmp_path):
    frame[:20].assign(kind=np.nan).to_parquet(tmp_path / "1.parquet")
    frame[20:].to_parquet(tmp_path / "2.parquet")
    assert_same(tmp_path, frame.assign(kind=frame.kind.where(frame.index >= 20)))
    frame[:20].assign(x="high").to_parquet(tmp_path / "3.parquet")
    with pytest.raises(slant.SlantError, match=r"'x'.*'high' in row 1 of 3\.parquet"):
        slant.fit(FORMULA, tmp_path)


def test_a_query_is_run_once(frame):
    table = slant.read(duckdb.from_df(frame).order("random()"))
    slant.fit("y ~ 1", table)
    assert_same(table, frame)
    assert_same(pa.Table.from_pandas(frame).to_reader(), frame)


def test_paths_that_lead_nowhere(frame, tmp_path):
    for data, message in {
        tmp_path: "holds no",
        tmp_path / "*.csv": "No file matches",
        "https://example.org/rows.csv": "does not download",
        "": "no file",
    }.items():
        with pytest.raises(slant.SlantError, match=message):
            slant.read(data)
    frame.to_csv(tmp_path / "rows.csv")
    with pytest.raises(slant.SlantError, match=r"Did you mean 'rows\.csv'"):
        slant.read(tmp_path / "row.csv")
    frame.to_parquet(tmp_path / "rows.parquet")
    for data in (tmp_path, tmp_path / "rows.*"):
        with pytest.raises(slant.SlantError, match="kinds"):
            slant.read(data)
    with pytest.raises(slant.SlantError, match="decimal must be"):
        slant.read(frame, decimal=";")


def test_a_fit_refuses_a_file_that_changed(frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv")
    os.utime(path, (0, 0))
    fit = slant.fit("y ~ x", path)
    frame[::-1].to_csv(path)
    with pytest.raises(slant.SlantError, match=r"rows\.csv changed"):
        slant.omitted(fit, "x", add=["kind"])


def test_a_table_can_go_to_another_process(frame, tmp_path):
    frame.to_csv(path := tmp_path / "rows.csv")
    slant.fit("y ~ x", table := slant.read(path))
    assert_same(pickle.loads(pickle.dumps(table)), frame)
