"""Reads the tables of flags, metrics and routes, and the protos, and writes the reference pages.

`make reference` runs it. tests/e2e/test_released.py pins what it reads."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / os.environ.get("BIN", "build/bin")
MARK = "<!-- From here on, `make reference` writes this page. -->\n"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])
