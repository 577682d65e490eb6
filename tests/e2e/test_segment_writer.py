"""A push is acknowledged only when its object is in the bucket and in the index."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import faults, pprof
from harness.client import request
from harness.deployments import Cluster, Serve
from harness.faults import FaultProxy
from harness.processes import wait_for
from harness.tools import SIGNATURES

RETRYABLE = (503, 504)
IMPATIENT = ["--write-timeout", "3s"]
FLUSHES = "flarestack_segment_writer_flushes_total"


def push_until_stored(client, profile):
    wait_for(lambda: client.push(profile).status == 200, "a push to be acknowledged")


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_failed_put_is_not_acknowledged(launch, minio, signature):
    proxy = launch(FaultProxy, minio.address)
    serve = launch(Serve, *IMPATIENT, bucket=minio.bucket(signature, via=proxy.address))
    refusal = proxy.inject(faults.answer(502), "PUT", "/segments/")
    profile = pprof.write({"main;f": 5})
    assert serve.client.push(profile).status in RETRYABLE
    wait_for(lambda: serve.metric(FLUSHES, result="failed"))
    assert refusal.hits and serve.client.total() == 0

    proxy.heal()
    proxy.inject(faults.lose_answer, "PUT", "/segments/", times=1)
    push_until_stored(serve.client, profile)
    assert serve.client.stacks() == {"main;f": 5}


def test_a_failed_commit_is_not_acknowledged(launch):
    cluster = launch(Cluster, metastores=1, flags={"distributor": IMPATIENT})
    push_until_stored(cluster.client, pprof.write({"main;before": 1}))
    cluster.metastores[0].kill()
    profile = pprof.write({"main;f": 5})
    assert cluster.client.push(profile).status in RETRYABLE
    wait_for(lambda: len(list(cluster.bucket_dir.glob("segments/*"))) > 1, "the object")
    wait_for(lambda: not cluster.writers[0].is_ready(), "the writer to say that it is not ready")

    cluster.metastores[0].start()
    cluster.wait_ready()
    push_until_stored(cluster.client, profile)
    assert cluster.client.stacks() == {"main;before": 1, "main;f": 5}


def test_a_writer_with_another_bucket_is_not_ready(launch, tmp_path):
    cluster = launch(Cluster, metastores=1)
    flags = ["--bucket", f"file://{tmp_path}", "--metastore", cluster.metastores[0].address]
    stray = cluster.add("segment-writer", *flags).start(wait=False)
    wait_for(lambda: "listening" in stray.log())
    wait_for(lambda: "same --bucket" in request(stray.address, "GET", "/ready").text)
    assert not stray.is_ready()


def test_pushes_share_a_flush_and_sigterm_completes_it(launch):
    serve = launch(Serve, "--flush-interval", "1h", "--write-timeout", "1h")
    waiting = "flarestack_segment_writer_waiting_bytes"
    with ThreadPoolExecutor(3) as pool:
        pushes = []
        for service in "abc":
            before = serve.metric(waiting)
            pushes.append(pool.submit(serve.client.push, {"main;f": 1}, service))
            wait_for(lambda b=before: serve.metric(waiting) > b)
        assert not any(push.done() for push in pushes)
        assert serve.stop() == 0
    assert [push.result().status for push in pushes] == [200] * 3
    assert len(list(serve.bucket_dir.glob("segments/*"))) == 1
    assert serve.start().client.total() == 3


def test_a_write_fits_in_the_writers_memory_or_is_refused_for_good(launch):
    flags = {"segment-writer": ["--memory-limit", "32MiB"], "distributor": IMPATIENT}
    cluster = launch(Cluster, metastores=1, flags=flags)
    push_until_stored(cluster.client, pprof.write({"main": 1}))
    budget = cluster.writers[0].metric("flarestack_memory_budget_bytes", part="segment-writer")
    statuses = []
    for share in 0.25, 0.44, 0.6:
        # Names that do not compress, of 1,000 random bytes each.
        names = [
            base64.b64encode(os.urandom(1000)).decode() for _ in range(int(budget * share / 1000))
        ]
        reply = cluster.client.push(pprof.write(dict.fromkeys(names, 1), compress=False))
        statuses.append(reply.status)
    assert statuses == [200, 413, 413]
    assert "segment-writer" in reply.text and "--memory-limit" in reply.text
    listed = request(cluster.distributor.address, "GET", "/ingest/rejections").json()
    assert listed["rejections"][0]["reason"] == "memory_limit"
