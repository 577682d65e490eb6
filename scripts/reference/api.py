"""The calls and messages of flarestack.v1, from the comments of its protos."""

import re
from collections.abc import Iterator

from reference import ROOT, table

COMMENT = r"((?:^ *//.*\n)*)"
BLOCK = re.compile(COMMENT + r"^(message|enum) (\w+) \{(\}|(?s:.*?)^\})", re.MULTILINE)
RPC = re.compile(COMMENT + r"^  rpc (\w+)\((\w+)\) returns \((\w+)\);", re.MULTILINE)
SERVICE = re.compile(r"^service (\w+) \{(?s:(.*?))^\}", re.MULTILINE)
FIELD = re.compile(COMMENT + r"^  (repeated )?(?:(\w+) )?(\w+) = \d+;", re.MULTILINE)


def comment_lines(comment: str) -> list[str]:
    return [line.strip().removeprefix("//").removeprefix(" ") for line in comment.splitlines()]


def json_name(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def link(type_name: str) -> str:
    return f"[{type_name}](#{type_name.lower()})" if type_name[0].isupper() else type_name


def fields(kind: str, body: str) -> str:
    rows = []
    for comment, repeated, type_name, name in FIELD.findall(body):
        meaning = " ".join(comment_lines(comment))
        if kind == "enum":
            rows.append([f"`{name}`", meaning])
        else:
            shown = ("list of " if repeated else "") + link(type_name)
            rows.append([f"`{json_name(name)}`", shown, meaning])
    head = ["Value", "Meaning"] if kind == "enum" else ["Field", "Type", "Meaning"]
    return table(head, rows) if rows else "No fields."


def curl(service: str, method: str, example: list[str]) -> str:
    body = "\n      ".join(example).removeprefix("Example: ")
    return (
        f"```sh\ncurl http://127.0.0.1:4040/flarestack.v1.{service}/{method} \\\n"
        f"  -H 'Content-Type: application/json' \\\n  -d '{body}'\n```"
    )


def sections(names: list[str], with_examples: bool) -> Iterator[str]:
    proto = "".join((ROOT / f"proto/flarestack/v1/{name}.proto").read_text() for name in names)
    blocks = {name: (comment, kind, body) for comment, kind, name, body in BLOCK.findall(proto)}

    def describe(name: str, heading: str) -> list[str]:
        comment, kind, body = blocks.pop(name)
        return [heading, " ".join(comment_lines(comment)), fields(kind, body)]

    for service, body in SERVICE.findall(proto):
        yield f"## {service}"
        for comment, method, request, response in RPC.findall(body):
            lines = comment_lines(comment)
            at = next((i for i, line in enumerate(lines) if line.startswith("Example: ")), None)
            if with_examples and at is None:
                raise ValueError(f"{service}: {method} has no example")
            yield from [f"### {method}", " ".join(lines[:at])]
            yield "" if at is None else curl(service, method, lines[at:])
            for part, name in ("Request", request), ("Response", response):
                is_own = name == method + part
                yield from (
                    describe(name, f"**{part}**") if is_own else [f"**{part}**: {link(name)}"]
                )
    yield "## Messages and enums"
    for name in list(blocks):
        yield from describe(name, f"### {name}")
