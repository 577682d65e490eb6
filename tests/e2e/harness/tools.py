"""Where the executables and the outside programs are."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BIN = ROOT / os.environ.get("BIN", "build/bin")
HELPERS = ROOT / os.environ.get("HELPERS", "build/asan/tests/e2e")
SIGNATURES = ["v4"] if os.environ.get("LIBS3") == "0" else ["v4", "v2"]
TOOLS_DIR = Path(os.environ.get("TOOLS_DIR", Path.home() / ".cache/flarestack"))


def executable(name):
    """One of ours. Its absence is never a reason to skip."""
    path = BIN / name
    assert path.exists(), f"{path} is missing: run make"
    return path


def require(name, hint="`make test` installs it"):
    """An outside program, from the variable NAME or from PATH. Skips the test without it."""
    found = os.environ.get(name.upper().replace("-", "_")) or shutil.which(name)
    if not found:
        pytest.skip(f"{name} is not installed: {hint}")
    return found


def clean_environment(extra=None):
    """This process's environment, less whatever would configure or redirect the product."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("FLARESTACK_", "AWS_", "PYROSCOPE_"))
        and not name.lower().endswith("_proxy")
    }
    no_keys = {"AWS_SHARED_CREDENTIALS_FILE": os.devnull, "AWS_EC2_METADATA_DISABLED": "true"}
    return kept | no_keys | (extra or {})
