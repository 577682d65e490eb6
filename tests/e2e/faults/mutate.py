"""Switches each clause of faults/rules.py off in turn, and expects its case to fail.

The edit is made to a copy of one source file. Its object is linked ahead of the usual archives,
into executables under build/mutants, so the product has no switch."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from faults.rules import CLAUSES, Clause
from harness.tools import ROOT

UI = Path("services/query-frontend/ui")
MUTANTS = Path("build/mutants")
# Without a rule, many cases wait for something that never comes.
PATIENCE = {"PATIENCE_SECONDS": "30"}


def mutated(clause: Clause) -> str:
    text = (ROOT / clause.source).read_text()
    found = text.count(clause.on)
    assert found == 1, f"{clause.name}: {clause.source} has its text {found} times; mend rules.py"
    return text.replace(clause.on, clause.off)


def _write_source(clause: Clause, folder: Path) -> None:
    if clause.source.endswith(".c"):
        (folder / "mutant.c").write_text(mutated(clause))
        return
    copy = folder / "ui"
    shutil.copytree(UI, copy, ignore=shutil.ignore_patterns("node_modules"))
    (copy / "node_modules").symlink_to((UI / "node_modules").resolve())
    (copy / Path(clause.source).relative_to(UI)).write_text(mutated(clause))
    subprocess.run(["node", copy / "bundle.js", folder / "mutant.c"], check=True)


def _run(command: list, env: dict[str, str]) -> str:
    result = subprocess.run(
        list(map(str, command)),
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return result.stdout.decode(errors="replace")


def _try_case(case: str, folder: Path | None) -> tuple[str, str]:
    """Gives the verdict and the output: of the mutant in `folder`, or else of the product."""
    file, test = case.split("::")
    make = ["make", f"-j{os.cpu_count()}", f"MUTANT={folder or ''}"]
    programs = f"BIN={folder or 'build'}/bin"
    if file.endswith(".c"):
        program = f"{folder or 'build/asan'}/tests/unit/{file.removesuffix('.c')}"
        output = _run([*make, program], {})
        output += _run([program], {}) if Path(program).exists() else ""
        began = f"[ RUN      ] {test}\n" in output
        passed = f"[       OK ] {test}\n" in output
        return "passed" if passed else "failed" if began else "did not run", output
    if file.endswith(".py"):
        output = _run(
            [*make, programs, "one-case", f"CASE=tests/e2e/{case}"], PATIENCE if folder else {}
        )
    else:
        output = _run([*make, programs, "test-ui", f"K={test}"], {})
    counts = re.findall(r"^(\d+) passed, (\d+) failed$", output, re.MULTILINE)
    passed, failed = map(int, counts[-1]) if counts else (0, 0)
    return "failed" if failed else "passed" if passed else "did not run", output


def main(words: list[str]) -> int:
    os.chdir(ROOT)
    chosen = [c for c in CLAUSES if not words or any(word in c.name for word in words)]
    with_rule = {}
    caught = 0
    for clause in chosen:
        folder = MUTANTS / clause.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if clause.case not in with_rule:
            with_rule[clause.case] = _try_case(clause.case, None)
        on, output = with_rule[clause.case]
        _write_source(clause, folder)
        off, output = (
            _try_case(clause.case, folder) if on == "passed" else ("was not tried", output)
        )
        shutil.rmtree(folder)
        folder.with_suffix(".log").write_text(output)
        caught += off == "failed"
        verdict = "ok  " if off == "failed" else "FAIL"
        print(f"{verdict} {clause.name}: its case {on} with it, and {off} without", flush=True)
    print(f"What each case said is in {MUTANTS}.\n{caught} passed, {len(chosen) - caught} failed")
    return 0 if chosen and caught == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
