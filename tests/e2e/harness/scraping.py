"""The scraper, and things for it to scrape."""

import json
import subprocess

from harness import pprof
from harness.client import request, time_range
from harness.processes import Process, free_address, wait_for
from harness.sdks import built
from harness.tools import executable, require

ALLOC_SPACE = "memory:alloc_space:bytes:space:bytes"
GOROUTINES = "goroutine:goroutine:count:goroutine:count"
BUILT_IN = ("memory", "block", "goroutine", "mutex", "process_cpu")
GOOD, BAD = "HEALTH_GOOD", "HEALTH_BAD"


def only(name="memory", **settings):
    """A profiling_config with that one entry."""
    entries = {other: {"enabled": False} for other in BUILT_IN}
    return {"pprof_config": entries | {name: {"enabled": True} | settings}}


def job(name, *addresses, labels=None, **settings):
    """Scrapes the heap, quickly and patiently, unless `settings` say otherwise."""
    usual = {"job_name": name, "scrape_interval": "200ms", "scrape_timeout": "100s"}
    usual["profiling_config"] = only()
    if addresses:
        usual["static_configs"] = [{"targets": addresses, "labels": labels or {}}]
    return usual | settings


def heap(samples):
    """Go's heap profile, from {stack: [allocated bytes, live bytes]}."""
    types = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
    return pprof.write(samples, types=types, period_type=("space", "bytes"), duration_ns=0)


def replace_file(path, content):
    path.with_suffix(".new").write_text(
        content if isinstance(content, str) else json.dumps(content)
    )
    path.with_suffix(".new").replace(path)


class TargetsApi:
    """Has `address`."""

    def status(self, state="STATE_ACTIVE"):
        return request(self.address, "GET", f"/api/targets?state={state}").check().json()

    def targets(self, job, state="STATE_ACTIVE"):
        """With `labels` and `discoveredLabels` as dictionaries."""
        found = self.status(state)["targets"].get(job, {}).get("targets", [])
        for target in found:
            for key in ("labels", "discoveredLabels"):
                target[key] = {label["name"]: label["value"] for label in target[key]["labels"]}
        return found

    def wait_health(self, job, health=GOOD, count=1):
        def reached():
            found = self.targets(job)
            return [t["health"] for t in found] == [health] * count and found

        return wait_for(reached, f"{count} of {job} to be {health}")

    def wait_instances(self, job, *instances):
        def reached():
            return sorted(t["labels"]["instance"] for t in self.targets(job)) == sorted(instances)

        wait_for(reached, f"{job} to have {instances}")
        return {target["labels"]["instance"]: target for target in self.targets(job)}


class Scraper(Process, TargetsApi):
    """launch(Scraper, [job...], "--url", serve.url). `prefix` is a command that runs it."""

    def __init__(self, folder, jobs, *flags, env=None, prefix=()):
        address = free_address()
        self.config_path = folder / "parca.yaml"
        self.configure(jobs)
        command = [*prefix, executable("flarestack-scraper"), "--http-address", address]
        command += ["--config-path", self.config_path, *flags]
        super().__init__(command, folder / "scraper.log", address, env)

    def configure(self, jobs):
        replace_file(self.config_path, json.dumps({"scrape_configs": jobs}, indent=1))

    def scrapes(self, job):
        return self.metric("flarestack_scraper_scrapes_total", job=job, result="ok")

    def wait_scrapes(self, job, more):
        wanted = self.scrapes(job) + more
        wait_for(lambda: self.scrapes(job) >= wanted, f"{more} more scrapes of {job}")

    def dropped(self, **labels):
        return self.metric("flarestack_export_dropped_profiles_total", **labels)


class GrowingHeap:
    """A fault for a FaultProxy: each scrape finds STEP more bytes allocated, until `held`."""

    STEP = 1000

    def __init__(self):
        self.served = 0
        self.held = False

    def __call__(self, exchange):
        self.served += not self.held
        exchange.reply(200, heap({"main;grow": [self.served * self.STEP, 0]}))

    def hold(self, scraper, job):
        """Gives all that was allocated after the first scrape."""
        self.held = True
        scraper.wait_scrapes(job, 3)
        return (self.served - 1) * self.STEP


class GoService(Process):
    """tests/clients/go-pprof"""

    def __init__(self, folder, address=None):
        address = address or free_address()
        command = [built("go-pprof"), address]
        super().__init__(command, folder / "go.log", address, ready_path="/recordings")

    def recordings(self):
        return request(self.address, "GET", "/recordings").json()

    def work(self, mebibytes=0, milliseconds=0, recorded=False):
        path = f"/work?mebibytes={mebibytes}&milliseconds={milliseconds}&recorded={recorded}"
        return request(self.address, "GET", path).check().json()


def through(client, function, type, selector="{}"):
    """The total of the stacks that pass through the function."""
    stacks = client.stacks(selector, type)
    return sum(value for stack, value in stacks.items() if function in stack.split(";"))


def allocated_mebibytes(client, selector="{}"):
    """By GoService.work(). The remainder is what the runtime allocates to start a collection."""
    return through(client, "main.allocate", ALLOC_SPACE, selector) >> 20


def all_series(client):
    """With their dotted labels, which Pyroscope's API shows only on request."""
    accept = {"Accept": "*/*; allow-utf8-labelnames=true"}
    found = client.rpc("Series", time_range(), accept).check().json().get("labelsSet", [])
    return [{pair["name"]: pair["value"] for pair in series["labels"]} for series in found]


def make_certificate(folder, name, names="DNS:localhost,IP:127.0.0.1"):
    """Self-signed, so that it is its own authority. Gives the paths of it and of its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [require("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-addext", f"subjectAltName={names}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return str(certificate), str(key)
