#!/usr/bin/env python3
"""Run the commands and study files of the manual, to show that they still work.

Each page runs in a new folder that holds a copy of configs/, with survmc on PATH.
Its fenced blocks are taken in order:

  sh                 run by one bash, which stops at the first command that fails
  toml, r, python    written to FILE if the first line is `# FILE`
  text output        lines that the sh block before it must have printed

A study file that no command of its page names goes to `survmc plan`.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FENCE = re.compile(r"^( *)```([^\n`]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\w[\w./-]*\.(?:toml|[rR]|py))\n")
SECONDS_ALLOWED = 300


@dataclass
class Block:
    line: int
    language: str
    text: str

    def file_name(self) -> str | None:
        found = FILE_NAME.match(self.text)
        return found[1] if found and self.language in ("toml", "r", "python") else None


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(text.count("\n", 0, m.start()) + 1, m[2].strip(), textwrap.dedent(m[3]))
        for m in FENCE.finditer(text)
    ]


def script_of(blocks: list[Block], logs: Path) -> str:
    """A bash script that keeps what each block prints in logs/LINE."""
    commands = "".join(block.text for block in blocks if block.language == "sh")
    script = ["set -eo pipefail"]
    for block in blocks:
        if name := block.file_name():
            step = f"mkdir -p {Path(name).parent}; printf %s {shlex.quote(block.text)} >{name}\n"
            if "[design]" in block.text and name not in commands:
                step += f"survmc plan {name}\n"
        elif block.language == "sh":
            step = block.text
        else:
            continue
        script += [f"exec >{shlex.quote(str(logs / str(block.line)))} 2>&1", step]
    return "\n".join(script)


def words(text: str) -> list[list[str]]:
    """The words of each line, since a table's padding depends on rows that a page leaves out."""
    return [line.split() for line in text.splitlines() if line.strip(" -.")]


def missing_output(blocks: list[Block], logs: Path) -> str | None:
    printed = ""
    for block in blocks:
        if block.language == "sh":
            printed = (logs / str(block.line)).read_text(errors="replace")
        elif block.language == "text output":
            for line in words(block.text):
                if line not in words(printed):
                    return f"{block.line}: `{' '.join(line)}` is not in\n{printed}"
    return None


def fault_of(blocks: list[Block], binary: Path) -> str | None:
    """The line and the output of the first block that goes wrong."""
    with tempfile.TemporaryDirectory() as scratch:
        work, logs = Path(scratch, "work"), Path(scratch, "logs")
        shutil.copytree(ROOT / "configs", work / "configs")
        logs.mkdir()
        status = subprocess.run(
            ["timeout", str(SECONDS_ALLOWED), "bash", "-c", script_of(blocks, logs)],
            cwd=work,
            env=os.environ
            | {"PATH": f"{binary.parent}{os.pathsep}{os.environ['PATH']}"},
            stdin=subprocess.DEVNULL,
            check=False,
        ).returncode
        if status == 0:
            return missing_output(blocks, logs)
        last = max(logs.iterdir(), key=lambda log: int(log.name))
        return f"{last.name}: exit status {status} after\n{last.read_text(errors='replace')}"


def built_in_studies() -> list[Path]:
    names_script = re.compile(r"^(file|command) *=", re.MULTILINE)
    studies = ROOT.glob("configs/*.toml")
    return [path for path in studies if not names_script.search(path.read_text())]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "pages",
        nargs="*",
        type=Path,
        default=sorted([*ROOT.glob("docs/*.md"), *built_in_studies()]),
        help="Markdown pages, or study files to run with 2 replications "
        "(default: docs/*.md, and each study in configs/ that names no script)",
    )
    parser.add_argument("--survmc", type=Path, default=ROOT / "target/release/survmc")
    args = parser.parse_args()
    if not args.survmc.is_file():
        parser.error(f"{args.survmc} is missing: run `cargo build --release` first")

    failures = 0
    for page in args.pages:
        if page.suffix == ".toml":
            study = shlex.quote(str(page.resolve()))
            blocks = [Block(1, "sh", f"survmc run {study} --replications 2\n")]
        else:
            blocks = blocks_of(page)
        start = time.monotonic()
        fault = fault_of(blocks, args.survmc.resolve())
        name = os.path.relpath(page)
        print(
            f"FAIL {name}:{fault}"
            if fault
            else f"ok   {name} ({time.monotonic() - start:.1f} s)"
        )
        failures += fault is not None
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
