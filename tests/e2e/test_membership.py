"""`flarestack admin cluster`, and growing, shrinking and recovering without it."""

import shutil

import pytest

from harness.deployments import Cluster
from harness.operating import (
    RoomyCluster,
    flag,
    leader,
    pushing_without_retries,
    set_flag,
    status,
    wait_for_voters,
)
from harness.processes import wait_for
from harness.storage import all_stacks, noon, push_at, put_back, stored, why_not_ready

PATIENT = {"distributor": ["--write-timeout", "2m"]}


def command(deployment, *words, check=True):
    return deployment.cli("admin", "cluster", *words, check=check)


def refusal(deployment, *words):
    result = command(deployment, *words, check=False)
    assert result.returncode == 1
    return result.stderr


def roll(cluster, numbers, peers):
    """As a StatefulSet does: from the last, each once the one before is ready."""
    for number in reversed(numbers):
        replica = cluster.replica(number)
        assert replica.stop() == 0
        set_flag(replica, "--raft-peers", peers)
        replica.start()


def test_status_shows_each_replica_with_or_without_a_leader(launch):
    cluster = launch(Cluster)
    wait_for_voters(cluster, 1, 2, 3)
    now = status(cluster)
    assert [r["address"] for r in now["replicas"]] == [m.address for m in cluster.metastores]
    assert now["clusterId"] == (cluster.bucket_dir / "cluster").read_text().strip()
    assert "Voters ready: 3 of 3; 1 more may fail." in command(cluster, "status").stdout

    cluster.metastores[2].kill()
    leader(cluster)
    degraded = command(cluster, "status", check=False)
    assert degraded.returncode == 1 and "no address in --metastore answers" in degraded.stdout
    assert [r["address"] for r in status(cluster)["silent"]] == [cluster.metastores[2].address]

    cluster.metastores[1].kill()
    wait_for(lambda: "no leader" in status(cluster)["replicas"][0].get("problem", ""))
    assert "No leader answers" in command(cluster, "status", check=False).stdout


def test_a_lone_replica_shows_itself_and_refuses_changes(shared_serve):
    assert [r["role"] for r in status(shared_serve)["replicas"]] == ["leader"]
    assert command(shared_serve, "status").returncode == 0
    assert "is alone" in refusal(shared_serve, "add", "2=127.0.0.1:1")
    assert "is alone" in refusal(shared_serve, "remove", "1")
    assert "no other voter" in refusal(shared_serve, "transfer-leader")
    assert "needs no recovery" in refusal(shared_serve, "recover", "1", "--yes")
    assert "admin cluster recover" in command(shared_serve, "--help").stdout
    assert "admin cluster status" in command(shared_serve, "statsu", check=False).stderr


@pytest.mark.parametrize(
    "words", [("add", "4"), ("add", "0=a:1"), ("add", "4=a"), ("remove", "x"), ("remove", "65536")]
)
def test_a_malformed_replica_is_refused(shared_serve, words):
    message = refusal(shared_serve, *words)
    assert "--raft-" in message or "host:port" in message


def test_replicas_are_added_led_to_and_removed_without_a_failed_push(launch):
    cluster = launch(RoomyCluster, flags=PATIENT)
    with pushing_without_retries(cluster.client) as wait_for_pushes:
        before = leader(cluster)
        assert command(cluster, "transfer-leader").stdout != f"Replica {before} leads.\n"
        assert "answers as replica 4" in refusal(cluster, "transfer-leader", 4)
        assert "is at" in refusal(cluster, "add", f"2={cluster.raft[3]}")
        assert "address of replica 2" in refusal(cluster, "add", f"4={cluster.raft[1]}")
        assert "no replica 9" in refusal(cluster, "remove", 9)

        fourth = cluster.start_spare(4)
        wait_for(lambda: "admin cluster add" in why_not_ready(fourth), "it to explain itself")
        command(cluster, "add", f"4={cluster.raft[3]}")
        assert "replica 5 to start" in refusal(cluster, "add", f"5={cluster.raft[4]}", "--wait=0")
        cluster.start_spare(5)
        wait_for_voters(cluster, 1, 2, 3, 4, 5)

        # Neither lists the other in its flags, and a restart must not undo the additions.
        cluster.replica(1).restart()
        for number in 4, 1:
            command(cluster, "transfer-leader", number)
            wait_for_pushes()
        wait_for_voters(cluster, 1, 2, 3, 4, 5)

        command(cluster, "remove", 1)  # The leader.
        cluster.replica(2).kill()
        command(cluster, "remove", 2)
        wait_for_voters(cluster, 3, 4, 5)
        wait_for(lambda: "has been removed" in why_not_ready(cluster.replica(1)))
        command(cluster, "transfer-leader", 3)  # Its flags still list both.
        wait_for_pushes()
        wait_for_voters(cluster, 3, 4, 5)

        command(cluster, "add", f"1={cluster.raft[0]}")
        wait_for_voters(cluster, 1, 3, 4, 5)


def test_a_replica_that_slept_through_a_change_can_make_the_next(launch):
    cluster = launch(RoomyCluster, flags=PATIENT)
    cluster.replica(3).kill()
    cluster.client.push({"main": 1}).check()
    cluster.start_spare(4)
    command(cluster, "add", f"4={cluster.raft[3]}")
    cluster.replica(3).start()
    command(cluster, "transfer-leader", 3)
    command(cluster, "remove", 4, "--wait=30s")


def test_a_removal_that_would_lose_the_majority_is_refused(launch):
    cluster = launch(Cluster)
    first = leader(cluster)
    down, other = (number for number in (1, 2, 3) if number != first)
    cluster.metastores[down - 1].kill()
    name = "flarestack_metastore_reachable_voters"
    wait_for(lambda: sum(m.metric(name) for m in cluster.metastores if m.running) == 2)
    assert "no majority" in refusal(cluster, "remove", other)
    command(cluster, "remove", down)
    command(cluster, "remove", other)
    assert "no majority" in refusal(cluster, "remove", first)
    cluster.client.push({"main": 1}).check()


def test_a_removal_that_was_accepted_waits_if_another_voter_fails_first(launch):
    cluster = launch(RoomyCluster, flags=PATIENT)
    first = leader(cluster)
    down, leaving = (number for number in (1, 2, 3) if number != first)
    command(cluster, "remove", leaving)
    accepted = stored(cluster, "metastore/seat-*")
    command(cluster, "add", f"{leaving}={cluster.raft[leaving - 1]}")

    cluster.replica(down).kill()
    name = "flarestack_metastore_reachable_voters"
    wait_for(lambda: sum(m.metric(name) for m in cluster.metastores if m.running) == 2)
    put_back(cluster, accepted)
    notice = f"replica {leaving} stays for now"
    wait_for(lambda: any(notice in m.log() for m in cluster.metastores), "the leader to put it off")
    cluster.client.push({"main": 1}).check()
    cluster.replica(down).start()
    wait_for_voters(cluster, *sorted([first, down]))


def test_a_stateful_set_goes_from_three_to_five_and_back_unaided(launch):
    cluster = launch(RoomyCluster, flags=PATIENT | {"metastore": ["--raft-auto-join"]})
    with pushing_without_retries(cluster.client, threads=1):
        for number in 4, 5:
            set_flag(cluster.replica(number), "--raft-peers", cluster.peers(5))
            cluster.start_spare(number)
        cluster.wait_ready()  # Before any of the three has heard of them.
        roll(cluster, (1, 2, 3), cluster.peers(5))
        wait_for_voters(cluster, 1, 2, 3, 4, 5)
        wait_for(lambda: not stored(cluster, "metastore/seat-*"), "the flags to take over")

        cluster.replica(5).kill()
        shutil.rmtree(flag(cluster.replica(5), "--data-dir"))
        cluster.replica(5).start()

        for number in 5, 4:
            command(cluster, "remove", number)
            assert cluster.replica(number).stop() == 0
        roll(cluster, (1, 2, 3), cluster.peers(3))
        wait_for_voters(cluster, 1, 2, 3)
        wait_for(lambda: not stored(cluster, "metastore/seat-*"), "the flags to take over")

        for number in 4, 5:  # With the volumes that they had.
            cluster.replica(number).start(wait=False)
        wait_for_voters(cluster, 1, 2, 3, 4, 5)


def test_a_stale_survivor_recovers_everything_and_the_lost_cannot_undo_it(launch):
    cluster = launch(Cluster, flags=PATIENT)
    survivor, *lost = cluster.metastores
    push_at(cluster.client, noon(1), {"early": 1})
    assert "needs no recovery" in refusal(cluster, "recover", 1, "--yes")
    survivor.kill()
    push_at(cluster.client, noon(1), {"unknown to the survivor": 1})
    cluster.settle()
    for replica in lost:
        replica.kill()
    survivor.start(wait=False)
    wait_for(lambda: why_not_ready(survivor))

    assert "add --yes" in refusal(cluster, "recover", 1)
    assert "answers as replica 2" in refusal(cluster, "recover", 2, "--yes")
    assert "Rebuilt the index" in command(cluster, "recover", 1, "--yes").stdout
    push_at(cluster.client, noon(1), {"late": 1})
    everything = {"early": 1, "unknown to the survivor": 1, "late": 1}
    assert all_stacks(cluster.client) == everything

    # Together these two are a majority of the old cluster, with the longer log.
    # At first they cannot read the bucket, and so elect a leader, whose entries must be ignored.
    for replica in lost:
        replica.command += ["--bucket", f"file://{cluster.folder}/elsewhere"]
        replica.start(wait=False)
    wait_for(lambda: any("its bucket is of none" in why_not_ready(r) for r in lost), "a leader")
    push_at(cluster.client, noon(1), {"late": 1}, "other")
    assert survivor.is_ready() and survivor.metric("flarestack_metastore_voters") == 1
    everything["late"] = 2
    for replica in lost:
        del replica.command[-2:]
        replica.restart(wait=False)
    wait_for_voters(cluster, 1, 2, 3)
    assert all("recovered without this replica" in replica.log() for replica in lost)
    survivor.kill()
    cluster.settle()
    assert all_stacks(cluster.client) == everything


def test_recovery_gathers_the_other_survivors_and_the_replacements(launch):
    cluster = launch(Cluster, metastores=5, flags=PATIENT)
    push_at(cluster.client, noon(1), {"main": 1})
    for replica in cluster.metastores[2:]:
        replica.kill()
        shutil.rmtree(flag(replica, "--data-dir"))
    for replica in cluster.metastores[2:]:
        replica.start(wait=False)
    wait_for(lambda: all("no leader" in why_not_ready(m) for m in cluster.metastores))
    command(cluster, "recover", 2, "--yes")
    wait_for_voters(cluster, 1, 2, 3, 4, 5)
    assert all_stacks(cluster.client) == {"main": 1}
