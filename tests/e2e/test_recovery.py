"""Faults at one exact moment, which a random run would seldom hit."""

import base64
import re
import shutil
import signal
import socket
import time

import pytest

from harness import client
from harness.deployments import Cluster, Serve
from harness.faults import FaultProxy, s3_error, stall
from harness.processes import free_port, wait_for
from harness.storage import (
    NO_COMPACTION,
    admin,
    all_stacks,
    noon,
    push_at,
    put_back,
    segments,
    try_query,
    why_not_ready,
)
from test_metastore import Replicas

ATTEMPTS = "flarestack_rpc_attempts_total"
DELETE_ALL = ("admin", "delete", "--from", "1", "--to", "now", "--selector")


def leader_among(metastores):
    def find():
        return next((m for m in metastores if m.metric("flarestack_metastore_leader")), None)

    return wait_for(find, "a leader")


def test_a_segment_that_was_collected_before_its_commit_is_stored_again(launch, minio):
    proxy = launch(FaultProxy, minio.address)
    hurry = ["--orphan-interval", "100ms", "--delete-delay", "0", *NO_COMPACTION]
    serve = launch(Serve, *hurry, bucket=minio.bucket(via=proxy.address))

    def answer_once_it_is_forgotten(exchange):
        response = exchange.forward()
        asked = ("DELETE", exchange.path)
        wait_for(lambda: any(request[:2] == asked for request in list(proxy.requests)))
        wait_for(lambda: "objectsToDelete" not in admin(serve, "inspect"))
        exchange.relay(response)

    proxy.inject(answer_once_it_is_forgotten, "PUT", "/segments/", times=1)
    serve.client.push({"main": 1}).check()
    assert serve.client.stacks() == {"main": 1}


def test_a_replica_that_lost_its_disk_cannot_vote_an_entry_away(launch):
    replicas = launch(Replicas, 3)
    founder = replicas.all[0]
    while (leader := replicas.leader()) is founder:  # So that a file still names the founders.
        leader.stop()
        leader.start()
    (wiped,) = (r for r in replicas.all if r not in (leader, founder))
    founder.kill()
    key, _ = replicas.commit()
    leader.kill()
    wiped.kill()
    shutil.rmtree(replicas.folder / wiped.log_path.stem)
    founder.start(wait=False)
    wiped.start(wait=False)
    wait_for(lambda: "to admit this replica" in wiped.log() or founder.is_ready(), "an outcome")
    leader.start()
    assert replicas.keys() == {key}


def test_a_replica_has_no_vote_until_it_has_caught_up(launch):
    replicas = launch(Replicas, 3)
    leader = replicas.leader()
    wiped = next(r for r in replicas.all if r is not leader)
    wiped.kill()
    shutil.rmtree(replicas.folder / wiped.log_path.stem)
    astray = free_port()  # Where no entry will reach it.
    wiped.command += ["--raft-listen", f"127.0.0.1:{astray}"]
    wiped.start(wait=False)

    def takes_part():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", astray)) == 0

    wait_for(takes_part, "it to be admitted")
    replicas.commit()
    assert max(replica.metric("flarestack_metastore_voters") for replica in replicas.all) == 2


def test_restored_replicas_adopt_segments_though_their_first_leader_dies(launch, minio, tmp_path):
    proxy = launch(FaultProxy, minio.address)
    cluster = launch(Cluster, minio.bucket(via=proxy.address), flags={"metastore": NO_COMPACTION})

    def copy_disks(source, destination):
        for metastore in cluster.metastores:
            metastore.kill()
        for name in "metastore-1", "metastore-2", "metastore-3":
            shutil.rmtree(destination / name, ignore_errors=True)
            shutil.copytree(source / name, destination / name)
        for metastore in cluster.metastores:
            metastore.start(wait=False)

    copy_disks(cluster.folder, tmp_path)
    names = {f"f{i}": 1 for i in range(3)}
    for name in names:
        cluster.client.push({name: 1}).check()

    # The first leader adopts one segment, and gets no further.
    proxy.inject(lambda exchange: exchange.relay(exchange.forward()), "GET", "/segments/", times=1)
    stalled = proxy.inject(stall, "GET", "/segments/")
    copy_disks(tmp_path, cluster.folder)
    wait_for(lambda: stalled.hits, "a leader to adopt segments")
    leader_among(cluster.metastores).kill()
    proxy.heal()
    assert cluster.client.stacks() == names


def test_another_clusters_index_gives_no_answer(launch):
    ours, theirs = launch(Serve), launch(Serve)
    theirs.client.push({"theirs": 1}).check()
    ours.command += ["--bucket", theirs.bucket.url]
    ours.restart(wait=False)
    wait_for(lambda: why_not_ready(ours) or ours.is_ready(), "it to listen")
    assert "flarestack admin rebuild" in try_query(ours.client).text


def garble(pattern):
    """Flips the lowest bit of the last byte that `pattern` matches in the answer."""

    def fault(exchange):
        response = exchange.forward()
        body = bytearray(response.body)
        body[re.search(pattern, response.body, re.DOTALL).end() - 1] ^= 1
        response.body = bytes(body)
        exchange.relay(response)

    return fault


GARBLED = {
    "footer": ("/segments/", rb".*"),
    "listed key": ("prefix=.*segments", rb"<Key>[^<]*"),
    "listed size": ("prefix=.*segments", rb"<Size>\d*"),
    "deletion": ("/records/deletion", rb".*"),
    "cluster ID": ("/cluster$", rb"."),
}


@pytest.mark.parametrize("what", GARBLED)
def test_a_bit_that_flips_on_its_way_to_a_rebuild_changes_nothing(launch, minio, what):
    proxy = launch(FaultProxy, minio.address)
    serve = launch(Serve, *NO_COMPACTION, bucket=minio.bucket(via=proxy.address))
    push_at(serve.client, noon(1), {"kept": 1}, "shop")
    serve.cli(*DELETE_ALL, '{service_name="secret"}')
    cluster_id = admin(serve, "inspect")["clusterId"]
    path, pattern = GARBLED[what]
    rule = proxy.inject(garble(pattern), "GET", path, times=1)
    serve.cli("admin", "rebuild")
    assert rule.hits
    push_at(serve.client, noon(1), {"deleted": 1}, "secret")
    assert all_stacks(serve.client) == {"kept": 1}
    assert admin(serve, "inspect")["clusterId"] == cluster_id


def test_a_garbled_progress_does_not_pass_a_backup_for_current(launch, minio, tmp_path):
    proxy = launch(FaultProxy, minio.address)
    serve = launch(Serve, bucket=minio.bucket(via=proxy.address))
    serve.stop()
    shutil.copytree(serve.data_dir, tmp_path / "backup")
    serve.start()
    push_at(serve.client, noon(1), {"main": 1})
    serve.settle()
    serve.kill()
    shutil.rmtree(serve.data_dir)
    shutil.copytree(tmp_path / "backup", serve.data_dir)
    rule = proxy.inject(garble(rb".*"), "GET", "/progress$", times=1)
    serve.start()
    assert rule.hits
    assert all_stacks(serve.client) == {"main": 1}


@pytest.mark.parametrize("fault", [stall, s3_error(403, "AccessDenied")], ids=["stall", "refusal"])
def test_a_leader_without_a_way_to_the_bucket_gives_way(launch, minio, fault):
    cluster = launch(Cluster, minio.bucket())
    proxy = launch(FaultProxy, minio.address)
    healthy = cluster.metastores[0]
    for metastore in cluster.metastores[1:]:
        metastore.command += ["--bucket", cluster.bucket.url.replace(minio.address, proxy.address)]
        metastore.restart()
    proxy.inject(fault)
    healthy.kill()
    for metastore in cluster.metastores[1:]:
        metastore.restart(wait=False)
    wait_for(lambda: all(why_not_ready(metastore) for metastore in cluster.metastores[1:]))
    leader_among(cluster.metastores[1:])
    healthy.start(wait=False)
    wait_for(lambda: cluster.client.push({"main": 1}).status == 200, "a leader that can serve")
    assert "because it cannot read the bucket" in "".join(m.log() for m in cluster.metastores)


def test_a_leader_whose_log_hangs_gives_way(launch, bad_machine, tmp_path):
    replicas = launch(Replicas, 3)
    sick = replicas.all[0]
    sick.env |= bad_machine
    sick.restart()
    while (leader := replicas.leader()) is not sick:
        leader.restart()
    (tmp_path / "stall").touch()
    keys = {replicas.commit()[0]}
    leader_among(replicas.all[1:])
    (tmp_path / "stall").unlink()
    assert replicas.keys() == keys


def test_a_frozen_backend_or_leader_holds_no_query_up(launch):
    cluster = launch(Cluster, backends=2, flags={"query-frontend": ["--query-timeout", "1h"]})
    cluster.client.push({"main": 1}).check()
    for frozen in [*cluster.backends, leader_among(cluster.metastores)]:
        assert cluster.client.stacks() == {"main": 1}
        frozen.signal(signal.SIGSTOP)
        assert cluster.client.stacks() == {"main": 1}
        frozen.signal(signal.SIGCONT)
    for peer in "query-backend", "metastore":
        assert cluster.frontend.metric(ATTEMPTS, service=peer, code="timeout") >= 2


def test_a_backend_that_is_only_slow_keeps_its_unit(launch, minio):
    proxy = launch(FaultProxy, minio.address)
    bucket = minio.bucket(via=proxy.address)
    cluster = launch(Cluster, bucket, metastores=1, backends=2, flags={"metastore": NO_COMPACTION})
    cluster.client.push({"main": 1}).check()

    def answer_after_some_checks(exchange):
        wait_for(lambda: cluster.frontend.metric(ATTEMPTS, code="not_found") >= 4)
        exchange.relay(exchange.forward())

    proxy.inject(answer_after_some_checks, "GET", "/segments/", times=1)
    assert cluster.client.stacks() == {"main": 1}
    assert sum(b.metric("flarestack_backend_units_total") for b in cluster.backends) == 1


def test_dead_objects_do_not_wait_for_a_time_from_a_wrong_clock(launch, bad_machine, tmp_path):
    (tmp_path / "hours-ahead").write_text("x" * 24 * 365)
    flags = ["--retention", "0", "--compaction-delay", "0", "--delete-delay", "1h"]
    serve = launch(Serve, *flags, env=bad_machine)
    push_at(serve.client, noon(1), {"main": 1})
    wait_for(lambda: "objectsToDelete" in admin(serve, "inspect"), "compaction")
    (tmp_path / "hours-ahead").unlink()
    wait_for(lambda: not segments(serve), "the segment to go")
    assert all_stacks(serve.client) == {"main": 1}


def test_a_leaders_wrong_clock_expires_no_record(launch, bad_machine, tmp_path):
    replicas = launch(Replicas, 3, "--orphan-interval", "200ms")
    wrong = replicas.all[0]
    wrong.env |= bad_machine
    wrong.restart()
    name = {"tenant": "t", "kind": "k", "name": "n"}
    value = {"value": base64.b64encode(b"v").decode(), "expires": time.time_ns() + 86400 * 10**9}
    replicas.ask("PutRecord", record=name | value).check()
    while (leader := replicas.leader()) is not wrong:
        leader.restart()
    (tmp_path / "hours-ahead").write_text("x" * 48)
    failures = "flarestack_metastore_chore_failures_total"
    wait_for(lambda: wrong.metric(failures, chore="records"), "it to notice")
    (tmp_path / "hours-ahead").unlink()
    assert replicas.ask("GetRecord", **name).json()["record"]["value"] == value["value"]


def test_a_backend_refuses_a_unit_of_a_later_version(launch):
    (backend,) = launch(Cluster, metastores=1).backends
    direct = client.Client("", backend.address, "t")
    reply = direct.rpc("/flarestack.backend.v1.BackendService/Run", {"version": 1000, "query": {}})
    assert "this query needs a newer query-backend" in reply.text


def test_a_segment_that_is_committed_after_a_cutoff_stays_hidden(launch):
    cluster, other = launch(Cluster, metastores=1), launch(Serve, *NO_COMPACTION)
    (metastore,) = cluster.metastores
    cluster.worker.kill()
    push_at(cluster.client, noon(9), {"expired": 1})
    metastore.command += ["--retention", "5d"]
    metastore.restart()
    wait_for(lambda: "segments" not in admin(cluster, "inspect"), "retention")
    # A segment that a slow writer has put, which the next start adopts.
    push_at(other.client, noon(9), {"late": 1})
    put_back(cluster, segments(other))
    metastore.command += ["--retention", "0"]
    metastore.restart()
    assert admin(cluster, "inspect")["segments"] == "1"
    assert all_stacks(cluster.client) == {}
