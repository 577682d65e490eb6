"""`make bench-serve`: how soon a new `flarestack serve` is ready, its idle memory, and how long
one client waits for each acknowledgement on the local disk. It judges nothing."""

import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

from harness import pprof
from harness.deployments import Serve
from harness.tools import ROOT

STARTS = 9
PUSHES = 500
IDLE_SECONDS = 10


@contextlib.contextmanager
def new_server():
    """Yields it with the seconds that it took. Not under /tmp, which may be in memory."""
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        with contextlib.closing(Serve(Path(folder))) as serve:
            start = time.monotonic()
            serve.start(wait=False)
            while not serve.is_ready():
                time.sleep(0.002)
            yield serve, time.monotonic() - start


def seconds_to_push(serve, profile, id):
    start = time.monotonic()
    serve.client.push(profile, id=id).check()
    return time.monotonic() - start


def main():
    print(f"load average before: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    starts = []
    for _ in range(STARTS):
        with new_server() as (_, seconds):
            starts.append(seconds)
    print(f"ready: median {statistics.median(starts) * 1e3:.0f} ms of {STARTS} starts")

    stacks = {";".join(f"f{depth}_{i >> depth // 2}" for depth in range(20)): i for i in range(200)}
    profile = pprof.write(stacks)
    with new_server() as (serve, _):
        time.sleep(IDLE_SECONDS)
        print(f"idle: {serve.memory_bytes('VmRSS') / 1e6:.1f} MB resident")
        waits = [seconds_to_push(serve, profile, str(i)) for i in range(PUSHES)]
    cuts = statistics.quantiles(waits, n=100)
    print(
        f"acknowledgement: median {cuts[49] * 1e3:.1f} ms, 99th percentile {cuts[98] * 1e3:.1f} ms,"
        f" of {PUSHES} pushes of {len(profile) / 1e3:.0f} kB"
    )


main()
