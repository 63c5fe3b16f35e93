#!/usr/bin/env python3
"""Time survmc beside its R peers, check that they agree, and refresh docs/speed.md.

The first run installs the peers from conda-forge into target/r-peers, with micromamba.
To use your own, set SURVMC_RSCRIPT_COXME to an Rscript that has survival and coxme,
SURVMC_RSCRIPT_GLMMTMB to one that has survival, glmmTMB and SimDesign, and
SURVMC_RSCRIPT_RSTPM2 to one that has survival and rstpm2.

The exit status is 1 if any answers disagree, and the page is then left as it was.
A missed speed target is marked in its row.

Example:
  scripts/compare_with_r.py --only 'Cox|gamma'
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from comparison import tables
from comparison.cases import GROUPS, STUDIES
from comparison.measure import Bench, Row
from comparison.r_session import ENVIRONMENTS, Session, find_rscript

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/speed.md"
WHOLE_STUDIES = "Whole studies, per replication"


def build() -> Path:
    """This checkout's survmc, as a user builds it."""
    target = ROOT / "target"
    subprocess.run(
        ["cargo", "build", "--release", "--target-dir", target], cwd=ROOT, check=True
    )
    return target / "release/survmc"


def describe(bench: Bench) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(
        r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else ""
    )
    processor = f"{model[1]}, {platform.machine()}" if model else platform.machine()
    ours = subprocess.check_output([bench.survmc, "--version"], text=True).strip()
    peers = [
        bench.sessions["glmmTMB"].versions(["survival", "glmmTMB", "SimDesign"]),
        *(bench.sessions[name].versions([name]) for name in ("coxme", "rstpm2")),
    ]
    return f"Measured on one core ({processor}): {ours}; {'; '.join(peers)}."


def measure(bench: Bench, only: re.Pattern[str]) -> Iterator[tuple[str, Row]]:
    for title, cases in GROUPS.items():
        for case in cases:
            if only.search(f"{title}: {case.name}"):
                yield from ((title, row) for row in bench.compare_fits(case))
    for study in STUDIES:
        if only.search(f"{WHOLE_STUDIES}: {study.name}"):
            yield WHOLE_STUDIES, bench.compare_studies(study)


def compare(bench: Bench, only: re.Pattern[str] | None) -> None:
    lines, rows, last_title = [describe(bench)], [], ""
    print(lines[0])
    for title, row in measure(bench, only or re.compile("")):
        new = [
            *(tables.heading(title) if title != last_title else []),
            tables.line(tables.cells(row)),
        ]
        print(*new, sep="\n", flush=True)
        lines += new
        rows.append(row)
        last_title = title
    if not rows:
        sys.exit("--only matches no `TABLE: WORK` of docs/speed.md")
    if any(row.disagrees() for row in rows):
        sys.exit("Some answers disagree: see the rows marked `too far`.")
    if only is None:
        tables.replace_tables(PAGE, lines)
        print(f"\nWrote these tables to {PAGE}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--survmc",
        type=Path,
        metavar="FILE",
        help="the binary to time (default: build it)",
    )
    parser.add_argument(
        "--only",
        type=re.compile,
        metavar="PATTERN",
        help="run only rows whose table or work matches, and leave the page alone",
    )
    arguments = parser.parse_args()
    if arguments.survmc and not arguments.survmc.is_file():
        parser.error(f"there is no file {arguments.survmc}")
    rscripts = {
        name: find_rscript(name, ROOT / "target/r-peers") for name in ENVIRONMENTS
    }
    survmc = arguments.survmc.resolve() if arguments.survmc else build()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # One design is written in R, and survmc runs it with the Rscript on PATH.
    os.environ["PATH"] = f"{rscripts['glmmTMB'].parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        sessions = {
            name: stack.enter_context(Session(rscript, folder))
            for name, rscript in rscripts.items()
        }
        compare(Bench(survmc, folder, sessions), arguments.only)


if __name__ == "__main__":
    main()
