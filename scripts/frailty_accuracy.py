#!/usr/bin/env python3
"""Measure SAEM against the exact maximum, and the coverage of both, for docs/accuracy.md.

    scripts/frailty_accuracy.py [SURVMC]

It needs pandas and pyarrow, and prints two Markdown tables.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd  # type: ignore[import-untyped]

PARAMETERS = ["beta.x", "var.intercept", "var.x"]
STUDY = """
name = "accuracy"
seed = 1
replications = {replications}

[design]
kind = "frailty"
clusters = {clusters}
cluster_size = {size}
baseline = {{ kind = "exponential", rate = 0.077 }}
censoring = {{ kind = "uniform", max = 20.0 }}
covariates.x = {{ kind = "{covariate}" }}
beta.x = 0.7
var = {{ intercept = 0.4, x = 0.8 }}
{design}

[methods.quadrature]
kind = "quadrature"
baseline = "{baseline}"

[methods.saem]
kind = "saem"
baseline = "{baseline}"
{saem}
"""
DEFAULTS = {
    "replications": "200",
    "covariate": "bernoulli",
    "baseline": "exponential",
    "design": "",
    "saem": "",
}
PAPER_START = "start = { beta.x = 2, var = { intercept = 1, x = 1 } }"
SHAPES = [(37, 63), (100, 10), (500, 4)]
CASES: list[tuple[str, list[tuple[int, int]], dict[str, str]]] = [
    ("default", SHAPES, {}),
    ("from (2, 1, 1)", SHAPES, {"saem": PAPER_START}),
    (
        "as printed, from (2, 1, 1)",
        SHAPES,
        {"saem": PAPER_START + '\nalgorithm = "printed"'},
    ),
    *(
        (f"{baseline} baseline", SHAPES[1:2], {"baseline": baseline})
        for baseline in ["unspecified", "weibull", "gompertz", "piecewise"]
    ),
    ("covariance -0.3", SHAPES[1:2], {"design": "cov.intercept.x = -0.3"}),
    ("normal x", SHAPES[1:2], {"covariate": "normal"}),
]


def run(
    survmc: str, shape: tuple[int, int], changes: dict[str, str], table: str
) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        study, out = Path(folder, "study.toml"), Path(folder, "out")
        study.write_text(
            STUDY.format(clusters=shape[0], size=shape[1], **(DEFAULTS | changes))
        )
        subprocess.run(
            [survmc, "run", study, "--out", out], check=True, capture_output=True
        )
        return pd.read_parquet(out / f"{table}.parquet")


def listed(values: pd.Series) -> str:
    return ", ".join(f"{values[name]:.3f}" for name in PARAMETERS)


def main() -> None:
    survmc = sys.argv[1] if len(sys.argv) > 1 else "target/release/survmc"
    print(
        "| `saem` | clusters | distance | ratio of standard errors |\n| --- | --- | --- | --- |"
    )
    for name, shapes, changes in CASES:
        for shape in shapes:
            rows = run(survmc, shape, changes, "estimates")
            saem, exact = (
                rows[rows.method == method].pivot(
                    index="replication", columns="parameter"
                )
                for method in ["saem", "quadrature"]
            )
            gaps = (saem.estimate - exact.estimate) / exact.estimate.std()
            distance, ratio = (gaps**2).mean() ** 0.5, (saem.se / exact.se).mean()
            print(
                f"| {name} | {shape[0]} x {shape[1]} | {listed(distance)} | {listed(ratio)} |"
            )

    print("\n| baseline | method | coverage | usable fits |\n| --- | --- | --- | --- |")
    for baseline in ["exponential", "unspecified"]:
        rows = run(
            survmc, (200, 20), {"baseline": baseline, "replications": "2000"}, "summary"
        )
        for method in ["quadrature", "saem"]:
            own = rows[rows.method == method]
            values = own.pivot(index="parameter", columns="measure", values="value")
            usable = values.convergence["beta.x"]
            print(
                f"| {baseline} | `{method}` | {listed(values.coverage)} | {usable:.4f} |"
            )


if __name__ == "__main__":
    main()
