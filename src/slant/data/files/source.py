"""One or more parts, one under another, with their columns matched by name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from slant.data.files.cells import Cells, repeated
from slant.data.files.locating import File
from slant.data.files.parts import Batch, Job, Part
from slant.data.files.rules import Rule, Run, Tally, stored_kind
from slant.errors import DataError, listed
lazy from slant.data.files.columnar import Arrow, Parquet
lazy from slant.data.files.delimited import Delimited
lazy from slant.data.files.spreadsheets import Sheet
lazy from slant.data.files.statistical import Statistical

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_FOREIGN = (".json", ".jsonl", ".xml", ".html", ".rds", ".rdata", ".sas7bdat", ".xpt")
_SAMPLED_FILES = 8
Runs = list[Run]


def _opened(file: File, sheet: str | int | None, decimal: str | None) -> Part:
    """The reader that the file's first bytes call for, whatever its name says."""
    with file.errors(), file.open() as stream:
        magic = stream.read(64)
    if file.suffix in _FOREIGN:
        raise DataError(f"slant cannot read {file.name}. Save it as CSV or Parquet.")
    if magic.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        return Parquet(file) if magic[:1] == b"P" else Arrow(file, streamed=magic[:1] != b"A")
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and file.suffix != ".zip":
        return Sheet(file, sheet, decimal)
    if magic.startswith((b"<stata_dta>", b"$FL2", b"$FL3")) or (magic and file.suffix == ".dta"):
        return Statistical(file, "SPSS" if magic.startswith(b"$FL") else "Stata")
    return Delimited(file, magic)


@dataclass(frozen=True)
class Member:
    """A part, with where it keeps each of the source's columns, and the values of its folders."""

    part: Part
    places: Mapping[str, int]
    constants: Mapping[str, Any] = field(default_factory=dict)

    def jobs(self, rules: Mapping[str, Rule]) -> Iterator[Any]:
        """Calls that each give a run of every column in `rules`."""
        present = [column for column in rules if column in self.places]
        for job in self.part.jobs({self.places[one]: rules[one] for one in present} or {0: Rule()}):
            yield partial(self._read, job, present, rules)

    def _read(self, job: Job, present: Sequence[str], rules: Mapping[str, Rule]) -> Runs:
        batch = job()
        found = dict(zip(present, batch.columns, strict=False))
        for column in rules.keys() & self.constants.keys() - found.keys():
            found[column] = self._constant(column, batch.rows)
        return [self._run(column, rule, found.get(column), batch) for column, rule in rules.items()]

    def _constant(self, column: str, rows: int) -> Cells:
        value = self.constants[column]
        cells = repeated(str(value), rows)
        as_text = isinstance(value, str) or self.part.types is None
        return cells if as_text else cells.cast(pa.int64())

    def _run(self, column: str, rule: Rule, cells: Cells | None, batch: Batch) -> Run:
        if cells is None or not batch.rows:
            return rule.nothing(batch.rows, Tally())
        try:
            run = rule.read(cells)
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise DataError(
                f"Column {column!r} cannot be read at or after {batch.place(0)}: {error}. "
                "If the file mixes encodings, save it as UTF-8."
            ) from error
        if not run.tally.examples and run.tally.doubt is None:
            return run
        examples = tuple(one._replace(place=batch.place(one.place)) for one in run.tally.examples)
        doubt = run.tally.doubt and run.tally.doubt._replace(place=batch.place(run.tally.doubt[1]))
        return run._replace(tally=replace(run.tally, examples=examples, doubt=doubt))


class Source:
    def __init__(self, parts: Sequence[Part], files: Sequence[File] = ()) -> None:
        self.files = files
        self.written = parts[0].types is None
        if any((part.types is None) != self.written for part in parts):
            other = next(part for part in parts if (part.types is None) != self.written)
            raise DataError(
                f"{parts[0].name} and {other.name} are different kinds of file. Narrow the pattern."
            )
        self.names: list[str] = []
        constants = _partitions(files) or [{}] * len(parts)
        self.members = list(map(self._member, parts, constants, strict=False))
        self.names += {name: 0 for one in constants for name in one if name not in self.names}

    @classmethod
    def of(cls, files: Sequence[File], sheet: str | int | None, decimal: str | None) -> Source:
        parts = []
        for file in files:
            parts.append(part := _opened(file, sheet, decimal))
            if len(parts) > _SAMPLED_FILES:
                part.forget_rows()
        return cls(parts, files)

    def _member(self, part: Part, constants: Mapping[str, Any]) -> Member:
        """Adds the part's new columns to `names`. Files may differ in a name's letter case."""
        known, own = set(self.names), set(part.names)
        respelt = {name.casefold(): name for name in self.names if name not in own}
        places: dict[str, int] = {}
        for at, given in enumerate(part.names):
            name = given if given in known else respelt.get(given.casefold(), given)
            # A repeated name is listed twice, so that asking for it is refused.
            if name and (name not in known or (name in places and self.names.count(name) < 2)):
                self.names.append(name)
            places.setdefault(name, at)
        return Member(part, places, constants)

    @property
    def notes(self) -> list[str]:
        parts = [member.part for member in self.members]
        if len(self.files) < 2:
            return list(parts[0].notes)
        names = listed((part.name for part in parts), 3)
        rest = [f"{part.name}: {note}" for part in parts for note in part.notes[1:]]
        return [f"Read {len(parts):,} files: {names}.", *rest[:6]]

    def lacking(self, column: str) -> list[str]:
        """The files that do not have the column."""
        others = (one for one in self.members if column not in one.places)
        return [one.part.name for one in others if column not in one.constants]

    def sample(self, column: str) -> list[str]:
        """Some cells of a written column."""
        cells: list[str] = []
        for member in self.members[:_SAMPLED_FILES]:
            if column in member.places:
                cells += [row[member.places[column]] for row in member.part.sample]
            elif column in member.constants:
                cells.append(str(member.constants[column]))
        return cells

    def stored_kind(self, column: str) -> str:
        for member in self.members:
            if member.part.types is not None and column in member.places:
                return stored_kind(member.part.types[member.places[column]])
            if column in member.constants:
                return "text" if isinstance(member.constants[column], str) else "number"
        return "number"

    def value_labels(self, column: str) -> Mapping[float, str]:
        merged: dict[float, str] = {}
        for part in (member.part for member in self.members):
            for code, label in part.value_labels.get(column, {}).items():
                if merged.setdefault(code, label) != label:
                    raise DataError(
                        f"The code {code} of {column!r} means {label!r} in {part.name} but "
                        f"{merged[code]!r} in an earlier file. Give the files the same codes."
                    )
        return merged

    def verify(self) -> None:
        for file in self.files:
            file.verify()


def _partitions(files: Sequence[File]) -> list[dict[str, Any]]:
    """Each file's folder values: whole numbers for a name that has only those, else text."""
    found: list[dict[str, Any]] = [
        {name: value for name, value in file.partitions.items() if value != _NO_VALUE}
        for file in files
    ]
    for name in {name for one in found for name in one}:
        having = [one for one in found if name in one]
        if all(re.fullmatch(r"-?[0-9]{1,18}", one[name]) for one in having):
            for one in having:
                one[name] = int(one[name])
    return found
