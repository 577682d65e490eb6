"""coverage_report.py BUILD COMPONENT...: prints the share of each component's lines that ran, by
gcov's counts in BUILD, and lists the other lines in BUILD/uncovered.txt."""

import itertools
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

Lines = dict[int, bool]  # By number, whether it ran.


def read_counts(build: Path, components: list[str]) -> dict[str, Lines]:
    """By file. A header's line has run if it has in any source."""
    sources = [source for component in components for source in Path(component).rglob("*.c")]
    notes = [build / source.with_suffix(".gcno") for source in sources]
    command = ["gcov", "--json-format", "--stdout", *(str(n) for n in notes if n.exists())]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    files: dict[str, Lines] = defaultdict(lambda: defaultdict(bool))
    for report in output.splitlines():
        for file in json.loads(report)["files"]:
            for line in file["lines"]:
                files[str(Path(file["file"]))][line["line_number"]] |= line["count"] > 0
    return files


def missed_ranges(lines: Lines) -> list[str]:
    ranges = []
    for ran, group in itertools.groupby(sorted(lines), lines.get):
        first, *rest = group
        if not ran:
            ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ranges


def print_row(name: str, files: Iterable[Lines]) -> None:
    ran = [value for lines in files for value in lines.values()]
    print(f"{name:<28}{len(ran):>7}{ran.count(False):>8}{sum(ran) / max(len(ran), 1):>8.1%}")


def main(build: Path, components: list[str]) -> None:
    files = read_counts(build, components)
    ours: dict[str, Lines] = {}
    print(f"{'Component':<28}{'Lines':>7}{'Missed':>8}{'Run':>8}")
    for component in components:
        part = {name: files[name] for name in sorted(files) if name.startswith(f"{component}/")}
        print_row(component, part.values())
        ours |= part
    print_row("all", ours.values())

    listing = build / "uncovered.txt"
    missed = {name: missed_ranges(lines) for name, lines in ours.items()}
    listing.write_text("".join(f"{name}: {' '.join(r)}\n" for name, r in missed.items() if r))
    print(f"The missed lines are in {listing}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
