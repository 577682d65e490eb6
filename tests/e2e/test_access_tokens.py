"""Tokens and their file, a proxy's word, the audit log and the warnings."""

import hashlib
import http.client
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import client, pprof, scraping, sdks
from harness.access import GuardedCluster, Tokens, basic, bearer, run
from harness.deployments import Serve
from harness.faults import FaultProxy
from harness.processes import PATIENCE_SECONDS, Process, free_address, wait_for
from harness.tools import ROOT, TOOLS_DIR, executable, require

ADMIN = "/flarestack.v1.AdminService/"
SECRET = "fst_" + "5ec2e7" * 8


@pytest.fixture
def tokens(tmp_path):
    return Tokens(tmp_path)


def status(server, headers=None):
    return server.client.rpc("ProfileTypes", {}, headers).status


def names(tokens):
    listed = json.loads(tokens.run("list", "--output", "json").stdout)
    return [token["name"] for token in listed["tokens"]]


def entry(name, role="read", tenants="anonymous", **more):
    return {"name": name, "role": role, "tenants": [tenants]} | more


def test_a_token_is_printed_once_and_only_its_hash_is_kept(tokens):
    result = tokens.run("create", "--role", "write", "--tenant", "a", "--tenant", "b")
    assert re.fullmatch(r"fst_[0-9a-f]{64}\n", result.stdout) and result.stderr == ""
    token, stored = result.stdout.strip(), tokens.path.read_text()
    digest = hashlib.sha256(token.encode()).hexdigest()
    assert digest in stored and token[4:] not in stored
    assert tokens.path.stat().st_mode & 0o777 == 0o600
    listed = tokens.run("list").stdout
    assert re.search(r"write-\w{8} +write +a,b +20", listed) and digest not in listed


def test_edits_keep_comments_the_mode_and_a_link(tokens, tmp_path):
    real = tmp_path / "real.yaml"
    real.write_text("# Ask before changing.\n")
    real.chmod(0o640)
    tokens.path.symlink_to(real)
    odd = 'a "quoted" \\ name: #1'
    made = [tokens.create("read", "*", name) for name in ["first", odd, "null"]]
    tokens.revoke("first")
    assert names(tokens) == [odd, "null"]
    tokens.revoke(made[2])
    assert names(tokens) == [odd]
    assert real.read_text().startswith("# Ask before changing.\n")
    assert tokens.path.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_a_file_in_another_layout_is_edited_too(tokens):
    tokens.path.write_text(json.dumps({"tokens": [entry(n, token_file="é") for n in "ab"]}))
    tokens.create("read", name="c")
    tokens.revoke("a")
    listed = json.loads(tokens.run("list", "--output", "json").stdout)["tokens"]
    assert [(t["name"], t["token_file"]) for t in listed] == [("b", "é"), ("c", "")]


def test_tokens_made_at_once_are_all_kept(tokens):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: tokens.create("read", name=f"t{i}"), range(8)))
    assert sorted(names(tokens)) == [f"t{i}" for i in range(8)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["create", "--role", "root"], "read|write|admin"),
        (["create", "--role", "read", "--tenant", "a|b"], "cannot hold the character"),
        (["create", "--role", "read", "--name", "one"], "already"),
        (["create", "--role", "read", "--name", SECRET], "shown in logs"),
        (["revoke", SECRET], "no such token"),
    ],
)
def test_a_mistaken_command_changes_nothing(tokens, arguments, words):
    tokens.create("read", name="one")
    before = tokens.path.read_text()
    result = tokens.run(*arguments)
    assert result.returncode and words in result.stderr and SECRET not in result.stderr
    assert result.stdout == "" and tokens.path.read_text() == before


def test_creating_and_revoking_hold_from_the_very_next_request(launch, tokens):
    tokens.create("read")
    serve = launch(Serve, *tokens.flags)
    kept = http.client.HTTPConnection(serve.address, timeout=PATIENCE_SECONDS)

    def ask(token):
        kept.request("GET", "/api/v1/status/buildinfo", headers=bearer(token))
        reply = kept.getresponse()
        reply.read()
        return reply.status

    for _ in range(5):
        token = tokens.create("read", name="brief")
        assert ask(token) == 200
        tokens.revoke("brief")
        assert ask(token) == 401
    kept.close()
    assert serve.log().count(r"the read token \"brief\" was added") == 5
    assert serve.log().count(r"the read token \"brief\" was revoked") == 5


def test_a_broken_file_leaves_the_old_tokens_and_says_so(launch, tokens):
    root = tokens.create("admin", "*")
    metrics = free_address()
    serve = launch(Serve, *tokens.flags, "--metrics-listen", metrics)
    good = tokens.path.read_text()
    scraping.replace_file(tokens.path, "tokens: [")
    assert (status(serve, bearer(root)), status(serve)) == (200, 401)
    assert "keeping the old tokens" in serve.log()
    assert client.metric(metrics, "flarestack_access_files_ok", kind="tokens") == 0
    scraping.replace_file(tokens.path, good)
    wait_for(lambda: client.metric(metrics, "flarestack_access_files_ok", kind="tokens") == 1)
    scraping.replace_file(tokens.path, "")
    assert (status(serve, bearer(root)), status(serve)) == (401, 401)


def test_a_token_may_be_in_a_file_that_kubernetes_replaces(launch, tokens, tmp_path):
    def mount(version, token):
        (tmp_path / version).mkdir()
        (tmp_path / version / "token").write_text(token + "\n")
        (tmp_path / "next").symlink_to(version)
        (tmp_path / "next").replace(tmp_path / "data")

    old, new = "old:with-a-colon-in-it", "new-token-of-some-length"
    mount("1", old)
    scraping.replace_file(tokens.path, {"tokens": [entry("app", token_file="data/token")]})
    other = tokens.create("read")
    serve = launch(Serve, *tokens.flags)
    assert status(serve, basic(old)) == 200
    mount("2", new)
    wait_for(lambda: status(serve, bearer(new)) == 200)
    assert status(serve, bearer(old)) == 401
    mount("3", "")
    wait_for(lambda: status(serve, bearer(new)) == 401)
    assert [status(serve, h) for h in [bearer(""), basic(""), bearer(other)]] == [401, 401, 200]
    assert "one token is disabled" in serve.log()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "`flarestack token create` makes it"),
        (SECRET, 'a list under "tokens:"'),
        ({SECRET: "admin"}, 'a list under "tokens:"'),
        ({"tokens": [SECRET]}, "needs a name, a role and tenants"),
        ({"tokens": [entry("a", token=SECRET)]}, "a token's keys are"),
        ({"tokens": [entry("a", sha256=SECRET)]}, "64 hexadecimal digits"),
        ({"tokens": [entry("a", token_file=SECRET)]}, "the path of a file"),
        ({"tokens": [entry("a", role=SECRET)]}, "read, write or admin"),
        ({"tokens": [entry("a")]}, "either sha256 or token_file"),
        ({"tokens": [entry("a", token_file="absent")]}, 'the token_file of "a"'),
        ({"tokens": [entry("a", sha256=c * 64) for c in "01"]}, "the same name"),
        ({"tokens": [entry(n, sha256="0" * 64) for n in "ab"]}, "the same token"),
        ({"tokens": [entry("")]}, "1 to 200 printable ASCII"),
        ({"tokens": [entry("a" * 201)]}, "1 to 200 printable ASCII"),
        ({"tokens": [entry("a\nb")]}, "1 to 200 printable ASCII"),
        ({"tokens": [entry("a") | {"tenants": []}]}, "list 1 to 1000 tenants"),
        ({"tokens": [entry("a") | {"tenants": ["t"] * 1001}]}, "list 1 to 1000 tenants"),
        ({"tokens": [entry("a", tenants="a|b")]}, "cannot hold the character"),
        ({"tokens": ["a"] * 2001}, "more than 2000"),
    ],
)
def test_a_server_does_not_start_on_a_wrong_file_nor_repeat_it(tokens, tmp_path, content, words):
    if content:
        scraping.replace_file(tokens.path, content)
    own = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"]
    result = run("flarestack", "serve", *own, *tokens.flags)
    assert result.returncode == 1 and words in result.stderr and SECRET not in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tokens-file", ""], "--tokens-file is empty"),
        (["--tokens-file", SECRET], "--tokens-file"),
        ([f"--token={SECRET}"], "unknown flag"),
        (["--tls-cert-file", SECRET, "--tls-key-file", SECRET], "--tls-cert-file must be"),
        (["--bucket", f"s3://key:{SECRET}@name/prefix"], "--bucket"),
        (["--bucket", f"s3://name?endpoint=http://key:{SECRET}@127.0.0.1:1"], "--bucket"),
        (["--bucket", f"s3://name?secret_key={SECRET}"], "--bucket"),
        (["--bucket", f"gs://key:{SECRET}@name"], "--bucket"),
        (["--tls-key-file", "key"], "go together"),
        (["--tls-client-ca-file", "ca"], "needs --tls-cert-file"),
        (["--trusted-proxies", "proxy.example"], "not an IP address"),
        (["--proxy-role-header", "X-Role"], "only with --trusted-proxies"),
        (["--proxy-user-header", "Authorization"], "must name a header"),
        (["--proxy-tenants", ""], "cannot be empty"),
        (["--proxy-tenants", "a|b"], "--proxy-tenants: "),
        (["--allowed-hosts", "localhost:4040"], "whole names, with no port"),
    ],
)
def test_flags_that_would_not_protect_it_are_refused(tmp_path, flags, words):
    result = run("flarestack", "serve", "--listen", "127.0.0.1:0", "--data-dir", tmp_path, *flags)
    assert result.returncode and words in result.stderr and SECRET not in result.stderr


def test_a_command_refuses_credentials_that_it_cannot_send(launch, tmp_path):
    server = launch(FaultProxy)
    (tmp_path / "empty").touch()
    (tmp_path / "two").write_text(f"{SECRET}\n{SECRET}\n")
    for flags, env, words in [
        ([], {"FLARESTACK_TOKEN": f"{SECRET}\nmore"}, "--token holds a line break"),
        (["--token-file", tmp_path / "two"], {"FLARESTACK_TOKEN": SECRET}, "are both set"),
        (["--token-file", tmp_path / "two"], {}, "--token-file: it must hold one line"),
        (["--token-file", tmp_path / "empty"], {}, "--token-file: it must hold one line"),
        (["--token-file", tmp_path / "absent"], {}, "No such file"),
        (["--key-file", tmp_path / "empty"], {}, "go together"),
    ]:
        result = run("flarestack", "top", "--url", f"http://{server.address}", *flags, env=env)
        assert result.returncode == 2 and words in result.stderr and SECRET not in result.stderr
    assert server.requests == []


def test_refusals_come_before_the_body_and_say_how_to_sign_in(launch, tokens):
    token = tokens.create("admin", "*")
    serve = launch(Serve, *tokens.flags)
    host, port = serve.address.split(":")

    def answer_to(*lines):
        with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:
            head = ["POST /ingest?name=a HTTP/1.1", "content-length: 1000000", *lines, "", ""]
            connection.sendall("\r\n".join(head).encode())
            return connection.recv(4096).decode()

    assert answer_to("expect: 100-continue").startswith("HTTP/1.1 401")
    assert 'www-authenticate: Bearer realm="Flarestack"' in answer_to()
    assert 'www-authenticate: Basic realm="Flarestack"' in answer_to("accept: text/html")
    assert "given twice" in answer_to(f"authorization: Bearer {token}", "authorization: Bearer x")
    assert status(serve, {"Authorization": f"bEARER  {token}"}) == 200
    stored_hash = hashlib.sha256(token.encode()).hexdigest()
    for near in [token[:-1], token + "0", token.upper(), stored_hash]:
        assert status(serve, bearer(near)) == 401


def test_another_site_cannot_use_what_a_browser_remembers(launch, tokens):
    token = tokens.create("write")
    serve = launch(Serve, *tokens.flags)
    foreign, own = {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-origin"}
    assert serve.client.ingest(b"a 1", headers=basic(token) | foreign).status == 403
    serve.client.ingest(b"a 1", headers=basic(token) | own).check()
    serve.client.ingest(b"a 1", headers=bearer(token) | foreign).check()


def test_host_names_are_checked_only_when_some_are_listed(launch, serve):
    assert status(serve, {"Host": "any.example"}) == 200
    strict = launch(Serve, "--allowed-hosts", "profiles.example")
    for host in ["Profiles.Example:443", "localhost:1", "10.1.2.3", "[::1]:4040"]:
        assert status(strict, {"Host": host}) == 200
    for host in ["other.example", "profiles.example.other.example", "127.0.0.1.example"]:
        assert status(strict, {"Host": host}) == 403


def test_host_names_are_checked_on_the_calls_between_services_too(launch):
    flags = ["--allowed-hosts", "profiles.example"]
    cluster = launch(GuardedCluster, flags, metastores=1)
    cluster.client.push({"main": 1}).check()
    path = "/flarestack.metastore.v1.MetastoreService/ListTenants"
    for host, wanted in [("profiles.example", 200), ("other.example", 403)]:
        headers = {"Host": host, "Content-Type": "application/json"}
        reply = client.request(cluster.metastores[0].address, "POST", path, b"{}", headers)
        assert reply.status == wanted


def test_the_metrics_listener_has_metrics_and_nothing_else(launch, tokens):
    root, metrics = tokens.create("admin", "*"), free_address()
    serve = launch(Serve, *tokens.flags, "--metrics-listen", metrics)
    assert serve.client.get("/metrics").status == 401
    assert client.metric(metrics, "flarestack_requests_total", code="unauthenticated") == 1
    for route in serve.client.as_tenant(None, root).get("/routes").json()["routes"]:
        method, path = route["methods"].split(", ")[0], route["path"].replace("*", "x")
        assert client.request(metrics, method, path).status == (200 if path == "/metrics" else 404)


def status_from(source, server, path, headers):
    connection = http.client.HTTPConnection(
        server.address, timeout=PATIENCE_SECONDS, source_address=(source, 0)
    )
    connection.request("POST", path, b"{}", {"Content-Type": "application/json"} | headers)
    found = connection.getresponse().status
    connection.close()
    return found


def test_a_proxy_is_believed_from_its_own_addresses_only(launch, tokens):
    token = tokens.create("read", "a")
    serve = launch(
        Serve,
        *[*tokens.flags, "--multitenancy", "--trusted-proxies", "127.0.0.4/31"],
        *["--proxy-role-header", "X-Role", "--proxy-tenants-header", "X-Tenants"],
        *["--proxy-tenants", "a"],
    )
    read, administer = client.QUERIER + "ProfileTypes", ADMIN + "InspectIndex"
    user = {"X-Forwarded-User": "ada"}
    root = user | {"X-Role": "admin", "X-Tenants": "*"}
    for source, path, headers, wanted in [
        ("127.0.0.5", read, user, 200),
        ("127.0.0.5", read, user | bearer("the proxy's own"), 200),
        ("127.0.0.5", read, user | {"X-Scope-OrgID": "a|b"}, 403),
        ("127.0.0.5", read, user | {"X-Scope-OrgID": "a|b", "X-Tenants": "b, a"}, 200),
        ("127.0.0.5", read, user | {"X-Role": "owner"}, 403),
        ("127.0.0.5", read, user | {"X-Tenants": ","}, 403),
        ("127.0.0.5", read, user | {"Sec-Fetch-Site": "cross-site"}, 403),
        ("127.0.0.5", read, {}, 401),
        ("127.0.0.5", read, bearer(token), 200),
        ("127.0.0.5", administer, user, 403),
        ("127.0.0.5", administer, {"X-Role": "admin", "X-Tenants": "*"} | bearer(token), 403),
        ("127.0.0.4", administer, root, 200),
        ("127.0.0.6", administer, root, 401),
        ("127.0.0.6", administer, root | {"X-Forwarded-For": "127.0.0.4"}, 401),
        ("127.0.0.6", administer, root | bearer(token), 403),
    ]:
        assert status_from(source, serve, path, headers) == wanted, (source, path, headers)
    assert f"the user ada from 127.0.0.4 began {administer}" in serve.log()


def test_a_proxy_alone_shuts_out_everybody_else(launch):
    serve = launch(Serve, "--trusted-proxies", "127.0.0.2")
    user = {"X-Forwarded-User": "ada", "X-Role": "admin"}
    assert status(serve, user) == 401
    assert status_from("127.0.0.2", serve, client.QUERIER + "ProfileTypes", user) == 200
    assert status_from("127.0.0.2", serve, client.PUSH, user) == 403


def test_administrative_actions_are_logged(launch, tokens, tmp_path):
    (tmp_path / "token").write_text(tokens.create("admin", "a", "keeper") + "\n")
    serve = launch(Serve, *tokens.flags, "--multitenancy")
    as_keeper = ["--token-file", tmp_path / "token"]
    what = ["--selector", '{service_name="leaky"}', "--from", "now-1h", "--to", "now"]
    serve.cli("admin", "delete", *what, *as_keeper)
    refused = serve.cli("admin", "rebuild", *as_keeper, check=False)
    assert 'not for the tenant "*"' in refused.stderr
    assert "no token" in serve.cli("services", check=False).stderr

    began, finished, refusal = [line for line in serve.log().splitlines() if "=audit" in line]
    assert f"the token keeper from 127.0.0.1 began {ADMIN}DeleteProfiles for a: " in began
    assert "leaky" in began
    assert f"finished {ADMIN}DeleteProfiles for a: ok" in finished
    assert "level=warn" in refusal and f"was refused {ADMIN}Rebuild" in refusal


class Isolated(Process):
    """Listens on every interface, in a network namespace that has none."""

    def __init__(self, folder, program, *flags):
        isolate = [require("unshare"), "--map-root-user", "--net"]
        if subprocess.run([*isolate, "true"], capture_output=True).returncode:
            pytest.skip("this user may not make a network namespace")
        command = [*isolate, executable(program), *flags, "--listen", ":4040"]
        if program == "flarestack-metastore":
            command += ["--bucket", f"file://{folder}/bucket"]
        super().__init__([*command, "--data-dir", folder / "data"], folder / "log")

    def warnings(self):
        wait_for(lambda: not self.running or "its data is in" in self.log())
        return [line for line in self.log().splitlines() if "NO AUTHENTICATION" in line]


def test_listening_beyond_loopback_unprotected_warns(launch, serve, tokens, tmp_path):
    tokens.create("read")
    assert "NO AUTHENTICATION" not in serve.log()
    (warning,) = launch(Isolated, "flarestack", "serve").warnings()
    assert "level=warn" in warning and "--tokens-file" in warning
    guarded = launch(Isolated, "flarestack", "serve", *tokens.flags)
    assert guarded.warnings() == [] and "plain text" in guarded.log()

    (warning,) = launch(Isolated, "flarestack-metastore", *tokens.flags).warnings()
    assert "--cluster-secret-file" in warning
    (tmp_path / "secret").write_text(SECRET)
    member = launch(Isolated, "flarestack-metastore", "--cluster-secret-file", tmp_path / "secret")
    assert member.warnings() == [] and member.running


def test_the_python_sdk_pushes_with_a_token(launch, tokens):
    python = TOOLS_DIR / "test-venv/bin/python"
    if not python.exists():
        pytest.skip("the Python SDK is not installed: `make test` installs it")
    writer, reader = tokens.create("write", "shop"), tokens.create("read", "shop")
    serve = launch(Serve, *tokens.flags, "--multitenancy")
    command = [python, ROOT / "tests/clients/python/main.py", serve.url]
    launch(sdks.Program, command, {"TOKEN": writer})
    sdks.wait_for_function(serve.client.as_tenant("shop", reader), "{}", pprof.CPU, "hot_function")
