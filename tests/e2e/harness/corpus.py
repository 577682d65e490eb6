"""Real profiles and their right answers, from the folder that CORPUS names."""

import json
import os

import pytest

from harness.tools import ROOT

FOLDER = ROOT / os.environ.get("CORPUS", "../shared/corpus")


def entries(format=None):
    """The manifest's entries, or those of one format. Skips the test without the corpus."""
    manifest = FOLDER / "manifest.json"
    if not manifest.exists():
        pytest.skip(f"there is no corpus in {FOLDER}: set CORPUS")
    return [e for e in json.loads(manifest.read_text()) if format in (None, e["format"])]


def entry(file):
    """The entry of a file such as "pprof/go-cpu-small.pb.gz"."""
    return next(e for e in entries() if e["file"] == file)


def path(file):
    return FOLDER / entry(file)["file"]


def read(file):
    return path(file).read_bytes()
