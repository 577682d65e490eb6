"""make_fixture.py NAME: stores a cluster that holds one of everything, and its answers, as
tests/fixtures/NAME.tar.xz. If a new kind is stored only for certain data, send that here."""

import base64
import contextlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import api, census, faults, invented, native, pprof, releases, scraping, storage, wire
from harness.api import DAY, HOUR, MINUTE, SECOND
from harness.archives import Archived
from harness.client import QUERIER, time_range
from harness.operating import leader, wait_for_voters
from harness.processes import free_address, wait_for
from harness.tools import ROOT, executable

SETTINGS = "/settings.v1.SettingsService/"
RULES = "/settings.v1.RecordingRulesService/"
AD_HOC = "/adhocprofiles.v1.AdHocProfileService/"
DEBUGINFO = "/debuginfo.v1alpha1.DebuginfoService/"
START = storage.noon(3) + 10 * HOUR  # Two hours before a midnight.
SHOP = list(invented.shop(START, hours=5, seed=2))
ERASED, HIDDEN = ("a", START + HOUR), ("b", START + 20 * MINUTE)  # A pod, until a time.


class Maker:
    def __init__(self, cluster, program):
        self.cluster, self.program = cluster, program
        self.client = cluster.tenant("acme")
        self.questions = []

    def question(self, path, keys, **request):
        self.questions.append(({"tenant": "acme", "path": path, "request": request}, keys.split()))

    def index(self, method, **fields):
        return storage.call(self.cluster.metastores[leader(self.cluster) - 1], method, **fields)

    def delete(self, pod, until):
        which = ["--selector", f'{{pod="{pod}"}}', "--from", 1, "--to", until // SECOND]
        self.cluster.cli("admin", "delete", "--tenant", "acme", *which)

    def send_profiles(self):
        invented.send(self.client, [*SHOP, *invented.kiln(START)])
        invented.send(self.client, [*invented.mill(START), *invented.forge(START)])
        self.program.send(self.client, "native", time_ns=START + 1, named=True)
        self.client.push(self.program.pprof(START + 2), "native").check()
        strings, cpu = ["", "cpu", "nanoseconds"], wire.message({1: 1, 2: 2})
        sample, location = {1: wire.packed([1]), 2: wire.packed([7])}, {1: 1, 3: 0x7F00_0000_1234}
        unmapped = {1: cpu, 2: wire.message(sample), 4: wire.message(location), 6: strings}
        self.client.push(wire.message(unmapped | {9: START + 3, 11: cpu}), "unmapped").check()
        counter = {"types": [("alloc_space", "bytes")], "period_type": ("space", "bytes")}
        for minute in 1, 2:
            so_far = pprof.write({"main;grow": minute << 20}, time_ns=START + minute, **counter)
            self.client.push(so_far, "counter", {"__delta__": "true"}, name="memory").check()

    def keep_records(self):
        def call(path, **request):
            return self.client.rpc(path, request).check().json()

        for name, value in ("theme", "dark"), ("notes", "long " * 1000), ("brief", "x"):
            call(SETTINGS + "Set", setting={"name": name, "value": value})
        call(SETTINGS + "Delete", name="brief")
        self.question(SETTINGS + "Get", "settings")
        matchers = [f'{{__profile_type__="{pprof.CPU}"}}']
        call(RULES + "UpsertRecordingRule", metricName="profiles_recorded_cpu", matchers=matchers)
        self.question(RULES + "ListRecordingRules", "rules")

        file = base64.b64encode(b"main;kept 3\n").decode()
        kept = call(AD_HOC + "Upload", name="kept.txt", profile=file)
        self.question(AD_HOC + "Get", "name profileTypes uploadedAt", id=kept["id"])
        kept = call(api.SERVICE + "UploadFile", name="kept.txt", data=file)["file"]
        self.question(api.SERVICE + "ListFiles", "files")
        self.question(api.SERVICE + "GetFlameGraph", "graph", selection={"fileId": kept["id"]})

        merge = time_range(start=1) | {"profileTypeID": pprof.CPU, "labelSelector": '{host="h1"}'}
        later = {"type": "ASYNC_QUERY_TYPE_FORCE"}
        started = call("SelectMergeStacktraces", **merge, **{"async": later})["async"]
        poll = {"async": later | {"requestId": started["requestId"]}}
        wait_for(lambda: "flamegraph" in call("SelectMergeStacktraces", **poll), "the async query")
        self.question(QUERIER + "SelectMergeStacktraces", "flamegraph", **poll)

        announced = {"gnuBuildId": "ab" * 20, "name": "soon", "type": "TYPE_EXECUTABLE_FULL"}
        call(DEBUGINFO + "ShouldInitiateUpload", file=announced)
        self.question(DEBUGINFO + "ListDebuginfo", "object")
        self.question(api.SERVICE + "ListSymbols", "symbols")

        releases.release(self.client, "store", releases.SHOP, releases.SLOWER)
        wait_for(lambda: releases.call(self.client, "ListFindings").get("findings"), "a finding")
        self.question(releases.SERVICE + "ListFindings", "findings")

    def have_things_removed(self):
        expiring = {"tenant": "acme", "kind": "file", "name": "old", "expires": time.time_ns()}
        self.index("PutRecord", record=expiring).check()
        self.cluster.tenant("Gone.1").push({"main": 1}).check()
        self.cluster.cli("admin", "tenant", "delete", "Gone.1", "--yes")
        (self.cluster.folder / f"bucket/segments/{1:016x}-{1:032x}").write_text("an orphan")
        self.cluster.settle()

    def leave_work(self):
        """Deleted keys of an open epoch, tombstones, segments, a deletion that only hides, and a
        job that is under way."""
        # With the epoch that it knows, the writer would leave an orphan, and `settle` close more.
        self.cluster.writers[0].restart()
        storage.push_at(self.client, START + 6, {"main;late": 2}, "unmapped")
        self.cluster.settle()
        storage.push_at(self.client, START + 4, {"main;late": 5}, "unmapped")
        wait_for(lambda: "segments" not in storage.admin(self.cluster, "inspect"), "compaction")
        assert self.cluster.worker.stop() == 0
        invented.send(self.client, SHOP[:4])
        self.program.send(self.client, "native", time_ns=START + 5)
        self.delete(*HIDDEN)

        def take_job():
            return wait_for(lambda: self.index("PollJob", worker="w").json().get("job"), "a job")

        job = take_job()
        self.index("FailJob", id=job["id"], token=job["token"], released=True).check()
        take_job()

    def ask_about_profiles(self):
        def select(service, type=pprof.CPU, **more):
            return {"service": service, "type": type, "fromNs": 1, "toNs": START + DAY} | more

        def ask(method, keys, selection, **more):
            self.question(api.SERVICE + method, keys, selection=selection, **more)

        expected = Counter()
        for p in SHOP:
            gone = any(p.labels["pod"] == pod and p.time < end for pod, end in (ERASED, HIDDEN))
            for sample in p.samples if pprof.CPU in p.types and not gone else []:
                expected[";".join(frame.name for frame in sample.frames)] += sample.values[1]
        assert api.flames(self.client, select("shop")) == expected
        assert api.flames(self.client, select("native")) == self.program.stacks(3)

        for service in "shop", "kiln", "mill", "forge", "native", "unmapped":
            ask("GetFlameGraph", "graph", select(service))
        for type in invented.HEAP:
            ask("GetFlameGraph", "graph", select("shop", type, selector='{version="v2"}'))
            ask("GetFlameGraph", "graph", select("mill", type, fromNs=START + MINUTE))
        ask("GetFlameGraph", "graph", select("counter", "alloc"))
        for label in "pod", "route", "items":
            ask("ListLabelValues", "values", select("shop"), name=label)
        ask("GetSeries", "series", select("shop", fromNs=START), stepNs=HOUR, groupBy=["version"])
        ask("ListLines", "lines", select("shop"), function="main.serve")
        ask("ListLines", "lines", select("native"), function="stir")
        ask("ListLines", "lines", select("mill", fromNs=START + MINUTE), function="main.step1")
        timeline = {"stepNs": SECOND, "sampleTimes": True, "groupBy": ["__thread_id__"]}
        for service in "kiln", "forge":
            ask("ListSpans", "spans", select(service))
            moment = select(service, fromNs=START - SECOND, toNs=START + 2 * SECOND)
            ask("GetSeries", "series", moment, **timeline)

    def fill(self):
        self.send_profiles()
        native.upload(self.client, self.program.debug, "name=shop").check()
        self.cluster.settle()
        self.delete(*ERASED)
        self.cluster.cli("admin", "rebuild")
        self.keep_records()
        self.have_things_removed()
        self.cluster.cli("admin", "cluster", "remove", 3)
        wait_for_voters(self.cluster, 1, 2)
        self.leave_work()
        self.ask_about_profiles()
        self.cluster.cli("admin", "backup", self.cluster.folder / "backup")

    def answers(self):
        for question, keys in self.questions:
            answer = self.cluster.ask(question)
            yield question | {"answer": {key: answer[key] for key in keys}}

    def cause_snapshots(self):
        replicas = self.cluster.metastores[:2]
        while not all(r.metric("flarestack_metastore_snapshots_total") for r in replicas):
            self.index("ConfirmDeleted", keys=["padding" * 100] * 100).check()


def copy_stopped(cluster, target):
    for process in reversed(cluster.processes):
        assert not process.running or process.stop() == 0
    unneeded = shutil.ignore_patterns("*.log", "metastore-3", "reserve")
    shutil.copytree(cluster.folder, target, ignore=unneeded)


def spill(work, target):
    """What a scraper keeps of a live heap of 500 bytes while its receiver is away."""
    with contextlib.ExitStack() as stack:
        program = stack.enter_context(contextlib.closing(faults.FaultProxy(work).start()))
        program.inject(lambda exchange: exchange.reply(200, scraping.heap({"main;held": [0, 500]})))
        flags = ["--url", f"http://{free_address()}", "--spill-dir", target, "--queue-size", "1"]
        scraper = scraping.Scraper(work, [scraping.job("spilled", program.address)], *flags)
        stack.enter_context(contextlib.closing(scraper)).start()
        wait_for(lambda: list(target.glob("*.otlp")), "a spill file")


def make(archive, work):
    live, stored = work / "live", work / "stored"
    live.mkdir()
    create = ["token", "create", "--role", "admin", "--tenant", "*", "--name", "keeper"]
    create += ["--tokens-file", live / "tokens.yaml"]
    token = subprocess.check_output([executable("flarestack"), *create], text=True).strip()
    program = native.Program(
        work, f"-fdebug-prefix-map={work}=/src", f"-fdebug-prefix-map={Path.cwd()}=/src"
    )
    with contextlib.closing(Archived(live, token, making=True)) as cluster:
        maker = Maker(cluster.start(), program)
        maker.fill()
        questions = list(maker.answers())
        copy_stopped(cluster, stored / "log")
        assert not list(stored.glob("log/*/metastore/snapshot-*")), "the log has been cut"
        cluster.resume()
        maker.cause_snapshots()
        copy_stopped(cluster, stored / "snapshot")
    spill(work, stored / "spill")
    answers = {"time": int(time.time()) + 1, "token": token, "questions": questions}
    (stored / "answers.json").write_text(json.dumps(answers))

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(archive, "x:xz") as files:
        for path in sorted(stored.iterdir()):
            files.add(path, path.name, filter=anonymous)


def main(name):
    archive = ROOT / f"tests/fixtures/{name}.tar.xz"
    if not re.fullmatch(r"[a-z0-9-]+", name) or archive.exists():
        sys.exit("give a NAME of a-z, 0-9 and - that no archive in tests/fixtures has")
    known = set().union(*map(census.in_archive, archive.parent.glob("*.tar.xz")))
    with tempfile.TemporaryDirectory() as work:
        make(archive, Path(work))
    print(f"{archive.relative_to(ROOT)}: {archive.stat().st_size} bytes. No other archive has:")
    print("\n".join(sorted(census.in_archive(archive) - known)) or "Nothing, so do not keep it.")


if __name__ == "__main__":
    main(sys.argv[1])
