"""The jobs of docs/scraper.md, against the libraries that they are for."""

import re

from harness import sdks
from harness.processes import free_address, wait_for
from harness.scraping import Scraper, replace_file
from harness.tools import ROOT, require


def scrape_as_documented(launch, serve, name, command):
    address = free_address()
    launch(sdks.Program, [*command, address])
    manual = (ROOT / "docs/scraper.md").read_text()
    text = re.search(rf"```yaml\n(- job_name: {name}\b.*?)```", manual, re.DOTALL)[1]
    text = (
        text.replace("localhost:6060", address) + "  scrape_interval: 2s\n  scrape_timeout: 60s\n"
    )
    scraper = launch(Scraper, [], "--url", serve.url)
    replace_file(scraper.config_path, f"scrape_configs:\n{text}")
    wait_for(lambda: {target["health"] for target in scraper.targets(name)} == {"HEALTH_GOOD"})


def test_fgprof(launch, serve):
    scrape_as_documented(launch, serve, "fgprof", [sdks.built("fgprof")])
    type = "fgprof:time:nanoseconds:wallclock:nanoseconds"
    sdks.wait_for_function(serve.client, "{}", type, "main.hotWait", at_least=10**9)


def test_node(launch, serve):
    scrape_as_documented(
        launch, serve, "node", [require("node"), sdks.built("node-pprof/main.cjs")]
    )
    for type in ("wall:wall:nanoseconds:wall:nanoseconds", "memory:space:bytes:space:bytes"):
        sdks.wait_for_function(serve.client, "{}", type, "hotFunction")


def test_rust(launch, serve):
    scrape_as_documented(launch, serve, "rust", [sdks.built("rust-pprof/target/debug/rust-pprof")])
    cpu = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
    sdks.wait_for_function(serve.client, "{}", cpu, "hot_function", at_least=10**8)
    heap = "memory:inuse_space:bytes:space:bytes"
    sdks.wait_for_function(serve.client, "{}", heap, "hot_function", at_least=64 << 20)


def test_python(launch, serve):
    program = ROOT / "tests/clients/python-pprof/main.py"
    scrape_as_documented(launch, serve, "python", [sdks.built("python-pprof/bin/python"), program])
    heap = "memory:HEAP:bytes:HEAP:bytes"
    for type in ("process_cpu:CPU:nanoseconds:CPU:nanoseconds", heap):
        sdks.wait_for_function(serve.client, "{}", type, "hot_function")
    assert "memory:sample:count:HEAP:bytes" not in serve.client.profile_types()
