"""What tests of the operator's commands share."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.deployments import Cluster, addresses
from harness.processes import Process, free_address, wait_for
from harness.storage import admin


def set_flag(process, name, value):
    process.command[process.command.index(name) + 1] = str(value)


def flag(process, name):
    return process.command[process.command.index(name) + 1]


class RoomyCluster(Cluster):
    """Every --metastore lists five replicas, of which the first `metastores` start."""

    def __init__(self, folder, bucket=None, **options):
        super().__init__(folder, bucket, **options)
        first = self.metastores[0]
        self.raft = [flag(replica, "--raft-listen") for replica in self.metastores]
        self.spares = []
        for number in range(len(self.metastores) + 1, 6):
            self.raft.append(free_address())
            spare = Process(first.command, folder / f"spare-{number}.log", free_address())
            spare.env = first.env
            set_flag(spare, "--listen", spare.address)
            set_flag(spare, "--data-dir", folder / f"metastore-{number}")
            set_flag(spare, "--raft-id", number)
            set_flag(spare, "--raft-listen", self.raft[-1])
            set_flag(spare, "--raft-peers", self.peers(number))
            self.spares.append(spare)
        for process in self.processes:
            if "--metastore" in process.command:
                set_flag(process, "--metastore", addresses(self.metastores + self.spares))

    def peers(self, count):
        return ",".join(f"{i + 1}={address}" for i, address in enumerate(self.raft[:count]))

    def replica(self, number):
        return (self.metastores + self.spares)[number - 1]

    def start_spare(self, number):
        self.processes.append(self.replica(number))
        return self.replica(number).start(wait=False)


def status(deployment):
    return admin(deployment, "cluster", "status", check=False)


def leader(deployment):
    return wait_for(lambda: status(deployment).get("leader"), "a leader")


def wait_for_voters(deployment, *ids):
    """Until exactly these vote, and all of them are ready."""

    def settled():
        now = status(deployment)
        voters = [r["id"] for r in now.get("replicas", []) if r["role"] in ("leader", "voter")]
        return now.get("leader") and voters == list(ids) and now.get("readyVoters") == len(ids)

    wait_for(settled, f"replicas {ids} to vote")


@contextlib.contextmanager
def pushing_without_retries(client, threads=2):
    """Yields a function that waits for more pushes. Each must succeed, and be stored once."""
    stop, numbers, sent = threading.Event(), itertools.count(), []

    def push():
        while not stop.wait(0.05):
            stack = f"main;push{next(numbers)}"
            client.push({stack: 1}, "steady").check()
            sent.append(stack)

    def wait_for_more():
        wanted = len(sent) + 4
        wait_for(lambda: len(sent) >= wanted or [f.result() for f in futures if f.done()], "pushes")

    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(push) for _ in range(threads)]
        try:
            wait_for_more()
            yield wait_for_more
            wait_for_more()
        finally:
            stop.set()
    for future in futures:
        future.result()
    assert client.stacks('{service_name="steady"}') == dict.fromkeys(sent, 1)
