#!/usr/bin/env python3
"""Rewrites the reference at the end of docs/api.md from the comments of the APIs' protos.

With --check it changes nothing, and fails if the page is out of date."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NAMES = ["query", "regressions", "insights"]
PROTOS = [ROOT / f"proto/flarestack/v1/{name}.proto" for name in NAMES]
PAGE = ROOT / "docs/api.md"
MARK = "<!-- From here on, scripts/api_reference.py writes this page. -->\n"

COMMENT = r"((?:^ *//.*\n)*)"
BLOCK = re.compile(COMMENT + r"^(message|enum) (\w+) \{(\}|(?s:.*?)^\})", re.MULTILINE)
RPC = re.compile(COMMENT + r"^  rpc (\w+)\((\w+)\) returns \((\w+)\);", re.MULTILINE)
SERVICE = re.compile(r"^service (\w+) \{(?s:(.*?))^\}", re.MULTILINE)
FIELD = re.compile(COMMENT + r"^  (repeated )?(?:(\w+) )?(\w+) = \d+;", re.MULTILINE)


def comment_lines(comment: str) -> list[str]:
    return [line.strip().removeprefix("//").removeprefix(" ") for line in comment.splitlines()]


def json_name(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def prose(lines: list[str]) -> str:
    return " ".join(lines).replace("|", "\\|")


def table(kind: str, body: str) -> str:
    rows = []
    for comment, repeated, type_name, name in FIELD.findall(body):
        meaning = prose(comment_lines(comment))
        if kind == "enum":
            rows.append(f"| `{name}` | {meaning} |")
            continue
        shown = f"[{type_name}](#{type_name.lower()})" if type_name[0].isupper() else type_name
        rows.append(
            f"| `{json_name(name)}` | {'list of ' if repeated else ''}{shown} | {meaning} |"
        )
    if not rows:
        return "No fields."
    head = ["Value", "Meaning"] if kind == "enum" else ["Field", "Type", "Meaning"]
    return "\n".join([f"| {' | '.join(head)} |", "|---" * len(head) + "|", *rows])


def curl(service: str, method: str, example: list[str]) -> str:
    body = "\n      ".join(example).removeprefix("Example: ")
    return (
        f"```sh\ncurl http://127.0.0.1:4040/flarestack.v1.{service}/{method} \\\n"
        f"  -H 'Content-Type: application/json' \\\n  -d '{body}'\n```"
    )


def reference(proto: str) -> str:
    blocks = {name: (comment, kind, body) for comment, kind, name, body in BLOCK.findall(proto)}

    def describe(name: str, heading: str) -> list[str]:
        comment, kind, body = blocks.pop(name)
        return [heading, prose(comment_lines(comment)), table(kind, body)]

    parts = ["## Calls"]
    calls = [(name, *rpc) for name, body in SERVICE.findall(proto) for rpc in RPC.findall(body)]
    for service, comment, method, request, response in calls:
        lines = comment_lines(comment)
        at = next((i for i, line in enumerate(lines) if line.startswith("Example: ")), None)
        if at is None:
            sys.exit(f"{service}: {method} has no example")
        parts += [f"### {method}", prose(lines[:at]), curl(service, method, lines[at:])]
        parts += describe(request, "**Request**") + describe(response, "**Response**")
    parts.append("## Messages and enums")
    for name in list(blocks):
        parts += describe(name, f"### {name}")
    return "".join(f"\n{part}\n" for part in parts if part)


def main() -> None:
    page = PAGE.read_text()
    wanted = page[: page.index(MARK)] + MARK + reference("".join(map(Path.read_text, PROTOS)))
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(wanted)
    elif page != wanted:
        sys.exit(f"{PAGE} is out of date: run scripts/api_reference.py")


if __name__ == "__main__":
    main()
