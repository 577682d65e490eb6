"""Clients. What each sends follows from the seed; when it arrives is up to the machine."""

import base64
import contextlib
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from faults.history import NEVER, Answer, Deletion, Failure, History, Push, Selection, mark
from faults.rig import UNREACHABLE, Rig
from harness import api, client, pprof
from harness.api import DAY, HOUR, MINUTE, SECOND
from harness.processes import wait_for

TENANTS = ("north", "south")
SERVICES = ("shop", "search", "billing")
PODS = ("a", "b", "c")
APIS = ("flame graph", "table", "folded", "Pyroscope's flame graph", "series")
PUSHERS = 4
PAST_DAYS = 3
MILLISECOND = SECOND // 1000
ADMIN = "/flarestack.v1.AdminService/"


def _leaf_stack(name: str) -> str:
    """A table has no stacks, but here each leaf has one."""
    return f"main;marks;{name}" if name.startswith("group") else f"main;work;{name}"


class Load:
    """With `retries`, a push is sent until it is acknowledged, and now and then once more.
    Without, it is sent once and waited for, as most SDKs do."""

    def __init__(self, rig: Rig, seed: int, *, retries: bool = True, pause: float = 0.25):
        self.rig, self.seed, self.retries, self.pause = rig, seed, retries, pause
        self.history = History()
        self._origin = time.monotonic()
        self._started_ns = time.time_ns()
        self._midnight_ns = self._started_ns // DAY * DAY
        self._stopping = threading.Event()
        self._abandoned = False
        self._futures = []
        self._let_down_by = {}  # By thread: where its last attempt failed.
        self._latest = {"push": -1.0, "query": -1.0}  # When the latest success began.

    def now(self) -> float:
        return time.monotonic() - self._origin

    def _call(self, operation, tenant, path, message, chance, seconds):
        """One attempt; a retry goes elsewhere, as through a load balancer. None on failure."""
        role = "distributor" if operation == "push" else "query-frontend"
        nodes = [node for node in self.rig.of(role) if node.in_service]
        let_down = self._let_down_by.pop(threading.get_ident(), None)
        node = chance.choice([node for node in nodes if node is not let_down] or nodes)
        encoding = "json" if isinstance(message, dict) else "proto"
        body = json.dumps(message).encode() if encoding == "json" else message
        headers = {"Content-Type": f"application/{encoding}", "Connect-Timeout-Ms": seconds * 1000}
        headers |= {"X-Scope-OrgID": tenant} if tenant else {}
        began = self.now()
        try:
            reply = node.request("POST", path, body, headers, seconds + 1)
            if reply.status == 200:
                self._latest[operation] = max(self._latest.get(operation, 0), began)
                return reply
            status, why = reply.status, reply.text[:400]
        except UNREACHABLE as error:
            status, why = 0, repr(error)
        self._let_down_by[threading.get_ident()] = node
        self.history.failures.append(Failure(operation, status, why, began, self.now()))
        return None

    def _insist(self, operation, tenant, path, message, chance) -> bool:
        """Short deadlines leave attempts behind that may yet succeed."""
        for attempt in itertools.count():
            seconds = chance.choice((2, 6, 10)) if self.retries else 30
            if self._call(operation, tenant, path, message, chance, seconds):
                return True
            if self._abandoned or not self.retries:
                return False
            time.sleep(min(0.1 * (attempt + 1), 0.5))

    def _invent(self, chance: random.Random, tenant: str, number: int) -> Push:
        """Mostly of now. The rest is late, and often shares its instant with others."""
        time_ns = time.time_ns()
        day_ns = self._midnight_ns - chance.randint(1, PAST_DAYS) * DAY
        late_ns = day_ns + chance.randrange(3) * HOUR + chance.choice((0, chance.randrange(HOUR)))
        labels = {"service_name": chance.choice(SERVICES), "pod": chance.choice(PODS)}
        stacks = {f"main;work;f{chance.randrange(20)}": chance.randint(1, 10**9) for _ in range(4)}
        stacks.update([mark(number)])
        return Push(tenant, number, labels, late_ns if chance.random() < 0.2 else time_ns, stacks)

    def _send(self, push: Push, chance: random.Random) -> None:
        profile = pprof.write(push.stacks, time_ns=push.time_ns, compress=False)
        # Either an ID or a sub-second clock makes it count once.
        id = f"push-{push.number}" if push.number % 2 or not push.time_ns % SECOND else None
        message = client.push_request(profile, {"__name__": "process_cpu"} | push.labels, id)
        push.began = min(push.began, self.now())
        if self._insist("push", push.tenant, client.PUSH, message, chance):
            push.ended = min(push.ended, self.now())

    def _push_steadily(self, pusher: int) -> None:
        content, timing = random.Random(f"{self.seed} push {pusher}"), random.Random(pusher)
        turn, tenant = divmod(pusher, len(TENANTS))
        own = []
        for number in itertools.count(turn, PUSHERS // len(TENANTS)):
            if self._stopping.wait(timing.uniform(0, 2 * self.pause)):
                return
            own.append(self._invent(content, TENANTS[tenant], number))
            self.history.pushes.append(own[-1])
            self._send(own[-1], timing)
            if content.random() < 0.1 and self.retries:
                self._send(content.choice(own[-200:]), timing)

    def everything(self, tenant: str) -> Selection:
        return Selection(
            tenant, {}, self._midnight_ns - PAST_DAYS * DAY, self._midnight_ns + 2 * DAY
        )

    def _choose(self, chance: random.Random) -> Selection:
        selection = self.everything(chance.choice(TENANTS))
        for name, values in ("service_name", SERVICES), ("pod", PODS):
            if chance.random() < 0.4:
                selection.labels[name] = chance.choice(values)
        if chance.random() < 0.4:
            recently_ns = (
                time.time_ns() // SECOND * SECOND - chance.randrange(MINUTE // SECOND) * SECOND
            )
            selection.from_ns = recently_ns
        elif chance.random() < 0.3:
            selection.from_ns += chance.randrange(PAST_DAYS) * DAY + chance.randrange(90) * MINUTE
        return selection

    def ask(self, kind: str, selection: Selection, chance: random.Random, seconds=6) -> bool:
        """One attempt. Its answer goes into the history."""
        chosen = {"type": pprof.CPU, "selector": selection.selector()}
        chosen = {"selection": chosen | {"fromNs": selection.from_ns, "toNs": selection.to_ns}}
        path, message = {
            "flame graph": (api.SERVICE + "GetFlameGraph", chosen | {"maxNodes": api.ALL}),
            "table": (api.SERVICE + "ListFunctions", chosen | {"limit": api.ALL}),
            "folded": (api.SERVICE + "Export", chosen | {"format": "FORMAT_FOLDED"}),
            "series": (api.SERVICE + "GetSeries", chosen | {"stepNs": HOUR}),
            "Pyroscope's flame graph": (
                client.QUERIER + "SelectMergeStacktraces",
                {"profileTypeID": pprof.CPU, "labelSelector": selection.selector()}
                | client.time_range(
                    selection.from_ns // MILLISECOND, selection.to_ns // MILLISECOND
                )
                | {"maxNodes": api.ALL},
            ),
        }[kind]
        began = self.now()
        reply = self._call("query", selection.tenant, path, message, chance, seconds)
        if reply:
            answer = Answer(kind, selection, began, self.now())
            _read(answer, reply.json())
            self.history.answers.append(answer)
        return bool(reply)

    def _query_steadily(self, reader: int) -> None:
        content, timing = random.Random(f"{self.seed} query {reader}"), random.Random(reader)
        while not self._stopping.wait(timing.uniform(0, 8 * self.pause)):
            seconds = 6 if self.retries else 30
            self.ask(content.choice(APIS), self._choose(content), timing, seconds)

    def _delete_now_and_then(self) -> None:
        """A pod's half hour of the past, which late data goes on falling into, or its present."""
        content, timing = random.Random(f"{self.seed} delete"), random.Random(0)
        while not self._stopping.wait(content.uniform(2, 6) * (1 + len(self.history.deletions))):
            selection = self.everything(content.choice(TENANTS))
            selection.labels = {
                "service_name": content.choice(SERVICES),
                "pod": content.choice(PODS),
            }
            selection.from_ns += content.randrange(PAST_DAYS) * DAY + content.randrange(3) * HOUR
            selection.to_ns = selection.from_ns + 30 * MINUTE
            if content.random() < 0.5:
                selection.from_ns = time.time_ns() - 20 * SECOND
                selection.to_ns = selection.from_ns + 30 * SECOND
            deletion = Deletion(selection, self.now())
            self.history.deletions.append(deletion)
            message = {"selector": selection.selector()}
            message |= {"fromNs": selection.from_ns, "toNs": selection.to_ns}
            if self._insist(
                "deletion", selection.tenant, ADMIN + "DeleteProfiles", message, timing
            ):
                deletion.ended = self.now()

    def push_ballast(self, kilobytes: int) -> bool:
        """One attempt at a push of another tenant that adds about this much to the Raft log."""
        profile = pprof.write({"main": 1}, time_ns=self._started_ns, compress=False)
        series = [
            client.push_request(profile, {"__name__": "process_cpu", "service_name": f"{i:01000}"})
            for i in range(kilobytes)
        ]
        return bool(self._call("push", "ballast", client.PUSH, b"".join(series), random, 6))

    def index(self) -> dict | None:
        reply = self._call("inspection", None, ADMIN + "InspectIndex", {}, random, 10)
        return reply and reply.json()

    def wait_for_success(self, operations=("push", "query"), what="") -> None:
        """Of attempts that begin from now on; and with retries, of every push that is under way."""
        since = self.now()
        under_way = [push for push in self.history.pushes[-200:] if push.ended == NEVER]

        def succeeded(operation):
            self.rig.check_alive()
            for future in self._futures:
                if future.done():
                    future.result()
            return self._latest[operation] > since

        for operation in operations:
            wait_for(lambda o=operation: succeeded(o), f"a {operation} to succeed {what}")
        for push in under_way if self.retries else []:
            wait_for(lambda p=push: p.ended != NEVER, f"push {push.number} to succeed {what}")

    def ask_for_everything(self) -> None:
        for tenant, kind in itertools.product(TENANTS, APIS):
            selection = self.everything(tenant)
            wait_for(lambda k=kind, s=selection: self.ask(k, s, random, 60), f"the whole {kind}")

    @contextlib.contextmanager
    def running(self):
        """Ends once every push and deletion is acknowledged, if they are retried."""
        with ThreadPoolExecutor(PUSHERS + 3) as pool:
            self._futures += [pool.submit(self._push_steadily, i) for i in range(PUSHERS)]
            self._futures += [pool.submit(self._query_steadily, i) for i in range(2)]
            self._futures += [pool.submit(self._delete_now_and_then)] if self.retries else []
            try:
                yield self
                self._stopping.set()
                wait_for(lambda: all(f.done() for f in self._futures), "the last pushes")
            finally:
                self._abandoned = True
                self._stopping.set()
        for future in self._futures:
            future.result()


def _read(answer: Answer, reply: dict) -> None:
    if answer.api == "flame graph":
        answer.stacks = api.stacks(reply["graph"])
    elif answer.api == "table":
        rows = api.functions(reply).items()
        answer.stacks = {_leaf_stack(name): own for name, (own, _) in rows if own}
    elif answer.api == "folded":
        answer.stacks = api.read_folded(base64.b64decode(reply.get("data", "")))
    elif answer.api == "series":
        series = [api.numbers(series, "values") for series in reply.get("series", [])]
        (answer.steps,) = series or [[0] * reply["stepCount"]]
        answer.step_ns = api.number(reply, "stepNs")
    else:
        answer.stacks = client.flame_stacks(reply.get("flamegraph", {}))
