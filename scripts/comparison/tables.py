"""The results as Markdown."""

import math
import sys
from pathlib import Path

from .measure import Row

BEGIN = "<!-- scripts/compare_with_r.py writes what follows. -->"
END = "<!-- Its tables end here. -->"


def rounded(value: float, digits: int) -> str:
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def duration(seconds: float) -> str:
    unit, size = (
        ("s", 1.0)
        if seconds >= 1
        else ("ms", 1e-3)
        if seconds >= 1e-3
        else ("µs", 1e-6)
    )
    return f"{rounded(seconds / size, 3)} {unit}"


def cells(row: Row) -> list[str]:
    ratio = row.peer_seconds / row.seconds
    over = "" if row.peer_finished else "over "
    missed = ", **missed**" if ratio < row.target and row.peer_finished else ""
    gap = "" if row.gap is None else "< 0.0001" if row.gap < 1e-4 else f"{row.gap:.2g}"
    return [
        f"{row.work}: {row.method}" if row.method else row.work,
        duration(row.seconds),
        row.peer,
        over + duration(row.peer_seconds),
        over + rounded(ratio, 3 if ratio >= 100 else 2),
        f"{row.target:g}{missed}",
        gap + (", **too far**" if row.disagrees() else ""),
    ]


def line(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def heading(title: str) -> list[str]:
    names = ["work", "survmc", "peer", "its time", "times faster", "target", "gap"]
    rule = ["---", "---:", "---", "---:", "---:", "---:", "---:"]
    return ["", f"### {title}", "", line(names), line(rule)]


def replace_tables(page: Path, lines: list[str]) -> None:
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        sys.exit(f"{page} lacks the lines {BEGIN} and {END}")
    page.write_text(
        "\n".join([before + BEGIN, "", *lines, "", END + after]), encoding="utf-8"
    )
