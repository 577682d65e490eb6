"""Every build opens what the first one stored. See tests/fixtures/README.md: the answers here were
worked out from the profiles that were sent, and never change."""

import shutil
import tarfile

import pytest

from harness import api, stored
from harness.api import HOUR, SECOND
from harness.deployments import Bucket, Serve
from harness.processes import wait_for
from harness.storage import admin, why_not_ready
from harness.tools import ROOT

ARCHIVE = ROOT / "tests/fixtures/format-1.tar.xz"
START = 1709157600 * SECOND  # 2024-02-28T22:00:00Z
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
COUNT = "process_cpu:samples:count:cpu:nanoseconds"
ALLOCATED = "memory:alloc_space:bytes:space:bytes"
LIVE = "memory:inuse_space:bytes:space:bytes"


class Unpacked(Serve):
    """`serve` on a copy of the archive, or of its bucket alone."""

    def __init__(self, folder, bucket_only, *flags):
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(folder)
        self.bucket_only = bucket_only
        if bucket_only:
            shutil.rmtree(folder / "data/metastore")
        bucket = Bucket(f"file://{folder}/data/bucket")
        super().__init__(folder, "--multitenancy", "--retention", "0", *flags, bucket=bucket)

    def start(self, wait=True):
        super().start(wait=not self.bucket_only)
        if self.bucket_only:
            wait_for(lambda: "flarestack admin rebuild" in why_not_ready(self), "the refusal")
            self.cli("admin", "rebuild")
            self.wait_ready()
        self.bucket_only = False
        return self


def select(service, type=CPU, **fields):
    return {"service": service, "type": type, "fromNs": 1, "toNs": START + 24 * HOUR} | fields


def by_label(client, name, selection):
    values = api.call(client, "ListLabelValues", selection=selection, name=name)["values"]
    return {value.get("value", ""): int(value["total"]) for value in values}


def total(client, selection):
    return api.total(api.call(client, "GetFlameGraph", selection=selection))


def settings(client):
    listed = client.rpc("/settings.v1.SettingsService/Get", {}).check().json()["settings"]
    return {setting["name"]: setting["value"] for setting in listed}


def check_acme(client):
    assert api.flames(client, select("shop")) == {
        "": 22140000000,
        "main.main": 24240000000,
        "main.main;main.late": 5000000000,
        "main.main;main.serve": 25210000000,
        "main.main;main.serve;main.parse": 52880000000,
        "main.main;main.serve;main.parse;main.größe": 25480000000,
        "main.main;main.serve;main.serve;main.serve;main.größe": 27540000000,
        "runtime.gc": 23330000000,
    }
    counts = select("shop", COUNT)
    assert by_label(client, "pod", counts) == {"a": 7305, "b": 5743, "c": 7034}
    assert by_label(client, "route", counts) == {"/cart": 1901, "": 18181}
    assert by_label(client, "items", counts) == {"3": 2542, "": 17540}
    hours = counts | {"fromNs": START, "toNs": START + 4 * HOUR}
    [series] = api.call(client, "GetSeries", selection=hours, stepNs=HOUR)["series"]
    assert api.numbers(series, "values") == [3850, 5632, 4992, 5608]
    lines = api.call(client, "ListLines", selection=counts, function="main.serve")["lines"]
    totals = [(line["file"], line["line"], int(line["total"])) for line in lines]
    assert totals == [("serve.go", 44, 10363), ("serve.go", 51, 5502)]

    assert by_label(client, "version", select("shop", ALLOCATED)) == {"v1": 626934, "v2": 356616}
    assert total(client, select("shop", LIVE, selector='{pod="a"}')) == 2048903267972983
    assert total(client, select("shop", LIVE, aggregation="AGGREGATION_LAST")) == 7177611906121728
    assert api.call(client, "GetFlameGraph", selection=counts)["stats"]["sums"] != "0"
    assert settings(client) == {"theme": "dark"}


def check_team_b(client):
    assert api.flames(client, select("")) == {
        "_start;libkiln.so+0x2f10": 1680,
        "_start;libkiln.so+0x2f10;fire": 21000,
        "_start;libkiln.so+0xffffffff81000000": -12,
        "oven;cool": 9007199254740993,
        "oven;warm": 111,
    }
    spans = api.call(client, "ListSpans", selection=select("kiln"))["spans"]
    assert [(span["spanId"], span["traceId"], span["total"]) for span in spans] == [
        (digits * 8, "0102030405060708090a0b0c0d0e0f10", "7500") for digits in ("01", "02", "03")
    ]
    seconds = select("kiln", fromNs=START - SECOND, toNs=START + 2 * SECOND)
    timeline = {"stepNs": SECOND, "sampleTimes": True, "groupBy": ["__thread_id__"]}
    threads = api.call(client, "GetSeries", selection=seconds, **timeline)["series"]
    assert {s["labels"][0]["value"]: api.numbers(s, "values") for s in threads} == {
        "71": [0, 0, 500],
        "72": [60, 0, 0],
    }
    assert settings(client) == {"notes": "long " * 1000}


def check(serve):
    check_acme(serve.client.as_tenant("acme"))
    check_team_b(serve.client.as_tenant("Team_B.2"))
    serve.cli("admin", "verify")


@pytest.mark.parametrize("bucket_only", [False, True], ids=["opened", "rebuilt"])
def test_format_1_gives_its_answers_before_and_after_compaction(launch, bucket_only):
    serve = launch(Unpacked, bucket_only, "--compaction-concurrency", "0")
    index = admin(serve, "inspect")
    assert (index["segments"], index["blocks"]) == ("4", "3")
    assert index["clusterId"] == "4908b1497a962bc1898daebcc65dde2f"
    # A metastore that could not use its own files would rebuild itself, and answer the same.
    assert ("rebuilding the index" in serve.log()) == bucket_only
    check(serve)

    serve.stop()
    serve.command += ["--compaction-concurrency", "1"]
    serve.start()
    serve.settle()
    assert "segments" not in admin(serve, "inspect")
    check(serve)


def test_the_documented_format_reads_format_1():
    with tarfile.open(ARCHIVE) as archive:
        files = [m for m in archive if "/blocks/" in m.name or "/segments/" in m.name]
        objects = [archive.extractfile(member).read() for member in files]
    rows = {
        (row.time, row.identity): row.totals[row.types.index(COUNT)]
        for data in objects
        for _, dataset in stored.read_object(data)
        for row in dataset.rows
        if COUNT in row.types and row.labels["pod"] == "a"
    }
    assert (len(rows), sum(rows.values())) == (60, 7305)
