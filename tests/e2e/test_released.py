"""What is released stays: flags and their defaults, metrics, protobuf messages and the shapes of
JSON. A removal or a change fails, and an addition needs `make reference`. routes.txt has routes."""

import contextlib
import json
import re

import pytest

from harness import native, pins, pprof, protos, releases, scraping
from harness.api import MINUTE
from harness.client import QUERIER, time_range
from harness.deployments import Serve
from harness.faults import FaultProxy
from harness.pins import shape
from harness.processes import wait_for
from harness.webhook import Receiver
from reference import flags, metrics, routes

HEAP = {"types": [("inuse_space", "bytes")], "period_type": ("space", "bytes"), "duration_ns": 0}
QUERY = pprof.CPU + '{service_name="shop"}'
WEBHOOK_FORMAT = "--regression-webhook-format"
COUNTED = "--base-requests 1000 --head-requests 1000"

# Between them, the runs of a command must bring out every key that it can print.
COMMANDS = {
    "services": ["--from now-20m"],
    "labels": ["", "version"],
    "top": ["--service shop"],
    "tree": ["--service shop --max-nodes 3"],
    "series": ["--function parse --by version --limit 1"],
    "search": ["parse"],
    "diff": ["--service shop --base-selector {version='1'} --selector {version='2'}"],
    "regressions": ["--service shop", f"--service shop --type cpu {COUNTED}"],
    "check": [
        f"--service shop --base 1 --head 2 --type {kind} {COUNTED}" for kind in ("cpu", "alloc")
    ],
    "cost": ["--limit 1", "--by function --limit 1", "--by function --service leaky"],
    "leaks": [""],
    "export": ["--service shop --out FOLDER/shop.pb.gz"],
    "pgo": ["--service shop --out FOLDER/default.pgo"],
    "symbols missing": ["--service native"],
    "symbols upload": ["FOLDER/shop"],
    "symbols list": [""],
    "token list": ["--tokens-file FOLDER/tokens.yaml"],
}

# These print a message of the API.
ADMIN_COMMANDS = {
    "inspect": "InspectIndexResponse",
    "inspect --objects": "StoredObject",
    "inspect KEY": "StoredObject",
    "verify": "VerifyResponse",
    "delete --selector {} --from 1 --to now --dry-run": "DeleteProfilesResponse",
    "cluster status": "GetClusterStatusResponse",
    "tenant list": "ListTenantsResponse",
    "restore FOLDER/backup": "RebuildResponse",
    "rebuild": "RebuildResponse",
    "tenant delete anonymous --yes": "DeleteTenantResponse",
}

SIDES = {"Query": QUERY, "From": "now-1h", "Until": "now"}
PLAIN_ROUTES = {
    "/api/v1/status/buildinfo": {},
    "/ingest/rejections": {},
    "/pyroscope/label-values": {"label": "version"},
    "/pyroscope/render": {"query": QUERY, "from": "now-1h", "groupBy": "version"},
    "/pyroscope/render-diff": {s + k: v for s in ("left", "right") for k, v in SIDES.items()},
    "/routes": {},
    "/scraper/api/targets": {},
    "/ui/config.json": {},
}
NOT_JSON = {"/", "/ui/*", "/ready", "/metrics", "/recorded/metrics", "/flarestack/v1/export"}
NOT_JSON |= {"/scraper/", "/scraper/targets"}


def flag_words(flag):
    if "|" in flag.value:
        return [f"{flag.name}={choice}" for choice in flag.value.split("|")]
    kinds = {"": "switch", "SIZE": "size", "DURATION": "duration", "N": "number"}
    return [f"{flag.name}:{kinds.get(flag.value, 'value')}"]


def test_flags():
    programs = flags.programs().values()
    pins.check("flags", [(p.name, w) for p in programs for f in p.flags for w in flag_words(f)])


def test_defaults():
    everyone = [(p.name, f) for p in flags.programs().values() for f in p.flags if f.default]
    words = [(name, f"{f.name}={re.sub('[` ]', '', f.default)}") for name, f in everyone]
    pins.check("defaults", words)


def test_metrics():
    found = metrics.metrics()
    pins.check("metrics", [(m.name, word) for m in found for word in [f":{m.kind}", *m.labels]])


def test_messages():
    messages, enums, calls = protos.declared()
    facts = [(path, f"{request}->{response}") for path, (request, response) in calls.items()]
    facts += [(name, f"{k}={n}") for name, values in enums.items() for k, n in values.items()]
    facts += [
        (name, f"{key}={f.number}:{f.type.rpartition('.')[2]}{'[]' * f.repeated}")
        for name, fields in messages.items()
        for key, f in fields.items()
    ]
    pins.check("messages", facts)


@pytest.fixture
def filled(launch, tmp_path):
    """A server that has something to say to every question."""
    target = launch(FaultProxy)
    target.inject(scraping.GrowingHeap())
    (tmp_path / "targets.json").write_text("[{")
    unreadable = {"file_sd_configs": [{"files": ["targets.json"]}]}
    jobs = [scraping.job("app", target.address, **unreadable)]
    (tmp_path / "jobs.yaml").write_text(json.dumps({"scrape_configs": jobs}))
    serve = launch(Serve, "--scrape-config", tmp_path / "jobs.yaml", "--compaction-delay", "1d")
    client, start = serve.client, releases.ago(25 * MINUTE)
    for kind in "cpu", "alloc":
        releases.release(client, "shop", releases.SHOP, releases.SLOWER, start, kind=kind)
    for minute in range(24):
        at = start + minute * MINUTE
        heap = pprof.write({"main;keep": (minute + 1) << 20, "main;rest": 9}, time_ns=at, **HEAP)
        client.push(heap, "leaky", {"pod": "a"}, name="memory").check()
    native.Program(tmp_path).send(client, "native")
    assert client.ingest(b"no profile", format="pprof").status == 422
    assert client.push(pprof.write({"main": 1}, time_ns=10**18)).status == 400
    serve.cli("token", "create", "--tokens-file", tmp_path / "tokens.yaml", "--role", "read")
    serve.cli("admin", "backup", tmp_path / "backup")
    wait_for(lambda: serve.metric("flarestack_export_sent_profiles_total"), "a scraped profile")
    return serve


def printed(serve, folder, line):
    words = [word.replace("FOLDER", str(folder)) for word in line.split()]
    done = serve.cli(*words, "--output", "json", check=False)
    assert done.stdout, f"{line}: {done.stderr}"
    return json.loads(done.stdout.splitlines()[0])


def test_json(filled, tmp_path):
    client, facts = filled.client, []
    for command, runs in COMMANDS.items():
        answers = [printed(filled, tmp_path, f"{command} {run}") for run in runs]
        facts += [(f"flarestack {command}", word) for answer in answers for word in shape(answer)]

    answers = {f"GET {path}": client.get(path, **q).check() for path, q in PLAIN_ROUTES.items()}
    answers["POST /api/v1/symbols"] = native.upload(client, tmp_path / "shop", "name=a").check()
    answers["An error"] = client.get("/pyroscope/render")
    facts += [(name, word) for name, answer in answers.items() for word in shape(answer.json())]

    # These write their JSON themselves. All other calls go by the message's descriptor.
    merge = time_range() | {"profileTypeID": pprof.CPU, "labelSelector": "{}"}
    for method, request in (
        ("SelectMergeStacktraces", merge),
        ("Diff", {"left": merge, "right": merge}),
    ):
        response = protos.declared().calls[QUERIER + method][1]
        protos.check_json(client.rpc(method, request).check().json(), response)

    key = printed(filled, tmp_path, "admin inspect --objects")["key"]
    for line, message in ADMIN_COMMANDS.items():
        answer = printed(filled, tmp_path, "admin " + line.replace("KEY", key))
        assert answer
        protos.check_json(answer, f"flarestack.v1.{message}")
        facts.append((f"flarestack admin {line}", message))
    pins.check("json", facts)


def test_webhook_bodies(launch):
    facts = []
    [formats] = [f.value for f in flags.programs()[flags.SERVE].flags if f.name == WEBHOOK_FORMAT]
    for format in formats.split("|"):
        with contextlib.closing(Receiver().start()) as receiver:
            hook = "--regression-webhook", receiver.url, WEBHOOK_FORMAT, format
            serve = launch(Serve, "--regression-interval", "200ms", *hook)
            releases.release(serve.client, "shop", releases.SHOP, releases.SLOWER)
            wait_for(lambda: receiver.taken, "the call")
            facts += [(format, word) for word in shape(receiver.taken[0])]
    pins.check("webhook", facts)


def test_all_that_prints_json_is_pinned():
    can = flags.programs().values()
    wanted = {p.name for p in can if "--output=json" in sum(map(flag_words, p.flags), [])}
    admin = [re.match(r"[a-z]+( (status|list|delete))?", line)[0] for line in ADMIN_COMMANDS]
    admin.append("cluster recover")  # It ends by running `rebuild`.
    assert wanted == {f"flarestack {c}" for c in [*COMMANDS, *(f"admin {c}" for c in admin)]}
    pages = {route["path"] for route in routes.routes() if route["methods"] == "GET"}
    assert pages == {*PLAIN_ROUTES, *NOT_JSON}


@pytest.mark.parametrize(
    ("facts", "complaint"),
    [
        ([("top", ".total:number")], "gone or changed"),
        ([("top", ".total:string"), ("top", ".name:string")], "gone or changed"),
        ([("top", ".total:number"), ("top", ".name:string"), ("tree", ".a:null")], "new, so run"),
    ],
)
def test_a_pin_notices(tmp_path, monkeypatch, facts, complaint):
    pins.write(tmp_path / "a.txt", {("top", word) for word in shape({"total": 1, "name": ""})})
    monkeypatch.setenv("PIN", "1" if complaint == "gone or changed" else "")
    with pytest.raises(AssertionError, match=complaint):
        pins.check("a", facts, tmp_path)
