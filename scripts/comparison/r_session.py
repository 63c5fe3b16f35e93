"""The R installations, and a conversation with each."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Self

# conda-forge builds coxme only for an older R than SimDesign and glmmTMB need.
ENVIRONMENTS = {
    "coxme": ["r-base=4.2", "r-survival", "r-coxme"],
    "glmmTMB": ["r-base=4.5", "r-survival", "r-simdesign", "r-glmmtmb"],
    "rstpm2": ["r-base=4.5", "r-survival", "r-rstpm2"],
}

Answer = dict[str, float]


def find_rscript(environment: str, home: Path) -> Path:
    """The Rscript that a variable names, or else one installed under `home`."""
    variable = f"SURVMC_RSCRIPT_{environment.upper()}"
    if variable in os.environ:
        found = shutil.which(os.environ[variable])
        if found is None:
            sys.exit(f"{variable} names no program: {os.environ[variable]}")
        return Path(found).absolute()
    prefix = home / environment
    if not (prefix / "bin/Rscript").exists():
        if shutil.which("micromamba") is None:
            sys.exit(
                f"Install micromamba, or set {variable} to an Rscript that has {environment}."
            )
        create = ["micromamba", "create", "--yes", "--prefix", str(prefix)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            create + channel + ENVIRONMENTS[environment], stdout=sys.stderr, check=True
        )
    return prefix / "bin/Rscript"


def as_r(value: object) -> str:
    """R source for a number, a text, or a list or dictionary of them."""
    if isinstance(value, dict):
        return (
            f"list({', '.join(f'{key} = {as_r(item)}' for key, item in value.items())})"
        )
    if isinstance(value, list | tuple):
        return f"c({', '.join(map(as_r, value))})"
    return json.dumps(value, ensure_ascii=False)


def call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(as_r, arguments))})"


class Session:
    """One R process that runs peers.R in `folder`."""

    def __init__(self, rscript: Path, folder: Path) -> None:
        for script in Path(__file__).parent.glob("*.R"):
            shutil.copy(script, folder)
        self.process = subprocess.Popen(
            [rscript, "--vanilla", "peers.R"],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self.prepared: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def lines(self, expression: str) -> list[str]:
        """What R prints for `expression`."""
        assert self.process.stdin and self.process.stdout
        print(expression, file=self.process.stdin, flush=True)
        lines: list[str] = []
        for line in map(str.strip, self.process.stdout):
            if line in ("done", "late"):
                return lines
            lines.append(line)
        sys.exit(f"R stopped at {expression}")

    def prepare(self, expression: str) -> None:
        """Evaluates `expression` unless it has been already."""
        if expression not in self.prepared:
            self.prepared.add(expression)
            self.lines(f"{{{expression}; NULL}}")

    def answers(self, expression: str, limit: float) -> list[Answer]:
        """The answers that `expression` gives within `limit` seconds."""
        lines = self.lines(f"within_limit({limit}, {expression})")
        pairs = [[field.split("=") for field in line.split()] for line in lines if line]
        return [{name: float(value) for name, value in fields} for fields in pairs]

    def versions(self, packages: list[str]) -> str:
        each = f"{as_r(packages)}, \\(name) paste(name, packageVersion(name))"
        listed = f'paste(sapply({each}), collapse = ", ")'
        return self.lines(f'cat("R", format(getRversion()), "with", {listed}, "\\n")')[
            0
        ]
