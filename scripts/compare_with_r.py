#!/usr/bin/env python3
"""Time survmc beside its R peers, check that they agree, and refresh docs/speed.md.

The first run installs the peers from conda-forge into target/r-peers, with micromamba.
To use your own, set SURVMC_RSCRIPT_COXME to an Rscript that has survival and coxme, and
SURVMC_RSCRIPT_GLMMTMB to one that has survival, glmmTMB and SimDesign.

The exit status is 1 if any answers disagree, and the page is then left as it was.
A missed speed target is marked in its row.

Example:
  scripts/compare_with_r.py --only 'Cox|gamma'
"""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from comparison import tables
from comparison.cases import GROUPS, STUDIES
from comparison.measure import Bench, Row
from comparison.r_session import Session, find_rscript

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
    newer = bench.others.versions(["survival", "glmmTMB", "SimDesign"])
    older = bench.coxme.versions(["coxme"])
    return f"Measured on one core ({processor}): {ours}; {newer}; {older}."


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
    older, newer = (
        find_rscript(name, ROOT / "target/r-peers") for name in ("coxme", "glmmTMB")
    )
    survmc = arguments.survmc.resolve() if arguments.survmc else build()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # One design is written in R, and survmc runs it with the Rscript on PATH.
    os.environ["PATH"] = f"{newer.parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for script in (ROOT / "scripts/comparison").glob("*.R"):
            shutil.copy(script, folder)
        with Session(older, folder) as coxme, Session(newer, folder) as others:
            compare(Bench(survmc, folder, coxme, others), arguments.only)


if __name__ == "__main__":
    main()
