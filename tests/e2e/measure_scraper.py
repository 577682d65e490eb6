"""How much of a busy Go service's time its CPU profiles cover, with recordings of 15 seconds."""

import contextlib
import tempfile
import time
from pathlib import Path

from harness import pprof
from harness.deployments import Serve
from harness.processes import wait_for
from harness.scraping import GoService, Scraper, job, only, through

SECONDS, RECORDINGS = 15, 4

with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:

    def launch(kind, *arguments):
        return stack.enter_context(contextlib.closing(kind(Path(name), *arguments))).start()

    serve, service = launch(Serve), launch(GoService)
    cpu = only("process_cpu", delta=True)
    jobs = [job("go", service.address, scrape_interval=f"{SECONDS}s", profiling_config=cpu)]
    scraper = launch(Scraper, jobs, "--url", serve.url)
    wait_for(service.recordings)
    started, spent_ns = time.monotonic(), 0
    while service.recordings() <= RECORDINGS:
        spent_ns += service.work(milliseconds=50)["cpu_ns"]
    elapsed = time.monotonic() - started
    wait_for(lambda: scraper.scrapes("go") >= RECORDINGS)
    scraper.stop()
    profiled_ns = through(serve.client, "main.spin", pprof.CPU)
    print(f"{RECORDINGS} recordings cover {SECONDS * RECORDINGS / elapsed:.1%} of {elapsed:.1f} s,")
    print(
        f"and hold {profiled_ns / spent_ns:.1%} of the {spent_ns / 1e9:.1f} s of CPU that it used"
    )
