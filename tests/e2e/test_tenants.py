"""`flarestack admin tenant list` and `delete`."""

import base64
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import faults, pprof
from harness.deployments import Cluster, Serve
from harness.faults import FaultProxy
from harness.native import Program
from harness.processes import wait_for
from harness.storage import (
    NO_COMPACTION,
    admin,
    all_stacks,
    call,
    noon,
    push_at,
    put_back,
    stored,
    why_not_ready,
)

SETTINGS = "/settings.v1.SettingsService/"
MULTITENANT = {name: ["--multitenancy"] for name in ("distributor", "query-frontend")}


def tenants(deployment):
    return {t["tenant"]: t for t in admin(deployment, "tenant", "list").get("tenants", [])}


def settings(client):
    return [s["value"] for s in client.rpc(SETTINGS + "Get", {}).check().json().get("settings", [])]


def put_setting(client, value):
    return client.rpc(SETTINGS + "Set", {"setting": {"name": "theme", "value": value}})


def put_record(metastore, tenant, kind, name, size=1):
    value = base64.b64encode(bytes(size)).decode()
    record = {"tenant": tenant, "kind": kind, "name": name, "value": value}
    return call(metastore, "PutRecord", record=record)


@pytest.fixture
def serve(launch):
    return launch(Serve, "--multitenancy", "--retention", "0", *NO_COMPACTION)


def test_the_list_has_tenants_of_profiles_and_of_settings_alone(serve):
    assert serve.cli("admin", "tenant", "list").stdout == "There are no tenants.\n"
    push_at(serve.client.as_tenant("B.team"), noon(2), {"main": 1})
    push_at(serve.client.as_tenant("B.team"), noon(1), {"main": 1})
    put_setting(serve.client.as_tenant("a"), "dark").check()
    found = tenants(serve)
    assert list(found) == ["B.team", "a"] and found["a"] == {"tenant": "a", "records": "1"}
    assert [int(found["B.team"][end]) for end in ("minTimeNs", "maxTimeNs")] == [noon(2), noon(1)]
    assert "B.team" in serve.cli("admin", "tenant", "list").stdout


def test_a_deletion_needs_a_yes_and_a_tenant_that_exists(serve):
    push_at(serve.client.as_tenant("a"), noon(1), {"main": 1})
    for words, message in [
        (["a"], "add --yes"),
        (["A", "--yes"], "there is no tenant A"),
        (["", "--yes"], "tenant"),
        (["a|b", "--yes"], "tenant"),
        (["..", "--yes"], "tenant"),
    ]:
        result = serve.cli("admin", "tenant", "delete", *words, check=False)
        assert result.returncode == 1 and message in result.stderr
    assert all_stacks(serve.client.as_tenant("a")) == {"main": 1}
    assert not stored(serve, "tenants/*/*/*")


def test_a_deletion_erases_one_tenant_for_good_and_frees_its_name(serve):
    gone, kept = serve.client.as_tenant("team"), serve.client.as_tenant("team-2")
    for client, word in (gone, "secret"), (kept, "kept"):
        push_at(client, noon(2), {f"{word}-in-block": 1}, f"{word}-service")
        put_setting(client, f"{word}-setting").check()
    serve.settle()
    old_blocks = stored(serve, "tenants/team/blocks/*")
    push_at(gone, time.time_ns(), {"secret-in-segment": 1}, "secret-service")
    deletion = ['--selector={user="secret"}', "--from=1", "--to=2200-01-01"]
    serve.cli("admin", "delete", "--tenant=team", *deletion)
    put_back(serve, {"tenants/team/symbols/a-b-0": b"secret", "tenants/team/other/x/y": b"secret"})

    def check(expected):
        assert all_stacks(gone) == expected and settings(gone) == []
        assert all_stacks(kept) == {"kept-in-block": 1} and settings(kept) == ["kept-setting"]
        assert ("team" in tenants(serve)) == bool(expected)
        assert "secret" not in serve.cli("admin", "inspect").stdout

    serve.cli("admin", "tenant", "delete", "team", "--yes")
    check({})
    assert gone.label_values("service_name") == []
    serve.cli("admin", "rebuild")  # Its objects are still in the bucket.
    check({})
    serve.settle()
    [left] = stored(serve, "tenants/team/**/*-*")
    assert left.startswith("tenants/team/records/cutoff-")
    files = [path for path in serve.bucket_dir.rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() for path in files)
    assert not admin(serve, "verify").get("problems")
    serve.cli("admin", "tenant", "delete", "team", "--yes")

    put_back(serve, old_blocks)
    serve.kill()
    shutil.rmtree(serve.data_dir)
    serve.start(wait=False)
    wait_for(lambda: "admin rebuild" in why_not_ready(serve))
    serve.cli("admin", "rebuild")
    check({})

    assert gone.push(pprof.write({"late": 1}, time_ns=noon(1))).status == 400
    gone.push({"new": 1}, labels={"user": "secret"}).check()
    check({"new": 1})


def test_uploaded_symbols_go_with_their_tenant(serve, tmp_path):
    program = Program(tmp_path)

    def symbols(tenant):
        return program.build_id in serve.cli("symbols", "list", "--tenant", tenant).stdout

    for tenant in "a", "b":
        serve.cli("symbols", "upload", "--tenant", tenant, program.full)
    assert symbols("a") and stored(serve, "tenants/a/symbols/*")
    serve.cli("admin", "tenant", "delete", "a", "--yes")
    assert not stored(serve, "tenants/a/symbols/*")
    serve.cli("admin", "rebuild")
    assert symbols("b") and not symbols("a") and list(tenants(serve)) == ["b"]


def test_an_interrupted_deletion_is_finished_after_a_rebuild(launch, minio):
    proxy = launch(FaultProxy, minio.address)
    cluster = launch(Cluster, minio.bucket(via=proxy.address), metastores=1, flags=MULTITENANT)
    [metastore] = cluster.metastores
    push_at(cluster.client.as_tenant("a"), noon(1), {"main": 1})
    for number, kind in enumerate(["finding", "settings", "some-later-kind"]):
        put_record(metastore, "a", kind, "name", size=10_000 * number).check()
    put_record(metastore, "b", "finding", "name").check()

    refusals = proxy.inject(faults.s3_error(403, "AccessDenied"), "DELETE", "/records/value-")
    cut_short = cluster.cli("admin", "tenant", "delete", "a", "--yes", "--timeout=3s", check=False)
    assert cut_short.returncode == 1
    wait_for(lambda: refusals.hits, "the deletion to fail")
    assert tenants(cluster)["a"]["beingDeleted"]
    assert "being deleted" in put_record(metastore, "a", "finding", "new").text
    assert put_record(metastore, "b", "tenant-erasure", "1").status == 400

    metastore.kill()
    shutil.rmtree(cluster.folder / "metastore-1")
    metastore.start(wait=False)
    cluster.cli("admin", "rebuild")
    proxy.heal()
    wait_for(lambda: list(tenants(cluster)) == ["b"], "the new leader to finish it")
    cluster.cli("admin", "rebuild")
    assert list(tenants(cluster)) == ["b"]
    assert all_stacks(cluster.client.as_tenant("a")) == {}


def test_every_replica_forgets_and_a_shared_segment_keeps_the_others_share(launch):
    writer = {"segment-writer": ["--flush-interval=1s"]}
    cluster = launch(Cluster, flags=MULTITENANT | writer)
    a, b = cluster.client.as_tenant("a"), cluster.client.as_tenant("b")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda c: push_at(c, noon(1), {c.tenant: 1}, f"of-{c.tenant}"), [a, b]))
    cluster.cli("admin", "delete", "--tenant=a", '--selector={user="x"}', "--from=1", "--to=now")
    cluster.cli("admin", "tenant", "delete", "a", "--yes")
    cluster.cli("admin", "cluster", "transfer-leader")
    cluster.settle()
    assert not any(t.get("deletions") for t in admin(cluster, "inspect")["tenants"])
    assert (all_stacks(a), all_stacks(b)) == ({}, {"b": 1})
    assert not stored(cluster, "segments/*") and not stored(cluster, "tenants/a/blocks/*")
