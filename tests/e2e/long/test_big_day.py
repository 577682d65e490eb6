"""One service stores ten times the memory limit in one day. `make test-big-day` runs it."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import pprof, wire
from harness.client import Client
from harness.deployments import Serve
from harness.model import DAY, HOUR, MINUTE, Selection
from harness.processes import wait_for
from harness.queries import ADMIN, ask, graph_stacks

LIMIT = 128 * 2**20
START = 20_000 * DAY
COLUMNS = [(name, "count") for name in ("reads", "writes", "seeks", "waits")]
TYPE = "disk:writes:count:time:nanoseconds"
STACKS = 8000
PODS = 10
# So many that no chunk holds one twice, and compression gains nothing.
TEMPLATES = 101
STORED_BYTES_PER_VALUE = 5
PATIENCE_SECONDS = 1200
SELECTIONS = [
    Selection(TYPE, START, START + DAY),
    Selection(TYPE, START, START + DAY, [("pod", "=", "p3")]),
    Selection(TYPE, START + 7 * MINUTE, START + 20 * HOUR + 1, [("pod", "!=", "p3")]),
]


class Day:
    def __init__(self):
        r = random.Random(1)
        stacks = {";".join(f"f{r.randrange(5)}" for _ in range(7)) for _ in range(STACKS)}
        self.stacks = sorted(stacks)
        self.values, self.templates, self.sent = [], [], []
        for _ in range(TEMPLATES):
            rows = {stack: [r.randrange(1, 2**35) for _ in COLUMNS] for stack in self.stacks}
            self.values.append([row[1] for row in rows.values()])
            period_type = ("time", "nanoseconds")
            self.templates.append(
                pprof.write(rows, types=COLUMNS, period_type=period_type, time_ns=0, compress=False)
            )

    def push(self, client, number, count):
        time_ns, pod = START + number * (DAY // count) + 1, number % PODS
        data = self.templates[number % TEMPLATES] + wire.message({9: time_ns})

        def accepted():
            response = client.push(data, labels={"pod": f"p{pod}"}, name="disk")
            return response.status not in (429, 503) and response.check()

        wait_for(accepted, "a push to be accepted")
        self.sent.append((time_ns, pod, number % TEMPLATES))

    def expect(self, selection):
        counts = [0] * TEMPLATES
        for time_ns, pod, template in self.sent:
            counts[template] += selection.holds(time_ns) and selection.accepts({"pod": f"p{pod}"})
        sums = (sum(map(int.__mul__, counts, column)) for column in zip(*self.values, strict=True))
        return dict(zip(self.stacks, sums, strict=True))


class PatientClient(Client):
    def request(self, *arguments, **options):
        return super().request(*arguments, **options | {"timeout": PATIENCE_SECONDS})


def check(client, day, selection):
    expected = day.expect(selection)
    found = ask(client, "GetFlameGraph", selection, maxNodes=1 << 20)
    assert graph_stacks(found["graph"]) == expected
    found = ask(client, "GetSeries", selection, stepNs=str(HOUR), align=True, function="f0")
    total = sum(value for stack, value in expected.items() if "f0" in stack)
    assert sum(map(int, found["series"][0]["values"])) == total


@pytest.mark.timeout(2 * 3600)
def test_a_day_of_ten_times_the_limit_compacts_and_answers_within_it(launch, tmp_path):
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text("defaults:\n  ingestion_rate_mb: 0\n")
    flags = ["--retention", "0", "--memory-limit", str(LIMIT), "--overrides-file", overrides]
    serve = launch(Serve, *flags, "--query-timeout", f"{PATIENCE_SECONDS}s")
    day = Day()
    client = PatientClient(serve.address, serve.address)
    count = 10 * LIMIT // (len(day.stacks) * len(COLUMNS) * STORED_BYTES_PER_VALUE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: day.push(client, number, count), range(count)))
    check(client, day, SELECTIONS[0])

    token = {}
    while not (step := client.rpc(ADMIN + "Settle", token).check().json()).get("done"):
        token = {"token": step["token"]}
    index = client.rpc(ADMIN + "InspectIndex", {}).check().json()
    assert "segments" not in index and "problems" not in index, index
    assert int(index["blockBytes"]) >= 10 * LIMIT
    with ThreadPoolExecutor(len(SELECTIONS)) as pool:
        list(pool.map(lambda selection: check(client, day, selection), SELECTIONS))
    span = {"start": START // 10**6, "end": (START + DAY) // 10**6}
    assert pprof.read(client.export(type=TYPE, **span)).stacks() == day.expect(SELECTIONS[0])

    peak = serve.memory_bytes()
    print(f"stored {int(index['blockBytes']) >> 20} MiB; peak resident size {peak >> 20} MiB")
    assert peak <= LIMIT
