"""A table over a source. Columns are read when first needed, and typed by all their rows."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from slant.data.blocks import Handle
from slant.data.files import coding, complaints
from slant.data.files.guessing import file_numbers, guess, refuse_mixed_marks, rival_that_fits
from slant.data.files.loading import Loaded, Loader
from slant.data.files.rules import USABLE, Rule, Stored, StoredLabels, stored_rule
from slant.data.files.source import Source
from slant.data.files.spellings import Numbers, Spelling, Truths, Words
from slant.data.files.sums import refuse_rows_of_sums
from slant.data.passes import Engine
from slant.data.table import Kind, Labels, Table
from slant.errors import DataError, listed


@dataclass
class _Column:
    rule: Rule
    kind: Kind
    numbers: Handle = None
    labels: Labels | None = None
    problem: str | None = None  # why the numbers cannot be trusted
    caution: str | None = None  # to be noted if the column is used as numbers


class SourceTable(Table):
    def __init__(self, source: Source, loader: Loader, decimal: str | None = None) -> None:
        self.names, self.aside = source.names, source.members[0].part.aside
        self._source, self._loader, self._decimal = source, loader, decimal
        self._columns: dict[str, _Column] = {}
        self._notes: list[str] = []
        self._expected: list[str] = []

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return [*self._source.notes, *dict.fromkeys(self._notes)]

    def note(self, text: str) -> None:
        self._notes.append(text)

    @property
    def engine(self) -> Engine:
        if self._loader.engine is None:
            self.prepare(self._expected or self.names[:1])
        if self._loader.engine is None:
            raise DataError("The data have no columns.")
        return self._loader.engine

    def expect(self, *mentions: object) -> None:
        text = " ".join(str(one) for one in mentions if one is not None).casefold()
        words = set(re.findall(r"[\w.]+", text))

        def named(name: str) -> bool:
            return name in words if re.fullmatch(r"[\w.]+", name) else name in text

        if self._source.written:  # a stored column costs no more when it is read alone
            self._expected += [name for name in self.names if named(name.casefold())]

    def verify(self) -> None:
        self._source.verify()

    def kind(self, column: str) -> Kind:
        return self._column(column).kind

    def numbers(self, column: str) -> Handle:
        found = self._column(column)
        if found.problem or found.numbers is None:
            raise DataError(found.problem or f"Column {column!r} holds text, not numbers.")
        if found.caution:
            self.note(found.caution)
        return found.numbers

    def labels(self, column: str) -> Labels:
        found = self._column(column)
        found.labels = found.labels or self._from_values(column) or self._from_cells(column)
        return found.labels

    def _from_values(self, column: str) -> Labels | None:
        """None where numbers do not keep the labels apart: damaged, too long, or such as 007."""
        found = self._columns[column]
        if found.problem or complaints.has_leading_zeros(self._source.sample(column)):
            return None
        truths = found.rule in (Truths(), Stored("truth"))
        return coding.of_values(self.engine, found.numbers, found.kind, truths)

    def _from_cells(self, column: str) -> Labels:
        found = self._columns[column]
        rule = StoredLabels(found.rule.stored) if isinstance(found.rule, Stored) else Words()
        loaded = self._load({column: rule})[column]
        if loaded.tally.strays:
            raise DataError(found.problem)
        return coding.of_levels(self.engine, loaded, rule)

    def _column(self, column: str) -> _Column:
        self.prepare([column])
        found = self._columns[column]
        if isinstance(found.rule, Stored) and found.rule.stored not in USABLE:
            raise DataError(f"Column {column!r} holds {found.rule.stored}, not numbers or labels.")
        return found

    def prepare(self, columns: Iterable[str]) -> None:
        """Read under the rule that the first rows suggest, and again if the others refute it."""
        new = [one for one in columns if one not in self._columns]
        if not new:
            return
        new += [one for one in self._expected if one not in self._columns]
        self._expected = []
        rules = {one: self._first_rule(one) for one in new}
        tried: dict[str, dict[Rule, Loaded]] = {column: {} for column in rules}
        while rules:
            for column, loaded in self._load(rules).items():
                tried[column][rules[column]] = loaded
            following = {column: self._next_rule(column, tried[column]) for column in rules}
            rules = {one: rule for one, rule in following.items() if rule not in tried[one]}
        settled = {one: self._settle(one, *_best(attempts)) for one, attempts in tried.items()}
        if self._source.written:
            sound = {name: one.numbers for name, one in settled.items() if one.kind == "number"}
            refuse_rows_of_sums(self.engine, sound)
        self._columns.update(settled)

    def _load(self, rules: Mapping[str, Rule]) -> dict[str, Loaded]:
        self.verify()
        loaded = self._loader.load(self._source, rules)
        self.verify()
        return dict(zip(rules, loaded, strict=True))

    @cached_property
    def _numbers(self) -> Numbers:
        members = self._source.members
        if len(members) > 1 and self._decimal is None:
            refuse_mixed_marks([member.part for member in members])
        rows = [row for member in members for row in member.part.sample]
        step = 1 + len(rows) * len(self.names) // 20_000
        cells = chain.from_iterable(rows[::step])
        return file_numbers(cells, members[0].part.separator, self._decimal)

    def _first_rule(self, column: str) -> Rule:
        if self._source.written:
            return self._guess(self._source.sample(column))
        return stored_rule(self._source.stored_kind(column))

    def _guess(self, texts: list[str]) -> Rule:
        return guess(texts, self._numbers, fixed_mark=self._decimal is not None)

    def _next_rule(self, column: str, attempts: Mapping[Rule, Loaded]) -> Rule:
        rule, loaded = _best(attempts)
        tally = loaded.tally
        if not tally.strays:
            # Plain chunks were not weighed, and one of them may hold the number that settles it.
            doubted = tally.doubt and not tally.settled
            return replace(rule, unsure=".,") if isinstance(rule, Numbers) and doubted else rule
        if not isinstance(rule, Spelling):
            return stored_rule(min(tally.kinds)) if tally.strays == tally.filled else rule
        head = self._source.sample(column)
        rival = rival_that_fits(rule, tally, head)
        if rival is not None and rival not in attempts:
            return rival
        if 2 * tally.strays >= tally.filled:
            other = self._guess([example.text for example in tally.examples])
            return Words() if other in attempts else other
        # A few codes with a word among them, as in 1, 2, 3, "4+", are labels.
        coded = tally.strays > 1 and len(set(head)) <= min(len(head) / 3, 30)
        return Words() if coded else rule

    def _settle(self, column: str, rule: Rule, loaded: Loaded) -> _Column:
        if lacking := self._source.lacking(column):
            self._notes.append(f"Column {column!r} is missing from {listed(lacking, 3)}.")
        problem = complaints.problem(column, rule, loaded.tally)
        if rule.coded:
            if problem:
                raise DataError(problem)
            labels = coding.of_levels(self.engine, loaded, rule)
            if rule.kind == "text":
                self.note_twins(column, labels)
            return _Column(rule, rule.kind, labels=labels)
        self._notes += [] if problem else complaints.notes(column, rule)
        found = _Column(rule, rule.kind, loaded.handle, problem=problem)
        found.caution = complaints.not_quantities(column, self._source.sample(column))
        meanings = self._source.value_labels(column)
        return self._labelled(column, found, meanings) if meanings and not problem else found

    def _labelled(self, column: str, found: _Column, meanings: Mapping[float, str]) -> _Column:
        """Codes that all have labels are a category; a few labelled values leave them numbers."""
        labels, labelled = coding.of_meanings(self.engine, found.numbers, meanings)
        if labels is not None:
            return replace(found, kind="category", labels=labels)
        if labelled:
            values = listed((f"{code:g} = {meanings[code]}" for code in labelled), 4)
            self._notes.append(
                f"Column {column!r} was read as numbers, as only some of its values have labels: "
                f"{values}. If one of these means missing, leave it out with `where`."
            )
        return found

    def __getstate__(self) -> dict[str, Any]:
        """Tasks for a cluster close over their table, and must not drag its data along."""
        hollow = self._loader.is_remote
        return {"names": self.names, "_loader": self._loader} if hollow else self.__dict__


def _best(attempts: Mapping[Rule, Loaded]) -> tuple[Rule, Loaded]:
    return min(attempts.items(), key=lambda one: (one[1].tally.strays, not one[1].tally.settled))
