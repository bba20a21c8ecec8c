"""python benchmarks/run.py [AREA ...] [--only TEXT]: a Markdown table of times and ratios.

Each speed_AREA.py yields its races. R peers need Rscript on the path, or named by $RSCRIPT.
glum and PyMC need $PEER_PYTHON, an interpreter that has both.
"""

import argparse
import importlib
import sys
from pathlib import Path

from harness import Python

COMPARISON = ("Fastest peer", "Peer (s)", "Ratio", "Target")
HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))


def cells(race):
    seconds, times = race.run()
    found = {"Job": race.name, "slant (s)": f"{seconds:.3g}"}
    if race.reading:
        found["Reading alone (s)"] = f"{Python(race.reading).measure()[0]:.3g}"
    if not times:
        return found | dict.fromkeys(COMPARISON, "")
    peer = min(times, key=times.get)
    ratio = times[peer] / seconds
    target = f"{race.target:g}x{' (short)' * (ratio < race.target)}"
    compared = peer, f"{times[peer]:.3g}", f"{ratio:,.1f}x", target
    return found | dict(zip(COMPARISON, compared, strict=True))


def line(texts):
    return f"| {' | '.join(texts)} |"


def main():
    known = sorted(path.stem.removeprefix("speed_") for path in HERE.glob("speed_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--only", default="", help="run the races whose name holds this text")
    options = parser.parse_args()
    header = None
    for area in options.areas:
        for race in importlib.import_module(f"speed_{area}").races():
            if options.only in race.name:
                row = cells(race)
                if list(row) != header:
                    header = list(row)
                    print(f"\n{line(header)}\n{'|---' * len(header)}|")
                print(line(row.values()), flush=True)


if __name__ == "__main__":
    main()
