"""Settling, deleting, retention, inspecting and verifying, through `flarestack admin`."""

import json
import time

import pytest

from harness import pprof
from harness.deployments import Serve
from harness.processes import wait_for
from harness.storage import (
    DAY_NS,
    NO_COMPACTION,
    admin,
    all_stacks,
    blocks,
    noon,
    push_at,
    put_back,
    segments,
    stored,
)

DELETE = "/flarestack.v1.AdminService/DeleteProfiles"


def span(first_days_ago, last_days_ago):
    """From the first noon up to and including the last."""
    return ["--from", noon(first_days_ago) // 10**9, "--to", noon(last_days_ago) // 10**9 + 1]


def names_stored(serve):
    return sum(
        int(d["names"]) for key in blocks(serve) for d in admin(serve, "inspect", key)["datasets"]
    )


def test_settling_leaves_one_block_a_day_and_nothing_else(serve):
    for round_ in range(3):
        for day in range(1, 5):
            push_at(serve.client, noon(day) + round_ * 3600 * 10**9, {"main;work": 1})
        serve.settle()
        assert (len(segments(serve)), len(blocks(serve))) == (0, 4)
    settled = blocks(serve)
    serve.settle()
    assert blocks(serve) == settled
    assert all_stacks(serve.client) == {"main;work": 12}


def test_compaction_deletes_its_sources_unaided(launch):
    serve = launch(Serve, "--compaction-delay", "0", "--delete-delay", "0")
    serve.client.push({"main": 1}).check()
    wait_for(lambda: not any(serve.bucket_dir.glob("segments/*")), "the segment to go")
    assert serve.client.stacks() == {"main": 1}


def test_a_deletion_hides_at_once_erases_later_and_catches_late_arrivals(serve):
    for day in (1, 2, 3):
        push_at(serve.client, noon(day), {"main;kept": 1}, "shop", {"pod": "a"})
        push_at(serve.client, noon(day), {f"main;secret{day}": 10}, "shop", {"pod": "b"})
    serve.settle()
    names = names_stored(serve)
    deletion = ["delete", "--selector", '{pod="b"}', *span(3, 2)]

    before = all_stacks(serve.client)
    assert admin(serve, *deletion, "--dry-run")["matches"] == [
        {"service": "shop", "type": pprof.CPU, "total": "20", "profiles": "2"}
    ]
    assert "shop" in serve.cli("admin", *deletion, "--dry-run").stdout
    assert all_stacks(serve.client) == before

    left = {"main;kept": 3, "main;secret1": 10}
    assert admin(serve, *deletion) == {"deletionId": "1"}
    assert all_stacks(serve.client) == left
    push_at(serve.client, noon(2) - 1, {"main;late": 5}, "shop", {"pod": "b"})
    assert all_stacks(serve.client) == left
    assert admin(serve, *deletion) == {"deletionId": "1"}
    assert "Nothing matches" in serve.cli("admin", *deletion, "--dry-run").stdout

    serve.settle()
    assert all_stacks(serve.client) == left
    assert names_stored(serve) == names - 2
    assert not segments(serve)


def test_a_deletion_can_pick_samples_and_keeps_to_its_tenant(launch):
    serve = launch(Serve, "--multitenancy")
    samples = [pprof.Sample("a", [1], {"user": "x"}), pprof.Sample("b", [2], {"user": "y"})]
    for tenant in ("one", "two"):
        push_at(serve.client.as_tenant(tenant), noon(1), samples)
    deletion = ["admin", "delete", "--selector", '{user="x"}', *span(1, 1)]
    assert "X-Scope-OrgID" in serve.cli(*deletion, check=False).stderr
    serve.cli(*deletion, "--tenant", "one")
    for _ in range(2):
        assert all_stacks(serve.client.as_tenant("one")) == {"b": 2}
        assert all_stacks(serve.client.as_tenant("two")) == {"a": 1, "b": 2}
        serve.settle()


@pytest.mark.parametrize(
    "fields",
    [
        {"fromNs": 1, "toNs": 2},
        {"selector": "{}", "toNs": 2},
        {"selector": "{}", "fromNs": 1},
        {"selector": "{}", "fromNs": 1, "toNs": 2**63 - 1},
        {"selector": "{pod=}", "fromNs": 1, "toNs": 2},
    ],
)
def test_a_deletion_that_is_not_spelt_out_is_refused(shared_serve, fields):
    assert shared_serve.client.rpc(DELETE, fields).status == 400
    assert not stored(shared_serve, "tenants/*/records/*")


def test_nothing_is_hidden_before_the_bucket_knows(serve):
    push_at(serve.client, noon(9), {"expired": 1})
    push_at(serve.client, noon(1), {"deleted": 1})
    serve.settle()
    obstacle = serve.bucket_dir / "tenants/anonymous/records"
    obstacle.touch()
    restart_with(serve, "--retention", "5d")
    deletion = {"selector": "{}", "fromNs": noon(1), "toNs": noon(0)}
    assert serve.client.rpc(DELETE, deletion, {"Connect-Timeout-Ms": "1000"}).status >= 500
    wait_for(lambda: serve.metric("flarestack_metastore_chore_failures_total", chore="retention"))
    assert all_stacks(serve.client) == {"expired": 1, "deleted": 1}

    obstacle.unlink()
    serve.settle()
    assert all_stacks(serve.client) == {}
    assert len(stored(serve, "tenants/*/records/*")) == 2


def restart_with(serve, *flags):
    serve.stop()
    serve.command += flags
    serve.start()


def test_retention_is_for_each_tenant_and_for_good(launch, tmp_path):
    serve = launch(Serve, "--multitenancy", "--retention", "0")
    tenants = [serve.client.as_tenant(name) for name in ("brief", "usual", "keeps")]
    for tenant in tenants:
        for day in (2, 7, 20):
            push_at(tenant, noon(day), {f"day{day}": 1})
    serve.settle()
    plain = serve.command[:]
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text(
        "overrides:\n  brief:\n    retention_period: 5d\n  keeps:\n    retention_period: 0s\n"
    )
    restart_with(serve, "--retention", "10d", "--overrides-file", overrides)
    expected = [["day2"], ["day2", "day7"], ["day2", "day20", "day7"]]
    wait_for(lambda: [sorted(all_stacks(t)) for t in tenants] == expected, "retention")
    serve.settle()
    assert len(blocks(serve)) == 6

    serve.command = plain
    restart_with(serve)
    refused = tenants[0].push(pprof.write({"day7": 1}, time_ns=noon(7)))
    assert refused.status == 400
    assert "retention" in refused.text


def test_retention_divides_a_block_exactly(serve):
    middle = time.time_ns() - 3 * DAY_NS
    push_at(serve.client, middle - 600 * 10**9, {"older": 1})
    push_at(serve.client, middle + 600 * 10**9, {"newer": 1})
    serve.settle()
    restart_with(serve, "--retention", "3d")
    serve.settle()
    assert all_stacks(serve.client) == {"newer": 1}
    assert [
        d["rows"] for key in blocks(serve) for d in admin(serve, "inspect", key)["datasets"]
    ] == ["1"]


def test_retention_by_size_drops_the_oldest_but_never_the_present(serve):
    for day in range(2, 8):
        push_at(serve.client, noon(day), {f"day{day}": 1})
    serve.settle()
    size = sum(map(len, blocks(serve).values()))
    restart_with(serve, "--retention-size", str(size * 7 // 12))
    serve.settle()
    assert sorted(all_stacks(serve.client)) == ["day2", "day3", "day4"]
    assert len(blocks(serve)) == 3

    restart_with(serve, "--retention-size", "1")
    for count in (1, 2):
        serve.client.push({"now": 1}).check()
        serve.settle()
        assert all_stacks(serve.client) == {"now": count}


def test_inspect_agrees_with_the_bucket(launch):
    serve = launch(Serve, *NO_COMPACTION)
    push_at(serve.client, noon(1), {"a;b": 1, "a;c": 2}, "shop")
    serve.settle()
    serve.client.push({"a": 1}).check()
    files = segments(serve) | blocks(serve)
    [block] = blocks(serve)

    index = admin(serve, "inspect")
    assert index["clusterId"] == (serve.bucket_dir / "cluster").read_text().strip()
    assert (index["segments"], index["blocks"]) == ("1", "1")
    assert index["blockBytes"] == str(len(files[block]))
    assert index["tenants"][0]["minTimeNs"] == str(noon(1))
    lines = serve.cli("admin", "inspect", "--objects", "--output", "json").stdout.splitlines()
    listed = {entry["key"]: int(entry["bytes"]) for entry in map(json.loads, lines)}
    assert listed == {key: len(data) for key, data in files.items()}
    [dataset] = admin(serve, "inspect", block)["datasets"]
    assert (dataset["service"], dataset["rows"], dataset["samples"]) == ("shop", "1", "2")

    assert "anonymous" in serve.cli("admin", "inspect").stdout
    assert block in serve.cli("admin", "inspect", "--objects").stdout
    assert "shop" in serve.cli("admin", "inspect", block).stdout
    assert "not the key" in serve.cli("admin", "inspect", "../cluster", check=False).stderr


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def test_verify_names_each_kind_of_damage(serve):
    for day in range(1, 6):
        push_at(serve.client, noon(day), {"main": 1})
    serve.cli("admin", "delete", "--selector", "{}", *span(9, 8))
    serve.settle()
    assert "5 objects" in serve.cli("admin", "verify").stdout

    files = blocks(serve)
    changed, short, missing, swapped, sound = files
    [record] = stored(serve, "tenants/*/records/*")
    put_back(
        serve,
        {
            changed: flipped(files[changed], 100),
            short: files[short][:-1],
            swapped: files[sound],
            record: b"?",
            f"segments/{1:016x}-{0:032x}": b"never committed",
        },
    )
    (serve.bucket_dir / missing).unlink()
    result = serve.cli("admin", "verify", check=False)
    assert result.returncode == 1
    assert missing in result.stderr
    report = admin(serve, "verify", check=False)
    assert {p["key"] for p in report["problems"]} == {changed, short, missing, swapped, record}
    assert report["unreferenced"] == "1"


def test_settle_names_a_damaged_segment_and_does_the_rest(launch):
    serve = launch(Serve, *NO_COMPACTION)
    push_at(serve.client, noon(1), {"lost": 1})
    [(key, data)] = segments(serve).items()
    push_at(serve.client, noon(2), {"sound": 1})
    put_back(serve, {key: flipped(data, 20)})
    result = serve.cli("admin", "settle", check=False)
    assert result.returncode == 1
    assert key in result.stderr
    assert (list(segments(serve)), len(blocks(serve))) == ([key], 1)

    put_back(serve, {key: data})
    serve.settle()
    assert all_stacks(serve.client) == {"lost": 1, "sound": 1}
