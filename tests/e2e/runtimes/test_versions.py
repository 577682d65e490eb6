import re

from harness.runtimes import LISTS, listed
from harness.tools import ROOT


def test_the_manual_lists_exactly_the_versions_that_are_tested():
    table = (ROOT / "docs/agent.md").read_text().split("| Runtime | Tested |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| .*?`(\w+)`.*? \| (.*) \|$", table, re.MULTILINE)
    assert {runtime: set(names.split(", ")) for runtime, names in rows} == {
        path.stem: {name for name, use in listed(path.stem).items() if use != "extra"}
        for path in LISTS.glob("*.txt")
    }
