"""Tenants, their limits, and how refusals are shown."""

import time

import pytest

from harness import otlp, pprof
from harness.deployments import Serve
from harness.processes import wait_for

DAY_NS = 86400 * 10**9
REJECTED = "flarestack_distributor_rejected_total"

# A tenant for each test.
OVERRIDES = """
overrides:
  small:
    ingestion_body_limit_mb: 0.01
    max_profile_size_bytes: 20000
    max_profile_stacktrace_samples: 3
    max_profile_stacktrace_sample_labels: 1
    max_profile_stacktrace_depth: 2
    max_label_names_per_series: 3
    max_label_name_length: 20
    max_label_value_length: 20
    reject_older_than: 1h
    max_global_series_per_tenant: 1  # Pyroscope's own, and ignored.
  archive: {retention_period: 0}
  slow: {ingestion_rate_mb: 0.0000001}
  quota:
    ingestion_limit: {period_type: month, period_limit_mb: 0.00001}
  groups:
    distributor_usage_groups: {"team/${labels.team}": '{}'}
    ingestion_limit: {usage_groups: {team/a: {limit_reached: true}}}
  cardinality: {max_label_values_per_hour: 3}
  relabeled:
    ingestion_relabeling_rules:
      - {action: drop, source_labels: [job], regex: gc}
      - {source_labels: [team], regex: (.+), target_label: service_name}
      - {action: labeldrop, regex: pod}
  rewritten:
    builtin_frame_rewriting: false
    frame_rewriting_rules: [{regex: 'worker-\\d+', replacement: worker}]
  sampled: &sampled
    distributor_usage_groups: {none: '{service_name="none"}', half: '{service_name="half"}'}
    distributor_sampling: {usage_groups: {none: {probability: 0}, half: {probability: 0.5}}}
  stripped: {<<: *sampled, keep_stripped_profiles: true, include_stripped_profiles: true}
"""


@pytest.fixture(scope="module")
def server(launch_shared, tmp_path_factory):
    overrides = tmp_path_factory.mktemp("limits") / "overrides.yaml"
    overrides.write_text(OVERRIDES)
    return launch_shared(Serve, "--multitenancy", "--overrides-file", overrides)


def rejections(client):
    return client.request("GET", "/ingest/rejections", write=True).check().json()["rejections"]


def every_write(client):
    export = otlp.export([otlp.Profile("app", {"main": 1})])
    return [client.push({"main": 1}), client.ingest(b"main 1"), otlp.post(client, export)]


def test_a_write_needs_exactly_one_valid_tenant(server):
    assert {reply.status for reply in every_write(server.client)} == {401}
    for tenant in "..", "../a", "a/b", "a|b", "x" * 151:
        for reply in every_write(server.client.as_tenant(tenant)):
            assert 400 <= reply.status < 500
            assert "tenant" in reply.text.lower()
    assert server.metric(REJECTED, reason="unauthorized") >= 3


def test_tenants_see_neither_profiles_nor_rejections_of_others(server):
    one, other = server.client.as_tenant("one"), server.client.as_tenant("other")
    data = pprof.write({"main": 5})
    one.push(data, id="same").check()
    assert other.total() == 0
    other.push(data, id="same").check()
    assert (one.total(), other.total()) == (5, 5)

    assert one.push(b"junk", "shop", headers={"User-Agent": "sdk/1"}).status == 400
    (entry,) = rejections(one)
    wanted = {"sender": "127.0.0.1", "userAgent": "sdk/1", "service": "shop", "count": 1}
    assert entry.items() >= (wanted | {"reason": "malformed_profile"}).items()
    assert rejections(other) == []


LABELED = pprof.write([pprof.Sample("f", [1], {"a": "1", "b": "2"})])


@pytest.mark.parametrize(
    ("profile", "labels", "reason"),
    [
        ({"f" * 15000: 1}, {}, "body_size_limit_exceeded"),
        ({"f" * 30000: 1}, {}, "profile_size_limit"),
        (dict.fromkeys("abcd", 1), {}, "samples_limit"),
        (LABELED, {}, "sample_labels_limit"),
        ({"f": 1}, dict.fromkeys("abc", "1"), "max_label_names_per_series"),
        ({"f": 1}, {"n" * 21: "1"}, "label_name_too_long"),
        ({"f": 1}, {"n": "v" * 21}, "label_value_too_long"),
        (pprof.write({"f": 1}, time_ns=time.time_ns() - DAY_NS), {}, "too_old"),
        (pprof.write({"f": 1}, time_ns=time.time_ns() + DAY_NS), {}, None),
    ],
    ids=range(9),
)
def test_a_limit_names_its_setting_everywhere(server, profile, labels, reason):
    if reason:
        server.client.as_tenant("unlimited").push(profile, "refused", labels).check()
    reason = reason or "too_far_in_future"
    client = server.client.as_tenant("small")
    reply = client.push(profile, "refused", labels)
    assert reply.status == (413 if "body" in reason else 400)
    latest = rejections(client)[0]
    assert (latest["reason"], latest["cause"]) == (reason, reply.json()["message"])
    assert f"raise {latest['setting']}" in latest["cause"]
    assert server.metric(REJECTED, reason=reason, tenant="small") == 1
    assert "refused" not in client.label_values("service_name", start=1)


def test_a_deep_stack_is_cut_and_keeps_its_value(server):
    client = server.client.as_tenant("small")
    client.push({"a;b;c": 4}, "deep").check()
    assert client.stacks('{service_name="deep"}') == {"a;b": 4}


def test_data_older_than_the_retention_is_refused(server):
    old = pprof.write({"main": 1}, time_ns=time.time_ns() - 101 * DAY_NS)
    reply = server.client.as_tenant("usual").push(old)
    assert reply.status == 400
    assert "retention of 100d" in reply.text
    recent = pprof.write({"main": 1}, time_ns=time.time_ns() - 99 * DAY_NS)
    for tenant, data in ("usual", recent), ("archive", old):
        client = server.client.as_tenant(tenant)
        client.push(data).check()
        assert client.total(start=1) == 1


@pytest.mark.parametrize(
    ("tenant", "setting"), [("slow", "ingestion_rate_mb"), ("quota", "ingestion_limit")]
)
def test_rate_and_quota_stop_one_tenant_alone(server, tenant, setting):
    client = server.client.as_tenant(tenant)
    client.push({"f" * 1000: 1}).check()
    for reply in every_write(client):
        assert reply.status == 429
        assert setting in reply.text
    assert client.total() == 1
    assert {reply.status for reply in every_write(server.client.as_tenant("free"))} == {200}


def test_usage_groups_are_counted_and_limited_apart(server):
    client = server.client.as_tenant("groups")
    data = pprof.write({"main": 1}, compress=False)
    assert client.push(data, labels={"team": "a"}).status == 429
    client.push(data, labels={"team": "b"}).check()
    counted = "flarestack_distributor_usage_group_bytes_total"
    assert server.metric(counted, tenant="groups", group="team/b") == len(data)
    assert server.metric(counted, tenant="groups", group="team/a") == 0


def test_past_the_cardinality_the_samples_are_kept(server):
    client = server.client.as_tenant("cardinality")
    samples = [pprof.Sample("main", [1], {"user": f"u{n}", "zone": "a"}) for n in range(10)]
    client.push(pprof.write(samples)).check()
    assert client.total('{zone="a"}') == 10
    assert client.label_values("user") == ["u0", "u1", "u2"]
    (entry,) = rejections(client)
    assert (entry["setting"], entry["count"]) == ("max_label_values_per_hour", 7)


def test_relabeling_sees_sample_labels_and_a_retry_counts_once(server):
    client = server.client.as_tenant("relabeled")
    labels = {"own": {}, "sweep": {"job": "gc"}, "pay": {"team": "cart"}}
    data = pprof.write([pprof.Sample(stack, [1], own) for stack, own in labels.items()])
    for pod in "aab":
        client.push(data, "shop", {"pod": pod}).check()
    assert client.stacks('{service_name="shop"}') == {"own": 2}
    assert client.stacks('{service_name="cart"}') == {"pay": 2}
    assert "pod" not in client.label_names()


def test_frame_rewriting_can_be_switched_off_and_extended(server):
    client = server.client.as_tenant("rewritten")
    client.ingest(b"worker-1;F[go.shape.int] 1\nworker-22;F[go.shape.int] 1").check()
    assert client.stacks() == {"worker;F[go.shape.int]": 2 * 10**7}


def own_flame_graph(client, service):
    question = {"selection": {"service": service, "type": pprof.CPU}}
    return client.rpc("/flarestack.v1.QueryService/GetFlameGraph", question).check().json()


def test_sampling_marks_every_answer_that_it_affects(server):
    client = server.client.as_tenant("sampled")
    for service in ["none", "all"] + ["half"] * 40:
        client.push({"main": 100}, service).check()
    totals = {s: client.total(f'{{service_name="{s}"}}') for s in ("none", "half", "all")}
    assert (totals["none"], totals["all"]) == (0, 100)
    assert 0 < totals["half"] < 4000
    assert totals["half"] % 100 == 0
    for service in totals:
        summary = own_flame_graph(client, service)["summary"]
        assert ("Sampling dropped" in str(summary)) == (service != "all")


def test_sampling_can_keep_totals(server):
    client = server.client.as_tenant("stripped")
    client.push({"a": 3, "b": 4}, "none").check()
    answer = client.query("SelectSeries", profileTypeID=pprof.CPU, labelSelector="{}", step=60)
    assert [point["value"] for s in answer["series"] for point in s["points"]] == [7]
    assert client.total() == 0


def test_the_file_is_reloaded_and_a_bad_one_changes_nothing(launch, tmp_path):
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text("defaults: {max_profile_stacktrace_samples: 1}")
    server = launch(Serve, "--overrides-file", overrides)
    two = {"a": 1, "b": 1}
    assert server.client.push(two).status == 400
    overrides.write_text("defaults:\n  max_profile_stacktrace_sample: 2")
    wait_for(lambda: "line 2" in server.log(), "the mistake to be logged")
    assert server.client.push(two).status == 400
    overrides.write_text("overrides: {anonymous: {max_profile_stacktrace_samples: 2}}")
    wait_for(lambda: server.client.push(two).status == 200, "the new limit")
