"""Separate processes on MinIO, while each of three metastores in turn is killed and restarted."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import answers, corpus, pprof, sdks
from harness.deployments import Cluster
from harness.processes import wait_for
from harness.tools import SIGNATURES

MAX_PUSHES = 5000


class Pushers:
    """Threads that push numbered stacks of 1 and, like a careful client, retry the same bytes."""

    def __init__(self, client):
        self.client = client
        self.acknowledged = []
        self._numbers = itertools.count()
        self._stop = threading.Event()

    def _push(self):
        while not self._stop.wait(0.01) and (number := next(self._numbers)) < MAX_PUSHES:
            stack = f"main;push{number}"
            profile = pprof.write({stack: 1})
            push_until_stored(lambda p=profile: self.client.push(p, "numbered"))
            self.acknowledged.append(stack)

    @contextlib.contextmanager
    def running(self, threads=4):
        with ThreadPoolExecutor(threads) as pool:
            futures = [pool.submit(self._push) for _ in range(threads)]
            try:
                yield self
            finally:
                self._stop.set()
        for future in futures:
            future.result()

    def wait_for_more(self):
        wanted = len(self.acknowledged) + 12
        wait_for(lambda: len(self.acknowledged) >= wanted, "pushes to be acknowledged")

    def check(self):
        stored = self.client.stacks('{service_name="numbered"}')
        assert stored == dict.fromkeys(self.acknowledged, 1)


def push_until_stored(push):
    def stored():
        response = push()
        assert response.status in (200, 429, 503, 504), response.text
        return response.status == 200

    wait_for(stored, "a push to be acknowledged")


def test_every_acknowledged_push_is_there_once(launch, minio, tmp_path):
    flags = {"distributor": answers.without_rewriting(tmp_path)}
    cluster = launch(Cluster, minio.bucket(), writers=2, backends=2, flags=flags)
    entries = corpus.entries("pprof")

    with Pushers(cluster.client).running() as pushers:
        for turn, metastore in enumerate(cluster.metastores):
            pushers.wait_for_more()
            metastore.kill()
            for entry in entries[turn::3]:
                answers.push(cluster.client, entry).check()
            pushers.wait_for_more()
            metastore.start()

    def check_all():
        pushers.check()
        for entry in entries:
            answers.check(cluster.client, entry)

    check_all()
    cluster.settle()
    cluster.restart()
    check_all()


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_killed_writer_loses_and_doubles_nothing(launch, minio, signature):
    cluster = launch(Cluster, minio.bucket(signature), metastores=1, writers=2)
    with Pushers(cluster.client).running() as pushers:
        for writer in cluster.writers:
            pushers.wait_for_more()
            writer.restart()
        pushers.wait_for_more()
    pushers.check()
    cluster.settle()
    pushers.check()


def test_the_go_sdk_sees_no_failure(launch, cluster, tmp_path):
    """The SDK never retries, so the distributor must hold its requests through each election."""

    def kill_each_metastore():
        for metastore in cluster.metastores:
            metastore.kill()
            before = cluster.client.total('{service_name="go-app"}')
            wait_for(lambda b=before: cluster.client.total('{service_name="go-app"}') > b)
            metastore.start()

    sdks.check_go_program(launch, cluster, tmp_path, meanwhile=kill_each_metastore)
