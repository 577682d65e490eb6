"""Every executable's and command's flags, from --help, which their tables make."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from reference import BIN, ROOT, table

SERVICES = sorted(f"flarestack-{main.parent.name}" for main in ROOT.glob("services/*/main.c"))
SERVE = "flarestack serve"
OWN_GROUP = "Flags"
ROW = re.compile(r"^  (--[\w-]+)(?: (\S+))?(.*(?:\n {32}.*)*)", re.MULTILINE)
GROUP = re.compile(r"^(\w[\w -]*):\n((?:  --.*\n(?: {32}.*\n)*)+)", re.MULTILINE)


@dataclass(frozen=True)
class Flag:
    name: str
    value: str  # Empty for a switch.
    meaning: str
    default: str
    group: str = field(compare=False)


@dataclass(frozen=True)
class Program:
    name: str
    arguments: str
    summary: str
    flags: list[Flag]


def help_of(name: str) -> str:
    executable, *words = name.split()
    return subprocess.check_output([BIN / executable, *words, "--help"], text=True)


def read_flag(group: str, name: str, value: str, text: str) -> Flag:
    text = " ".join(text.split())
    note = re.search(r" \((?:default (.*)|(required))\)$", text)
    if not note:
        return Flag(name, value, text, "", group)
    default = note[2] or ", ".join(f"`{item.strip()}`" for item in note[1].split(","))
    return Flag(name, value, text[: note.start()], default, group)


def read_program(name: str) -> Program:
    text = help_of(name).partition("\nExamples:")[0]
    usage, summary = text.split("\n\n")[:2]
    rows = [(title, *row) for title, body in GROUP.findall(text) for row in ROW.findall(body)]
    if len(rows) != text.count("\n  --"):
        raise ValueError(f"the flags of {name} were not all understood")
    arguments = usage.partition("[flags]")[2].strip()
    return Program(name, arguments, summary.split("\n")[0], [read_flag(*row) for row in rows])


@cache
def programs() -> dict[str, Program]:
    commands = re.findall(r"^  (\S+(?: \S+)*)  ", help_of("flarestack"), re.MULTILINE)
    names = [*SERVICES, "flarestack-scraper", "flarestack-agent"]
    names += [f"flarestack {command}" for command in commands]
    return {name: read_program(name) for name in [SERVE, *names]}


def flag_table(flags: Iterable[Flag]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"(`.*?`)|([*<]|(?<=_)_|_(?=_))", lambda m: m[1] or "\\" + m[2], text)

    rows = [[f"`{f.name} {f.value}".strip() + "`", f.default, plain(f.meaning)] for f in flags]
    return table(["Flag", "Default", "Meaning"], rows) if rows else ""


def shared_groups(everyone: list[Program]) -> dict[str, list[Flag]]:
    """Flags that are listed once, under a title, and not with each program."""
    servers = [p for p in everyone if any(f.name == "--memory-limit" for f in p.flags)]
    common = [f for f in servers[0].flags if all(f in p.flags for p in servers)]
    groups = {"Every server": [f for f in common if f.group == OWN_GROUP]}
    for program in everyone[1:]:
        for title in dict.fromkeys(f.group for f in program.flags if f.group != OWN_GROUP):
            flags = [f for f in program.flags if f.group == title]
            groups[title] = [f for f in groups.get(title, flags) if f in flags]
    theirs = [f for f in programs()[SERVICES[0]].flags if f.group == "Access" and f not in common]
    return groups | {"Between services": theirs}


def link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def describe(program: Program, groups: dict[str, list[Flag]]) -> Iterator[str]:
    yield f"### {program.name}"
    taken = [title for title, flags in groups.items() if set(flags) <= set(program.flags)]
    listed = {flag for title in taken for flag in groups[title]}
    words = [program.summary, program.arguments and f"Arguments: `{program.arguments}`."]
    if titles := [link(title) for title in taken if title != "General"]:
        words.append(f"Shared flags: {', '.join(titles)}.")
    if program.name == SERVE:
        theirs = [flag for name in SERVICES for flag in programs()[name].flags]
        listed |= {flag for flag in theirs if flag.name != "--listen"}
        lacking = sorted({f.name for f in theirs} - {f.name for f in program.flags})
        words.append(f"It takes each service's flags too, except `{'`, `'.join(lacking)}`.")
    yield " ".join(filter(None, words))
    yield flag_table(flag for flag in program.flags if flag not in listed)


def sections() -> Iterator[str]:
    everyone = list(programs().values())
    groups = shared_groups(everyone)
    yield "## Shared flags"
    for title, flags in groups.items():
        yield from [f"### {title}", flag_table(flags)]
    yield "## Servers"
    for program in everyone:
        if program.name == SERVE or " " not in program.name:
            yield from describe(program, groups)
    yield "## Commands"
    for program in everyone[1:]:
        if " " in program.name:
            yield from describe(program, groups)
