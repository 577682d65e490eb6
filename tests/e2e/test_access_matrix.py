"""Every route of every server, against every kind of caller.

The routes are what the running servers list at /routes, so a new one is tested without being named
here. What each declares must also be written down in routes.txt, so that no route is added or
loosened unseen, and must keep to the rules at the end of this file."""

import contextlib
import http.client
import itertools
import re
import subprocess
from dataclasses import dataclass

import grpc
import pytest

from harness import client, scraping
from harness.access import SERVICES, GuardedCluster, Tokens, basic, bearer, new_secret, run
from harness.agent import Agent
from harness.deployments import Serve
from harness.processes import PATIENCE_SECONDS
from harness.tools import ROOT

OPEN_PATHS = {"/ready", "/", "/ui/*", "/prefix"}

# Any reader may call these, so they must show nothing of any tenant.
PATHS_OF_NO_TENANT = {
    "/ui/config.json",
    "/api/v1/status/buildinfo",
    "/capabilities.v1.FeatureFlagsService/GetFeatureFlags",
    "/vcs.v1.VCSService/*",
}

# An administrator of one tenant may call these.
ADMIN_PATHS_OF_ONE_TENANT = {
    "/flarestack.v1.AdminService/DeleteProfiles",
    "/flarestack.v1.QueryService/DeleteSymbols",
    "/debuginfo.v1alpha1.DebuginfoService/DeleteDebuginfo",
}

CHANGES = re.compile(r"/(Set|Delete|Upload|Upsert|Create|Put|Push|Write|Remove|Add)(?![a-z])")

PAST_THE_GUARD = re.compile("the encoding .* is not read|takes no Content-Encoding|names 2 tenants")

PASSES, UNKNOWN, DENIED = "passes", "401", "403"
GRPC_OUTCOMES = {16: UNKNOWN, 7: DENIED}


@dataclass(frozen=True)
class Caller:
    role: str | None
    tenants: tuple[str, ...] = ()
    token: str | None = None


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    return Tokens(tmp_path_factory.mktemp("tokens"))


@pytest.fixture(scope="module")
def callers(tokens):
    revoked = tokens.create("admin", "*", "gone")
    tokens.revoke("gone")
    grants = [*itertools.product(["read", "write", "admin"], [("a",), ("*",)])]
    grants += [("read", ("a", "b")), ("admin", ("anonymous", "b"))]
    known = [Caller(role, of, tokens.create(role, ",".join(of))) for role, of in grants]
    return [Caller(None), Caller(None, token=revoked), *known]


@pytest.fixture(scope="module")
def root(callers):
    return next(c.token for c in callers if c.role == "admin" and c.tenants == ("*",))


@pytest.fixture(scope="module")
def secret(tmp_path_factory):
    return new_secret(tmp_path_factory.mktemp("secret") / "secret")


@pytest.fixture(scope="module")
def cluster(launch_shared, minio, tokens, callers, secret):
    flags = [*tokens.flags, "--cluster-secret-file", secret, "--log-level", "debug"]
    return launch_shared(
        GuardedCluster, flags, ["--multitenancy"], bucket=minio.bucket(), metastores=1
    )


@pytest.fixture(scope="module")
def servers(launch_shared, cluster, tokens):
    """By name. All have --multitenancy, or no tenants, but for `serve`."""
    found = {p.command[0].rpartition("flarestack-")[2]: p for p in cluster.processes}
    receiver = ["--url", f"http://{cluster.distributor.address}"]
    found["scraper"] = launch_shared(scraping.Scraper, [], *receiver, *tokens.flags)
    found["serve"] = launch_shared(
        Serve,
        *[*tokens.flags, "--path-prefix", "/prefix", "--scrape-config"],
        found["scraper"].config_path,
    )
    return found


NAMES = [*SERVICES, "scraper", "serve"]


def routes_of(server, root):
    reply = client.request(server.address, "GET", "/routes", None, bearer(root))
    return reply.check().json()["routes"]


@pytest.fixture(scope="module")
def every_route(servers, root):
    return [route for server in servers.values() for route in routes_of(server, root)]


def expected(route, caller, named, multitenancy):
    """The rules of docs/security.md, apart from the server's code."""
    if route["role"] == "open":
        return PASSES
    if route["role"] == "internal" or not caller.role:
        return UNKNOWN
    if caller.role not in (route["role"], "admin"):
        return DENIED
    if route["tenants"] == "none":
        return DENIED if route["role"] == "admin" and "*" not in caller.tenants else PASSES
    if not multitenancy:
        named = "anonymous"
    if not named:
        return PASSES if len(caller.tenants) == 1 and "*" not in caller.tenants else UNKNOWN
    return PASSES if "*" in caller.tenants or {*named.split("|")} <= {*caller.tenants} else DENIED


def outcome_over_http_1(connection, method, path, content_type, headers):
    """The request names an encoding that does not exist. That is found out after who may call, and
    before the handler, so no route does its work."""
    own = {"Content-Type": content_type, "Content-Encoding": "none", "Grpc-Encoding": "none"}
    connection.request(method, path, b"", own | headers)
    reply = connection.getresponse()
    said = (str(reply.headers) + reply.read().decode(errors="replace")).replace("%22", '"')
    if status := re.search(r"grpc-status: (\d+)", said):
        refusal = GRPC_OUTCOMES.get(int(status[1]))
    else:
        refusal = {401: UNKNOWN, 403: DENIED}.get(reply.status)
    assert refusal or PAST_THE_GUARD.search(said), said
    return refusal or PASSES


def outcome_over_grpc(channel, path, headers):
    """The message cannot be decoded, so again no route does its work."""
    metadata = [(name.lower(), value) for name, value in headers.items()]
    with pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary(path)(b"\xff", metadata=metadata, timeout=PATIENCE_SECONDS)
    assert failure.value.code() != grpc.StatusCode.UNAVAILABLE
    return GRPC_OUTCOMES.get(failure.value.code().value[0], PASSES)


def outcomes(connection, channel, route, caller, named):
    path = route["path"].replace("*", "x")
    tenant = {"X-Scope-OrgID": named} if named else {}
    as_bearer = tenant | (bearer(caller.token) if caller.token else {})
    as_basic = tenant | (basic(caller.token) if caller.token else {})
    for method in route["methods"].split(", "):
        yield method, outcome_over_http_1(connection, method, path, "application/json", as_bearer)
        yield "Basic", outcome_over_http_1(connection, method, path, "application/proto", as_basic)
    if route["rpc"]:
        web = "application/grpc-web"
        yield "gRPC-Web", outcome_over_http_1(connection, "POST", path, web, as_bearer)
        yield "gRPC", outcome_over_grpc(channel, path, as_bearer)


def declared(routes):
    """As routes.txt has them, apart from the blanks."""
    return {
        " ".join([r["role"], r["tenants"], r["methods"].replace(" ", ""), r["path"]])
        for r in routes
        if r["role"] != "internal"
    }


def written_down():
    lines = (ROOT / "tests/e2e/routes.txt").read_text().splitlines()
    return {" ".join(line.split()) for line in lines if line and not line.startswith("#")}


def check_matrix(server, name, callers, root):
    multitenancy = name != "serve"
    routes = routes_of(server, root)
    assert {"/ready", "/metrics", "/routes"} <= {route["path"] for route in routes}
    connection = http.client.HTTPConnection(server.address, timeout=PATIENCE_SECONDS)
    channel = grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])
    wrong = []
    with contextlib.closing(connection), channel:
        for route, caller in itertools.product(routes, callers):
            if name == "serve" and route["role"] == "internal":
                continue
            heeds_tenants = multitenancy and caller.role and route["tenants"] != "none"
            for named in [None, "a", "b", "a|b", "b|c"] if heeds_tenants else ["a"]:
                wanted = expected(route, caller, named, multitenancy)
                wrong += [
                    f"{route['path']} by {how}, {caller.role} of {caller.tenants} as {named}: {got}"
                    for how, got in outcomes(connection, channel, route, caller, named)
                    if got != wanted
                ]
    assert not wrong, "\n".join(wrong[:20])


@pytest.mark.parametrize("name", NAMES)
def test_each_route_admits_just_those_whom_it_should(servers, callers, root, name):
    check_matrix(servers[name], name, callers, root)


def test_so_does_each_route_of_the_agent(launch, cluster, tokens, callers, root):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle:
        receiver = ["--url", f"http://{cluster.distributor.address}", "--token", root]
        agent = launch(Agent, *tokens.flags, *receiver, "--pid", str(idle.pid))
        check_matrix(agent, "agent", callers, root)
        assert declared(routes_of(agent, root)) <= written_down()
        assert agent.stop() == 0 and root not in agent.log()


def test_every_server_is_in_the_matrix():
    programs = [*ROOT.glob("services/*/main.c"), *ROOT.glob("*/main.c")]
    assert {path.parent.name for path in programs} == {*SERVICES, "scraper", "bpf-agent", "cli"}


def test_each_route_declares_what_is_written_down(every_route):
    assert declared(every_route) == written_down(), "decide who may call it, in routes.txt"


def test_serve_has_no_internal_route_even_for_an_administrator(servers, root):
    serve = servers["serve"]
    internal = [r["path"] for r in routes_of(serve, root) if r["role"] == "internal"]
    assert internal
    for path in internal:
        for prefix in ["", "/prefix"]:
            reply = serve.client.rpc(prefix + path.replace("*", "x"), {}, bearer(root))
            assert reply.status == 404, path


def test_no_spelling_of_a_path_avoids_its_rule(servers):
    address = servers["serve"].address
    for path in ["/prefix/metrics", "/%6detrics", "http://x/metrics", "/metrics?/ready"]:
        assert client.request(address, "GET", path).status == 401, path
    for path in ["/ui/../metrics", "/ui/%2e%2e/metrics", "//metrics", "/ui/config.json/"]:
        assert client.request(address, "GET", path).status == 404, path
    assert client.request(address, "HEAD", "/metrics").status == 401


def test_only_readiness_and_the_files_of_the_ui_are_open(every_route):
    assert {route["path"] for route in every_route if route["role"] == "open"} == OPEN_PATHS


def test_routes_for_readers_and_writers_check_tenants(every_route):
    unchecked = [
        r for r in every_route if r["role"] in ("read", "write") and r["tenants"] == "none"
    ]
    assert {route["path"] for route in unchecked} <= PATHS_OF_NO_TENANT
    assert not [r for r in every_route if r["role"] == "write" and r["tenants"] != "one"]


def test_a_reader_changes_nothing(every_route):
    for route in every_route:
        if route["role"] == "read":
            assert not CHANGES.search(route["path"]), route
            assert not {"PUT", "PATCH", "DELETE"} & {*route["methods"].split(", ")}, route


def test_administration_needs_an_administrator_of_every_tenant(every_route):
    for route in every_route:
        path = route["path"]
        if re.search("Admin|Operations|Cluster|Backup|Restore|Rebuild|^/metrics|/targets", path):
            assert route["role"] in ("admin", "internal"), route
        if route["role"] == "admin" and path not in ADMIN_PATHS_OF_ONE_TENANT:
            assert route["tenants"] == "none", route


def test_what_the_services_say_to_each_other_is_internal(servers, root):
    for name in ["metastore", "segment-writer", "query-backend", "compaction-worker"]:
        for route in routes_of(servers[name], root):
            assert route["role"] == "internal" or route["path"] in ("/ready", "/metrics", "/routes")


def test_tenants_see_their_own_profiles_and_no_others(cluster, tokens):
    writers = {name: tokens.create("write", name) for name in ["red", "blue"]}
    for name, token in writers.items():
        claim = {"__tenant_id__": "blue"}
        cluster.client.as_tenant(None, token).push({f"main;{name}": 5}, labels=claim).check()
    assert cluster.client.as_tenant("blue", writers["red"]).push({"main;forged": 1}).status == 403

    red, both = tokens.create("read", "red"), tokens.create("read", "red,blue")
    assert cluster.client.as_tenant(None, red).stacks() == {"main;red": 5}
    assert cluster.client.as_tenant("red|blue", both).stacks() == {"main;red": 5, "main;blue": 5}
    refusal = cluster.client.as_tenant("red|blue", red).rpc("Series", {})
    assert (refusal.status, refusal.json()["code"]) == (403, "permission_denied")
    rejections = cluster.client.as_tenant("blue", both).request(
        "GET", "/ingest/rejections", write=True
    )
    assert rejections.check().json()["rejections"] == []


def test_no_answer_and_no_log_holds_a_secret(servers, cluster, callers, root, secret, minio):
    said = []
    for server in servers.values():
        for route in routes_of(server, root):
            method, path = route["methods"].split(", ")[0], route["path"].replace("*", "x")
            is_harmless = route["role"] != "admin" or method == "GET" or "Inspect" in path
            spellings = [bearer(root + "x"), basic(root + "x"), basic("", root)]
            spellings += [{"Authorization": root}, {"Authorization": f"Basic {root}"}]
            for headers in spellings + [bearer(root)] * is_harmless:
                headers |= {"Content-Type": "application/json", "X-Scope-OrgID": "a"}
                reply = client.request(server.address, method, path, b"{}", headers)
                said.append(str(reply.headers) + reply.text)
    login = f"http://user:{root}@{cluster.frontend.address}"
    for command in [["services"], ["top"], ["admin", "inspect"], ["admin", "delete"]]:
        result = run("flarestack", *command, "--url", login, "--tenant", "a")
        said.append(result.stdout + result.stderr)
    everything = "\n".join(said + [server.log() for server in servers.values()])

    assert "level=debug" in everything and "flarestack_build_info" in everything
    hidden = [caller.token for caller in callers if caller.token]
    hidden += [basic(root + "x")["Authorization"][6:], secret.read_text().strip(), minio.secret]
    assert [text for text in hidden if text in everything] == []
