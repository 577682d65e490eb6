"""Compaction comes to an end, whatever the shape or the state of its sources."""

import random
import threading

import pytest

from harness import faults, pprof, wire
from harness.client import PUSH, push_request
from harness.deployments import Serve
from harness.processes import PATIENCE_SECONDS, wait_for
from harness.queries import ADMIN
from harness.storage import (
    ALL_TIME,
    HOUR_NS,
    METASTORE,
    NO_COMPACTION,
    admin,
    all_stacks,
    blocks,
    noon,
    push_at,
    put_back,
)

LIMIT = 128 * 2**20
JOBS = "flarestack_compaction_jobs_total"


@pytest.fixture
def small(launch, tmp_path):
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text("defaults:\n  ingestion_rate_mb: 0\n  max_label_values_per_hour: 0\n")
    return launch(Serve, "--memory-limit", LIMIT, "--overrides-file", overrides, *NO_COMPACTION)


def settle(serve, most_jobs):
    """Gives the keys of the objects that it had to leave."""
    before, step = serve.metric(JOBS), {}

    def is_done():
        nonlocal step
        step = serve.client.rpc(ADMIN + "Settle", {"token": step.get("token", "")}).check().json()
        assert serve.metric(JOBS) - before <= most_jobs
        return step.get("done")

    wait_for(is_done, "compaction to settle")
    return [problem["key"] for problem in step.get("problems", [])]


def test_a_damaged_block_keeps_its_key_until_it_is_restored(launch):
    serve = launch(Serve, "--compaction-delay", "0")
    for count in (1, 2):
        push_at(serve.client, noon(1) + count, {"main;work": count})
        wait_for(lambda n=count: admin(serve, "inspect").get("blocks") == str(n), "a block")
    key, data = blocks(serve).popitem()
    put_back(serve, {key: data.replace(b"work", b"fork")})
    assert settle(serve, most_jobs=10) == [key]
    jobs = serve.metric(JOBS)
    wait_for(lambda: serve.metric(JOBS) > jobs, "the block to be tried alone")
    assert [problem["key"] for problem in admin(serve, "inspect").get("problems", [])] == [key]

    put_back(serve, {key: data})
    assert all_stacks(serve.client) == {"main;work": 3}
    assert settle(serve, most_jobs=10) == []
    assert len(blocks(serve)) == 1


def test_late_data_for_one_of_two_split_services_is_merged_once(small):
    """Each is too large for one dataset, and has a quiet morning that is a small one."""
    chance = random.Random(1)
    types = [(name, "count") for name in "abcd"]
    stacks = [f"f{i // 100};g{i % 100}" for i in range(8000)]
    rows = [{s: [chance.getrandbits(40) for _ in types] for s in stacks} for _ in range(7)]
    large = [pprof.write(r, types=types, time_ns=0, compress=False) for r in rows]
    for service in "xy":
        push_at(small.client, noon(1) - 11 * HOUR_NS, {"early": 1}, service)
    for i in range(28):
        for service in "xy":
            time_ns = noon(1) + 8 * HOUR_NS + i * HOUR_NS // 10 + 1
            small.client.push(large[i % 7] + wire.field(9, time_ns), service, name="disk").check()
    assert settle(small, most_jobs=10) == []
    assert len(blocks(small)) >= 5

    push_at(small.client, noon(1), {"late": 1}, "x")
    assert settle(small, most_jobs=2) == []
    assert all_stacks(small.client) == {"early": 2, "late": 1}


@pytest.mark.parametrize("crowd", ["stacks", "labels"])
def test_overlapping_sources_that_cannot_be_open_together_are_merged_apart(small, crowd):
    if crowd == "stacks":
        samples = [pprof.Sample(f"f{i};" + "g;" * 150 + "h", [1]) for i in range(600)]
    else:
        labels = [{name: f"{i % 97}{i % 89}" for name in "abcd"} | {"e": i} for i in range(5000)]
        samples = [pprof.Sample("main", [1], each) for each in labels]
    profile = pprof.write(samples, time_ns=0, compress=False)
    labels = {"__name__": "process_cpu", "service_name": "app"}
    for i in range(40):
        times = noon(1) - HOUR_NS + i + 1, noon(1) + HOUR_NS + i + 1
        request = b"".join(push_request(profile + wire.field(9, t), labels) for t in times)
        small.client.rpc(PUSH, request, write=True).check()
    assert settle(small, most_jobs=20) == []
    assert small.client.total(**ALL_TIME) == 80 * len(samples)
    assert small.stayed_within(LIMIT)


def test_a_deletion_whose_expression_backtracks_still_decides_every_value(serve):
    words = "checkout" * 6
    pods = {
        "gone": "a-b",
        "gone slowly": words + "?",
        "kept": words + "!",
        "kept too": words + "?!",
    }
    for stack, pod in pods.items():
        push_at(serve.client, noon(1), {stack: 1}, labels={"pod": pod})
    selector = '{pod=~"([a-z]+-?)+|.*[?]"}'
    serve.cli("admin", "delete", "--selector", selector, "--from", "1", "--to", "now")
    for _ in range(2):
        assert all_stacks(serve.client) == {"kept": 1, "kept too": 1}
        assert settle(serve, most_jobs=5) == []


def test_a_job_that_outlasts_its_lease_renews_it_and_stays_with_its_worker(launch, minio):
    proxy = launch(faults.FaultProxy, minio.address)
    released, outputs = threading.Event(), set()

    def hold(exchange):
        outputs.add(exchange.path)
        released.wait(PATIENCE_SECONDS)
        faults.pass_on(exchange)

    proxy.inject(hold, "PUT", "/blocks/")
    flags = ["--compaction-delay=0", "--compaction-lease=4s", "--compaction-concurrency=2"]
    serve = launch(Serve, *flags, bucket=minio.bucket(via=proxy.address))
    push_at(serve.client, noon(1), {"main": 1})
    wait_for(lambda: outputs, "the job to write")

    def renewals():
        return serve.metric("flarestack_requests_total", route=METASTORE + "RenewJob")

    wait_for(lambda: renewals() >= 6, "two leases to pass")  # Each is renewed three times.
    assert len(outputs) == 1  # A second worker would have written under a key of its own.
    released.set()
    wait_for(lambda: serve.metric(JOBS, result="done"), "the job to end")
    assert serve.metric(JOBS) == serve.metric(JOBS, result="done")
    assert all_stacks(serve.client) == {"main": 1}


def test_a_dead_object_that_the_bucket_will_not_delete_is_deleted_later(launch, minio):
    proxy = launch(faults.FaultProxy, minio.address)
    refusal = proxy.inject(faults.s3_error(403, "AccessDenied"), "DELETE", "/segments/")
    flags = ["--compaction-delay=0", "--delete-delay=0", "--compaction-lease=2s"]
    serve = launch(Serve, *flags, bucket=minio.bucket(via=proxy.address))
    push_at(serve.client, noon(1), {"main": 1})
    wait_for(lambda: "deleting dead objects" in serve.log(), "the warning")
    deleted = "flarestack_compaction_deleted_objects_total"
    assert "AccessDenied" in serve.log() and serve.metric(deleted) == 0
    again = proxy.inject(faults.pass_on, "DELETE", "/segments/")
    proxy.withdraw(refusal)
    serve.settle()
    assert again.hits and serve.metric(deleted)
    assert all_stacks(serve.client) == {"main": 1}
