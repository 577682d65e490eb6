"""The chart's schema lists the agent's runtimes, so that a misspelt one is refused."""

import json
import re

from reference import ROOT

SCHEMA = ROOT / "deploy/helm/flarestack/values.schema.json"
NOT_A_LANGUAGE = {"off_cpu"}


def wanted() -> str:
    folders = {folder.name for folder in ROOT.glob("bpf-agent/runtimes/*") if folder.is_dir()}
    names = json.dumps(["all", "none", *sorted(folders - NOT_A_LANGUAGE)])
    text, count = re.subn(r'\["all", "none".*?\]', names, SCHEMA.read_text())
    if count != 1:
        raise ValueError(f"{SCHEMA} should list the runtimes once")
    return text
