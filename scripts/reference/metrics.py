"""Every row of a `struct metric` table, from the sources: a server shows only those in use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reference import ROOT, table

# The first folder or file that fits gives a metric its section.
SECTIONS = {
    "common/bucket": "Processes that use the bucket",
    "common/collect": "The scraper's and the agent's queues",
    "common": "Every server",
    **{f"services/{path.name}": path.name for path in sorted((ROOT / "services").iterdir())},
    "scraper": "scraper",
    "bpf-agent": "agent",
}
TEXT = r'"((?:[^"\\]|\\.)*)"'
ROW = re.compile(
    r'\{\s*"(\w+)",\s*METRIC_(COUNTER|GAUGE|HISTOGRAM),\s*((?:"(?:[^"\\]|\\.)*"\s*)+)'
    r"(?:,\s*\{([^}]*)\})?"
)


@dataclass(frozen=True)
class Metric:
    name: str
    kind: str
    meaning: str
    labels: list[str]
    section: str


def metrics() -> Iterator[Metric]:
    seen = {ROOT / "common/base/metrics.c"}
    for folder, section in SECTIONS.items():
        for path in sorted(set((ROOT / folder).rglob("*.c")) - seen):
            seen.add(path)
            source = path.read_text()
            rows = ROW.findall(source)
            if len(rows) != len(re.findall(r"\bMETRIC_(?:COUNTER|GAUGE|HISTOGRAM)\b", source)):
                raise ValueError(f"{path}: write each metric's name, help and labels as literals")
            for name, kind, texts, labels in rows:
                meaning = "".join(re.findall(TEXT, texts)).replace('\\"', '"')
                yield Metric(name, kind.lower(), meaning, re.findall(TEXT, labels), section)


def sections() -> Iterator[str]:
    found = list(metrics())
    for section in dict.fromkeys(["Every server", *SECTIONS.values()]):
        rows = [
            [f"`{m.name}`", m.kind, ", ".join(f"`{label}`" for label in m.labels), m.meaning]
            for m in found
            if m.section == section
        ]
        yield from [f"## {section}", table(["Metric", "Type", "Labels", "Meaning"], rows)]
