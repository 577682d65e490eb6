"""The scraper's configuration, credentials and discovery, and targets that misbehave."""

import base64
import gzip
import json
import re
import signal
import ssl
import subprocess
import threading
import time
import urllib.parse

import pytest

from harness import faults, pprof
from harness.client import request
from harness.faults import FaultProxy, answer
from harness.processes import PATIENCE_SECONDS, free_address, wait_for
from harness.scraping import (
    ALLOC_SPACE,
    BAD,
    GrowingHeap,
    Scraper,
    heap,
    job,
    make_certificate,
    only,
    replace_file,
)
from harness.tools import ROOT, clean_environment, executable

HEAP = heap({"main": [100, 7]})
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def scrape(launch, shared_serve):
    def start(jobs, *flags, **options):
        return launch(Scraper, jobs, "--url", shared_serve.url, *flags, **options)

    return start


@pytest.fixture
def target(launch):
    return launch(FaultProxy)


def check_config(tmp_path, text):
    (tmp_path / "parca.yaml").write_text(text)
    command = [executable("flarestack-scraper"), "--check-config"]
    return subprocess.run(
        command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "line, words",
    [
        ("scrape_intervall: 5s", "is it scrape_interval?"),
        ("scrape_interval: soon", "expected a duration"),
        ("scrape_timeout: 10s", "greater than the scrape_interval"),
        ("scheme: ftp", "http or https"),
        ("consul_sd_configs: [{server: x}]", "consul_sd_configs: this kind of discovery is not"),
        ("kubernetes_sd_configs: [{role: ingress}]", '"ingress" is not supported'),
        ("kubernetes_sd_configs: [{role: pod, bearer_token: hunter2}]", "needs api_server"),
        ("kubernetes_sd_configs: [{role: pod, selectors: [{role: node}]}]", "looks at no nodes"),
        ("dns_sd_configs: [{names: [x], type: A}]", "need a port"),
        ("file_sd_configs: [{files: [x.txt]}]", "must end in"),
        ("http_sd_configs: [{url: 'me:hunter2@x'}]", "expected a URL"),
        ("static_configs: [{targets: ['http://x']}]", "host:port"),
        ("relabel_configs: [{regex: '(', target_label: x}]", "regex"),
        ("profiling_config: {pprof_config: {x: {enabled: true}}}", "needs a path"),
        ("basic_auth: hunter2", "basic_auth"),
        ("basic_auth: {password: hunter2, password_file: x}", "not both"),
        ("tls_config: {key: hunter2}", "go together"),
        ('http_headers: {X: {secrets: ["hunter2\\n"]}}', "line break"),
        ("http_headers: {'X Y': {secrets: [hunter2]}}", "forbidden character"),
        ("http_headers: {AUTHORIZATION: {secrets: [hunter2]}}", "cannot be set in http_headers"),
        ("http_headers: {X: {secrets: [[hunter2]]}}", "a list of plain values"),
        ("tls_config: {min_version: TLS13, max_version: TLS12}", "below min_version"),
        ("no_proxy: x", "needs proxy_url"),
        ("proxy_url: 'me:hunter2@x'", "expected a URL"),
        ("proxy_connect_header: hunter2", "proxy_connect_header: expected"),
        ('proxy_connect_header: {X: ["hunter2\\n"]}', "line break"),
        ("oauth2: {proxy_from_environment: true, no_proxy: x}", "excludes proxy_url and no_proxy"),
        ("oauth2: {client_id: me, client_secret: hunter2}", "token_url are required"),
        ("oauth2: {client_id: me, token_url: 'me:hunter2@x'}", "expected a URL"),
        ("oauth2: {endpoint_params: hunter2}", "endpoint_params: expected"),
        ("oauth2: {endpoint_params: {audience: [hunter2]}}", "audience: expected"),
        ("http_sd_configs: [{url: 'http://x', bearer_token: hunter2, oauth2: {}}]", "only one of"),
    ],
)
def test_mistakes_are_reported_by_line(tmp_path, line, words):
    result = check_config(tmp_path, f"scrape_configs:\n- job_name: a\n  {line}\n")
    assert result.returncode == 1
    assert "parca.yaml: line 3: " in result.stderr and words in result.stderr
    assert "hunter2" not in result.stderr


def test_the_documented_configurations_are_valid(tmp_path):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/scraper.md").read_text(), re.DOTALL)
    assert len(examples) >= 3
    for text in examples:
        result = check_config(
            tmp_path, text if "scrape_configs" in text else f"scrape_configs:\n{text}"
        )
        assert result.returncode == 0, text + result.stderr


def test_entries_and_parameters_make_parcas_urls(scrape, target):
    entries = {"block": {"enabled": False}, "mutex": {"path": "locks", "seconds": 3}}
    entries |= {"off": {"path": "/off"}, "wall": {"enabled": True, "path": "/w", "delta": True}}
    profiles = {"path_prefix": "/app/", "pprof_config": entries}
    settings = {"scrape_interval": "1m30s", "params": {"gc": ["1", "2"]}}
    scraper = scrape([job("app", target.address, profiling_config=profiles, **settings)])
    assert sorted(
        t["url"].removeprefix(f"http://{target.address}") for t in scraper.targets("app")
    ) == [
        "/app/debug/pprof/allocs?gc=1&gc=2",
        "/app/debug/pprof/goroutine?gc=1&gc=2",
        "/app/debug/pprof/profile?gc=1&gc=2&seconds=90",
        "/app/locks?gc=1&gc=2",
        "/app/w?gc=1&gc=2&seconds=90",
    ]


def test_reloads_keep_baselines_and_survive_mistakes(scrape, shared_serve, target):
    growing = target.inject(GrowingHeap(), path="allocs").fault
    first = job("kept", target.address)
    scraper = scrape([first, job("old", "127.0.0.1:1")])
    scraper.wait_health("kept")

    scraper.configure([first | {"scrape_interval": "100ms"}, job("new", "127.0.0.1:1")])
    wait_for(lambda: scraper.status()["targets"].keys() == {"kept", "new"})
    replace_file(scraper.config_path, "scrape_configs:\n- job_nam: x\n")
    assert "line 2" in wait_for(lambda: scraper.status()["configError"])
    assert scraper.metric("flarestack_scraper_config_ok") == 0
    assert scraper.status()["targets"].keys() == {"kept", "new"}
    reloads = scraper.metric("flarestack_scraper_reloads_total")
    scraper.signal(signal.SIGHUP)
    wait_for(lambda: scraper.metric("flarestack_scraper_reloads_total") > reloads)
    scraper.configure([first])
    wait_for(lambda: not scraper.status()["configError"])

    total = growing.hold(scraper, "kept")
    assert scraper.stop() == 0
    assert shared_serve.client.total('{service_name="kept"}', ALLOC_SPACE) == total


def drip(exchange):
    exchange.reply(200, length=1000)
    for _ in range(1000):
        exchange.wfile.write(b"x")
        time.sleep(0.2)


def test_bad_targets_are_down_with_their_cause_and_delay_no_other(scrape, target):
    hasty = {"scrape_timeout": "2s"}
    wrong_type = {"profiling_config": only(keep_sample_type=[{"type": "HEAP", "unit": "bytes"}])}
    cases = {
        "hangs": (faults.stall, hasty, "timed out with no answer"),
        "drips": (drip, hasty, "of the answer received"),
        "circles": (
            answer(302, b"", {"Location": "/circles"}),
            {"follow_redirects": True},
            "redirects",
        ),
        "moved": (answer(302, b"", {"Location": "/fine"}), {}, "HTTP status 302"),
        "html": (answer(200, b"\n<!doctype html><p>hello"), {}, "HTML"),
        "empty": (answer(200), {}, "empty"),
        "text": (answer(200, b"heap profile: 1: 2 [3: 4] @ heap/1048576\n"), {}, "not pprof"),
        "cut": (answer(200, HEAP[:-9]), {}, "truncated"),
        "bomb": (answer(200, gzip.compress(bytes(20 << 20))), {}, "inflates to more than 1 MiB"),
        "flood": (answer(200, bytes(2 << 20)), {}, "larger than 1 MiB"),
        "markup": (answer(500, b"x <script>alert(1)</script>"), {}, "<script>"),
        "types": (answer(200, HEAP), wrong_type, "has alloc_space/bytes, inuse_space/bytes"),
        "stuck": (faults.stall, {}, None),
        "fine": (answer(200, HEAP), {}, None),
    }
    jobs = [job("closed", free_address()), job("invalid", "a/b")]
    for name, (fault, settings, _) in cases.items():
        target.inject(fault, path=f"^/{name}")
        rules = [{"target_label": "__profile_path__", "replacement": f"/{name}"}]
        jobs.append(
            job(name, target.address, relabel_configs=rules, scrape_interval="1s", **settings)
        )
    scraper = scrape(jobs, "--max-profile-size", "1MiB", "--memory-limit", "64MiB")

    causes = {name: case[2] for name, case in cases.items() if case[2]}
    for name, cause in (causes | {"closed": "refused", "invalid": "host:port"}).items():
        wait_for(
            lambda n=name, c=cause: c in scraper.targets(n)[0]["lastError"], f"{name}: {cause}"
        )
        assert scraper.targets(name)[0]["health"] == BAD
    scraper.wait_scrapes("fine", 2)
    assert scraper.targets("stuck")[0]["health"] == "HEALTH_UNKNOWN_UNSPECIFIED"
    page = request(scraper.address, "GET", "/targets").check().text
    assert "alert(1)" in page and "<script" not in page
    assert scraper.stayed_within(64 << 20)
    assert scraper.stop() == 0


def test_bombs_are_asked_less_and_less(scrape, target):
    bombs = target.inject(answer(200, gzip.compress(bytes(70 << 20), 1)), path="^/bomb")
    target.inject(answer(200, HEAP))
    jobs = [job(f"bomb{i}", target.address, profiling_config=only(path="/bomb")) for i in range(4)]
    scraper = scrape([*jobs, job("fine", target.address)])
    for each in jobs:
        assert "inflates to more" in scraper.wait_health(each["job_name"], BAD)[0]["lastError"]
    before = bombs.hits
    scraper.wait_scrapes("fine", 20)
    assert bombs.hits - before <= len(jobs) * 8


def test_hoarders_give_way_to_an_ordinary_large_profile(scrape, target):
    def hoard(exchange):
        exchange.reply(200, bytes(7 << 20), length=8 << 20)
        hoarded.append(exchange.path)
        faults.stall(exchange)

    hoarded = []
    target.inject(hoard, path="^/hoard")
    large = pprof.write({f"main;f{i}" + "x" * 4000: 1 for i in range(300)}, compress=False)
    target.inject(answer(200, large))
    hoarders = [
        job(f"h{i}", target.address, profiling_config=only(path="/hoard")) for i in range(12)
    ]
    scraper = scrape(hoarders, "--memory-limit", "96MiB")
    wait_for(lambda: len(hoarded) >= 6)
    scraper.configure([*hoarders, job("large", target.address)])
    scraper.wait_scrapes("large", 3)
    assert scraper.stop() == 0


def test_credentials_are_sent_and_never_shown(scrape, launch, target, tmp_path):
    def grant(exchange):
        """Takes the login only in the form, and says so carelessly."""
        if b"client_secret=s3cret-client" in exchange.body and b"scope=a+b" in exchange.body:
            exchange.reply(200, b'{"access_token": "s3cret-access", "expires_in": 600}', JSON)
        else:
            exchange.reply(401, str(exchange.headers).encode())

    grants = target.inject(grant, "POST", "/token")
    target.inject(lambda e: e.reply(403, f"{e.path} {e.headers}".encode()))
    (tmp_path / "token").write_text("s3cret-file\n")
    oauth = {"client_id": "me", "client_secret": "s3cret-client", "scopes": ["a", "b"]}
    basic = "Basic " + base64.b64encode(b"me:s3cret-basic").decode()
    cases = {
        basic: {"basic_auth": {"username": "me", "password": "s3cret-basic"}},
        "Bearer s3cret-file": {"bearer_token_file": str(tmp_path / "token")},
        "Token s3cret-own": {"authorization": {"type": "Token", "credentials": "s3cret-own"}},
        "Bearer s3cret-access": {"oauth2": oauth | {"token_url": f"http://{target.address}/token"}},
        "s3cret-header": {"http_headers": {"X-Key": {"secrets": ["s3cret-header"]}}},
        "key=s3cret-param": {"params": {"key": ["s3cret-param"]}},
        "bWU6czNjcmV0LXByb3h5": {"proxy_url": f"http://me:s3cret-proxy@{target.address}"},
    }
    jobs = [job(f"j{i}", target.address, **settings) for i, settings in enumerate(cases.values())]
    listing = {"url": f"http://me:s3cret-url@{target.address}/list?token=s3cret-query"}
    scraper = scrape([*jobs, job("listed", http_sd_configs=[listing])], "--log-level", "debug")
    for each in jobs:
        assert "403" in scraper.wait_health(each["job_name"], BAD)[0]["lastError"]
    wait_for(lambda: scraper.status()["discoveryErrors"])

    def received():
        return "".join(f"{path} {headers}" for _, path, headers in list(target.requests))

    assert all(sign in received() for sign in cases)
    replace_file(tmp_path / "token", "s3cret-rotated")
    wait_for(lambda: "Bearer s3cret-rotated" in received())
    assert grants.hits == 2

    paths = ("/targets", "/api/targets", "/metrics")
    shown = scraper.log() + "".join(request(scraper.address, "GET", path).text for path in paths)
    assert "s3cret" not in shown and basic not in shown and "bWU6" not in shown


def oauth_at(issuer, **more):
    return {"client_id": "me", "token_url": f"http://{issuer.address}/token"} | more


def test_a_target_is_not_asked_without_its_credentials(scrape, launch, target, tmp_path):
    issuer = launch(FaultProxy)
    issuer.inject(answer(403, b"s3cret"), path="/token")
    issuer.inject(answer(200, b'{"id_token": "s3cret"}', JSON))
    absent = str(tmp_path / "absent")
    cases = {
        "oauth2: token_url answered with HTTP status 403": oauth_at(issuer),
        "gave no access_token": oauth_at(issuer, token_url=f"http://{issuer.address}/other"),
        f"oauth2: {absent}: ": oauth_at(issuer, client_secret_file=absent),
    }
    scraper = scrape([job(f"j{i}", target.address, oauth2=o) for i, o in enumerate(cases.values())])
    for i, cause in enumerate(cases):
        error = scraper.wait_health(f"j{i}", BAD)[0]["lastError"]
        assert cause in error and "s3cret" not in error
    assert not target.requests


@pytest.mark.parametrize("kept", ["", "a", "b", "c"])
def test_jobs_may_be_removed_while_they_wait_for_a_shared_token(scrape, launch, target, kept):
    issuer, forms, released = launch(FaultProxy), [], threading.Event()

    def grant(exchange):
        forms.append(urllib.parse.parse_qs(exchange.body.decode()))
        released.wait(PATIENCE_SECONDS)
        exchange.reply(200, b'{"access_token": "granted"}', JSON)

    issuer.inject(grant)
    target.inject(answer(200, HEAP))
    oauth = oauth_at(issuer, endpoint_params={"aud ience": "a&b=c+é"})

    def jobs(names):
        waiting = [job(n, target.address, oauth2=oauth, params={"job": [n]}) for n in names]
        return [*waiting, job("plain", target.address)]

    def reload(names):
        scraper.configure(jobs(names))
        scraper.signal(signal.SIGHUP)
        wait_for(lambda: set(scraper.status()["targets"]) == {*names, "plain"}, "the reload")

    scraper = scrape(jobs("abc"))
    wait_for(lambda: forms, "a request for a token")
    scraper.wait_scrapes("plain", 2)  # By then the others have had their turn.
    reload(kept)
    released.set()
    reload(kept + "d")
    for name in kept + "d":
        scraper.wait_health(name)
    seen = {(p.partition("job=")[2], h["Authorization"]) for _, p, h in list(target.requests)}
    assert seen == {("", None)} | {(name, "Bearer granted") for name in kept + "d"}
    assert forms[0] == {"grant_type": ["client_credentials"], "aud ience": ["a&b=c+é"]}


def test_tls_and_proxies(scrape, launch, tmp_path):
    certificate, key = make_certificate(tmp_path, "target", "DNS:shop.test")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.load_verify_locations(certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    secure, proxy = launch(FaultProxy, tls=context), launch(FaultProxy)
    for server in (secure, proxy):
        server.inject(answer(200, HEAP))

    files = {"ca_file": certificate, "cert_file": certificate, "key_file": key}
    in_place = {name[:-5]: (tmp_path / path).read_text() for name, path in files.items()}
    good = {
        "files": files | {"server_name": "shop.test", "min_version": "TLS13"},
        "in-place": in_place | {"server_name": "shop.test"},
        "unverified": files | {"insecure_skip_verify": True},
    }
    bad = {"wrong-name": files, "no-login": {"insecure_skip_verify": True}}
    bad["no-authority"] = {"cert_file": certificate, "key_file": key, "server_name": "shop.test"}
    jobs = [job(n, secure.address, scheme="https", tls_config=t) for n, t in (good | bad).items()]
    closed, proxy_url = free_address(), f"http://{proxy.address}"
    jobs.append(job("proxied", closed, proxy_url=proxy_url))
    jobs.append(job("exempt", closed, proxy_url=proxy_url, no_proxy="127.0.0.0/8"))
    jobs.append(job("by-environment", closed, proxy_from_environment=True))
    jobs.append(job("direct", closed))
    scraper = scrape(jobs, env={"http_proxy": proxy_url})
    for name in [*good, "proxied", "by-environment"]:
        scraper.wait_health(name)
    for name in [*bad, "exempt", "direct"]:
        scraper.wait_health(name, BAD)


def test_file_discovery(scrape, tmp_path):
    first, second = tmp_path / "a.json", tmp_path / "b.yml"
    replace_file(first, [{"targets": ["127.0.0.1:1"], "labels": {"zone": "a"}}])
    files = [{"files": [f"{tmp_path}/*.json", str(second)]}]
    scraper = scrape([job("app", file_sd_configs=files, scrape_interval="99s")])
    found = scraper.wait_instances("app", "127.0.0.1:1")["127.0.0.1:1"]
    assert found["discoveredLabels"]["__meta_filepath"] == str(first)
    assert found["labels"]["zone"] == "a"

    replace_file(first, "[{")
    replace_file(second, "- targets: ['127.0.0.1:2', '127.0.0.1:2', '[::1]:3']")
    scraper.wait_instances("app", "127.0.0.1:1", "127.0.0.1:2", "[::1]:3")
    assert "a.json" in scraper.status()["discoveryErrors"][0]["error"]
    first.unlink()
    scraper.wait_instances("app", "127.0.0.1:2", "[::1]:3")
    assert not scraper.status()["discoveryErrors"]


def test_http_discovery(scrape, target):
    reply = [200, b'[{"targets": ["127.0.0.1:1"]}]', JSON]
    target.inject(lambda exchange: exchange.reply(*reply))
    listing = {"url": f"http://{target.address}/list", "refresh_interval": "100ms"}
    scraper = scrape([job("app", http_sd_configs=[listing], scrape_interval="99s")])
    found = scraper.wait_instances("app", "127.0.0.1:1")["127.0.0.1:1"]
    assert found["discoveredLabels"]["__meta_url"] == listing["url"]
    assert target.requests[0][2]["X-Prometheus-Refresh-Interval-Seconds"] == "0.1"

    reply[:] = 200, b"[]", {"Content-Type": "text/html"}
    wait_for(lambda: scraper.status()["discoveryErrors"])
    scraper.wait_instances("app", "127.0.0.1:1")
    reply[:] = 200, b"[]", JSON
    scraper.wait_instances("app")


def test_replicas_share_the_targets(scrape):
    addresses = [f"127.0.0.1:{port}" for port in range(1, 21)]
    jobs = [job("app", *addresses, scrape_interval="1d", scrape_timeout="2d", profiling_config={})]
    shares = [
        [target["labels"]["instance"] for target in scraper.targets("app")]
        for index in ("0", "scraper-1")
        for scraper in [scrape(jobs, "--shard-count", "2", "--shard-index", index)]
    ]
    assert sorted(shares[0] + shares[1]) == sorted(addresses * 5)
    assert all(shares) and not set(shares[0]) & set(shares[1])


def test_parcas_flags(scrape):
    flags = ["--mode=otlp-forwarder", "--log-format=json", "--path-prefix=/parca"]
    scraper = scrape([], *flags, "--http-read-timeout=5s", "--otlp-insecure")
    assert request(scraper.address, "GET", "/parca/api/targets").check().json()["targets"] == {}
    assert {json.loads(line)["level"] for line in scraper.log().splitlines()} == {"info"}
