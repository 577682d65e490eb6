"""Pushes and queries over HTTP/1.1.

Calls that write return the Response, for the test to judge: `.check()` asserts success. Calls
that query assert success themselves and return the answer; use `rpc` to see one fail.
Times are Unix milliseconds, and a query's range is the hour either side of now unless given.
"""

import http.client
import json
import re
import time
import urllib.parse
import uuid
from collections import Counter
from dataclasses import dataclass, replace

from harness import pprof, wire

QUERIER = "/querier.v1.QuerierService/"
PUSH = "/push.v1.PusherService/Push"
HOUR_MS = 3_600_000


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode(errors="replace")

    def json(self):
        return json.loads(self.body)

    def check(self):
        assert 200 <= self.status < 300, f"status {self.status}: {self.text[:1000]}"
        return self


def request(address, method, path, body=None, headers=None, timeout=120):
    connection = http.client.HTTPConnection(address, timeout=timeout)
    try:
        try:
            connection.request(method, path, body, headers or {})
        except (BrokenPipeError, ConnectionResetError):
            # A server may refuse a body, and say why, before it has all been sent.
            if not connection.sock:
                raise
        reply = connection.getresponse()
        return Response(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


def metric(address, name, **labels):
    """The sum of the metric's series that have these labels."""
    wanted = [f'{key}="{value}"' for key, value in labels.items()]
    text = request(address, "GET", "/metrics").check().text
    series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
    return sum(float(value) for held, value in series if all(pair in held for pair in wanted))


def multipart(parts):
    """Gives the body and the Content-Type of a form with the files {name: bytes}."""
    boundary = uuid.uuid4().hex
    body = b""
    for name, data in parts.items():
        disposition = f'Content-Disposition: form-data; name="{name}"; filename="{name}"'
        body += f"--{boundary}\r\n{disposition}\r\n\r\n".encode() + data + b"\r\n"
    return body + f"--{boundary}--\r\n".encode(), f"multipart/form-data; boundary={boundary}"


def push_request(profile, labels, id=None):
    pairs = [wire.message({1: name, 2: value}) for name, value in labels.items()]
    return wire.message({1: wire.message({1: pairs, 2: wire.message({1: profile, 2: id})})})


def flame_nodes(graph):
    """Yields the path (a tuple of names, without the root) and the self value of each node."""
    above = []
    for depth, level in enumerate(graph.get("levels", [])):
        values = [int(value) for value in level.get("values", [])]
        nodes, x, parent = [], 0, 0
        for gap, total, own, name in zip(*[iter(values)] * 4, strict=True):
            x += gap
            while depth and parent + 1 < len(above) and above[parent + 1][0] <= x:
                parent += 1
            path = (*above[parent][1], graph["names"][name]) if depth else ()
            nodes.append((x, path))
            x += total
            yield path, own
        above = nodes


def flame_stacks(graph):
    """A flame graph as {"root;...;leaf": self value}, without zeros."""
    stacks = Counter()
    for path, own in flame_nodes(graph):
        stacks[";".join(path)] += own
    return {stack: value for stack, value in stacks.items() if value}


def time_range(start=None, end=None):
    now = time.time_ns() // 10**6
    return {
        "start": now - HOUR_MS if start is None else start,
        "end": now + HOUR_MS if end is None else end,
    }


@dataclass(frozen=True)
class Client:
    """Under `serve` both addresses are the same."""

    write_address: str
    read_address: str
    tenant: str | None = None
    token: str | None = None

    def as_tenant(self, tenant, token=None):
        return replace(self, tenant=tenant, token=token)

    def request(self, method, path, body=None, headers=None, *, write=False, timeout=120):
        """Any route: of the distributor if `write`, else of the query-frontend."""
        own = {} if self.tenant is None else {"X-Scope-OrgID": self.tenant}
        own |= {} if self.token is None else {"Authorization": f"Bearer {self.token}"}
        address = self.write_address if write else self.read_address
        return request(address, method, path, body, own | (headers or {}), timeout)

    def get(self, path, **parameters):
        query = urllib.parse.urlencode(parameters)
        return self.request("GET", f"{path}?{query}" if query else path)

    def rpc(self, path, message, headers=None, **options):
        """A Connect call, in JSON for a dict and in protobuf for bytes. A path without a slash
        is a method of the querier."""
        is_json = isinstance(message, dict)
        own = {"Content-Type": "application/json" if is_json else "application/proto"}
        body = json.dumps(message).encode() if is_json else message
        path = path if "/" in path else QUERIER + path
        return self.request("POST", path, body, own | (headers or {}), **options)

    def push(
        self, profile, service="app", labels=None, *, name="process_cpu", id=None, headers=None
    ):
        """`profile` is pprof bytes, or {stack: nanoseconds} for a CPU profile taken now."""
        data = profile if isinstance(profile, bytes) else pprof.write(profile)
        every_label = {"__name__": name, "service_name": service} | (labels or {})
        return self.rpc(PUSH, push_request(data, every_label, id), headers, write=True)

    def ingest(self, body, name="app", headers=None, **parameters):
        """`body` is bytes, or {part: bytes} for a form. Write `from` as `from_`."""
        if isinstance(body, dict):
            body, content_type = multipart(body)
            headers = {"Content-Type": content_type} | (headers or {})
        query = {"name": name} | {key.rstrip("_"): value for key, value in parameters.items()}
        path = "/ingest?" + urllib.parse.urlencode(query)
        return self.request("POST", path, body, headers, write=True)

    def query(self, method, start=None, end=None, **fields):
        return self.rpc(method, time_range(start, end) | fields).check().json()

    def profile_types(self, **fields):
        return [t["ID"] for t in self.query("ProfileTypes", **fields).get("profileTypes", [])]

    def label_names(self, *matchers, **fields):
        return self.query("LabelNames", matchers=matchers, **fields).get("names", [])

    def label_values(self, name, *matchers, **fields):
        return self.query("LabelValues", name=name, matchers=matchers, **fields).get("names", [])

    def series(self, *matchers, **fields):
        found = self.query("Series", matchers=matchers, **fields).get("labelsSet", [])
        return [{p["name"]: p.get("value", "") for p in s.get("labels", [])} for s in found]

    def flamegraph(self, selector="{}", type=pprof.CPU, max_nodes=1 << 20, **fields):
        fields |= {"profileTypeID": type, "labelSelector": selector, "maxNodes": max_nodes}
        return self.query("SelectMergeStacktraces", **fields).get("flamegraph", {})

    def stacks(self, selector="{}", type=pprof.CPU, **fields):
        return flame_stacks(self.flamegraph(selector, type, **fields))

    def total(self, selector="{}", type=pprof.CPU, **fields):
        return int(self.flamegraph(selector, type, **fields).get("total", 0))

    def export(self, selector="{}", type=pprof.CPU, start=None, end=None):
        """The pprof bytes of SelectMergeProfile."""
        span = time_range(start, end)
        message = wire.message({1: type, 2: selector, 3: span["start"], 4: span["end"]})
        return self.rpc("SelectMergeProfile", message).check().body
