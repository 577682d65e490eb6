"""TLS on the listeners that clients call."""

import contextlib
import os
import random
import re
import signal
import socket
import ssl
import subprocess
from dataclasses import replace
from pathlib import Path

import grpc
import pytest

from harness import client, pprof, scraping, sdks
from harness.access import Authority, TlsServe, Tokens, bearer, https, ready_over_tls, run
from harness.faults import FaultProxy
from harness.processes import PATIENCE_SECONDS, free_address, wait_for
from harness.tools import BIN, clean_environment, require


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE_SECONDS)


def shake_hands(context, address):
    return context.wrap_socket(connect(address), server_hostname="localhost")


def common_name(context, address):
    with shake_hands(context, address) as connection:
        return connection.getpeercert()["subject"][0][0][1]


def grpc_push(address, authority, profile, token):
    credentials = grpc.ssl_channel_credentials(authority.path.read_bytes())
    labels = {"__name__": "process_cpu", "service_name": "app"}
    with grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
        channel.unary_unary(client.PUSH)(
            client.push_request(profile, labels),
            metadata=[("authorization", f"Bearer {token}")],
            timeout=PATIENCE_SECONDS,
        )


def test_every_listener_speaks_tls_and_nothing_else(launch, authority, tmp_path):
    tokens, otlp, metrics = Tokens(tmp_path), free_address(), free_address()
    root = tokens.create("admin", "*")
    flags = [*tokens.flags, "--otlp-listen", otlp, "--metrics-listen", metrics]
    serve = launch(TlsServe, authority, *flags)
    admin = serve.client.as_tenant(None, root)
    admin.push({"main;http": 1}).check()
    grpc_push(serve.address, authority, pprof.write({"main;grpc": 2}), root)
    grpc_push(otlp, authority, pprof.write({"main;other": 3}), root)
    assert admin.stacks() == {"main;http": 1, "main;grpc": 2, "main;other": 3}
    shown = https(serve.context, metrics, "GET", "/metrics").check().text
    assert "flarestack_tls_certificate_expiry_timestamp_seconds 1" in shown
    assert f"listening on https://{serve.address}" in serve.log()
    for address in [serve.address, otlp, metrics]:
        plain = client.request(address, "GET", "/metrics", None, bearer(root))
        assert plain.status == 400 and "use https://" in plain.text
    assert serve.stop() == 0


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_large_bodies_cross_whole_in_both_directions(launch, authority, version):
    serve = launch(TlsServe, authority)
    names = random.Random(1)
    stacks = {f"main;{names.randbytes(100).hex()}": i + 1 for i in range(8000)}
    folded = "".join(f"{stack} {count}\n" for stack, count in stacks.items())

    def curl(path, *options, input=None):
        command = [require("curl"), "-sS", "--fail", "--cacert", authority.path, version, *options]
        command += ["-w", "%{stderr}%{http_version}", serve.url + path]
        done = subprocess.run(command, input=input, env=clean_environment(), capture_output=True)
        assert (done.returncode, done.stderr.decode()) == (0, version.removeprefix("--http"))
        return done.stdout.decode()

    curl("/ingest?name=big", "--data-binary", "@-", input=folded.encode())
    query = f"query={pprof.CPU}%7B%7D&from=now-1h&until=now%2B1h&max-nodes=100000"
    answer = curl(f"/pyroscope/render?{query}")
    assert {stack[5:] for stack in stacks} <= set(answer.split('"'))


def test_old_protocols_and_weak_ciphers_are_refused(launch, authority):
    serve = launch(TlsServe, authority, "--log-level", "debug")

    def handshake(*options):
        command = [require("openssl"), "s_client", "-connect", serve.address, *options]
        done = subprocess.run(command, input="", capture_output=True, text=True)
        return done.stderr if done.returncode else "ok"

    assert (handshake("-tls1_3"), handshake("-tls1_2")) == ("ok", "ok")
    assert "alert protocol version" in handshake("-tls1_1", "-cipher", "ALL:@SECLEVEL=0")
    assert "alert handshake failure" in handshake("-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA")
    assert "with 127.0.0.1: no shared cipher" in serve.log()


def test_plain_http_can_be_kept_while_clients_move(launch, authority):
    serve = launch(TlsServe, authority, "--tls-allow-plain")
    client.Client(serve.address, serve.address).push({"main": 1}).check()
    assert serve.client.stacks() == {"main": 1}


def test_new_certificates_are_taken_up_and_broken_ones_are_not(launch, authority, tmp_path):
    serve = launch(TlsServe, authority)
    earlier = shake_hands(serve.context, serve.address)
    certificate, key = authority.issue("renewed")
    certificate.replace(tmp_path / "server.crt")
    wait_for(lambda: "keeping the old certificates" in serve.log())
    assert common_name(serve.context, serve.address) == "server"
    assert 'files_ok{kind="certificate"} 0' in serve.client.get("/metrics").text
    key.replace(tmp_path / "server.key")
    wait_for(lambda: common_name(serve.context, serve.address) == "renewed")
    wait_for(lambda: 'files_ok{kind="certificate"} 1' in serve.client.get("/metrics").text)
    with earlier:
        earlier.sendall(b"GET /ready HTTP/1.1\r\n\r\n")
        assert earlier.recv(100).startswith(b"HTTP/1.1 200")


def test_a_service_does_not_start_on_keys_that_cannot_protect_it(authority, tmp_path):
    def secret(name, text):
        (tmp_path / name).write_text(text)
        return ["--cluster-secret-file", tmp_path / name]

    tls = authority.server_flags()
    locked = tmp_path / "locked.key"
    lock = ["pkey", "-in", tls[-1], "-aes128", "-passout", "pass:word", "-out", locked]
    subprocess.run([require("openssl"), *lock], check=True)
    own = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"]
    own += ["--bucket", f"file://{tmp_path}/bucket"]
    for flags, words in [
        (tls, "--tls-cert-file needs --cluster-secret-file"),
        ([*tls, "--tls-key-file", authority.key], "the certificate's key"),
        ([*tls, "--tls-key-file", locked], "with no passphrase"),
        ([*tls, "--tls-client-ca-file", authority.key], "--tls-client-ca-file must be a PEM"),
        (secret("blank", " \n\n"), "--cluster-secret-file: it is empty"),
        (secret("short", "a" * 64 + "\nhunter2\n"), "line 2: each line is a secret of at least"),
        (secret("many", ("hunter2" * 9 + "\n") * 9), "more than 8 secrets"),
    ]:
        result = run("flarestack-metastore", *own, *flags)
        assert result.returncode == 1 and words in result.stderr and "hunter2" not in result.stderr


def test_client_certificates(launch, authority, tmp_path):
    clients, strangers = Authority(tmp_path, "clients"), Authority(tmp_path, "strangers")
    known, unknown = clients.issue("known"), strangers.issue("unknown")
    serve = launch(TlsServe, authority, "--tls-client-ca-file", clients.path)

    def admits(identity):
        with contextlib.suppress(OSError):
            return replace(serve.client, context=authority.context(identity)).get("/routes").status

    assert (admits(known), admits(unknown), admits(None)) == (200, None, 401)
    assert serve.client.get("/ready").status == 200

    def settle(*flags):
        return run("flarestack", "admin", "settle", "--url", serve.url, *flags)

    trust = ["--ca-file", authority.path]
    assert "--ca-file" in settle().stderr
    assert "--ca-file must be a PEM file" in settle("--ca-file", known[1]).stderr
    assert "client certificate" in settle(*trust).stderr
    assert settle(*trust, "--cert-file", unknown[0], "--key-file", unknown[1]).returncode == 1
    assert "its key" in settle(*trust, "--cert-file", known[0], "--key-file", known[0]).stderr
    assert settle(*trust, "--cert-file", known[0], "--key-file", known[1]).returncode == 0
    assert "the certificate /CN=known from 127.0.0.1 began" in serve.log()

    strangers.path.replace(clients.path)
    wait_for(lambda: admits(unknown) == 200)
    assert admits(known) is None


def test_stalled_and_senseless_handshakes_end_and_leave_nothing(launch, authority):
    serve = launch(TlsServe, authority, "--client-timeout", "2s")
    starts = [b"\x16", b"\x16\x03\x01\x40\x00\x01\x01\xff\xff", b"\x16" + bytes(range(200))]
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(serve.address)) for _ in starts]
        for connection, start in zip(connections, starts, strict=True):
            connection.sendall(start)
        for connection in connections:
            while connection.recv(4096):
                pass
    wait_for(lambda: "\nflarestack_connections 1\n" in serve.client.get("/metrics").text)


@pytest.mark.parametrize("stall", ["idle", "in a hello", "after a hello", "in a record"])
def test_stalled_connections_are_charged_what_they_hold(launch, authority, stall):
    serve = launch(TlsServe, authority, "--client-timeout", "1h")
    count = 100

    def charged_bytes():
        text = serve.client.get("/metrics").text
        return float(re.search(r'memory_used_bytes\{part="connections"\} (\S+)', text)[1])

    def open_one():
        connection, sent = connect(serve.address), ssl.MemoryBIO()
        if stall == "in a hello":
            connection.sendall(b"\x16\x03\x01\x00\x05\x01\x02\x00\x00\x03")
        elif stall == "after a hello":
            with pytest.raises(ssl.SSLWantReadError):
                serve.context.wrap_bio(ssl.MemoryBIO(), sent, False, "localhost").do_handshake()
            connection.sendall(sent.read())
        else:
            connection = serve.context.wrap_socket(connection, server_hostname="localhost")
            if stall == "in a record":
                os.write(connection.fileno(), b"\x17\x03\x03\x40\x00" + bytes(16000))
        return connection

    resident_before, charged_before = serve.memory_bytes("RssAnon"), charged_bytes()
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(open_one())
        wait_for(lambda: f"_connections {count + 1}\n" in serve.client.get("/metrics").text)
        charged = charged_bytes() - charged_before
        grown = serve.memory_bytes("RssAnon") - resident_before
        assert grown < charged + (1 << 19) or "asan" in str(BIN)


def test_the_go_sdk_pushes_with_a_token_over_tls(launch, authority, tmp_path):
    tokens = Tokens(tmp_path)
    writer, reader = tokens.create("write"), tokens.create("read")
    serve = launch(TlsServe, authority, *tokens.flags)
    env = {"TOKEN": writer, "SSL_CERT_FILE": str(authority.path)}
    program = launch(sdks.Program, [sdks.built("go-app"), serve.url], env)
    sdks.wait_for_function(serve.client.as_tenant(None, reader), "{}", pprof.CPU, "hotFunction")
    assert "[ERROR]" not in program.log()


class TlsScraper(scraping.Scraper):
    def __init__(self, folder, authority, jobs, *flags):
        super().__init__(folder, jobs, *authority.server_flags("scraper"), *flags)
        self.context = authority.context()

    def is_ready(self):
        return ready_over_tls(self, self.context)


@pytest.fixture
def target(launch):
    proxy = launch(FaultProxy)
    proxy.inject(scraping.GrowingHeap())
    return proxy


@pytest.mark.parametrize("flag", ["--url", "--store-address"])
def test_the_scraper_shows_a_token_and_a_certificate(launch, authority, target, tmp_path, flag):
    tokens, identity = Tokens(tmp_path), authority.issue("sender")
    (tmp_path / "token").write_text(tokens.create("write"))
    reader = tokens.create("read")
    serve = launch(TlsServe, authority, *tokens.flags, "--tls-client-ca-file", authority.path)
    scraper = launch(
        TlsScraper,
        authority,
        [scraping.job("app", target.address)],
        *[flag, serve.url if flag == "--url" else serve.address],
        *["--bearer-token-file", tmp_path / "token", "--store-ca-file", authority.path],
        *["--store-cert-file", identity[0], "--store-key-file", identity[1]],
    )
    asking = replace(serve.client, token=reader, context=authority.context(identity))
    wait_for(lambda: asking.total(type=scraping.ALLOC_SPACE))
    assert target.address in https(scraper.context, scraper.address, "GET", "/targets").text
    with pytest.raises(ssl.SSLCertVerificationError):
        https(ssl.create_default_context(), scraper.address, "GET", "/targets")


def test_the_scraper_inside_serve_needs_nothing_set_up(launch, authority, target, tmp_path):
    tokens, identity = Tokens(tmp_path), authority.issue("reader")
    reader = tokens.create("read")
    config = tmp_path / "scrape.yaml"
    scraping.replace_file(config, {"scrape_configs": [scraping.job("app", target.address)]})
    flags = [*tokens.flags, "--tls-client-ca-file", authority.path, "--scrape-config", config]
    serve = launch(TlsServe, authority, *flags)
    asking = replace(serve.client, token=reader, context=authority.context(identity))
    wait_for(lambda: asking.total(type=scraping.ALLOC_SPACE))

    sockets = subprocess.run([require("ss"), "-Hltnp"], capture_output=True, text=True).stdout
    listening = {line.split()[3] for line in sockets.splitlines() if f"pid={serve.pid}," in line}
    (own,) = listening - {serve.address}
    assert own.startswith("127.0.0.1:")
    for token in [None, reader, tokens.create("admin", "*")]:
        assert client.Client(own, own, token=token).push({"main": 1}).status == 401


def test_no_handshake_is_spent_on_a_client_that_has_left(launch, authority):
    serve = launch(TlsServe, authority)
    sent = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        authority.context().wrap_bio(
            ssl.MemoryBIO(), sent, server_hostname="localhost"
        ).do_handshake()
    hello = sent.read()

    serve.signal(signal.SIGSTOP)
    wait_for(lambda: all_stopped(serve.pid), "the server to stop")
    with connect(serve.address) as gone, connect(serve.address) as waiting:
        gone.sendall(hello)
        gone.shutdown(socket.SHUT_WR)
        waiting.sendall(hello)
        serve.signal(signal.SIGCONT)
        assert waiting.recv(1) == hello[:1]
        assert gone.recv(1) == b""


def all_stopped(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/status")
    return all("State:\tT" in status.read_text() for status in threads)
