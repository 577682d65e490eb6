"""The agent's labels, relabeling, tenants, delivery and symbol uploads, against a real server."""

import gzip
import os
import re
import signal
import subprocess

import pytest

from harness import api, faults
from harness.access import Authority, TlsServe, Tokens
from harness.agent import require_agent, workload
from harness.deployments import Serve
from harness.faults import FaultProxy
from harness.node import Node, container_id, series_of
from harness.processes import free_address, wait_for
from harness.scraping import replace_file
from harness.specimens import run

COMMON = {"node": "node-1", "profile_source": "flarestack-agent"}
SAMPLES = "flarestack_agent_samples_total"
UNREPORTED = "flarestack_agent_unreported_profiles_total"
UPLOADS = "flarestack_agent_symbol_uploads_total"
# It starts each program, and would bring libc's large debug file along.
NO_SHELL = {"source_labels": ["executable"], "regex": "(ba|da)?sh", "action": "drop"}


@pytest.fixture
def node(launch):
    require_agent()
    return launch(Node)


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary))[1]


def to_tenant(executable, tenant):
    rule = {"source_labels": ["executable"], "regex": executable, "replacement": tenant}
    return rule | {"target_label": "__tenant_id__"}


def test_default_labels(launch, serve, node):
    container = container_id()
    node.run("tool")
    node.run("postgres", "system.slice/postgresql@15.service")
    node.agent(launch, "--url", serve.url, "--label", "region=eu, west")
    named = {"OTEL_SERVICE_NAME": "shop", "OTEL_RESOURCE_ATTRIBUTES": "service.version=1.4"}
    node.run("server", f"system.slice/docker-{container}.scope", env=named)

    common = COMMON | {"region": "eu, west"}
    assert series_of(serve.client, executable="tool") == common | {
        "executable": "tool",
        "service_name": "tool",
        "service.version": build_id(workload("split-c"))[:12],
    }
    assert series_of(serve.client, executable="postgres") == common | {
        "executable": "postgres",
        "service_name": "postgresql",
        "systemd_unit": "postgresql@15.service",
    }
    assert series_of(serve.client, executable="server") == common | {
        "executable": "server",
        "service_name": "shop",
        "service.version": "1.4",
        "container_id": container[:12],
    }

    # Its own profiler joins in, and the service still counts once.
    serve.client.push({"main": 10**15}, "shop").check()
    assert api.flames(serve.client, {"service": "shop"}) == {"main": 10**15}


def test_rules_choose_tenants_and_follow_their_file(launch, node):
    serve = launch(Serve, "--multitenancy")
    proxy = launch(FaultProxy, serve.address)
    proxy.inject(faults.answer(503), only=lambda e: e.headers["X-Scope-OrgID"] == "stuck")
    rules = [to_tenant("red", "reds"), to_tenant("held", "stuck"), to_tenant("odd", "no/such")]
    rules.append({"source_labels": ["__meta_process_cmdline"], "regex": ".*/secret 600"})
    rules[-1]["action"] = "drop"
    url = f"http://{proxy.address}"
    agent = node.agent(launch, "--url", url, "--tenant", "rest", *node.relabel(*rules))
    for name in "held", "odd", "secret", "red", "blue":
        node.run(name)
    reds, rest, stuck = (serve.client.as_tenant(name) for name in ("reds", "rest", "stuck"))
    wait_for(lambda: agent.metric(UNREPORTED, reason="relabeled"))
    wait_for(lambda: agent.metric(UNREPORTED, reason="bad_tenant"))
    wait_for(lambda: agent.metric("flarestack_export_failures_total", tenant="stuck"))
    series_of(reds, executable="red"), series_of(rest, executable="blue")

    def programs(client):
        return set(client.label_values("executable")) - {"sh", "dash", "python3.11"}

    assert (programs(reds), programs(rest), programs(stuck)) == ({"red"}, {"blue"}, set())
    proxy.heal()
    series_of(stuck, executable="held")

    for broken in "relabel_configs: [{action: explode}]", "":
        logged = agent.log().count("keeping the earlier")
        replace_file(node.rules, broken)
        wait_for(lambda n=logged: agent.log().count("keeping the earlier") > n)
    assert agent.metric("flarestack_agent_relabel_config_ok") == 0
    agent.signal(signal.SIGHUP)
    node.relabel(*rules, {"target_label": "round", "replacement": "2"})
    series_of(reds, executable="red", round="2")
    assert programs(rest) == {"blue"}


def test_a_request_holds_nothing_of_other_tenants_or_of_dropped_processes(launch, node):
    serve = launch(Serve, "--multitenancy")
    proxy = launch(FaultProxy, serve.address)
    sent = {"reds": b"", "rest": b""}

    def note(exchange):
        sent[exchange.headers["X-Scope-OrgID"]] += gzip.decompress(exchange.body)
        return False

    proxy.inject(faults.hang_up, only=note)
    drop = {"source_labels": ["executable"], "regex": "secret", "action": "drop"}
    rules = node.relabel(to_tenant("crimson", "reds"), drop)
    agent = node.agent(launch, "--url", f"http://{proxy.address}", "--tenant", "rest", *rules)
    node.run(node.install("crimson", workload("split-c++")))
    node.run(node.install("secret", workload("split-go")))
    node.run("azure", env={"PASSWORD": "swordfish"})
    wait_for(lambda: agent.metric(UNREPORTED, reason="relabeled"))
    wait_for(lambda: b"shop::Heavy" in sent["reds"] and b"heavy" in sent["rest"])
    assert agent.stop() == 0
    assert not re.search(rb"azure|secret|main\.heavy", sent["reds"])
    assert not re.search(rb"crimson|shop::|secret|main\.heavy|swordfish", sent["rest"])


def test_no_name_that_a_process_chooses_gets_a_request_refused(launch, serve, node):
    agent = node.agent(launch, "--url", serve.url)
    node.run(os.fsdecode(b'a\xff\n"{b'))
    node.run("long", env={"OTEL_SERVICE_NAME": "\u20ac" * 1200})
    node.run("escaped", env={"OTEL_RESOURCE_ATTRIBUTES": "service.name=%00%ff%1b/..,=,%"})
    assert series_of(serve.client, executable="long")["service_name"] == "\u20ac" * 341 + "?"
    assert series_of(serve.client, executable="escaped")["service_name"] == "??\x1b/.."
    series_of(serve.client, service_name='a?\n"{b')
    assert not agent.metric("flarestack_export_dropped_profiles_total", reason="rejected")


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_with_a_token_and_certificates(launch, node, tmp_path, protocol):
    authority, tokens = Authority(tmp_path), Tokens(tmp_path)
    (tmp_path / "token").write_text(tokens.create("write") + "\n")
    reader = tokens.create("read")
    identity = authority.issue("agent")
    serve = launch(TlsServe, authority, *tokens.flags, "--tls-client-ca-file", authority.path)
    serve.context.load_cert_chain(*identity)
    flags = ["--url", serve.url, "--protocol", protocol, "--token-file", tmp_path / "token"]
    flags += ["--ca-file", authority.path, "--cert-file", identity[0], "--key-file", identity[1]]
    node.agent(launch, *flags)
    node.run("tool")
    series_of(serve.client.as_tenant(None, reader), executable="tool")


def test_a_retry_counts_once_and_named_frames_keep_their_addresses(launch, serve, node):
    proxy = launch(FaultProxy, serve.address)
    bodies = []

    def is_first(exchange):
        bodies.append(gzip.decompress(exchange.body))
        return len(bodies) == 1

    proxy.inject(faults.lose_answer, only=is_first)
    agent = node.agent(launch, "--url", f"http://{proxy.address}")
    assert node.run("tool", seconds=0.5).wait() == 0
    wait_for(lambda: len(set(bodies)) < len(bodies), "a request to be sent again")
    wait_for(lambda: agent.metric("flarestack_agent_processes") == 0, "the last sample")
    wait_for(lambda: serve.client.total() >= agent.metric(SAMPLES) * (10**9 // 499))
    samples = agent.metric(SAMPLES)
    assert agent.stop() == 0
    assert agent.log().count("level=error") == 0
    assert serve.client.total() == samples * (10**9 // 499)
    assert build_id(workload("split-c")).encode() in b"".join(bodies)
    assert any("heavy;burn" in stack for stack in serve.client.stacks())


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--url", "ftp://x"], "--url"),
        (["--symbols-url", "x"], "--symbols-url"),
        (["--tenant", "a/b"], "--tenant"),
        (["--label", "region"], "--label takes NAME=VALUE"),
        (["--relabel-config", "absent.yaml"], "--relabel-config: absent.yaml"),
        (["--kubeconfig", "absent.yaml"], "--kubeconfig"),
        (["--token-file", "absent"], "--token-file"),
        (["--cert-file", "a.crt"], "go together"),
    ],
)
def test_a_mistake_stops_it_before_its_command_runs(tmp_path, flags, words):
    nowhere = [] if "--url" in flags else ["--url", f"http://{free_address()}"]
    command = [require_agent(), "--listen", "127.0.0.1:0", *nowhere, *flags, "--", "touch", "ran"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode and words in done.stderr, done.stderr
    assert not (tmp_path / "ran").exists()


def test_uploads_bring_inlining_to_the_tenant_that_ran_the_binary(launch, node):
    """All three have one build ID, which must not get the third the others' symbols."""
    serve = launch(Serve, "--multitenancy")
    proxy = launch(FaultProxy, serve.address)
    proxy.inject(faults.answer(503), path="/Upload/", times=1)
    whole, bare = node.install("whole", workload("split-static")), node.folder / "bare"
    run("objcopy", "--only-keep-debug", whole, node.folder / "linked.debug")
    run("objcopy", "-S", "--add-gnu-debuglink=linked.debug", whole, "linked", cwd=node.folder)
    run("objcopy", "-S", whole, bare)
    rules = node.relabel(to_tenant("(whole|linked|bare)", "$1"), NO_SHELL)
    flags = ["--url", f"http://{proxy.address}", "--upload-symbols", "--tenant", "rest"]
    agent = node.agent(launch, *flags, *rules)
    for program in whole, node.folder / "linked", bare:
        node.run(program)

    def is_inlined(tenant):
        return any("burn;spin" in stack for stack in serve.client.as_tenant(tenant).stacks())

    wait_for(lambda: is_inlined("whole") and is_inlined("linked"), "the uploads to be used")
    assert agent.metric(UPLOADS, result="failed") == 1
    assert serve.client.as_tenant("bare").stacks() and not is_inlined("bare")
    sent = [h["X-Scope-OrgID"] for _, path, h in proxy.requests if path.endswith(build_id(whole))]
    assert set(sent) == {"whole", "linked"} and len(sent) == 3


def test_symbols_may_go_to_another_address_than_profiles(launch, serve, node):
    profiles, symbols = launch(FaultProxy, serve.address), launch(FaultProxy, serve.address)
    urls = ["--url", f"http://{profiles.address}", "--symbols-url", f"http://{symbols.address}"]
    node.agent(launch, *urls, "--upload-symbols", *node.relabel(NO_SHELL))
    node.run(node.install("tool", workload("split-static")))
    wait_for(lambda: any("burn;spin" in stack for stack in serve.client.stacks()), "inlining")
    assert {"DebuginfoService" in path for _, path, _ in symbols.requests} == {True}
    assert {"DebuginfoService" in path for _, path, _ in profiles.requests} == {False}
