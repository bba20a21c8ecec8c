"""Time slant beside its peers in one run, and check that the answers agree."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

_ROUNDS = 5
_LEAST_SECONDS = 0.5
_ENOUGH_SECONDS = 2.0


class MissingPeer(Exception):
    """The peer is not installed here."""


@dataclass
class Python:
    """A call that returns its answer as a few numbers, or None where there is none to compare."""

    call: Callable

    def measure(self):
        """The best time of at least two rounds, more if they are quick, and the answer."""
        times = []
        while len(times) < 2 or sum(times) < (
            _ENOUGH_SECONDS if len(times) <= _ROUNDS else _LEAST_SECONDS
        ):
            start = time.perf_counter()
            try:
                with warnings.catch_warnings(action="ignore"):
                    answer = self.call()
            except ModuleNotFoundError as error:
                raise MissingPeer(error.name) from error
            times.append(time.perf_counter() - start)
            if times[0] > 5 * _ENOUGH_SECONDS:
                break
        return min(times), answer


@dataclass
class Apart:
    """A peer that needs older versions, in the interpreter that $PEER_PYTHON names.

    `code` defines `call(frame)`.
    """

    code: str
    frame: object

    def measure(self):
        python = os.environ.get("PEER_PYTHON")
        if not python:
            raise MissingPeer("PEER_PYTHON")
        with tempfile.TemporaryDirectory() as folder:
            np.savez(columns := Path(folder, "frame.npz"), **self.frame.select_dtypes("number"))
            command = [python, "-c", _APART_TIMER.replace("CODE", self.code), columns]
            here = Path(__file__).parent
            done = subprocess.run(command, cwd=here, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout.splitlines()[-1])


_APART_TIMER = """
import json, sys, harness, numpy, pandas
CODE
frame = pandas.DataFrame(dict(numpy.load(sys.argv[1])))
call(frame)  # fills a compiler's cache
print(json.dumps(harness.Python(lambda: call(frame)).measure()))
"""


@dataclass
class R:
    """R code whose value is the answer. `setup` is not timed; `frames` arrive by their names."""

    code: str
    setup: str = ""
    frames: dict = field(default_factory=dict)
    scale: float = 1.0  # for a loop that runs only this share of its repetitions

    def measure(self):
        rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
        if not rscript:
            raise MissingPeer("Rscript")
        with tempfile.TemporaryDirectory() as folder:
            loads = [_to_r(name, frame, Path(folder)) for name, frame in self.frames.items()]
            script = Path(folder, "race.R")
            script.write_text("\n".join([*loads, self.setup, _R_TIMER.replace("CODE", self.code)]))
            done = subprocess.run([rscript, script], capture_output=True, text=True, check=False)
        if "there is no package called" in done.stderr:
            raise MissingPeer(done.stderr.strip())
        if done.returncode:
            raise RuntimeError(done.stderr)
        seconds, *answer = json.loads(done.stdout.splitlines()[-1])
        return seconds / self.scale, answer or None


_R_TIMER = f"""
times <- c()
while (length(times) < 2 ||
       sum(times) < if (length(times) <= {_ROUNDS}) {_ENOUGH_SECONDS} else {_LEAST_SECONDS}) {{
  start <- Sys.time()
  answer <- {{ CODE }}
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (times[1] > 5 * {_ENOUGH_SECONDS}) break
}}
cat("\\n[", paste(sprintf("%.17g", c(min(times), as.numeric(answer))), collapse = ","), "]\\n")
"""


def _to_r(name, frame, folder):
    """R code that loads the frame from raw columns, which is far quicker than parsing text."""
    columns = []
    for place, column in enumerate(frame):
        values, path = frame[column], folder / f"{name}{place}"
        numeric = values.dtype.kind in "fiub"
        labels = None if numeric else values.astype("category").cat
        (values if numeric else labels.codes + 1).to_numpy(float).tofile(path)
        read = f"readBin({json.dumps(str(path))}, 'double', {len(frame)})"
        if not numeric:
            levels = ", ".join(json.dumps(str(level)) for level in labels.categories)
            read = f"structure(as.integer({read}), levels = c({levels}), class = 'factor')"
        elif values.dtype.kind != "f":
            read = f"as.integer({read})"
        columns.append(f"`{column}` = {read}")
    return f"{name} <- data.frame({', '.join(columns)}, check.names = FALSE)"


@dataclass
class Race:
    """`ours` and each peer are functions, or `R` values. Answers must agree to `rtol`."""

    name: str
    ours: Callable
    peers: dict
    target: float = 2.0
    rtol: float = 1e-6
    reading: Callable | None = None  # only reads the data, as the peers do

    def run(self):
        """Our seconds, and each installed peer's."""
        seconds, answer = Python(self.ours).measure()
        times = {}
        for name, peer in self.peers.items():
            try:
                times[name], theirs = (Python(peer) if callable(peer) else peer).measure()
            except MissingPeer:
                continue
            if answer is not None and theirs is not None:
                message = f"{self.name}: slant and {name} disagree"
                ours, theirs = np.ravel(answer), np.ravel(theirs)
                np.testing.assert_allclose(ours, theirs, rtol=self.rtol, err_msg=message)
        return seconds, times
