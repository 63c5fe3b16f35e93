#!/usr/bin/env python3
"""Time every method in a study, by `survmc fit`, in R and in Python, and every design.

Each is timed on a small and a large data set, and the result is one Markdown table.
A package that is not installed leaves its column empty: R's is looked for by the
Rscript on PATH, and Python's by this interpreter, which also needs pyarrow.

Example:
  scripts/time_interfaces.py --only 'cox|parametric'
"""

import argparse
import importlib
import importlib.util
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

from comparison import tables
from comparison.cases import NORMAL, SLOPE, Design, clusters, subjects, widened
from comparison.measure import PEER_LIMIT, Bench
from comparison.r_session import Session, call

ROOT = Path(__file__).resolve().parent.parent
DATA = "data.csv"
REPLICATIONS = 3
# A method that has no coefficients needs something else to estimate.
ESTIMANDS = {"kaplan-meier": ("rmst.x@10",)}


@dataclass(frozen=True)
class Shape:
    """A design, and the formula of each method that is fitted to it."""

    kind: str
    size: str
    design: Design
    formulas: dict[str, str]


def independent(count: int) -> Shape:
    design, names = widened(subjects(count), 4)
    formulas = dict.fromkeys(["cox", "parametric"], " + ".join(names))
    formulas |= dict.fromkeys(["logrank", "kaplan-meier"], "x")
    return Shape("cox", f"{count:,}", design, formulas)


def clustered(count: int, size: int) -> Shape:
    design, _ = widened(clusters(count, size) | SLOPE, 2)
    kinds = ["penalised", "quadrature", "saem", "mcem"]
    formulas = dict.fromkeys(kinds, "x + w1 + (1 + x || cluster)")
    formulas["two-stage"] = "x + cluster(cluster)"
    return Shape("frailty", f"{count:,} × {size}", design, formulas)


def partly_stratified(count: int) -> Shape:
    design = {key: value for key, value in subjects(count).items() if key != "baseline"}
    rates = [f'{{ kind = "exponential", rate = {rate} }}' for rate in (0.03, 0.1, 0.3)]
    design |= {
        "kind": '"strata"',
        "baselines": f"[{', '.join(rates)}]",
        "covariates.w": NORMAL,
        "gamma": "{ 2 = { w = 1 }, 3 = { w = -1 } }",
        "missing.proportion": 0.4,
    }
    kinds = ["sieve", "npmle", "prior-weights", "ipw", "imputation"]
    formulas = dict.fromkeys(kinds, "x + w + strata(stratum)")
    return Shape("strata", f"{count:,}", design, formulas)


def resampled(count: int) -> Shape:
    """From the data of the shape before it."""
    design: Design = {"kind": '"fitted"', "data": f'"{DATA}"', "subjects": count}
    return Shape("fitted", f"{count:,}", design | {"formula": '"x + w"'}, {})


SHAPES = [
    *(independent(300), clustered(12, 30), partly_stratified(300), resampled(300)),
    *(independent(200_000), clustered(1500, 30), partly_stratified(20_000)),
    resampled(200_000),
]


def best_time(work: Callable[[], object]) -> float:
    """By the rule of `time_fits` in peers.R."""
    times: list[float] = []
    while sum(times) < 0.1 and len(times) < 100:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass
class Interfaces:
    bench: Bench
    r: Session | None
    python: ModuleType | None

    def time_method(
        self, design: Design, kind: str, formula: str
    ) -> list[float | None]:
        """In a study, by the command, in R and in Python."""
        bench, estimands = self.bench, ESTIMANDS.get(kind, ())
        method: Design = {"kind": json.dumps(kind), "formula": json.dumps(formula)}
        bench.write_study(design, {"only": method}, REPLICATIONS, estimands)
        bench.run()
        options = [f"--method={kind}", f"--formula={formula}"]
        options += [f"--estimand={name}" for name in estimands]
        by_command = best_time(partial(bench.command, "fit", DATA, *options))
        in_r = in_python = None
        if self.r:
            model = {"formula": formula, "method": kind, "estimands": estimands}
            work = call("time_fits", "survmc", model, DATA, 0)
            in_r = next(
                (at["seconds"] for at in self.r.answers(work, PEER_LIMIT)), None
            )
        if self.python:
            data = self.python.simulate(bench.folder / "study.toml")
            fit = partial(self.python.fit, formula, data, kind, estimands=estimands)
            in_python = best_time(lambda: fit().estimates)
        return [bench.table("timing")[0]["median_seconds"], by_command, in_r, in_python]

    def rows(self, shape: Shape, only: re.Pattern[str]) -> Iterator[list[str]]:
        def row(work: str, times: list[float | None]) -> list[str]:
            return [work, shape.size, *(tables.duration(t) if t else "" for t in times)]

        self.bench.write_study(shape.design, {"only": {"kind": '"cox"'}}, REPLICATIONS)
        simulate = partial(self.bench.command, "simulate", "study.toml", "--out")
        if shape.formulas:
            simulate(DATA)
        if only.search(shape.kind):
            drawing = best_time(partial(simulate, "drawn.parquet"))
            yield row(f"design `{shape.kind}`", [None, drawing, None, None])
        for kind, formula in shape.formulas.items():
            if only.search(kind):
                yield row(f"`{kind}`", self.time_method(shape.design, kind, formula))


def open_r(folder: Path, stack: ExitStack) -> Session | None:
    rscript, load = shutil.which("Rscript"), "library(survmc)"
    if not rscript or subprocess.call([rscript, "-e", load], stderr=subprocess.DEVNULL):
        print("R has no package survmc", file=sys.stderr)
        return None
    session = stack.enter_context(Session(Path(rscript), folder))
    session.prepare(load)
    return session


def open_python() -> ModuleType | None:
    if importlib.util.find_spec("survmc") is None:
        print("Python has no package survmc", file=sys.stderr)
        return None
    return importlib.import_module("survmc")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--survmc",
        type=Path,
        default=ROOT / "target/release/survmc",
        metavar="FILE",
        help="the binary to time (default: this checkout's release build)",
    )
    parser.add_argument(
        "--only",
        type=re.compile,
        default="",
        metavar="PATTERN",
        help="time only the methods and designs whose kind matches",
    )
    arguments = parser.parse_args()
    if not arguments.survmc.is_file():
        parser.error(f"there is no file {arguments.survmc}")
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        bench = Bench(arguments.survmc.resolve(), folder, {})
        interfaces = Interfaces(bench, open_r(folder, stack), open_python())
        print(tables.line(["work", "rows", "in a study", "command", "R", "Python"]))
        print(tables.line(["---", *["---:"] * 5]))
        for shape in SHAPES:
            for row in interfaces.rows(shape, arguments.only):
                print(tables.line(row), flush=True)


if __name__ == "__main__":
    main()
