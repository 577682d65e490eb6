"""Fixtures. Whatever they start is killed when the test ends, and its log is shown on failure."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from harness.deployments import Cluster, Minio, Serve
from harness.tools import require


def _launcher(tmp_path_factory):
    with contextlib.ExitStack() as stack:

        def launch(kind, *arguments, **options):
            folder = tmp_path_factory.mktemp(kind.__name__.lower())
            started = kind(folder, *arguments, **options)
            stack.callback(lambda: print(started.log()[-20000:]))
            stack.callback(started.close)
            return started.start()

        yield launch


@pytest.fixture
def launch(tmp_path_factory):
    """launch(Serve, "--multitenancy") or launch(Cluster, bucket) starts one and waits for it."""
    yield from _launcher(tmp_path_factory)


@pytest.fixture(scope="module")
def launch_shared(tmp_path_factory):
    """The same, for a fixture that a file's tests share."""
    yield from _launcher(tmp_path_factory)


@pytest.fixture
def serve(launch):
    """A new `flarestack serve` that keeps profiles for ever."""
    return launch(Serve, "--retention", "0")


@pytest.fixture(scope="module")
def shared_serve(launch_shared):
    """One for the whole file: give each test a service name of its own."""
    return launch_shared(Serve, "--retention", "0")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    with contextlib.closing(server):
        yield server.start()


@pytest.fixture
def cluster(launch, minio):
    """Separate processes, with three metastores, on MinIO."""
    return launch(Cluster, minio.bucket())


@pytest.fixture
def bad_machine(tmp_path):
    """The environment of a process whose clock and disk obey files in `tmp_path`."""
    source = Path(__file__).parent / "shims/bad_machine.c"
    library = tmp_path / "bad_machine.so"
    subprocess.run(
        [require("gcc"), "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True
    )
    return {
        "LD_PRELOAD": str(library),
        "BAD_MACHINE": str(tmp_path),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }


def _forbid_skipping(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"with CI=true no test may skip: {report.longrepr[2]}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    _forbid_skipping((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _forbid_skipping((yield).get_result())


def pytest_unconfigure(config):
    """Ends with the line that every suite of `make test` ends with."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        count = {name: len(reports) for name, reports in reporter.stats.items()}
        if count.get("skipped"):
            print(f"{count['skipped']} SKIPPED")
        failed = count.get("failed", 0) + count.get("error", 0)
        print(f"{count.get('passed', 0)} passed, {failed} failed")
