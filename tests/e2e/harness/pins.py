"""The files of tests/e2e/released: each has subjects, and below each the words that hold of it."""

import os
import textwrap

from harness.tools import ROOT

FOLDER = ROOT / "tests/e2e/released"
HEAD = "# Released. `make reference` adds to this file, and nothing may leave it.\n"
JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def shape(value, path=""):
    if isinstance(value, dict):
        return {word for key, held in value.items() for word in shape(held, f"{path}.{key}")}
    if isinstance(value, list):
        items = [] if path.endswith(".notes") else value  # Whether there are any may vary.
        return {f"{path}:list", *(word for held in items for word in shape(held, f"{path}[]"))}
    return {f"{path}:{JSON_TYPES[type(value)]}"}


def read(path):
    pinned, subject = set(), None
    for line in path.read_text().removeprefix(HEAD).splitlines():
        if line.startswith(" "):
            pinned |= {(subject, word) for word in line.split()}
        else:
            subject = line
    return pinned


def write(path, facts):
    lines = []
    for subject in sorted({subject for subject, _ in facts}):
        words = " ".join(sorted(word for owner, word in facts if owner == subject))
        wrapped = textwrap.wrap(words, 98, break_long_words=False, break_on_hyphens=False)
        lines += [subject, *(f"  {line}" for line in wrapped)]
    path.write_text(HEAD + "\n".join(lines) + "\n")


def check(name, facts, folder=FOLDER):
    """`facts` are pairs of a subject and a word. With PIN=1, new ones are written down."""
    path, facts = folder / f"{name}.txt", set(facts)
    pinned = read(path)
    assert not pinned - facts, f"released, but gone or changed: {sorted(pinned - facts)}"
    if os.environ.get("PIN") == "1":
        write(path, facts)
    else:
        assert not facts - pinned, f"new, so run `make reference`: {sorted(facts - pinned)}"
