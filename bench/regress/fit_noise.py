#!/usr/bin/env python3
"""Measures how the cost of a real Go service's functions varies between pods and windows.

usage: fit_noise.py STORE [PODS [WINDOWS [WINDOW_SECONDS]]]

It runs pods of tests/clients/go/store under its varying load, and prints the standard deviations
that bench/regress/world.c takes as its noise."""

import math
import socket
import subprocess
import sys
import time
from collections import defaultdict
from statistics import fmean, variance

REQUESTS_PER_POD_SECOND = 12

Table = dict[tuple[str, int], float]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def record(store: str, pods: int, windows: int, seconds: int) -> list[str]:
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(pods)]
    servers = [
        subprocess.Popen(
            [store, "serve", "-listen", address, "-pod", f"p{i}", "-timings", f"{seconds}s"],
            stdout=subprocess.PIPE,
            text=True,
        )
        for i, address in enumerate(addresses)
    ]
    urls = [f"http://{address}" for address in addresses]
    load = subprocess.Popen([store, "load", "-rate", str(pods * REQUESTS_PER_POD_SECOND), *urls])
    try:
        time.sleep((windows + 1) * seconds + 2)
    finally:
        for server in servers:
            server.kill()
        load.kill()
        load.wait()
    return [line for server in servers for line in server.communicate()[0].splitlines()]


def log_shares(lines: list[str]) -> dict[str, Table]:
    """Each function's logarithm, less the mean of its endpoint's, so that load and mix cancel."""
    cells: dict[tuple[str, int, str], dict[str, float]] = defaultdict(dict)
    for pod, end, endpoint, name, spent in map(str.split, lines):
        cells[pod, int(end), endpoint][name] = math.log(int(spent))
    partial = min(window for _, window, _ in cells)
    tables: dict[str, Table] = defaultdict(dict)
    for (pod, window, _), costs in cells.items():
        if window > partial and len(costs) > 1:
            mean, lost = fmean(costs.values()), math.sqrt(1 - 1 / len(costs))
            for function, cost in costs.items():
                tables[function][pod, window] = (cost - mean) / lost
    return tables


def components(table: Table) -> list[float]:
    """Two-way analysis of variance: pod, window, cell, and the windows' lag-one covariance."""
    pods = sorted({pod for pod, _ in table})
    windows = sorted({w for _, w in table if all((pod, w) in table for pod in pods)})
    by_pod = {p: fmean(table[p, w] for w in windows) for p in pods}
    by_window = {w: fmean(table[p, w] for p in pods) for w in windows}
    mean = fmean(by_pod.values())
    rest = [table[p, w] - by_pod[p] - by_window[w] + mean for p in pods for w in windows]
    cell = sum(r * r for r in rest) / ((len(pods) - 1) * (len(windows) - 1))
    drift = [by_window[w] - mean for w in windows]
    return [
        variance(by_pod.values()) - cell / len(windows),
        variance(by_window.values()) - cell / len(pods),
        cell,
        fmean(a * b for a, b in zip(drift, drift[1:], strict=False)),
    ]


def show(name: str, variances: list[float]) -> None:
    print(f"{name:16}", *(f"{math.sqrt(max(v, 0)):7.2%}" for v in variances[:3]))


def main() -> None:
    pods, windows, seconds = [*map(int, sys.argv[2:]), *(8, 20, 30)[len(sys.argv) - 2 :]]
    tables = log_shares(record(sys.argv[1], pods, windows, seconds))
    fitted = {function: components(table) for function, table in sorted(tables.items())}
    print(f"{'':16}     pod  window    cell")
    for function, variances in fitted.items():
        show(function, variances)
    means = [fmean(column) for column in zip(*fitted.values(), strict=True)]
    show("all", means)
    print(f"correlation of neighbouring windows: {means[3] / means[1]:.2f}")


if __name__ == "__main__":
    main()
