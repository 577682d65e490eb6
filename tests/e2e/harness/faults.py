"""An HTTP/1.1 server on loopback that passes requests on to a real server, or misbehaves.

    proxy = launch(FaultProxy, minio.address)
    proxy.inject(answer(502), "PUT", "/segments/", times=2)

A fault is a function of an Exchange. Without an upstream, every request needs a fault.
"""

import contextlib
import http.server
import re
import threading
from dataclasses import dataclass

from harness import client
from harness.processes import PATIENCE_SECONDS

_HOP_HEADERS = ("connection", "content-length", "expect", "transfer-encoding")


@dataclass
class Rule:
    fault: object
    method: str | None
    path: str
    left: float
    only: object = None
    hits: int = 0


class Exchange(http.server.BaseHTTPRequestHandler):
    """Has `command`, `path`, `headers` and `body`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format, *arguments):
        pass

    def handle_expect_100(self):
        return not self.server.proxy.sends_continue or super().handle_expect_100()

    def _serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.proxy.fault_for(self)(self)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = _serve

    def forward(self, without=(), body=None):
        """The upstream's Response."""
        dropped = ("expect", *without)
        headers = {k: v for k, v in self.headers.items() if k.lower() not in dropped}
        upstream = self.server.proxy.upstream
        return client.request(upstream, self.command, self.path, body or self.body or None, headers)

    def reply(self, status, body=b"", headers=None, *, length=None, cut=None):
        """`cut` is how many bytes go out before the connection closes. A `length` of False leaves
        the length unstated."""
        self.send_response_only(status)
        for name, value in (headers or {}).items():
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        if length is not False:
            self.send_header("Content-Length", len(body) if length is None else length)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut])
        self.close_connection = cut is not None or length is False

    def relay(self, response, **options):
        options.setdefault("length", response.headers.get("Content-Length"))
        self.reply(response.status, response.body, response.headers, **options)


def pass_on(exchange):
    exchange.relay(exchange.forward())


def answer(status, body=b"", headers=None):
    """The request never reaches the upstream."""
    return lambda exchange: exchange.reply(status, body, headers)


def s3_error(status, code):
    return answer(status, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode())


def hang_up(exchange):
    exchange.close_connection = True


def lose_answer(exchange):
    """The upstream does the work, and the caller never learns it."""
    exchange.forward()
    hang_up(exchange)


def cut_off(keep, **options):
    """`keep` is a number of bytes, or a function from the body to one."""

    def fault(exchange):
        response = exchange.forward()
        exchange.relay(response, cut=keep(response.body) if callable(keep) else keep, **options)

    return fault


def flip_bit(chance):
    """In the request's body if it has one, else in the answer's."""

    def flipped(data):
        bit = chance.randrange(8 * len(data))
        return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]

    def fault(exchange):
        response = exchange.forward(body=exchange.body and flipped(exchange.body))
        if response.body and not exchange.body:
            response.body = flipped(response.body)
        exchange.relay(response)

    return fault


def stall(exchange):
    """Says nothing until the proxy is healed or closed."""
    exchange.server.proxy.healed.wait(PATIENCE_SECONDS)
    hang_up(exchange)


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        """Callers that give up break their connections, which is the point of the faults."""
        with contextlib.suppress(OSError):
            raise


class FaultProxy:
    def __init__(self, folder, upstream=None, tls=None, host="127.0.0.1"):
        """`tls` is an ssl.SSLContext."""
        self.upstream = upstream
        self.sends_continue = True
        self.requests = []
        self.healed = threading.Event()
        self._rules = []
        self._lock = threading.Lock()
        self._server = _Server((host, 0), Exchange)
        self._server.proxy = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"{host}:{self._server.server_port}"

    def start(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def inject(self, fault, method=None, path="", times=float("inf"), only=None):
        """`path` is a regular expression, and `only` a test of the Exchange. The earliest rule
        that matches wins."""
        rule = Rule(fault, method, path, times, only)
        with self._lock:
            self._rules.append(rule)
        return rule

    def withdraw(self, rule):
        with self._lock:
            self._rules.remove(rule)

    def heal(self):
        with self._lock:
            self._rules.clear()
            self.healed.set()
            self.healed = threading.Event()

    def fault_for(self, exchange):
        with self._lock:
            self.requests.append((exchange.command, exchange.path, exchange.headers))
            for rule in self._rules:
                matches = rule.method in (None, exchange.command)
                matches = matches and re.search(rule.path, exchange.path)
                if rule.left and matches and (not rule.only or rule.only(exchange)):
                    rule.left -= 1
                    rule.hits += 1
                    return rule.fault
        return pass_on if self.upstream else answer(404)

    def log(self):
        return "".join(f"{method} {path}\n" for method, path, _ in self.requests[-30:])

    def close(self):
        self.heal()
        self._server.shutdown()
        self._server.server_close()
