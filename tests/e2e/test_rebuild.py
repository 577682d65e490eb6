"""The bucket is the truth: a metastore that is wiped, restored or foreign never costs data."""

import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.deployments import Bucket, Cluster, Serve
from harness.faults import FaultProxy, stall
from harness.processes import wait_for
from harness.storage import (
    ALL_TIME,
    HOUR_NS,
    NO_COMPACTION,
    admin,
    all_stacks,
    blocks,
    noon,
    push_at,
    put_back,
    segments,
    stored,
    try_query,
    why_not_ready,
)
from harness.tools import clean_environment, executable


def wait_for_advice(process):
    wait_for(lambda: "flarestack admin rebuild" in why_not_ready(process), "the advice to rebuild")


def wipe(serve):
    if serve.running:
        serve.kill()
    shutil.rmtree(serve.data_dir)
    serve.start(wait=False)
    wait_for_advice(serve)


def fill(client, seed, count=12):
    chance = random.Random(seed)
    for _ in range(count):
        stacks = {f"main;f{chance.randrange(9)}": chance.randrange(1, 1000) for _ in range(3)}
        time_ns = noon(chance.randrange(1, 4)) + chance.randrange(HOUR_NS)
        push_at(client, time_ns, stacks, chance.choice("xy"), {"pod": chance.choice("ab")})


def answers(client):
    selectors = ["{}", '{service_name="x"}', '{pod="b"}']
    return [all_stacks(client, s) for s in selectors], client.series("{}", **ALL_TIME)


def test_a_wiped_metastore_refuses_until_a_rebuild_gives_the_same_answers(launch):
    serve = launch(Serve, "--multitenancy", "--orphan-interval", "100ms", *NO_COMPACTION)
    tenants = [serve.client.as_tenant(name) for name in ("a", "B.2")]
    for seed, tenant in enumerate(tenants):
        fill(tenant, seed)
        serve.settle()
    for seed, tenant in enumerate(tenants):
        fill(tenant, seed + 10)
    deletion = ["admin", "delete", "--tenant", "a", "--from", "1", "--to", "now", "--selector"]
    serve.cli(*deletion, '{pod="a"}')
    expected = [answers(tenant) for tenant in tenants]
    index = admin(serve, "inspect")

    wipe(serve)
    files = stored(serve, "*/*/*/*") | segments(serve)
    refused = try_query(tenants[0])
    assert refused.status >= 400
    assert "flarestack admin rebuild" in refused.text
    assert "flarestack admin rebuild" in serve.cli("admin", "settle", check=False).stderr
    assert stored(serve, "*/*/*/*") | segments(serve) == files

    serve.cli("admin", "rebuild")
    serve.wait_ready()
    assert [answers(tenant) for tenant in tenants] == expected
    assert admin(serve, "inspect")["clusterId"] == index["clusterId"]
    serve.settle()
    serve.cli("admin", "verify")
    assert [answers(tenant) for tenant in tenants] == expected
    assert "Deletion 2" in serve.cli(*deletion, "{}").stdout


@pytest.mark.parametrize("missing", [None, 0, 1, 2])
def test_only_a_complete_set_of_outputs_replaces_its_sources(launch, missing):
    serve = launch(Serve, *NO_COMPACTION)
    fill(serve.client, 1)
    expected = answers(serve.client)
    sources = segments(serve)
    serve.stop()
    serve.command += ["--compaction-delay", "0"]
    serve.start()
    wait_for(lambda: admin(serve, "inspect").get("blocks") == "3", "one job's outputs")
    serve.kill()
    assert segments(serve) == sources
    if missing is not None:
        (serve.bucket_dir / list(blocks(serve))[missing]).unlink()
    serve.command += NO_COMPACTION

    wipe(serve)
    report = admin(serve, "rebuild")
    assert int(report.get("replaced", 0)) == (len(sources) if missing is None else 0)
    assert answers(serve.client) == expected
    serve.settle()
    assert answers(serve.client) == expected
    assert (len(segments(serve)), len(blocks(serve))) == (0, 3)


def test_outputs_whose_sources_and_siblings_are_gone_are_kept(serve):
    fill(serve.client, 2)
    serve.settle()
    push_at(serve.client, noon(1), {"late": 1}, "x")
    serve.settle()
    expected = answers(serve.client)
    wipe(serve)
    serve.cli("admin", "rebuild")
    assert answers(serve.client) == expected


@pytest.mark.parametrize(("method", "path"), [("PUT", "/blocks/.*-1$"), ("DELETE", "/segments/")])
def test_three_replicas_wiped_in_the_middle_of_a_compaction(launch, minio, method, path):
    proxy = launch(FaultProxy, minio.address)
    cluster = launch(Cluster, minio.bucket(via=proxy.address), flags={"metastore": NO_COMPACTION})
    fill(cluster.client, 3, count=8)
    expected = answers(cluster.client)

    stalled = proxy.inject(stall, method, path)
    command = [executable("flarestack"), "admin", "settle", "--url", cluster.url]
    with subprocess.Popen(command, env=clean_environment()) as settling:
        wait_for(lambda: stalled.hits, "the worker to get that far")
        settling.kill()
    for number, metastore in enumerate(cluster.metastores, 1):
        metastore.kill()
        shutil.rmtree(cluster.folder / f"metastore-{number}")
    for metastore in cluster.metastores:
        metastore.start(wait=False)
    cluster.cli("admin", "rebuild")
    assert answers(cluster.client) == expected

    proxy.heal()  # The worker goes on with what the old index told it.
    cluster.settle()
    cluster.cli("admin", "verify")
    assert answers(cluster.client) == expected
    cluster.client.push({"after": 1}).check()


def test_rebuilding_amid_pushes_and_compaction_loses_and_doubles_nothing(launch):
    hurry = ["--compaction-delay", "50ms", "--delete-delay", "0", "--orphan-interval", "500ms"]
    serve = launch(Serve, *hurry)
    done = threading.Event()

    def push_until_done(pusher):
        names = []
        while not done.is_set():
            names.append(f"f{pusher}-{len(names)}")
            push_at(serve.client, noon(1 + len(names) % 3), {names[-1]: 1})
        return names

    with ThreadPoolExecutor() as pool:
        pushers = [pool.submit(push_until_done, number) for number in range(3)]
        try:
            for _ in range(5):
                serve.settle()
                serve.cli("admin", "rebuild")
        finally:
            done.set()
    expected = {name: 1 for pusher in pushers for name in pusher.result()}
    assert all_stacks(serve.client) == expected
    serve.settle()
    serve.cli("admin", "verify")
    assert all_stacks(serve.client) == expected


def test_a_cutoff_outlasts_the_index_and_the_flag(serve):
    push_at(serve.client, noon(9), {"expired": 1})
    push_at(serve.client, noon(1), {"kept": 1})
    undeleted = segments(serve)
    serve.stop()
    serve.command += ["--retention", "5d"]
    serve.start()
    serve.settle()
    put_back(serve, undeleted)
    serve.command += ["--retention", "0"]
    wipe(serve)
    serve.cli("admin", "rebuild")
    assert all_stacks(serve.client) == {"kept": 1}


@pytest.mark.parametrize("compacted", [False, True])
def test_a_restored_backup_catches_up_with_the_bucket_first(launch, tmp_path, compacted):
    serve = launch(Serve, *NO_COMPACTION)
    push_at(serve.client, noon(1), {"before": 1})
    serve.stop()
    shutil.copytree(serve.data_dir, tmp_path / "backup")
    serve.start()
    push_at(serve.client, noon(1), {"after": 1})
    if compacted:
        serve.settle()
    serve.kill()
    shutil.rmtree(serve.data_dir)
    shutil.copytree(tmp_path / "backup", serve.data_dir)
    serve.start()
    for _ in range(2):
        assert all_stacks(serve.client) == {"before": 1, "after": 1}
        serve.settle()


@pytest.mark.parametrize("marked", [True, False])
def test_a_metastore_leaves_another_clusters_bucket_alone(launch, marked):
    ours, theirs = (launch(Serve, "--orphan-interval", "100ms", *NO_COMPACTION) for _ in range(2))
    ours.client.push({"ours": 1}).check()
    theirs.client.push({"theirs": 1}).check()
    ours.stop()
    theirs.stop()
    if not marked:
        (theirs.bucket_dir / "cluster").unlink()
    files = segments(theirs)
    ours.command += ["--bucket", theirs.bucket.url]
    ours.start(wait=False)
    wait_for_advice(ours)
    assert ours.cli("admin", "settle", check=False).returncode == 1
    assert try_query(ours.client).status >= 400
    assert segments(theirs) == files


def test_a_metastore_stops_when_another_takes_its_bucket_over(launch, tmp_path):
    old = launch(Serve, *NO_COMPACTION)
    old.client.push({"old": 1}).check()
    new = Serve(tmp_path, *NO_COMPACTION, bucket=Bucket(old.bucket.url))
    try:
        new.start(wait=False)
        wait_for_advice(new)
        new.cli("admin", "rebuild")
        new.client.push({"new": 1}).check()
        assert "taken over" in old.cli("admin", "settle", check=False).stderr
        assert new.client.stacks() == {"old": 1, "new": 1}
    finally:
        new.close()


def test_what_a_rebuild_cannot_read_is_kept_and_fails_its_tenants_queries(launch):
    serve = launch(Serve, "--multitenancy")
    hurt, other = serve.client.as_tenant("hurt"), serve.client.as_tenant("other")
    for tenant in (hurt, other):
        push_at(tenant, noon(1), {"main": 1})
    serve.settle()
    [(key, data)] = stored(serve, "tenants/hurt/blocks/*").items()
    put_back(serve, {key: data[:-1]})
    result = serve.cli("admin", "rebuild", check=False)
    assert result.returncode == 1
    assert key in result.stderr
    assert key in try_query(hurt).text
    assert all_stacks(other) == {"main": 1}
    assert key in serve.cli("admin", "verify", check=False).stderr
    serve.cli("admin", "settle", check=False)
    assert key in blocks(serve)

    put_back(serve, {key: data})
    serve.cli("admin", "rebuild")
    assert all_stacks(hurt) == {"main": 1}


def test_a_new_metastore_does_not_claim_data_that_has_lost_its_cluster_id(launch):
    serve = launch(Serve, *NO_COMPACTION)
    push_at(serve.client, noon(1), {"main": 1})
    serve.kill()
    files = segments(serve)
    (serve.bucket_dir / "cluster").unlink()
    wipe(serve)
    assert "has data but no cluster ID" in why_not_ready(serve)
    assert segments(serve) == files and not stored(serve, "cluster")
    serve.cli("admin", "rebuild")
    serve.wait_ready()
    assert all_stacks(serve.client) == {"main": 1} and stored(serve, "cluster")


@pytest.mark.parametrize(
    ("folder", "message"),
    [("blocks", "its footer is that of another object"), ("records", "not hold what its key says")],
)
def test_a_file_copied_to_another_tenant_speaks_for_neither(launch, folder, message):
    serve = launch(Serve, "--multitenancy")
    first, second = serve.client.as_tenant("first"), serve.client.as_tenant("second")
    push_at(first, noon(1), {"first": 1})
    push_at(second, noon(1), {"second": 1}, "gone")
    deletion = ["--selector", '{service_name="gone"}', "--from", "1", "--to", "now"]
    serve.cli("admin", "delete", "--tenant", "first", *deletion)
    serve.settle()
    [(key, data)] = stored(serve, f"tenants/first/{folder}/*").items()
    copy = key.replace("/first/", "/second/")
    put_back(serve, {copy: data})

    result = serve.cli("admin", "rebuild", check=False)
    assert result.returncode == 1 and copy in result.stderr and message in result.stderr
    assert all_stacks(first) == {"first": 1}
    assert copy in try_query(second).text
    (serve.bucket_dir / copy).unlink()
    serve.cli("admin", "rebuild")
    assert all_stacks(second) == {"second": 1}
