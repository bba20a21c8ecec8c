"""Reading a source's columns into this process: held if they are small, else spooled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from slant.data.blocks import Handle
from slant.data.files.rules import Rule, Run, Tally
from slant.data.files.source import Source
from slant.data.passes import Engine, in_threads
from slant.data.progress import track
from slant.data.spool import Spool, SpoolEngine
from slant.numerics.arrays import Array


@dataclass(frozen=True)
class Loaded:
    """A column under one rule: float64, or codes into `levels` in the order they were met."""

    handle: Handle
    tally: Tally
    levels: list[Any]


class Loader(Protocol):
    is_remote: bool

    @property
    def engine(self) -> Engine | None:
        """None until something is loaded, as only then the rows are counted."""

    def load(self, source: Source, rules: Mapping[str, Rule]) -> list[Loaded]: ...


class Collector:
    """Gives a column's runs one set of codes, and adds up their tallies."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._codes: dict[Any, int] = {None: -1}

    @property
    def levels(self) -> list[Any]:
        return list(self._codes)[1:]

    def lookup(self, levels: Iterable[Any]) -> Array:
        """The shared code of each level, and -1 after the last."""
        codes, known = self._codes, len(self._codes)
        found = [codes.setdefault(level, len(codes) - 1) for level in levels]
        self.tally += Tally(unordered=1 < known < len(codes))
        return np.array([*found, -1], np.int32)

    def add(self, run: Run) -> Array:
        self.tally += run.tally
        if run.levels is None:
            return run.values
        lookup = self.lookup(run.levels)
        unchanged = (lookup[:-1] == np.arange(len(run.levels))).all()
        return run.values if unchanged else lookup.take(run.values)


class LocalLoader:
    is_remote = False
    engine: SpoolEngine | None = None

    def load(self, source: Source, rules: Mapping[str, Rule]) -> list[Loaded]:
        jobs = (job for member in source.members for job in member.jobs(rules))
        counts = [member.part.count_jobs(len(rules)) for member in source.members]
        total = None if None in counts else sum(filter(None, counts))
        spool, collectors = Spool(len(rules)), [Collector() for _ in rules]
        for runs in track(in_threads(lambda job: job(), jobs), total, "Reading"):
            spool.append([one.add(run) for one, run in zip(collectors, runs, strict=True)])
        handles = spool.columns()
        self.engine = self.engine or SpoolEngine(len(handles[0]))
        pairs = zip(handles, collectors, strict=True)
        return [Loaded(handle, one.tally, one.levels) for handle, one in pairs]
