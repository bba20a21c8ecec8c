"""A text file as people save it gives a clean file's answer, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

import slant
from slant.data.files import delimited

FORMULA = "mass ~ bill + species"


def penguins(rows):
    rng = np.random.default_rng(rows)
    return pd.DataFrame(
        {
            "species": rng.choice(["Adélie", "Chin strap", "Gentoo"], rows),
            "bill": rng.normal(0, 40, rows).round(1),
            "mass": rng.integers(3000, 6000, rows),
        }
    )


@pytest.fixture(params=[40, 1200], ids=["short", "long"])
def frame(request, monkeypatch):
    """The long one has several chunks, and an end that its head does not show."""
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 8192)
    return penguins(request.param)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def inserted(frame, line, at=None):
    lines = text(frame).splitlines()
    lines.insert(len(lines) * 2 // 3 if at is None else at, line)
    return "\n".join(lines) + "\n"


def thousands(frame, mark):
    return frame.assign(mass=frame.mass.map(lambda mass: f"{mass:,}".replace(",", mark)))


def accounts(frame, sign=""):
    """Negative numbers in brackets."""
    spell = {True: f"{sign}({{}})", False: f" {sign} {{}} "}
    return frame.assign(bill=frame.bill.map(lambda bill: spell[bill < 0].format(abs(bill))))


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, written in files.items():
            archive.writestr(f"{name}.csv", written)
    return content.getvalue()


def subtotal(frame):
    return f"Gentoo,{frame.bill[:20].sum():.1f},{frame.mass[:20].sum()}"


def numbered(frame):
    return frame.set_axis([f"P{at}" for at in frame.index]).reset_index()


def assert_same(path, frame, formula=FORMULA, **options):
    found, clean = slant.fit(formula, path, **options), slant.fit(formula, frame)
    assert dict(found.coef) == pytest.approx(dict(clean.coef), rel=1e-9)
    assert (found.n, found.dropped) == (clean.n, clean.dropped)


SAME = {
    "mark and CRLF": lambda f: "\ufeff" + text(f).replace("\n", "\r\n"),
    "old Mac lines": lambda f: text(f).replace("\n", "\r"),
    "UTF-16 and tabs": lambda f: text(f, sep="\t").encode("utf-16"),
    "Windows-1252": lambda f: text(f).encode("cp1252"),
    "split accents": lambda f: unicodedata.normalize("NFD", text(f)),
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "bzip2": lambda f: bz2.compress(text(f).encode()),
    "xz": lambda f: lzma.compress(text(f).encode(), preset=0),
    "bars": lambda f: text(f, sep="|"),
    "spaces": lambda f: text(f, sep=" "),
    "decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands commas": lambda f: text(thousands(f, ",")),
    "thousands points": lambda f: text(thousands(f, "."), sep=";", decimal=","),
    "thousands spaces": lambda f: text(thousands(f, "\u202f")),
    "dollars": lambda f: text(f.assign(mass="$" + thousands(f, ",").mass)),
    "some dollars": lambda f: text(f.assign(mass=f.mass.map(lambda m: "$" * (m > 3500) + str(m)))),
    "francs": lambda f: text(f.assign(mass="CHF " + thousands(f, "'").mass)),
    "reais": lambda f: text(f.assign(mass="R$ " + thousands(f, ".").mass), sep=";", decimal=","),
    "accounts": lambda f: text(accounts(f)),
    "accounts in dollars": lambda f: text(accounts(f, "$")),
    "dash for minus": lambda f: text(f).replace("-", "–"),
    "unseen characters": lambda f: text(f).replace("Gentoo", "Gentoo\u200b", 2),
    "spaces under a title": lambda f: "Results\n2024 survey\n" + text(f, sep=" "),
    "R's row names": lambda f: f.to_csv(sep=" ", index_label=False, lineterminator="\n"),
    "NumPy's header": lambda f: "# " + text(f, sep=" "),
    "UTF-32": lambda f: text(f).encode("utf-32"),
    "quick bzip2": lambda f: bz2.compress(text(f).encode(), 1),
    "true minus": lambda f: text(f).replace("-", "−"),
    "all quoted": lambda f: text(f, quoting=csv.QUOTE_ALL),
    "space before quotes": lambda f: text(f, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "padding": lambda f: text(f).replace(",", "  , "),
    "header case": lambda f: text(f.rename(columns=str.upper)),
    "trailing separator": lambda f: text(f).replace("\n", ",\n"),
    "trailing separator on rows": lambda f: text(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "no last line end": lambda f: text(f).rstrip(),
    "empty line": lambda f: inserted(f, ""),
    "bare separators": lambda f: inserted(f, ",,"),
    "padded separators": lambda f: inserted(f, " , , "),
    "quoted empty cells": lambda f: inserted(f, '"","",""'),
    "tabs in empty cells": lambda f: inserted(f, "\t,\t,\t"),
    "title": lambda f: "Penguins, 2009\n\n" + text(f),
    "padded title": lambda f: "Penguins,,\n,,\n" + text(f),
    "export details": lambda f: "Exported,2024-01-31\nBy,Station 4\n\n" + text(f),
    "comments": lambda f: "# made by a logger\n# version 2\n" + text(f),
    "separator line": lambda f: "sep=;\n" + text(f, sep=";"),
    "group names": lambda f: "Bird,Size,Size\n" + text(f),
    "units": lambda f: inserted(f, ",mm,g", 1),
    "numbered columns": lambda f: inserted(f, "1,2,3", 1),
    "numbered columns in brackets": lambda f: inserted(f, "(1),(2),(3)", 1),
    "totals as a group": lambda f: text(
        numbered(f).assign(index=np.resize(["15-19", "20-24", "25-29", "Total"], len(f)))
    ),
    "footnote": lambda f: text(f) + "Source: Palmer Station\n",
    "footnote with commas": lambda f: text(f) + "\nNote: adults, alive, measured twice, in 2009\n",
    "footnote with a year": lambda f: text(f) + "Source: Gorman, Palmer Station, 2009\n",
    "padded footnote": lambda f: text(f) + ",,\nProvisional,,\n",
    "unused index": lambda f: f.to_csv(lineterminator="\n"),
    "unused twins": lambda f: text(f.assign(a=1, b=2).rename(columns={"b": "a"})),
    "unused remarks": lambda f: text(f.assign(remark='said "no",\nthen left')),
    "unused essays": lambda f: text(
        f.assign(essay=np.resize(["many words\n" * 1500] + [""] * 200, len(f)))
    ),
    "inches in the header": lambda f: text(f.assign(h=1)).replace(",h\n", ',h"\n'),
    "unused inches": lambda f: text(f.assign(height="5ft")).replace("5ft", '5"'),
}


@pytest.mark.parametrize("form", SAME)
def test_a_form_gives_the_clean_answer(form, frame, saved):
    assert_same(saved(SAME[form](frame)), frame)


REFUSED = {
    "stray word": (lambda f: inserted(f, "Gentoo,about 41,4000"), "'bill'.*'about 41' in line"),
    "spreadsheet error": (lambda f: inserted(f, "Gentoo,#DIV/0!,4000"), "#DIV/0!"),
    "dash for zero or nothing": (lambda f: inserted(f, "Gentoo,-,4000"), "holds '-'"),
    "other decimal mark": (lambda f: inserted(f, 'Gentoo,"41,5",4000'), "'41,5'"),
    "second header": (lambda f: inserted(f, "species,bill,mass"), "holds 'mass'.*repeated"),
    "label case": (lambda f: inserted(f, "gentoo,41.5,4000"), "'species'.*'gentoo'"),
    "long row": (lambda f: inserted(f, "Gentoo,41,5,4000"), "4 cells in line"),
    "long row beside a short one": (
        lambda f: inserted(f, "Gentoo,41,5,4000\nGentoo,4000"),
        "4 cells in line",
    ),
    "missing word past the header": (
        lambda f: SAME["trailing separator on rows"](f).replace(
            f",{f.mass[len(f) // 2]},\n", ",4000,NA\n"
        ),
        "4 cells in line",
    ),
    "point among decimal commas": (
        lambda f: text(f, sep=";", decimal=",").replace("\nG", "\nGentoo;41.5;4000\nG", 1),
        "'41.5'",
    ),
    "short row": (lambda f: inserted(f, "Gentoo,4000"), "2 cells in line"),
    "cut-off row": (lambda f: text(f) + "Gentoo,4", "cut off"),
    "cut-off label": (lambda f: text(f) + "Gen", "cut off"),
    "cut-off number": (lambda f: text(f) + "Gentoo,41.5,40", "'40'.*cut off"),
    "cut-off quote": (lambda f: text(f) + 'Gentoo,41.5,"4,0', "never closed"),
    "open quote": (lambda f: inserted(f, 'Gentoo,41.5,"4000'), "never closed"),
    "cut-off gzip": (lambda f: gzip.compress(text(f).encode())[:-30], "cut off"),
    "totals": (lambda f: text(f) + "Grand total,1.5,9\n", "'Grand total'"),
    "totals on top": (lambda f: inserted(f, "Mean,1.5,4000", 1), "'Mean'"),
    "sums": (lambda f: text(f) + f"All,{f.bill.sum():.1f},{f.mass.sum()}\n", "sum of the rows"),
    "subtotal": (lambda f: inserted(f, subtotal(f), 21), "Row 21 .* sum of the rows"),
    "one sum": (lambda f: text(f) + f"All birds,,{f.mass.sum()}\n", "sum of the rows"),
    "median with a gap": (lambda f: text(f) + "Median (all),,4000\n", r"'Median \(all\)'"),
    "several statistics": (
        lambda f: text(f) + "Mean,1,2\nSD,1,2\nMin,1,2\nMax,1,2\nN,1,2\n",
        "'Mean'",
    ),
    "label to the right": (lambda f: text(f.assign(note="")) + ",1.5,4000,mean\n", "'mean'"),
    "median": (lambda f: text(f) + "Median,1.5,4000\n", "'Median'"),
    "statistic among codes": (lambda f: text(numbered(f)) + "Max,Gentoo,1.5,4000\n", "'Max'"),
    "a group's mean": (lambda f: inserted(numbered(f), "Mean,Gentoo,1.5,4000", 12), "'Mean'"),
    "means without a label": (
        lambda f: text(f) + f",{f.bill.mean():.3f},{f.mass.mean():.3f}\n,40,800\n",
        "mean of the rows",
    ),
    "mostly a word": (
        lambda f: text(f.assign(bill=f.bill.astype(str).where(f.index % 3 == 0, "ND"))),
        "'bill'.*'ND'",
    ),
    "one bracket": (lambda f: inserted(f, "Gentoo,(41),4000"), r"'\(41\)'"),
    "minus among brackets": (lambda f: inserted(accounts(f), "Gentoo,-4,4000"), "'-4'"),
    "label without its accent": (lambda f: inserted(f, "Adelie,4,4000"), "'Adelie' and 'Adélie'"),
    "label with two spaces": (lambda f: inserted(f, "Chin  strap,4,4000"), "'Chin  strap'"),
    "label with a stop": (lambda f: inserted(f, "Gentoo.,4,4000"), r"'Gentoo\.'"),
    "label in wide letters": (lambda f: inserted(f, "\uff27entoo,4,4000"), "'\uff27entoo'"),
    "error among labels": (lambda f: inserted(f, "#REF!,4,4000"), "error '#REF!'"),
    "answers spelt two ways": (
        lambda f: text(f.assign(species=np.resize(["yes", "no", "Y"], len(f)))),
        "'Y' and 'yes'",
    ),
    "dates in Spanish": (
        lambda f: text(f.assign(species=[f"{at % 20 + 1} de enero de 2021" for at in f.index])),
        "dates stored as text",
    ),
    "twin names": (lambda f: text(f.assign(a=1).rename(columns={"a": "bill"})), "could be any"),
    "units in cells": (lambda f: text(f.assign(bill=f.mass.astype(str) + " mm")), "units"),
    "header only": (lambda f: text(f[:0]), "no rows"),
    "nothing": (lambda f: "", "is empty"),
    "not text": (lambda f: bytes(range(32)) * 9, "neither plain text"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_damage_is_named(form, frame, saved):
    content, message = REFUSED[form]
    with pytest.raises(slant.SlantError, match=message):
        slant.fit(FORMULA, saved(content(frame)))


def test_a_message_gives_the_line_of_the_file(frame, saved):
    line = len(frame) * 3 // 4
    path = saved("A title\n\n" + inserted(frame, "Gentoo,oops,4000", line - 3))
    with pytest.raises(slant.SlantError, match=f"in line {line:,} of rows.csv"):
        slant.fit(FORMULA, path)


@pytest.mark.parametrize("word", ["", "NA", "n/a", "NaN", "NULL", "#N/A", ".", " NA ", "#NULL!"])
def test_missing_words(word, frame, saved):
    frame.loc[len(frame) // 2, "bill"] = frame.loc[3, "species"] = None
    assert_same(saved(text(frame, na_rep=word)), frame)


def test_labels_that_only_look_missing_are_kept(frame, saved):
    countries = frame.assign(species=np.resize(["NA", "ZA", "BW", "ZM"], len(frame)))
    assert_same(saved(text(countries)), countries)
    treatments = frame.assign(species=np.resize(["None", "Total", "Some"], len(frame)))
    assert_same(saved(text(treatments)), treatments)


def test_a_mark_that_nothing_settles_needs_the_option(frame, saved):
    frame["bill"] = frame.bill.round().astype(int)
    path = saved(text(thousands(frame, ",")))
    with pytest.raises(slant.SlantError, match=r"'mass', line 2 .*decimal='\.'"):
        slant.fit(FORMULA, path)
    assert_same(path, frame, decimal=".")
    assert_same(path, frame.assign(mass=frame.mass / 1000), decimal=",")
    assert_same(saved(text(thousands(frame, "."))), frame.assign(mass=frame.mass / 1000))
    with pytest.raises(slant.SlantError, match="decimal"):
        slant.fit(FORMULA, saved(text(thousands(frame, "."), sep=";")))


@pytest.mark.parametrize("places", [(300, 1100), (1100, 300), (300, 301)])
def test_a_late_fraction_settles_the_mark_wherever_it_stands(places, saved, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_BYTES", 2048)
    rows = [f"a,{at}" for at in range(1500)]
    rows[places[0]], rows[places[1]] = 'a,"1,234"', "a,2.5"
    values = slant.read(saved("\n".join(["g,x", *rows, ""]))).numbers("x")
    assert list(values[list(places)]) == [1234, 2.5]


@pytest.mark.parametrize("separator", ",\t")
def test_bare_hundreds_beside_points_need_the_option(separator, frame, saved):
    frame["bill"], frame["mass"] = frame.bill.round().astype(int), frame.mass // 10 * 10 - 2900
    path = saved(text(thousands(frame, "."), sep=separator))
    with pytest.raises(slant.SlantError, match="could be in thousands"):
        slant.fit(FORMULA, path)
    assert_same(path, frame, decimal=",")


def test_one_slip_does_not_turn_fractions_into_thousands(frame, saved):
    frame["bill"] = frame.bill.round().astype(int)
    path = saved(text(thousands(frame, "."), sep="\t") + "Gentoo\t4\t4,5\n")
    with pytest.raises(slant.SlantError, match="'4,5'"):
        slant.fit(FORMULA, path)


def test_what_comes_late_counts(frame, saved):
    late = len(frame) * 3 // 4
    frame["bill"] = frame.bill.round()
    frame.loc[late, ["bill", "species"]] = 3750.6, "Émperor"
    assert_same(saved(text(frame, float_format="%g")), frame)
    assert_same(saved(text(frame, float_format="%g", sep=";", decimal=",")), frame)
    frame.loc[:late, "species"] = None
    assert_same(saved(text(frame)), frame)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
def test_a_late_accent(encoding, saved):
    frame = penguins(20_000).replace("Adélie", "Adelie")
    frame.loc[19_000:, "species"] = "Émperor"
    assert_same(saved(text(frame).encode(encoding)), frame)


@pytest.mark.parametrize("mark", ".,")
def test_a_cell_is_read_alike_beside_a_blank_row(mark, saved):
    """Arrow turns full rows into numbers, and the rules do so beside a blank row."""
    rng = np.random.default_rng(0)
    cells = ["".join(rng.choice(list("0123456789+-e.,  "), size)) for size in [1, 2, 3, 4, 5] * 30]
    cells += [
        "inf",
        "-Inf",
        "nan",
        "NA",
        "?",
        "0x1F",
        "1_000",
        "1d2",
        "1e400",
        "0.1234567890123456789",
    ]

    def outcome(cell, blank):
        rows = [f"{row}{mark}5;a" for row in range(90)]
        rows[51] = f"{blank}{cell};b"
        try:
            return str(slant.read(saved("\n".join(["x;g", *rows, ""]))).numbers("x")[51])
        except slant.SlantError:
            return "refused"

    for cell in cells:
        assert outcome(cell, "") == outcome(cell, ";\n"), cell


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%A, %B %dth, %Y",
        "%Y年%m月%d日",
        "%d. %m. %Y",
        "%d%b%Y:%H:%M:%S",
    ],
)
def test_dates_are_days(spelling, frame, saved):
    # The early dates could be read either way round.
    days = np.where(frame.index < len(frame) / 2, frame.index % 12, frame.index)
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    path = saved(text(frame, date_format=spelling))
    assert_same(path, frame, "mass ~ day")
    assert slant.fit("mass ~ day", path, where="day < '2020-01-13'").n == len(frame) / 2


def test_a_moment_is_one_number_however_it_is_spelt(saved):
    moments = pd.Timestamp("1950-01-01") + pd.to_timedelta(np.arange(200) * 12_345_677, "s")
    plain, named = (
        slant.read(saved(text(pd.DataFrame({"at": moments}), date_format=spelling))).numbers("at")
        for spelling in ("%Y-%m-%d %H:%M:%S", "%d %b %Y %H:%M:%S")
    )
    assert list(plain) == list(named)


def test_a_lone_column_is_not_cut_at_its_spaces(frame, saved):
    frame["ward"] = [f"Ward {at % 3}" if at % 4 else "Central" for at in frame.index]
    totals = [
        slant.total("mass ~ ward", frame[:20], rows) for rows in (frame, saved(text(frame.ward)))
    ]
    assert totals[0].estimate == pytest.approx(totals[1].estimate)


def test_years_can_name_columns_under_a_lone_title(saved):
    rows = "".join(f"firm{at} {at}.5 {at % 3}.25\n" for at in range(9))
    assert slant.read(saved(f"Results\nid 2020 2021\n{rows}")).names == ["id", "2020", "2021"]


def test_the_year_9999_is_no_date(saved):
    cells = [*(f"2024-01-{day:02}" for day in range(1, 9)), "9999-12-31"]
    with pytest.raises(slant.SlantError, match="9999-12-31"):
        slant.read(saved("\n".join(["at", *cells, ""]))).numbers("at")


def test_only_clear_spellings_of_dates_share_a_column(saved):
    cells = ["2024-01-01", "2 Jan 2024", "Jan-03-2024", "2024-01-04"]

    def days(*more):
        return slant.read(saved("\n".join(["y;at", *(f"1;{at}" for at in [*cells, *more]), ""])))

    assert days().numbers("at") - 19_723 == pytest.approx([0, 1, 2, 3])
    for cell, message in {"25/01/2024": "25/01/2024", "45296": "day number"}.items():
        with pytest.raises(slant.SlantError, match=message):
            days(cell).numbers("at")


@pytest.mark.parametrize(("spelling", "like"), [("202401{:02}", "dates"), ("{:03}", "codes")])
def test_numbers_that_look_like_something_else_are_noted(spelling, like, frame, saved):
    path = saved(text(frame.assign(k=[spelling.format(at % 4 + 1) for at in frame.index])))
    assert f"looks like {like}" in " ".join(str(slant.fit("mass ~ k", path)).split())
    assert "plain numbers" not in " ".join(str(slant.fit("mass ~ C(k)", path)).split())


def test_letter_case_among_many_labels():
    frame = penguins(400).assign(town=[f"Town {at % 80}" for at in range(400)])
    frame.loc[0, "town"] = "ToWn 0"
    assert "kept apart" in " ".join(str(slant.fit("mass ~ town", frame, vcov="iid")).split())
    frame.loc[0, "town"] = "TOWN 0"
    with pytest.raises(slant.SlantError, match="'TOWN 0' and 'Town 0'"):
        slant.fit("mass ~ town", frame)


def test_twin_labels_are_noted_wherever_they_are_used(frame, saved):
    frame.loc[:2, "species"] = "gentoo"
    uses = {"mass ~ bill | species": {}, "mass ~ 1": {"cluster": "species"}}
    uses["mass ~ bill"] = {"where": "species == 'Gentoo'"}
    for data in (frame, saved(text(frame))):
        for formula, options in uses.items():
            printed = " ".join(str(slant.fit(formula, data, **options)).split())
            assert "both 'Gentoo' and 'gentoo'" in printed


def test_rows_that_are_means_by_design_are_kept(saved):
    centred = pd.DataFrame({"x": [140, 160] * 4 + [150], "z": [1, 1, 2, 2] * 2 + [1.5]})
    steady = pd.DataFrame({"x": [33.847] * 9, "z": 1e9 + np.arange(9) / 7})
    for frame in (centred, steady):
        table = slant.read(saved(text(frame)))
        table.prepare(["x", "z"])
        assert table.engine.rows == 9


def test_a_series_that_doubles_is_no_subtotal(saved):
    doubling = np.array([100, *(100 * 2 ** np.arange(9)), 7])
    frame = pd.DataFrame({"x": doubling, "y": 3 * doubling})
    assert slant.fit("y ~ x", saved(text(frame))).n == 11


def test_a_zip_archive_of_one_table(frame, saved):
    assert_same(saved(zipped(a=text(frame)), "rows.zip"), frame)
    with pytest.raises(slant.SlantError, match="not one CSV"):
        slant.fit(FORMULA, saved(zipped(a=text(frame), b=""), "two.zip"))


def test_files_that_differ_in_their_decimal_mark_are_named(frame, saved):
    saved(text(frame), "a.csv")
    with pytest.raises(slant.SlantError, match=r"b\.csv has decimal commas"):
        slant.fit(FORMULA, saved(text(frame, sep=";", decimal=","), "b.csv").parent)


def test_times_and_zones(saved):
    cells = ["2024-01-01 6:00 pm", "2024-01-01T12:00:00+06:00", "2024-01-01 12:00 AM"]
    table = slant.read(saved("\n".join(["at,y", *(f"{cell},1" for cell in cells), ""])))
    assert table.numbers("at") - 19_723 == pytest.approx([0.75, 0.25, 0])


@pytest.mark.parametrize(
    ("spelling", "message"),
    [("%d/%m/%Y", "day or its month"), ("%d/%m/%y", "dates stored as text")],
)
def test_unclear_dates_serve_only_as_labels(spelling, message, frame, saved):
    frame["day"] = pd.Timestamp("2020-03-01") + pd.to_timedelta(frame.index % 4, "D")
    path = saved(text(frame, date_format=spelling))
    with pytest.raises(slant.SlantError, match=message):
        slant.fit("mass ~ day", path)
    assert len(slant.fit("mass ~ C(day)", path).coef) == 4


def test_long_identifiers_stay_apart(frame, saved):
    frame["id"] = 10**17 + frame.index % 5
    assert_same(saved(text(frame)), frame, "mass ~ C(id)")
    frame["id"] = np.resize(["007", "07", "7"], len(frame))
    assert_same(saved(text(frame)), frame, "mass ~ C(id)")


def test_codes_with_a_word_among_them_are_labels(frame, saved):
    frame["kids"] = np.resize(["0", "1", "2", "3+"], len(frame))
    path = saved(text(frame))
    assert_same(path, frame, "mass ~ C(kids)")
    assert slant.fit("mass ~ bill", path, where="kids == '3+'").n == len(frame) / 4
    with pytest.raises(slant.SlantError, match=r"'3\+'"):
        slant.fit("mass ~ kids", path)


def test_truth_values_in_any_case(frame, saved):
    frame["big"] = frame.bill > 0
    path = saved(text(frame).replace("True", "TRUE").replace("False", "false"))
    assert_same(path, frame, "mass ~ big")
    assert_same(path, frame, "mass ~ C(big)")


def test_a_dot_leaves_out_an_empty_column_without_a_name(frame, saved):
    assert_same(saved(SAME["trailing separator"](frame)), frame, "mass ~ .")


def test_the_result_says_how_the_file_was_read(frame, saved):
    content = "Penguins\n" + text(frame, sep=";", decimal=",") + "Source: us\n"
    fit = slant.fit(FORMULA, saved(content.encode("cp1252")))
    printed = " ".join(str(fit).split())
    for part in ("Windows-1252", "semicolons", "header is line 2", "decimal comma", "Source: us"):
        assert part in printed


def test_an_audit_parses_its_file_once(frame, saved, monkeypatch):
    reads, jobs = [], delimited.Delimited.jobs
    monkeypatch.setattr(delimited.Delimited, "jobs", lambda *a: reads.append(a) or jobs(*a))
    slant.audit("mass ~ bill", saved(text(frame)), effect="bill", confounders=["species"])
    assert len(reads) == 1
    graph = saved('"the kind" -> bill -> mass; "the kind" -> mass', "g.dag")
    path = saved(text(frame.rename(columns={"species": "the kind"})))
    slant.audit("mass ~ bill", path, effect="bill", graph=graph)
    assert len(reads) == 2
    slant.total("mass ~ bill", frame[:20], path)
    assert len(reads) == 3


def test_standard_input(frame, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"](frame))))
    assert_same("-", frame)


def test_a_text_file_loads_without_pandas(saved):
    code = f"import slant, sys; slant.fit({FORMULA!r}, sys.argv[1]); print('pandas' in sys.modules)"
    path = saved(text(penguins(1200)))
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "False\n"


def test_mangled_bytes_never_crash(frame, saved):
    rng, clean, refused = np.random.default_rng(1), text(frame).encode(), 0
    for _ in range(60):
        content = bytearray(clean)
        for at in rng.integers(len(content), size=rng.integers(1, 4)):
            content[at : at + rng.integers(3)] = (
                rng.choice([*b'",;\n\r\t .-e\0\xff']).item().to_bytes()
            )
        try:
            slant.fit(FORMULA, saved(bytes(content)))
        except slant.SlantError:
            refused += 1
    assert 0 < refused < 60
