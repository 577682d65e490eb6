"""Short seeded runs of tests/e2e/faults. `make test-faults` is the long one."""

import subprocess
import sys

import pytest

from faults import network
from harness.deployments import MINIO_HINT
from harness.tools import ROOT, require


def run(tmp_path, *arguments):
    require("minio", MINIO_HINT)
    if why := network.why_unavailable():
        pytest.skip(why)
    command = [sys.executable, "-m", "faults", *map(str, arguments), "--folder", tmp_path / "run"]
    result = subprocess.run(command, cwd=ROOT / "tests/e2e", capture_output=True, text=True)
    print(result.stdout, result.stderr)
    assert result.returncode == 0


def test_one_fault_of_each_kind_breaks_no_promise(tmp_path):
    run(tmp_path, "random", "--each-kind", "--longest", 5)


def test_a_client_that_never_retries_outlasts_a_leader_and_a_rolling_restart(tmp_path):
    run(tmp_path, "failover", "--count", 2, "--seed", 2)
