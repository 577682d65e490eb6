"""The server, as curl, grpcio and bare sockets see it. transport.c has the handlers."""

import contextlib
import gzip
import http.client
import json
import random
import signal
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import client, wire
from harness.processes import PATIENCE_SECONDS, Process, free_address, wait_for
from harness.tools import HELPERS, clean_environment, require

MIB = 1 << 20
ECHO = "/test.Test/Echo"
JSON = {"Content-Type": "application/json"}
PROTO = {"Content-Type": "application/proto"}
BOTH_VERSIONS = pytest.mark.parametrize("version", ["--http1.1", "--http2-prior-knowledge"])


class Server(Process):
    def __init__(self, folder, *flags):
        address = free_address()
        command = [HELPERS / "transport", "--listen", address, *flags]
        super().__init__(command, folder / "transport.log", address)

    def close(self):
        """Every test ends with a clean shutdown, which also checks for leaks."""
        status = self.stop() if self.running else 0
        super().close()
        assert status == 0, self.log()

    def get(self, path, headers=None):
        return client.request(self.address, "GET", path, None, headers)

    def post(self, path, body=b"", headers=None):
        return client.request(self.address, "POST", path, body, headers)

    def connect(self, data=b""):
        host, port = self.address.split(":")
        connection = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        connection.sendall(data)
        return connection

    def channel(self):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        return grpc.insecure_channel(
            self.address, [*options, ("grpc.use_local_subchannel_pool", 1)]
        )

    def curl(self, path, *options, input=None):
        command = [require("curl"), "-sS", "--max-time", str(PATIENCE_SECONDS), *options]
        return subprocess.run(
            [*command, f"http://{self.address}{path}"],
            input=input,
            env=clean_environment(),
            capture_output=True,
            check=True,
        ).stdout

    def wait_for_metric(self, name, value, **labels):
        wait_for(lambda: self.metric(name, **labels) == value, f"{name} to be {value}")


@pytest.fixture(scope="module")
def server(launch_shared):
    return launch_shared(Server)


@pytest.fixture
def channel(server):
    with server.channel() as opened:
        yield opened


def pair(value, name=None):
    return wire.message({1: name, 2: value})


def frame(message, flags=0):
    return struct.pack(">BI", flags, len(message)) + message


def noise(size):
    return random.Random(size).randbytes(size)


def head(path, size, *lines):
    lines = [f"POST {path} HTTP/1.1", "Host: x", f"Content-Length: {size}", *lines]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def read_response(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return client.Response(reply.status, reply.headers, reply.read())


def read_to_end(connection):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while part := connection.recv(65536):
            data += part
    return data


def grpc_failure(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code(), caught.value.details()


# Plain HTTP


@BOTH_VERSIONS
@pytest.mark.parametrize("size", [0, 1, 8191, 8192, 70_000, 5 * MIB])
@pytest.mark.parametrize("how", [("--data-binary", "@-"), ("-X", "POST", "-T", "-")])
def test_a_body_arrives_whole_with_or_without_a_stated_length(server, version, size, how):
    assert server.curl("/body", version, *how, input=noise(size)) == noise(size)


@BOTH_VERSIONS
def test_paths_and_parameters_are_decoded(server, version):
    answer = server.curl("/params/a%20b+c?a=1+%2B%202&b=3&%61=&a=100%", version)
    assert answer == b"/params/a b+c\n1 + 2\n\n100%"


@BOTH_VERSIONS
def test_head_gives_the_length_without_the_body(server, version):
    assert b"content-length: 5000\r\n" in server.curl("/text?size=5000", version, "--head")


def test_an_offer_to_upgrade_is_declined(server):
    assert server.curl("/text?size=2", "--http2", "-w", " %{http_version}") == b"xx 1.1"


def test_text_is_gzipped_only_for_a_client_that_asks(server):
    packed = server.get("/text?size=5000", {"Accept-Encoding": "br, GZIP;q=0.5"})
    assert gzip.decompress(packed.body) == b"x" * 5000
    assert packed.headers["Content-Encoding"] == "gzip"
    for accepted in ["identity", "gzip;q=0", "gzip; q=0.000", "br"]:
        assert server.get("/text?size=5000", {"Accept-Encoding": accepted}).body == b"x" * 5000


def test_pipelined_requests_are_answered_in_order_however_they_are_cut(server):
    chunked = b"POST /body HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    chunked += b"1;x=y\r\nt\r\n2\r\nwo\r\n0\r\nTrailer: 1\r\n\r\n"
    sent = head("/body", 3) + b"one" + chunked + b"HEAD /text?size=9 HTTP/1.1\r\n\r\n"
    sent += head("/body", 5, "Connection: close") + b"three"
    for step in [len(sent), 7, 1]:
        with server.connect() as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for at in range(0, len(sent), step):
                connection.sendall(sent[at : at + step])
            answers = read_to_end(connection).split(b"HTTP/1.1 200 OK")[1:]
        assert [a.split(b"\r\n\r\n")[1] for a in answers] == [b"one", b"two", b"", b"three"]


def test_http_1_0_gets_its_answer_and_a_close(server):
    with server.connect(b"GET http://elsewhere/text?size=3 HTTP/1.0\r\n\r\n") as connection:
        assert read_to_end(connection).endswith(b"connection: close\r\n\r\nxxx")


def test_unknown_paths_and_methods(server):
    assert server.get("/nothing").status == 404
    refusal = server.get(ECHO)
    assert (refusal.status, refusal.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        (b"nonsense\0\r\n\r\n", 400, "not HTTP"),
        (b"\x16\x03\x01\x02\x00\x01", 400, "not TLS"),
        (head("/body", "-1"), 400, "Content-Length"),
        (head("/body", "+1") + b"x", 400, "Content-Length"),
        (head("/body", 2**64 + 1) + b"x", 400, "Content-Length"),
        (head("/body", 1, "Content-Length: 2") + b"xy", 400, "more than one"),
        (head("/body", 5, "Transfer-Encoding: chunked") + b"0\r\n\r\n", 400, "more than one"),
        (head("/body", 0, "Transfer-Encoding : chunked"), 400, ""),
        (head("/body", 0, "A: 1", " folded"), 400, "folded"),
        (b"POST /body HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400, "chunked"),
        (b"POST /body HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400, "chunks"),
        (head("/body", 0, "A: " + "x" * 70_000), 431, "64 KiB"),
        (head("/body", 0, *["A: 1"] * 200), 431, "128 headers"),
    ],
    ids=range(13),
)
def test_a_malformed_request_is_refused_and_ends_its_connection(server, sent, status, words):
    with server.connect(sent + b"GET /text?size=1 HTTP/1.1\r\n\r\n") as connection:
        refusal = read_response(connection)
        assert read_to_end(connection) == b""
    assert refusal.status == status
    assert words in refusal.json()["message"]


# Connect


@BOTH_VERSIONS
def test_connect_in_json_and_protobuf(server, version):
    as_json = ["-H", "Content-Type: application/json; charset=utf-8", "-d", '{"value":"é"}']
    assert json.loads(server.curl(ECHO, version, *as_json)) == {"name": "anonymous", "value": "é"}
    as_proto = ["-H", "Content-Type: application/proto", "--data-binary", "@-"]
    assert server.curl(ECHO, version, *as_proto, input=pair("x")) == pair("x", "anonymous")


def test_compressed_bodies_are_inflated(server):
    zstd = b"\x28\xb5\x2f\xfd\x20\x03\x19\x00\x00" + pair("x")  # One frame of one raw block.
    for encoding, body in [("gzip", gzip.compress(pair("x"))), ("zstd", zstd)]:
        answer = server.post(ECHO, body, PROTO | {"Content-Encoding": encoding})
        assert answer.body == pair("x", "anonymous")


def test_a_handlers_header_cannot_start_another(server):
    assert server.post(ECHO, b"{}", JSON).headers["X-Echo"] == "a  b"


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"", JSON, 400, "empty"),
        (b'{"value": 1}', JSON, 400, "LabelPair.value"),
        (b'{"x":' + b"[" * 100_000, JSON, 400, "nested"),
        (pair("value")[:-1], PROTO, 400, "truncated"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "application/json"),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415, "gzip or zstd"),
        (gzip.compress(b"{}")[:-5], JSON | {"Content-Encoding": "gzip"}, 400, "truncated"),
        (gzip.compress(bytes(9 * MIB)), PROTO | {"Content-Encoding": "gzip"}, 413, "--max-body"),
        (b"{}", JSON | {"Connect-Timeout-Ms": "soon"}, 400, "not a timeout"),
    ],
    ids=range(9),
)
def test_a_bad_call_is_refused_with_its_cause(server, body, headers, status, words):
    refused = server.metric("test_refused_total")
    refusal = server.post(ECHO, body, headers)
    assert refusal.status == status
    assert words in refusal.json()["message"]
    assert server.metric("test_refused_total") == refused + 1


@pytest.mark.parametrize(
    ("name", "status", "code", "retryable"),
    [
        ("invalid", 400, "invalid_argument", False),
        ("limit", 400, "invalid_argument", False),
        ("too_large", 413, "resource_exhausted", False),
        ("not_found", 404, "not_found", False),
        ("denied", 403, "permission_denied", False),
        ("rate", 429, "resource_exhausted", True),
        ("overloaded", 503, "unavailable", True),
        ("io", 503, "unavailable", True),
        ("timeout", 504, "deadline_exceeded", True),
        ("corrupt", 500, "data_loss", False),
    ],
)
def test_failures_in_connect_and_grpc(server, channel, name, status, code, retryable):
    message = 'naïve "100%"\n<b>'
    refusal = server.post("/test.Test/Fail", pair(message, name), PROTO)
    assert (refusal.status, refusal.json()) == (status, {"code": code, "message": message})
    assert ("Retry-After" in refusal.headers) == retryable
    call = channel.unary_unary("/test.Test/Fail")
    assert grpc_failure(lambda: call(pair(message, name))) == (
        grpc.StatusCode[code.upper()],
        message,
    )


def test_a_route_can_reword_refusals_that_precede_its_handler(server):
    refusal = server.post("/reworded", b"x" * 11)
    assert (refusal.status, refusal.body) == (422, b"too_large")


# gRPC


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
@pytest.mark.parametrize("size", [1, 9000, 3 * MIB])
def test_grpc(channel, compression, size):
    value = noise(size).hex()
    answer, call = channel.unary_unary(ECHO).with_call(pair(value), compression=compression)
    assert answer == pair(value, "anonymous")
    assert ("x-last", "word") in call.trailing_metadata()


def test_many_grpc_calls_share_a_connection(channel):
    values = [noise(100 * i + 1).hex() for i in range(200)]
    calls = [channel.unary_unary(ECHO).future(pair(value)) for value in values]
    assert [call.result() for call in calls] == [pair(value, "anonymous") for value in values]


def test_grpc_refusals(channel):
    code, _ = grpc_failure(lambda: channel.unary_unary("/test.Test/Nothing")(b""))
    assert code == grpc.StatusCode.UNIMPLEMENTED
    code, message = grpc_failure(lambda: channel.unary_unary(ECHO)(pair("x" * 9 * MIB)))
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "--max-body" in message
    _, message = grpc_failure(lambda: channel.stream_unary(ECHO)(iter([pair("a"), pair("b")])))
    assert "not a stream" in message
    assert channel.unary_unary(ECHO)(pair("x")) == pair("x", "anonymous")


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_stream_can_be_answered_on_its_first_message(channel, size):
    answered = threading.Event()

    def messages():
        yield pair("x" * size)
        answered.wait(PATIENCE_SECONDS)

    answers = channel.stream_stream("/test.Test/First")(messages(), timeout=PATIENCE_SECONDS / 2)
    assert list(answers) == [pair("x" * size)]
    answered.set()


def test_grpc_over_http_1_as_profilecli_speaks_it(server):
    def call(path):
        options = ["-i", "-H", "Content-Type: application/grpc", "--data-binary", "@-"]
        return server.curl(path, *options, input=frame(pair("x"))).split(b"\r\n\r\n", 1)

    _, body = call(ECHO)
    assert body == frame(pair("x", "anonymous")) + b"x-last: word\r\ngrpc-status: 0\r\n"
    headers, body = call("/test.Test/Nothing")
    assert (headers.split(b"\r\n")[-1], body) == (b"grpc-status: 12", b"")


@BOTH_VERSIONS
def test_grpc_web(server, version):
    def call(body, codec="proto"):
        content_type = f"Content-Type: application/grpc-web+{codec}"
        return server.curl(ECHO, version, "-H", content_type, "--data-binary", "@-", input=body)

    ending = frame(b"x-last: word\r\ngrpc-status: 0\r\n", 0x80)
    assert call(frame(pair("x"))) == frame(pair("x", "anonymous")) + ending
    assert call(frame(b"{}"), "json") == frame(b'{"name":"anonymous"}') + ending
    for body, words in [
        (b"", b"no gRPC"),
        (frame(b"ab")[:-1], b"truncated"),
        (frame(b"", 1), b"unset"),
    ]:
        refusal = call(body)
        assert refusal == frame(refusal[5:], 0x80)
        assert b"grpc-status: 3\r\n" in refusal
        assert words in refusal


# Tenants


def test_without_multitenancy_only_internal_routes_heed_the_tenant(server):
    headers = JSON | {"X-Scope-OrgID": "team"}
    assert server.post(ECHO, b"{}", headers).json() == {"name": "anonymous"}
    assert server.post("/test.Test/Internal", b"{}", headers).json() == {"name": "team"}


def test_tenants_are_required_and_checked_before_the_body(launch):
    server = launch(Server, "--multitenancy")
    assert server.post(ECHO, b"{}", JSON | {"X-Scope-OrgID": "b|a|b"}).json() == {"name": "a+b"}
    for lines, status, words in [
        ([], 401, "X-Scope-OrgID"),
        (["X-Scope-OrgID:"], 401, "X-Scope-OrgID"),
        (["X-Scope-OrgID: ../a"], 400, "'/'"),
        (["X-Scope-OrgID: a|b"], 400, "takes one"),
        (["X-Scope-OrgID: a", "X-Scope-OrgID: b"], 400, "twice"),
    ]:
        with server.connect(head("/body", MIB, "Expect: 100-continue", *lines)) as connection:
            assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 %d" % status
            assert words in read_response(connection).json()["message"]
    with server.channel() as channel:
        call = channel.unary_unary(ECHO)
        assert grpc_failure(lambda: call(b""))[0] == grpc.StatusCode.UNAUTHENTICATED
        assert call(b"", metadata=[("x-scope-orgid", "a")]) == pair(None, "a")


def test_a_further_port_has_no_internal_routes(launch):
    public = free_address()
    launch(Server, "--also-listen", public)
    assert client.request(public, "POST", ECHO, b"{}", JSON).status == 200
    assert client.request(public, "POST", "/test.Test/Internal", b"{}", JSON).status == 404


# Admission


def test_too_large_a_body_is_refused_before_it_is_sent(server):
    with server.connect(head("/body", 8 * MIB + 1)) as connection:
        refusal = read_response(connection)
    assert refusal.status == 413
    assert "8 MiB; raise --max-body" in refusal.json()["message"]


def test_a_refusal_reaches_a_client_that_sends_everything_first(server):
    with server.connect(head("/body", 30 * MIB) + bytes(30 * MIB)) as connection:
        assert read_response(connection).status == 413


@BOTH_VERSIONS
def test_a_body_of_unknown_size_is_refused_on_crossing_the_limit(server, version):
    answer = server.curl("/body", version, "-X", "POST", "-T", "-", input=bytes(9 * MIB))
    assert "--max-body" in json.loads(answer)["message"]


@pytest.fixture
def small(launch):
    """It has 8 MiB for requests, a third of that for their bodies, and 2 MiB for connections."""
    return launch(Server, "--memory-limit", "32MiB")


def test_memory_can_lower_the_limit_on_a_body(small):
    assert "--memory-limit" in small.post("/body", bytes(5 * MIB)).json()["message"]
    assert small.post("/body", noise(4 * MIB)).body == noise(4 * MIB)


def test_bodies_wait_for_memory_and_none_is_lost(small):
    value = "x" * (MIB // 2)
    with ThreadPoolExecutor(12) as threads, small.channel() as channel:
        posts = [threads.submit(small.post, "/hold", noise(MIB + i)) for i in range(8)]
        small.wait_for_metric("flarestack_requests_waiting", 6)
        calls = [channel.unary_unary(ECHO).future(pair(value)) for _ in range(4)]
        small.wait_for_metric("flarestack_requests_waiting", 10)
        small.wait_for_metric("test_held", 2)
        assert small.metric("flarestack_memory_used_bytes", part="transport") < 2.1 * MIB
        small.post("/release").check()
        assert [post.result().body for post in posts] == [noise(MIB + i) for i in range(8)]
        assert [call.result() for call in calls] == [pair(value, "anonymous")] * 4
    small.wait_for_metric("flarestack_memory_used_bytes", 0, part="transport")


def test_compressed_bodies_wait_for_room_to_inflate(small):
    body, headers = gzip.compress(bytes(MIB)), {"Content-Encoding": "gzip"}
    with ThreadPoolExecutor(20) as threads:
        posts = [threads.submit(small.post, "/hold", body, headers) for _ in range(20)]
        small.wait_for_metric("flarestack_requests_waiting", 18)
        small.wait_for_metric("test_held", 2)
        small.post("/release").check()
        assert all(post.result().body == bytes(MIB) for post in posts)


def test_a_wait_for_memory_ends_in_a_retryable_refusal(small):
    with small.connect(head("/hold", 2 * MIB) + bytes(2 * MIB)):
        small.wait_for_metric("test_held", 1)
        assert small.post("/body", bytes(MIB), {"Connect-Timeout-Ms": "200"}).status == 504
        refusal = small.post("/body", bytes(MIB))
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert "--memory-limit" in refusal.json()["message"]


def test_announcing_a_body_reserves_nothing(small):
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(small.connect(head("/body", 4 * MIB) + b"x"))
        assert small.post("/body", noise(2 * MIB)).body == noise(2 * MIB)
        assert small.metric("flarestack_evictions_total") == 0


def test_stalled_senders_in_the_queue_do_not_each_get_the_whole_grace(small):
    with contextlib.ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(small.connect(head("/body", 4 * MIB) + bytes(10_000)))
        wait_for(lambda: small.metric("flarestack_requests_waiting"))
        assert small.post("/body", noise(MIB)).body == noise(MIB)


def test_a_small_body_does_not_queue_behind_large_ones(small):
    with ThreadPoolExecutor(2) as threads:
        posts = [threads.submit(small.post, "/hold", noise(2 * MIB)) for _ in range(2)]
        small.wait_for_metric("flarestack_requests_waiting", 1)
        assert small.post("/body", noise(50_000)).body == noise(50_000)
        assert not any(post.done() for post in posts)
        small.post("/release").check()


FLOOD_BODY = noise(20_000)


def send_as(connection, tenant, path):
    connection.sendall(head(path, len(FLOOD_BODY), f"X-Scope-OrgID: {tenant}") + FLOOD_BODY)


def flood_until_refused(server, stack):
    """Returns the connection whose request was the first to be refused."""
    stack.callback(server.post, "/release")
    held = 0
    while not server.metric("flarestack_evictions_total", reason="tenant_share"):
        last = stack.enter_context(server.connect())
        send_as(last, "noisy", "/hold")
        held += 1
        wait_for(
            lambda held=held: (
                server.metric("test_held")
                + server.metric("flarestack_evictions_total", reason="tenant_share")
                == held
            )
        )
    return last


def test_a_flood_is_told_to_retry_and_keeps_its_connections_while_others_are_served(launch):
    server = launch(Server, "--memory-limit", "32MiB", "--multitenancy")
    with contextlib.ExitStack() as stack:
        last = flood_until_refused(server, stack)
        refusal = read_response(last)
        assert (refusal.status, refusal.headers["retry-after"]) == (503, "1")
        send_as(last, "quiet", "/body")
        assert read_response(last).body == FLOOD_BODY
        assert not server.metric("flarestack_evictions_total", reason="full")


def test_a_floods_connections_make_way_before_an_older_one_that_was_served(launch):
    server = launch(Server, "--memory-limit", "32MiB", "--multitenancy")
    with contextlib.ExitStack() as stack:
        quiet = stack.enter_context(server.connect())
        send_as(quiet, "quiet", "/body")
        assert read_response(quiet).body == FLOOD_BODY
        flood_until_refused(server, stack)
        for _ in range(40):
            refused = stack.enter_context(server.connect())
            send_as(refused, "noisy", "/hold")
            assert read_response(refused).status == 503
        time.sleep(0.3)  # Younger connections are never evicted.
        while not server.metric("flarestack_evictions_total", reason="crowded"):
            stack.enter_context(server.connect(b"GET /"))
        send_as(quiet, "quiet", "/body")
        assert read_response(quiet).body == FLOOD_BODY


def test_a_slow_body_yields_its_memory_to_one_that_waits(small):
    with small.connect(head("/body", 4 * MIB) + bytes(10_000)) as slow:
        wait_for(lambda: small.metric("flarestack_memory_used_bytes", part="transport") > MIB)
        assert small.post("/body", noise(MIB)).body == noise(MIB)
        refusal = read_response(slow)
    assert refusal.status == 503
    assert "too slowly" in refusal.json()["message"]


def test_a_crowd_of_slow_connections_makes_way(small):
    def answers():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return small.post("/body", b"x").body == b"x"
        return False

    with contextlib.ExitStack() as stack:
        for i in range(600):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(small.connect([b"GET /", head("/body", 100)][i % 2]))
        wait_for(answers, "an answer", seconds=20)  # Well before --client-timeout ends them.
        assert small.metric("flarestack_evictions_total", reason="crowded") > 0
        assert small.metric("flarestack_connections") < 300


def test_stalled_clients_are_cut_off(launch):
    server = launch(Server, "--client-timeout", "1s")
    with (
        server.connect() as silent,
        server.connect(b"GET /text HTTP/1.1\r\nA:") as in_head,
        server.connect(head("/body", 10) + b"12345") as in_body,
    ):
        assert read_to_end(silent) == read_to_end(in_head) == b""
        refusal = read_response(in_body)
    assert refusal.status == 408
    assert "--client-timeout" in refusal.json()["message"]


def test_a_client_that_never_reads_its_answer_is_cut_off(launch):
    def http2_frame(kind, flags, stream, payload):
        return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload

    server = launch(Server, "--client-timeout", "1s")
    no_window = http2_frame(4, 0, 0, struct.pack(">HI", 4, 0))
    get = http2_frame(1, 5, 1, b"\x82\x86\x01\x01x\x04\x0d/text?size=10")
    with server.connect(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + no_window + get) as connection:
        assert b"x" * 10 not in read_to_end(connection)
    assert server.metric("flarestack_evictions_total", reason="slow_reader") == 1
    assert server.metric("flarestack_memory_used_bytes", part="transport") == 0


def test_a_slow_but_steady_upload_is_not_cut_off(launch):
    server = launch(Server, "--client-timeout", "2s")
    with server.connect(head("/body", 40_000) + bytes(10_000)) as connection:
        for _ in range(30):
            connection.sendall(bytes(1000))
            threading.Event().wait(0.1)
        assert read_response(connection).body == bytes(40_000)


# Cancellation


def test_leaving_or_running_out_of_time_cancels_the_handler(launch):
    server = launch(Server)
    with server.connect(head("/hold", 0)):
        server.wait_for_metric("test_held", 1)
    server.wait_for_metric("test_canceled_total", 1)

    with server.channel() as channel:
        call = channel.unary_unary("/test.Test/Hold").future(b"")
        server.wait_for_metric("test_held", 1)
        call.cancel()
        server.wait_for_metric("test_canceled_total", 2)

    assert server.post("/test.Test/Hold", b"", PROTO | {"Connect-Timeout-Ms": "300"}).status == 504
    web = {"Content-Type": "application/grpc-web", "Grpc-Timeout": "300m"}
    assert b"grpc-status: 4\r\n" in server.post("/test.Test/Hold", frame(b""), web).body


def test_a_reader_that_leaves_frees_its_answer(server):
    with server.connect(b"GET /text?size=50000000 HTTP/1.1\r\n\r\n") as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
    server.wait_for_metric("flarestack_memory_used_bytes", 0, part="transport")


# Signals


def test_sigterm_lets_open_requests_finish(launch):
    server = launch(Server, "--shutdown-timeout", "2m")

    def refuses_connections():
        with contextlib.suppress(ConnectionError), server.connect():
            return False
        return True

    with (
        server.connect(b"GET /text HTTP/1.1\r\n\r\n") as idle,
        server.connect(head("/release", 2) + b"1") as sending,
        server.connect(head("/hold", 2) + b"ok") as held,
        server.channel() as channel,
    ):
        assert read_response(idle).status == 200
        call = channel.unary_unary("/test.Test/Hold").future(pair("x"))
        server.wait_for_metric("test_held", 2)
        server.signal(signal.SIGTERM)
        wait_for(refuses_connections)
        assert read_to_end(idle) == b""

        sending.sendall(b"2")
        assert read_response(sending).status == 204
        answer = read_response(held)
        assert (answer.body, answer.headers["Connection"]) == (b"ok", "close")
        assert call.result() == pair("x")
    assert server.popen.wait(PATIENCE_SECONDS) == 0


def test_requests_that_outlast_the_shutdown_timeout_are_cancelled(launch):
    server = launch(Server, "--shutdown-timeout", "100ms")
    with server.connect(head("/hold", 0)) as held:
        server.wait_for_metric("test_held", 1)
        assert server.stop() == 0
        assert read_to_end(held) == b""
    assert "--shutdown-timeout" in server.log()


def test_during_the_shutdown_delay_it_serves_but_is_not_ready(launch):
    server = launch(Server, "--shutdown-delay", "1h")
    server.signal(signal.SIGTERM)
    wait_for(lambda: server.get("/ready").text == "not ready: shutting down\n")
    answer = server.post("/body", b"x")
    assert (answer.body, answer.headers["Connection"]) == (b"x", "close")
    with server.channel() as channel:
        for _ in range(3):
            assert channel.unary_unary(ECHO)(pair("x")) == pair("x", "anonymous")
    assert server.stop() == 0  # A second signal ends the wait.


def test_sighup_reaches_the_service(server):
    server.signal(signal.SIGHUP)
    server.wait_for_metric("test_reloads_total", 1)
