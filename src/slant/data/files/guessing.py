"""Which rule to try on a written column. A guess is checked on every row before it is used."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from slant.data.files.parts import Part
from slant.data.files.rules import Rule, Tally
from slant.data.files.spellings import (
    DATES,
    MISSING_VALUES,
    Dates,
    Numbers,
    Spelling,
    Truths,
    Words,
)
from slant.errors import DataError

_SYMBOLS = "$€£¥￥₹₩₽₺₪₫₱₦฿%"
_CODES = "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar"
_SIGN = re.compile(
    rf"(?:us|[rac])\$|[{_SYMBOLS}]|(?<![^\W\d])(?:{_CODES}|kr\.?|zł|kč|rs\.?)(?![^\W\d])", re.I
)
_PADDING = rf"[-+−–() \xa0{_SYMBOLS}]*"
_PLAIN = {
    mark: re.compile(rf"(?:-?[0-9]+(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?\n)+") for mark in ".,"
}
_EITHER = {
    mark: re.compile(rf"\n{_PADDING}[1-9]\d?\d?[{mark}]\d\d\d{_PADDING}(?=\n)") for mark in ".,"
}
_DECIMAL = {
    mark: re.compile(
        rf"\n{_PADDING}+[\d{other} '’\xa0\u202f]*+[{mark}]\d+(?:[eE][-+]?\d+)?{_PADDING}(?=\n)"
    )
    for mark, other in (".,", ",.")
}
_GUESSED_CELLS = 60


def file_numbers(cells: Iterable[str], separator: str, decimal: str | None) -> Numbers:
    """How a file spells numbers, judged by a sample of its cells.

    A cell such as 39,1 shows the decimal mark; 1,234 does not. One typing slip must not outvote a
    column of the latter. Without evidence 1.234 is a fraction, unless fields end in semicolons.
    """
    if decimal is not None:
        return Numbers(decimal)
    text = "\n".join(["", *cells, ""])
    for mark, other in (".,", ",."):
        fractions = () if other in text else _DECIMAL[mark].finditer(text)
        if any(not _EITHER[mark].match(text, found.start()) for found in fractions):
            return Numbers(mark)  # the usual file, settled by its first fraction
    hinted = {mark: len(_EITHER[mark].findall(text)) if mark in text else 0 for mark in ".,"}
    shown = {
        mark: len(_DECIMAL[mark].findall(text)) - hinted[mark] if mark in text else 0
        for mark in ".,"
    }
    for mark, other in (".,", ",."):
        if shown[mark] > 4 * shown[other] + hinted[other] / 20:
            return Numbers(mark)
    mark = "," if shown[","] > shown["."] + hinted["."] / 20 else "."
    return Numbers(mark, unsure=".," if separator == ";" or shown[","] else ",")


def refuse_mixed_marks(parts: Sequence[Part]) -> None:
    """Files that are read as one table must share their decimal mark."""
    showing = {}
    for part in parts:
        found = file_numbers(chain.from_iterable(part.sample[:20]), part.separator, None)
        if not found.unsure:
            showing[found.mark] = part.name
    if len(showing) > 1:
        raise DataError(
            f"{showing['.']} has decimal points, but {showing[',']} has decimal commas. "
            "Save the files alike."
        )


def guess(texts: Sequence[str], numbers: Numbers, *, fixed_mark: bool) -> Rule:
    """The spelling that reads most of these cells, or `Words` if none reads over half."""
    texts = texts[:: 1 + len(texts) // _GUESSED_CELLS]
    written = [text for text in texts if text.strip().lower() not in MISSING_VALUES]
    if not written:
        return numbers
    joined = "\n".join(written) + "\n"
    if _PLAIN[numbers.mark].fullmatch(joined):
        grouped = numbers.unsure and _points_may_group(written)
        return replace(numbers, unsure=".,") if grouped else numbers
    groups: list[list[Spelling]] = [[Truths()]] if re.search("true|false", joined, re.I) else []
    if re.search(r"\d", joined):
        signs = ["", *(sign for sign, _ in Counter(_SIGN.findall(joined)).most_common(2))]
        # One bracket may mark an estimate, and brackets round all mark no sign either.
        brackets = (False, True) if 1 < joined.count("(") < len(written) else (False,)
        ways = [replace(numbers, sign=one, bracketed=two) for two in brackets for one in signs]
        groups = [[*ways], list(map(Dates, DATES))]
        if not fixed_mark:
            groups.append([way.with_other_mark() for way in ways])
    for spellings in groups:
        best, most = None, len(written) // 2
        for spelling in spellings:
            if most < len(written) and (count := _count(spelling, written)) > most:
                best, most = spelling, count
        if best is not None:
            return best
    return Words()


def _points_may_group(texts: Sequence[str]) -> bool:
    """Whatever writes the fraction 1.200 would write 950.000, so 950 beside it hints at 1200."""
    return all(
        any(re.fullmatch(pattern, text) for text in texts)
        for pattern in (r"-?[1-9]\d?\d?\.\d\d0", r"[1-9]\d\d?")
    )


def rival_that_fits(rule: Spelling, tally: Tally, head: Sequence[str]) -> Spelling | None:
    """The rival, if it reads the strays and they are too many to be slips or change nothing."""
    rival, strays = rule.rival, [example.text for example in tally.examples]
    if rival is None or _count(rival, strays) < len(strays):
        return None
    alike = np.array_equal(rule.of_texts(head), rival.of_texts(head), equal_nan=True)
    return rival if alike or 10 * tally.strays > tally.filled else None


def _count(spelling: Spelling, texts: Sequence[str]) -> int:
    return int(np.count_nonzero(~np.isnan(spelling.of_texts(texts))))
