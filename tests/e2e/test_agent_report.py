"""The agent's labels, relabeling, tenants, delivery and symbol uploads, against a real server."""

import gzip
import re
import signal
import subprocess

import pytest
from harness.agent import require_agent, workload

from harness import api, faults
from harness.access import Authority, TlsServe, Tokens
from harness.deployments import Serve
from harness.faults import FaultProxy
from harness.node import Node, container_id, series_of
from harness.processes import wait_for
from harness.scraping import replace_file
from harness.specimens import run

COMMON = {"node": "node-1", "profile_source": "flarestack-agent"}
UNREPORTED = "flarestack_agent_unreported_profiles_total"
UPLOADS = "flarestack_agent_symbol_uploads_total"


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
    wait_for(lambda: agent.metric("flarestack_export_queued_profiles", tenant="stuck") > 1)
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
    assert agent.metric("flarestack_agent_relabel_config_valid") == 0
    agent.signal(signal.SIGHUP)
    node.relabel(*rules, {"target_label": "round", "replacement": "2"})
    series_of(reds, executable="red", round="2")
    assert programs(rest) == {"blue"}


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

    def lose_answer(exchange):
        bodies.append(gzip.decompress(exchange.body))
        faults.lose_answer(exchange)

    proxy.inject(lose_answer, times=2)
    agent = node.agent(launch, "--url", f"http://{proxy.address}")
    assert node.run("tool", seconds=0.5).wait() == 0
    wait_for(lambda: len(proxy.requests) > 2)
    assert agent.stop() == 0
    assert agent.log().count("level=error") == 0
    assert serve.client.total() == pytest.approx(node.cgroup.cpu_ns(), rel=0.25)
    assert bodies[0] == bodies[1]
    assert build_id(workload("split-c")).encode() in bodies[0]
    assert any("heavy;burn" in stack for stack in serve.client.stacks())


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--url", "ftp://x"], "--url"),
        (["--tenant", "a/b"], "--tenant"),
        (["--label", "region"], "--label takes NAME=VALUE"),
        (["--relabel-config", "absent.yaml"], "--relabel-config: absent.yaml"),
        (["--kubeconfig", "absent.yaml"], "--kubeconfig"),
        (["--token-file", "absent"], "--token-file"),
        (["--cert-file", "a.crt"], "go together"),
    ],
)
def test_a_mistake_stops_it_before_its_command_runs(tmp_path, flags, words):
    command = [require_agent(), "--listen", "127.0.0.1:0", *flags, "--", "touch", "ran"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode and words in done.stderr, done.stderr
    assert not (tmp_path / "ran").exists()


def test_uploads_bring_inlining_to_the_tenant_that_ran_the_binary(launch, node):
    serve = launch(Serve, "--multitenancy")
    proxy = launch(FaultProxy, serve.address)
    proxy.inject(faults.hang_up, path="/Upload/", times=1)
    whole, bare = node.install("whole"), node.folder / "bare"
    run("objcopy", "--only-keep-debug", whole, node.folder / "linked.debug")
    run("objcopy", "-S", "--add-gnu-debuglink=linked.debug", whole, "linked", cwd=node.folder)
    run("objcopy", "-S", whole, bare)
    rule = to_tenant("(whole|linked|bare)", "$1")
    flags = ["--url", f"http://{proxy.address}", "--upload-symbols", "--tenant", "rest"]
    agent = node.agent(launch, *flags, *node.relabel(rule))
    for program in whole, node.folder / "linked", bare:
        node.run(program)

    def is_inlined(tenant):
        return any("burn;spin" in stack for stack in serve.client.as_tenant(tenant).stacks())

    wait_for(lambda: is_inlined("whole") and is_inlined("linked"), "the uploads to be used")
    assert agent.metric(UPLOADS, outcome="failed") == 1
    assert serve.client.as_tenant("bare").stacks() and not is_inlined("bare")
    sent = [h["X-Scope-OrgID"] for _, path, h in proxy.requests if path.endswith(build_id(whole))]
    assert set(sent) == {"whole", "linked"} and len(sent) == 3
