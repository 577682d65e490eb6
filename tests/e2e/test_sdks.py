"""Unmodified programs with the real Go and Python SDKs. clients/ has the others."""

import pytest

from harness import pprof, sdks
from harness.tools import ROOT, TOOLS_DIR


def test_go(launch, serve, tmp_path):
    sdks.check_go_program(launch, serve, tmp_path)


def test_python(launch, serve):
    python = TOOLS_DIR / "test-venv/bin/python"
    if not python.exists():
        pytest.skip("the Python SDK is not installed: `make test` installs it")
    launch(sdks.Program, [python, ROOT / "tests/clients/python/main.py", serve.url])
    sdks.check_cpu(serve.client, "python-app", "hot_function")
    selector = '{service_name="python-app", env="test"}'
    sdks.wait_for_function(serve.client, selector, pprof.INUSE_SPACE, "hold_memory", 32 << 20)
