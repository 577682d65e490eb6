"""Replicas, epochs, leases and records, and machines that let the metastore down."""

import base64
import os
import shutil
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import client, pprof
from harness.access import new_secret, run
from harness.deployments import Cluster, Serve
from harness.processes import PATIENCE_SECONDS, Process, free_address, wait_for
from harness.storage import (
    NO_COMPACTION,
    all_stacks,
    call,
    noon,
    push_at,
    put_back,
    stored,
    why_not_ready,
)
from harness.tools import executable, require


class Replicas:
    """Metastores alone, on a file bucket."""

    def __init__(self, folder, count, *flags):
        self.folder, self.flags = folder, flags
        self.bucket_dir = folder / "bucket"
        self.raft = [free_address() for _ in range(5)]
        self.all = [self.replica(number, count) for number in range(1, count + 1)]

    def replica(self, number, count):
        address = free_address()
        peers = ",".join(f"{i + 1}={self.raft[i]}" for i in range(count))
        command = [executable("flarestack-metastore"), "--listen", address, "--retention", "0"]
        command += [
            "--data-dir",
            self.folder / str(number),
            "--bucket",
            f"file://{self.bucket_dir}",
        ]
        command += ["--raft-id", number, "--raft-peers", peers] if count > 1 else []
        return Process([*command, *self.flags], self.folder / f"{number}.log", address)

    def start(self):
        for replica in self.all:
            replica.start(wait=False)
        for replica in self.all:
            replica.wait_ready()
        return self

    def leader(self):
        def find():
            return next(
                (r for r in self.all if r.running and call(r, "GetCluster").status == 200), None
            )

        return wait_for(find, "a leader")

    def ask(self, method, **fields):
        def attempt():
            responses = (call(r, method, **fields) for r in self.all if r.running)
            return next((response for response in responses if response.status != 503), None)

        return wait_for(attempt, method)

    def entry(self, services=1, epoch=None):
        """Of a segment that is in no bucket."""
        epoch = epoch or int(self.ask("GetCluster").json()["epoch"])
        key = f"segments/{epoch:016x}-{uuid.uuid4().hex}"
        datasets = [{"tenant": "t", "service": f"{i:0200}", "size": 1} for i in range(services)]
        return {"key": key, "epoch": epoch, "size": 1, "datasets": datasets}

    def commit(self, **options):
        """Gives the key and the result."""
        entry = self.entry(**options)
        return entry["key"], self.ask("Commit", object=entry).check().json()["result"]

    def keys(self):
        found = self.ask("Query", tenant="t", to=1, services=[f"{0:0200}"]).check().json()
        return {entry["key"] for entry in found.get("objects", [])}

    def log(self):
        return "".join(f"--- {r.log_path.name}\n{r.log()}" for r in self.all)

    def close(self):
        for replica in self.all:
            replica.close()


def test_five_replicas_outlast_two_and_answer_nothing_without_three(launch):
    replicas = launch(Replicas, 5)
    keys = set()
    for _ in range(2):
        keys.add(replicas.commit()[0])
        replicas.leader().kill()
    assert replicas.keys() == keys

    leader = replicas.leader()
    next(r for r in replicas.all if r.running and r is not leader).kill()
    assert call(leader, "Query", tenant="t", to=1).status == 503
    wait_for(lambda: "no leader" in why_not_ready(leader), "it to step down")


def test_a_frozen_leader_gives_no_stale_answer(launch):
    replicas = launch(Replicas, 3)
    frozen = replicas.leader()
    frozen.signal(signal.SIGSTOP)
    replicas.all.remove(frozen)
    try:
        key, _ = replicas.commit()
        with ThreadPoolExecutor() as pool:
            answers = [pool.submit(call, frozen, "Query", tenant="t", to=1) for _ in range(4)]
            replicas.commit()
            frozen.signal(signal.SIGCONT)
    finally:
        replicas.all.append(frozen)
    assert all(a.result().status == 503 or key in a.result().text for a in answers)


@pytest.mark.parametrize("under_tls", [False, True])
def test_each_replica_in_turn_loses_its_disk_and_rejoins_from_a_snapshot(
    launch, tmp_path, under_tls
):
    # Optional, so that this test can make its own calls without the secret.
    secret = ["--cluster-secret-file", new_secret(tmp_path / "secret"), "--cluster-auth=optional"]
    replicas = launch(Replicas, 3, *(secret if under_tls else []))
    leader = replicas.leader()
    keys = {replicas.commit(services=500)[0] for _ in range(12)}
    with ThreadPoolExecutor(16) as pool:  # More than the log keeps behind a snapshot.
        keys |= set(pool.map(lambda _: replicas.commit(epoch=1)[0], range(520)))
    keys |= {replicas.commit(services=500)[0] for _ in range(12)}
    assert leader.metric("flarestack_metastore_snapshots_total") > 0

    for number, replica in enumerate(replicas.all, 1):
        replica.kill()
        old_id = (replicas.folder / f"{number}/metastore/member").read_bytes()
        shutil.rmtree(replicas.folder / str(number))
        keys.add(replicas.commit()[0])
        replica.start()
        assert (replicas.folder / f"{number}/metastore/member").read_bytes() != old_id
        wait_for(
            lambda: all(r.metric("flarestack_metastore_voters") == 3 for r in replicas.all), "votes"
        )
        keys.add(replicas.commit()[0])
    assert replicas.keys() == keys
    assert replicas.log().count("added without a vote") >= 3

    for replica in replicas.all:
        replica.kill()
    assert replicas.start().keys() == keys


def test_an_empty_disk_cannot_help_a_stale_replica_to_lead(launch):
    replicas = launch(Replicas, 3)
    leader = replicas.leader()
    stale, wiped = (r for r in replicas.all if r is not leader)
    stale.kill()
    key, _ = replicas.commit()
    leader.kill()
    wiped.kill()
    shutil.rmtree(replicas.folder / wiped.log_path.stem)
    stale.start(wait=False)
    wiped.start(wait=False)
    wait_for(lambda: "waiting for a leader to admit" in wiped.log(), "it to explain itself")
    assert "no leader" in why_not_ready(stale)
    leader.start()
    wiped.wait_ready()
    assert replicas.keys() == {key}


def test_one_replica_grows_to_three(launch):
    replicas = launch(Replicas, 1)
    key, _ = replicas.commit()
    assert replicas.all[0].stop() == 0
    replicas.all = [replicas.replica(number, 3) for number in (1, 2, 3)]
    replicas.start()
    assert replicas.all[0].stop() == 0
    assert replicas.keys() == {key}


def test_a_damaged_snapshot_stops_the_start(launch):
    replicas = launch(Replicas, 1)
    [replica] = replicas.all
    folder = replicas.folder / "1/metastore"
    wait_for(lambda: replicas.commit(services=500) and any(folder.glob("snapshot-*.meta")))
    replica.stop()
    for snapshot in folder.glob("snapshot-*[0-9]"):
        snapshot.write_bytes(snapshot.read_bytes().replace(b"00001", b"00002", 1))
    replica.start(wait=False)
    assert replica.popen.wait(60) == 1
    assert "a snapshot's checksum does not match" in replica.log()
    assert "flarestack admin rebuild" in replica.log()


def test_an_orphan_is_offered_for_deletion_only_once_it_cannot_be_committed(launch):
    replicas = launch(
        Replicas, 1, "--orphan-interval", "200ms", "--delete-delay", "0", *NO_COMPACTION
    )
    live, _ = wait_for(lambda: (c := replicas.commit())[1].endswith("COMMITTED") and c)
    epoch = int(replicas.ask("GetCluster").json()["epoch"])
    orphan = f"segments/{epoch:016x}-{0:032x}"
    put_back(replicas, {live: b"x", orphan: b"x", "segments/notes.txt": b"x"})
    offered = wait_for(lambda: replicas.ask("PollJob", worker="w").json().get("deleteKeys"))
    assert offered == [orphan]
    assert replicas.commit(epoch=epoch)[1] == "COMMIT_RESULT_EPOCH_CLOSED"


def test_a_delete_that_outlasts_its_index_leaves_no_dangling_entry(launch):
    replicas = launch(Replicas, 1)
    key, _ = replicas.commit()
    replicas.ask("ConfirmDeleted", keys=[key]).check()
    wait_for(lambda: not replicas.keys(), "the entry to go")


def test_a_silent_worker_loses_its_job_to_another(launch):
    replicas = launch(Replicas, 1, "--compaction-delay", "0", "--compaction-lease", "300ms")
    key, _ = replicas.commit()

    def take(worker):
        job = wait_for(
            lambda: replicas.ask("PollJob", worker=worker, waitMs=1000).json().get("job")
        )
        assert [source["key"] for source in job["sources"]] == [key]
        return {"id": job["id"], "token": job["token"]}

    lost = take("silent")
    assert take("other") != lost
    for method in ("RenewJob", "CompleteJob"):
        assert replicas.ask(method, **lost).json()["code"] == "failed_precondition"
    assert replicas.keys() == {key}


def test_a_full_index_refuses_commits_until_compaction_has_shrunk_it(launch):
    replicas = launch(Replicas, 1, "--memory-limit", "64MiB", "--orphan-interval", "1s")
    [replica] = replicas.all

    def commit():
        return call(replica, "Commit", object=replicas.entry(services=2000))

    while replica.metric("flarestack_metastore_index_bytes") < 9 << 20 and commit().status == 200:
        pass
    wait_for(lambda: "--memory-limit" in call(replica, "Commit", object=replicas.entry()).text)
    assert replica.stayed_within(64 << 20)
    while job := replicas.ask("PollJob", worker="w").json().get("job"):
        replicas.ask("CompleteJob", id=job["id"], token=job["token"]).check()
    assert replicas.commit()[1] == "COMMIT_RESULT_COMMITTED"


def test_records_are_versioned_and_come_back_with_a_rebuild(launch):
    replicas = launch(Replicas, 1)

    def put(name, value, expires=0, **options):
        record = {"tenant": "t", "kind": "k", "name": name, "expires": expires}
        record["value"] = base64.b64encode(value).decode()
        return replicas.ask("PutRecord", record=record, **options)

    def get(name, tenant="t"):
        record = replicas.ask("GetRecord", tenant=tenant, kind="k", name=name).json().get("record")
        return record and (base64.b64decode(record["value"]), record["generation"])

    large = os.urandom(100_000)
    for name, value in [
        ("../a", b"1"),
        ("../a", b"2"),
        ("large", large),
        ("gone", b"1"),
        ("gone", b"2"),
    ]:
        put(name, value).check()
    replicas.ask("DeleteRecord", tenant="t", kind="k", name="gone").check()
    put("expired", b"1", expires=1).check()
    assert put("../a", b"3", conditional=True, ifGeneration=1).status == 409
    for _ in range(2):
        put("once", b"1", conditional=True, requestId=7).check()

    for _ in range(2):
        listed = replicas.ask("ListRecords", tenant="t", kind="k").json()["records"]
        assert [record["name"] for record in listed] == ["../a", "large", "once"]
        assert (get("../a"), get("large"), get("once")) == ((b"2", "2"), (large, "1"), (b"1", "1"))
        assert not get("gone") and not get("../a", "other")
        path = "/flarestack.metastore.v1.MetastoreAdminService/Rebuild"
        json_client = client.Client("", replicas.leader().address)
        step = {}
        while not step.get("done"):
            step = json_client.rpc(path, {"token": step.get("token", "")}).check().json()


def test_retention_pauses_while_the_clocks_disagree(launch, bad_machine, tmp_path):
    cluster = launch(Cluster)
    push_at(cluster.client, noon(9), {"old": 1})
    push_at(cluster.client, noon(1), {"new": 1})
    (tmp_path / "hours-ahead").write_text("x" * 24 * 365)
    cluster.metastores[0].env |= bad_machine
    for metastore in cluster.metastores:
        metastore.kill()
        metastore.command += ["--retention", "5d"]
    for metastore in cluster.metastores[:2]:
        metastore.start(wait=False)

    assert "clocks" in cluster.cli("admin", "settle", check=False).stderr
    assert all_stacks(cluster.client) == {"old": 1, "new": 1}
    assert not stored(cluster, "tenants/*/records/*")
    (tmp_path / "hours-ahead").unlink()
    cluster.settle()
    assert all_stacks(cluster.client) == {"new": 1}


def test_a_stalled_log_write_loses_and_doubles_nothing(launch, bad_machine, tmp_path):
    serve = launch(Serve, env=bad_machine)
    serve.client.push({"before": 1}).check()
    (tmp_path / "stall").touch()
    with ThreadPoolExecutor() as pool:
        pushes = {f"f{i}": pool.submit(serve.client.push, {f"f{i}": 1}) for i in range(4)}
        wait_for(lambda: why_not_ready(serve), "it to say so")
        assert serve.client.stacks() == {"before": 1}
        stalled = "flarestack_metastore_log_stalled_seconds"
        wait_for(lambda: serve.metric(stalled) > 15, "a long stall")
        assert not any(p.done() and p.result().status == 200 for p in pushes.values())
        (tmp_path / "stall").unlink()
    serve.wait_ready()
    serve.client.push({"after": 1}).check()
    acknowledged = {name for name, push in pushes.items() if push.result().status == 200}
    for _ in range(2):
        found = serve.client.stacks()
        assert set(found.values()) == {1}
        assert acknowledged | {"before", "after"} <= set(found)
        serve.settle()


@pytest.fixture
def small_disk(tmp_path):
    """A 64 MiB file system, mounted in a namespace of its own. Gives the command that enters it,
    and the way there from outside."""
    script = 'mount -t tmpfs -o size=64m none "$0" && echo ready && exec cat'
    command = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("mounting a tmpfs in a namespace is not permitted")
        enter = [require("nsenter"), f"--target={holder.pid}", "-U", "-m", "--preserve-credentials"]
        yield enter, Path(f"/proc/{holder.pid}/root{tmp_path}")


def test_a_full_disk_refuses_pushes_but_starts_answers_and_expires(launch, small_disk, tmp_path):
    enter, disk = small_disk
    serve = launch(Serve, "--retention", "0")
    serve.stop()
    places = ["--data-dir", str(tmp_path / "data"), "--bucket", f"file://{tmp_path}/bucket"]
    serve.command = [*enter, *serve.command, *places]
    serve.start()
    push_at(serve.client, noon(9), {"expires": 1}, "old")
    push_at(serve.client, noon(1), {"kept": 1})
    serve.settle()

    def fill():
        with (
            pytest.raises(OSError, match="No space"),
            (disk / "filler").open("ab", 0) as file,
        ):
            while True:
                file.write(bytes(1 << 16))

    fill()
    refused = serve.client.push(pprof.write({"refused": 1}), headers={"Connect-Timeout-Ms": "2000"})
    assert refused.status in (503, 504)
    serve.kill()
    fill()
    serve.start(wait=False)
    wait_for(lambda: why_not_ready(serve) or serve.is_ready(), "it to listen")
    assert all_stacks(serve.client, '{service_name="app"}') == {"kept": 1}

    serve.kill()
    fill()
    serve.command += ["--retention", "5d", "--delete-delay", "0"]
    serve.start(wait=False)
    blocks = disk / "bucket/tenants/anonymous/blocks"
    wait_for(lambda: len(list(blocks.iterdir())) == 1 or not serve.running, "retention")
    (disk / "filler").unlink()
    wait_for(lambda: serve.client.push({"again": 1}).status == 200, "room for a push")


def test_a_replica_refuses_a_folder_that_is_anothers_or_damaged(launch):
    replicas = launch(Replicas, 3)
    key, _ = replicas.commit()
    for replica in replicas.all:
        replica.kill()
    first = replicas.all[0]
    own, other = (replicas.folder / f"{number}/metastore/member" for number in (1, 2))
    sound = own.read_bytes()
    for content, message in [
        (other.read_bytes(), f"{own.parent} belongs to the replica with --raft-id 2"),
        (sound[:-1], f"{own}: "),
    ]:
        own.write_bytes(content)
        first.start(wait=False)
        assert first.popen.wait(PATIENCE_SECONDS) == 1
        assert message in first.log() and own.read_bytes() == content
    own.write_bytes(sound)
    assert replicas.start().keys() == {key}


def test_two_folders_that_link_to_one_log_are_not_both_used(launch, tmp_path):
    replicas = launch(Replicas, 1)
    key, _ = replicas.commit()
    (tmp_path / "metastore").symlink_to(replicas.folder / "1/metastore")
    own = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path]
    result = run("flarestack-metastore", *own, "--bucket", f"file://{replicas.bucket_dir}")
    assert result.returncode == 1 and "stop it or choose another --data-dir" in result.stderr
    assert replicas.keys() == {key}


def test_more_than_seven_replicas_are_refused(tmp_path):
    peers = ",".join(f"{i}={free_address()}" for i in range(1, 9))
    own = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path, "--bucket", f"file://{tmp_path}/b"]
    result = run("flarestack-metastore", *own, "--raft-id", 1, "--raft-peers", peers)
    assert result.returncode == 1 and "--raft-peers lists at most 7" in result.stderr


def test_a_malformed_request_is_refused_and_changes_nothing(launch):
    replicas = launch(Replicas, 1)
    key, _ = replicas.commit()

    def record(**fields):
        return {"record": {"tenant": "t", "kind": "k", "name": "n"} | fields}

    def deletion(**fields):
        return {"tenant": "t", "selector": "{}", "from": 0, "to": 9} | fields

    def ask(method, fields):
        if method not in ("AddDeletion", "Settle", "Rebuild"):
            return replicas.ask(method, **fields)
        path = f"/flarestack.metastore.v1.MetastoreAdminService/{method}"
        return client.Client("", replicas.leader().address).rpc(path, fields)

    for method, fields, message in [
        ("PutRecord", {}, "no record to put"),
        ("PutRecord", record(kind=""), "kind is 1 to 32 of"),
        ("PutRecord", record(kind="k" * 33), "kind is 1 to 32 of"),
        ("PutRecord", record(kind="a/b"), "kind is 1 to 32 of"),
        ("PutRecord", record(name=""), "name has 1 to 512 bytes"),
        ("PutRecord", record(name="n" * 513), "name has 1 to 512 bytes"),
        ("PutRecord", record(description=base64.b64encode(bytes(4097)).decode()), "4 KiB"),
        ("AddDeletion", deletion(to=0), "an end that is later"),
        ("AddDeletion", deletion(to=str(2**63 - 1)), "an end that is later"),
        ("AddDeletion", deletion(**{"from": str(-(2**63))}), "needs a start"),
        ("AddDeletion", deletion(selector="{}" + " " * 16383), "at most 16 KiB"),
        ("Commit", {}, "no object to commit"),
        ("Commit", {"object": replicas.entry() | {"epoch": 99}}, "the object's epoch"),
        ("PollJob", {}, "a worker needs a name"),
        ("Settle", {"token": "xyz"}, "not from an earlier answer"),
        ("Rebuild", {"token": "xyz"}, "not from an earlier answer"),
    ]:
        refusal = ask(method, fields).json()
        assert refusal.get("code") == "invalid_argument" and message in refusal["message"], message
    assert replicas.keys() == {key} and not stored(replicas, "tenants/*/records/*")
    replicas.ask("PutRecord", **record(kind="k" * 32, name="n" * 512)).check()
