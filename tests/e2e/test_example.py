"""What `make run` starts."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess

import pytest

from harness import pprof, sdks
from harness.client import Client
from harness.processes import PATIENCE_SECONDS, free_address, wait_for
from harness.tools import ROOT, clean_environment


def run_example(address, folder):
    command = ["scripts/run-example", address, "--data-dir", folder / "data"]
    with (folder / "output").open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True}
        return subprocess.Popen(command, cwd=ROOT, env=clean_environment(), **options)


def test_two_versions_show_and_everything_stops(tmp_path):
    address = free_address()
    script = run_example(address, tmp_path)
    try:
        output = (tmp_path / "output").read_text
        printed = wait_for(lambda: re.search(r"Or run +(.*)", output()), "the instructions")[1]
        assert f"http://{address}\n" in output()

        client = Client(address, address)
        old, new = '{service_name="shop", version="1.0"}', '{service_name="shop", version="1.1"}'
        sdks.wait_for_function(client, old, pprof.CPU, "main;handle_search;rank_products")
        sdks.wait_for_function(client, new, pprof.CPU, "apply_coupons;compile_pattern")
        assert "compile_pattern" not in sdks.self_values(client.stacks(old))
        top = subprocess.check_output(shlex.split(printed), cwd=ROOT, env=clean_environment())
        assert b"compile_pattern" in top

        script.terminate()
        assert script.wait(PATIENCE_SECONDS) == 0
        with pytest.raises(ProcessLookupError):
            os.killpg(script.pid, 0)
    finally:
        print((tmp_path / "output").read_text())
        with contextlib.suppress(ProcessLookupError):
            os.killpg(script.pid, signal.SIGKILL)


def test_a_port_that_is_taken_gets_no_profiles(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        script = run_example(f"127.0.0.1:{other.getsockname()[1]}", tmp_path)
        assert script.wait(PATIENCE_SECONDS) == 1
    assert "make run LISTEN=" in (tmp_path / "output").read_text()
