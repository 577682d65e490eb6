"""The distributor holds a write through faults, for senders that never retry."""

import contextlib
import gzip
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import corpus, otlp, pprof, wire
from harness.deployments import Bucket, Cluster, Serve
from harness.processes import wait_for

PATIENT = {"distributor": ["--write-timeout", "2m"]}
RECEIVED = "flarestack_distributor_received_profiles_total"


def many_services():
    return otlp.export([otlp.Profile(f"service-{n}", {"main": 1}) for n in range(40)])


def test_a_write_waits_for_its_writer_to_restart(launch):
    cluster = launch(Cluster, metastores=1, flags=PATIENT)
    cluster.writers[0].kill()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(cluster.client.push, {"main": 5})
        wait_for(lambda: cluster.distributor.metric(RECEIVED) == 1, "the push to be held")
        time.sleep(0.5)
        assert not held.done()
        cluster.writers[0].start()
        held.result().check()
    assert cluster.client.total() == 5


def test_services_spread_over_writers_and_move_when_one_fails(launch):
    flags = {"distributor": [*PATIENT["distributor"], "--segment-writer-timeout", "1s"]}
    cluster = launch(Cluster, metastores=1, writers=2, flags=flags)
    otlp.post(cluster.client, many_services()).check()
    assert all(w.metric("flarestack_segment_writer_flushes_total") for w in cluster.writers)

    cluster.writers[0].signal(signal.SIGSTOP)
    otlp.post(cluster.client, many_services()).check()
    cluster.writers[0].signal(signal.SIGCONT)  # It may now store its share too.
    cluster.writers[1].kill()
    otlp.post(cluster.client, many_services()).check()
    assert cluster.client.total() == 120


def test_no_write_fails_while_each_metastore_is_killed(launch):
    cluster = launch(Cluster, flags=PATIENT)
    for number, metastore in enumerate(cluster.metastores):
        metastore.kill()
        # Text has no identity of its own: the distributor's retries must not double it.
        cluster.client.ingest(b"main 1", f"app-{number}").check()
        metastore.start()
    assert cluster.client.total() == 3 * 10**7


@pytest.mark.parametrize("down", ["writers", "metastores"])
def test_what_cannot_be_stored_is_never_acknowledged(launch, down):
    cluster = launch(Cluster, metastores=1, flags={"distributor": ["--write-timeout", "500ms"]})
    getattr(cluster, down)[0].kill()
    for reply in cluster.client.push({"main": 1}), otlp.post(cluster.client, many_services()):
        assert reply.status == 503
        assert reply.headers["Retry-After"]
    assert cluster.distributor.metric("flarestack_distributor_rejected_total", reason="not_stored")


@pytest.fixture
def small_disk(tmp_path):
    """A folder of 48 MiB, mounted in a namespace that lasts as long as the test."""
    script = 'mount -t tmpfs -o size=48m none "$0" && echo mounted && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def test_a_full_bucket_refuses_writes_as_retryable_and_still_answers_queries(launch, small_disk):
    server = launch(Serve, "--write-timeout", "2m", bucket=Bucket(f"file://{small_disk}/bucket"))
    server.client.push({"main": 1}).check()
    with contextlib.suppress(OSError):
        (small_disk / "ballast").write_bytes(bytes(2**26))
    reply = server.client.push({"main": 10})
    assert reply.status == 503
    assert "the disk is full" in reply.text
    assert server.client.total() == 1

    (small_disk / "ballast").unlink()
    server.client.push({"main": 100}).check()
    assert server.client.total() == 101


def test_writes_that_do_not_fit_in_memory_together_take_turns(launch):
    entry = corpus.entry("pprof/go-heap-large.pb.gz")
    data = corpus.read(entry["file"])
    server = launch(Serve, "--retention", "0", "--memory-limit", "128MiB", "--write-timeout", "2m")
    with ThreadPoolExecutor(24) as pool:
        for reply in pool.map(lambda n: server.client.push(data, id=str(n), name="m"), range(24)):
            reply.check()
    total = server.client.total(type="m:alloc_space:bytes:space:bytes", start=1)
    assert total == 24 * entry["sample_types"][1]["total"]
    assert server.stayed_within(128 * 2**20)


def test_a_write_that_finds_no_memory_to_decode_waits_until_its_deadline(launch):
    flags = {"distributor": [*PATIENT["distributor"], "--memory-limit", "64MiB"]}
    cluster = launch(Cluster, metastores=1, flags=flags)
    client, distributor = cluster.client, cluster.distributor
    budget = distributor.metric("flarestack_memory_budget_bytes", part="distributor")

    def padded(stack, share):
        """With an unknown field that takes that share of the budget."""
        padding = wire.field(99, bytes(int(budget * share)))
        return pprof.write({stack: 1}, compress=False) + padding

    # Without a writer the first keeps its body, beside which the others cannot be inflated.
    cluster.writers[0].kill()
    large = gzip.compress(padded("large", 0.7))

    def refused_for_memory():
        reply = client.push(large, "hasty", headers={"Connect-Timeout-Ms": "500"})
        assert reply.status in (503, 504), reply.text
        return distributor.metric("flarestack_distributor_rejected_total", reason="overloaded")

    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(client.push, padded("first", 0.28))
            wait_for(lambda: distributor.metric(RECEIVED) == 1, "the first push to be held")
            patient = pool.submit(client.push, large, "patient")
            wait_for(refused_for_memory, "a push with a short deadline to give up")
            assert distributor.metric(RECEIVED) == 1 and not patient.done()
        finally:
            cluster.writers[0].start()
        first.result().check()
        patient.result().check()
    assert client.stacks() == {"first": 1, "large": 1}
    assert distributor.metric(RECEIVED) == 2
