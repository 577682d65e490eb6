"""A real Go service, with the real SDK, under real and varying load."""

import os
import time

import pytest

from harness import sdks
from harness.deployments import Serve
from harness.processes import PATIENCE_SECONDS, free_address, wait_for
from harness.releases import call, functions, report

# CPU time that each version runs for. The load takes about a third of a core.
SECONDS = float(os.environ.get("STORE_SECONDS", 6))
RATE = 120


def run_version(launch, server, version, rate, *flags, seconds=SECONDS):
    store, addresses = sdks.built("go-store"), [free_address(), free_address()]
    labels = "-server", server.url, "-version", version
    programs = [
        launch(sdks.Program, [store, "serve", "-listen", at, "-pod", at, *labels, *flags])
        for at in addresses
    ]
    urls = [f"http://{at}" for at in addresses]
    load = launch(sdks.Program, [store, "load", "-rate", rate, "-seed", version, *urls])
    selector = f'{{service_name="store", version="{version}"}}'

    def has_run():
        time.sleep(2)
        return server.client.total(selector) >= seconds * 10**9

    wait_for(has_run, f"version {version} to run", 5 * PATIENCE_SECONDS + 10 * seconds)
    for program in [*programs, load]:
        program.kill()


@pytest.mark.timeout(0)  # Each wait has its own.
def test_a_slower_function_is_named_unprompted_and_doubled_load_raises_nothing(launch):
    server = launch(Serve, "--regression-interval", "10s")
    run_version(launch, server, "1", RATE)
    run_version(launch, server, "2", 2 * RATE, seconds=2 * SECONDS)
    unchanged = report(server, "store")
    assert [f["message"] for f in unchanged["regressions"]] == []
    assert [c["head"]["version"] for c in unchanged["comparisons"]] == ["2", "2"]

    run_version(launch, server, "3", RATE, "-slow")
    findings = wait_for(lambda: call(server.client, "ListFindings").get("findings"), "a finding")
    assert [(f["function"], f["version"]) for f in findings] == [("main.scoreItems", "3")]
    assert findings[0]["path"][-2] == "main.handleSearch"
    assert functions(report(server, "store")) == ["main.scoreItems"]
    print(server.cli("regressions", "--service", "store").stdout)
