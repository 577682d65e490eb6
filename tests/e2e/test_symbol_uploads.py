"""How symbols come in and go: Pyroscope's protocol, limits, the parser, retention, debuginfod."""

import os
import random
import re
import socket
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness import api, client, native, storage, tools, wire
from harness.deployments import Cluster, Serve
from harness.native import Program, upload
from harness.processes import Process, free_port, wait_for

DEBUGINFO = "/debuginfo.v1alpha1.DebuginfoService/"
FULL = "TYPE_EXECUTABLE_FULL"
MIB = 1 << 20


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("program"))


def parts(deployment):
    return sorted(path.name for path in deployment.bucket_dir.glob("tenants/*/symbols/*"))


def ids(through):
    return [symbols["buildId"] for symbols in api.call(through, "ListSymbols").get("symbols", [])]


def spread_out(program, folder, size):
    """The binary with a large section before its debug information, which is then read right only
    if every part of the upload is in its place."""
    (folder / "filler").write_bytes(random.Random(size).randbytes(size))
    section = f"--add-section=.filler={folder / 'filler'}"
    native.run("objcopy", section, program.full, folder / "large")
    return folder / "large"


def test_pyroscopes_protocol(serve, program):
    def call(method, **fields):
        return serve.client.rpc(DEBUGINFO + method, fields)

    def send(id, body):
        return serve.client.request("POST", f"{DEBUGINFO}Upload/{id}", body).status

    def wanted(**file):
        return call("ShouldInitiateUpload", file=file).check().json().get("shouldInitiateUpload")

    id, data = program.build_id, program.full.read_bytes()
    file = {"gnuBuildId": id, "name": "shop", "type": FULL, "goBuildId": "a/B", "otelFileId": "0f"}
    program.send(serve.client)
    assert (send("xyz", data), send("a" * 41, data), send(id, data)) == (400, 400, 412)
    assert call("UploadFinished", gnuBuildId=id).json()["code"] == "not_found"
    assert not wanted(type=FULL)
    for bad in {"gnuBuildId": id}, {"gnuBuildId": "../x", "type": FULL}:
        assert call("ShouldInitiateUpload", file=bad).json()["code"] == "invalid_argument"

    assert wanted(**file) and not wanted(**file)
    (entry,) = call("ListDebuginfo").json()["object"]
    assert set(entry) == {"file", "startedAt"}
    assert call("UploadFinished", gnuBuildId=id).json()["code"] == "failed_precondition"
    assert send(id, data) == 200
    call("UploadFinished", gnuBuildId=id).check()
    assert serve.client.stacks() == program.stacks()
    assert not wanted(**file) and send(id, data) == 412
    assert call("UploadFinished", gnuBuildId=id).json()["code"] == "failed_precondition"

    (entry,) = call("ListDebuginfo").json()["object"]
    assert (entry["file"], entry["state"]) == (file, "STATE_UPLOADED")
    assert int(entry["sizeBytes"]) == len(data)
    listing = wire.parse(serve.client.rpc(DEBUGINFO + "ListDebuginfo", b"").check().body)
    seconds = wire.last(wire.parse(wire.last(wire.parse(listing[1][0]), 4)), 1)
    assert seconds == int(datetime.fromisoformat(entry["finishedAt"]).timestamp())

    for _ in range(2):
        call("DeleteDebuginfo", gnuBuildId=id).check()
    assert call("ListDebuginfo").json() == {} and not parts(serve)

    # The wrong file for an ID is refused, and the right one is wanted at once.
    assert wanted(**file) and send(id, Path("/bin/true").read_bytes()) == 200
    assert f"not {id}" in call("UploadFinished", gnuBuildId=id).json()["message"]
    assert wanted(**file) and not parts(serve)


def test_files_that_are_no_use_are_refused_and_leave_nothing(launch, program):
    serve = launch(Serve, "--max-symbols-size", "2MiB")
    data = program.full.read_bytes()
    for body, words in (b"", "empty"), (b"#!/bin/sh\n" * 99999, "ELF"), (data[:40], ""):
        refusal = upload(serve.client, body)
        assert refusal.status == 400 and words in refusal.text, refusal.text
    assert upload(serve.client, data, "build_id=a%20b").status == 400
    assert upload(serve.client, data, headers={"Content-Encoding": "gzip"}).status == 415
    refusal = upload(serve.client, bytes(2 * MIB + 1))
    assert refusal.status == 413 and "--max-symbols-size" in refusal.text
    assert not parts(serve) and not ids(serve.client)
    assert upload(serve.client, iter([bytes(MIB)] * 3)).status == 413

    result = serve.cli("symbols", "upload", program.source, program.full, check=False)
    assert result.returncode == 1 and "shop.c" in result.stderr
    assert ids(serve.client) == [program.build_id]


def test_damaged_files_never_harm_the_server(serve, program):
    program.send(serve.client)
    dice, total = random.Random(9), sum(program.samples.values())
    for _ in range(12):
        data = bytearray(program.debug.read_bytes())
        for _ in range(40):
            data[dice.randrange(4, len(data))] = dice.randrange(256)
        assert upload(serve.client, bytes(data)).status in (200, 400)
        assert serve.client.total() == total


@pytest.mark.parametrize("way", ["length", "chunked", "http2"])
@pytest.mark.parametrize("extra", [0, 1])
def test_every_way_to_send_a_body_keeps_its_bytes(shared_serve, program, tmp_path, way, extra):
    path = spread_out(program, tmp_path, 2 * MIB)
    data = path.read_bytes().ljust(3 * MIB + extra, b"\0")
    path.write_bytes(data)
    if way == "http2":
        command = ["-sf", "--noproxy", "*", "--http2-prior-knowledge", "--data-binary", f"@{path}"]
        native.run("curl", *command, f"{shared_serve.url}/api/v1/symbols")
    else:
        chunks = (data[at : at + 70001] for at in range(0, len(data), 70001))
        upload(shared_serve.client, data if way == "length" else chunks).check()
    (symbols,) = api.call(shared_serve.client, "ListSymbols")["symbols"]
    assert int(symbols["fileBytes"]) == len(data) and len(parts(shared_serve)) == 1
    program.send(shared_serve.client, f"{way}{extra}")
    assert api.flames(shared_serve.client, {"service": f"{way}{extra}"}) == program.stacks()


def test_a_file_larger_than_memory_streams(launch, program, tmp_path):
    serve = launch(Serve, "--memory-limit", "128MiB")
    program.send(serve.client)
    serve.cli("symbols", "upload", spread_out(program, tmp_path, 160 * MIB))
    assert serve.client.stacks() == program.stacks()
    assert serve.stayed_within(64 * MIB)


def test_what_a_broken_upload_leaves_is_swept_and_nothing_else(launch, program):
    serve = launch(Serve, "--orphan-interval", "100ms")
    program.send(serve.client)
    upload(serve.client, program.full).check()
    (table,) = parts(serve)
    with socket.create_connection(("127.0.0.1", int(serve.address.split(":")[1]))) as sender:
        head = f"POST /api/v1/symbols HTTP/1.1\r\nHost: a\r\nContent-Length: {9 * MIB}\r\n\r\n"
        sender.sendall(head.encode() + bytes(MIB + 9))
        wait_for(lambda: len(parts(serve)) == 3, "two parts")
    folder = serve.bucket_dir / "tenants/anonymous/symbols"
    fresh = parts(serve)
    old = folder / f"{time.time_ns() - storage.DAY_NS:016x}-{'0' * 32}-0"
    for path in folder / "notes.txt", old:
        path.write_bytes(b"x")
    wait_for(lambda: not old.exists(), "the sweep")
    assert table in fresh and parts(serve) == [*fresh, "notes.txt"]
    assert serve.client.stacks() == program.stacks()
    assert serve.stop() == 0


@pytest.fixture(scope="module")
def bulky(tmp_path_factory):
    """A small file whose DWARF inflates to 40 MiB."""
    folder = tmp_path_factory.mktemp("bulky")
    built = Program(folder)
    built.stacks()  # addr2line is asked while it can still read the file.
    native.run("objcopy", f"--dump-section=.debug_str={folder / 'strings'}", built.full)
    with (folder / "strings").open("ab") as strings:
        strings.write(bytes(40 * MIB))
    native.run("objcopy", f"--update-section=.debug_str={folder / 'strings'}", built.full)
    native.run("objcopy", "--compress-debug-sections=zlib", built.full)
    return built


def test_lines_that_do_not_fit_are_left_out_and_said_to_be(launch, bulky):
    serve = launch(Serve, "--memory-limit", "128MiB")
    bulky.send(serve.client)
    assert "lines were left out" in serve.cli("symbols", "upload", bulky.full).stdout
    assert serve.client.stacks() == bulky.stacks(1, bulky.outermost)
    assert "left out" not in serve.cli("symbols", "upload", "--extract", bulky.full).stdout
    assert serve.client.stacks() == bulky.stacks()


def test_a_parser_that_takes_too_long_is_ended(launch, program):
    serve = launch(Serve, "--symbols-timeout", "1us")
    refusal = upload(serve.client, program.full)
    assert refusal.status == 400 and "--symbols-timeout" in refusal.text
    assert not parts(serve) and not children(serve)


def children(process):
    found = []
    for path in Path(f"/proc/{process.pid}/task").glob("*/children"):
        found += path.read_text().split() if path.exists() else []
    return found


def test_no_writable_folder_and_no_privilege_are_needed(launch, program):
    class Bare(Serve):
        def __init__(self, folder):
            super().__init__(folder, env={"TMPDIR": str(folder / "absent")})
            if os.geteuid() == 0:
                drop = ["--bounding-set=-all", "--inh-caps=-all", "--no-new-privs"]
                self.command = [tools.require("setpriv"), *drop, *self.command]

    serve = launch(Bare)
    assert re.search(r"CapEff:\s+0+\n", Path(f"/proc/{serve.pid}/status").read_text())
    program.send(serve.client)
    upload(serve.client, program.full).check()
    assert serve.client.stacks() == program.stacks()


def test_symbols_expire_with_their_tenants_retention(launch, program, tmp_path):
    overrides = tmp_path / "overrides.yaml"
    overrides.write_text("overrides:\n  brief:\n    retention_period: 1s\n")
    serve = launch(Serve, "--multitenancy", "--overrides-file", overrides)
    lasting, brief = serve.client.as_tenant("lasting"), serve.client.as_tenant("brief")
    for through in lasting, brief:
        upload(through, program.full).check()
    wait_for(lambda: len(parts(serve)) == 1, "the table to be deleted")
    assert (ids(lasting), ids(brief)) == ([program.build_id], [])


def test_symbols_count_towards_the_size_of_the_bucket(launch, program):
    serve = launch(Serve, "--retention", "0")
    storage.push_at(serve.client, storage.noon(3), {"old": 1})
    serve.settle()
    (block,) = storage.blocks(serve).values()
    serve.command += ["--retention-size", str(len(block) + 10)]
    serve.restart()
    serve.settle()
    assert storage.all_stacks(serve.client) == {"old": 1}
    upload(serve.client, program.full).check()
    serve.settle()
    assert storage.all_stacks(serve.client) == {} and ids(serve.client) == [program.build_id]


def test_an_upload_outlasts_the_loss_of_a_backend(launch, program, tmp_path):
    cluster = launch(Cluster, metastores=1, backends=2)
    data = spread_out(program, tmp_path, 3 * MIB).read_bytes()
    program.send(cluster.client)

    def chunks():
        yield data[: 2 * MIB]
        wait_for(lambda: len(parts(cluster)) >= 3, "the first parts")
        route = {"route": "/flarestack.backend.v1.BackendService/PutSymbolPart"}
        max(cluster.backends, key=lambda b: b.metric("flarestack_requests_total", **route)).kill()
        yield data[2 * MIB :]

    upload(cluster.client, chunks()).check()
    assert cluster.client.stacks() == program.stacks()


class Debuginfod(Process):
    """elfutils' own server, over some folders, on loopback and with no upstream."""

    def __init__(self, folder, *served):
        shim, self.port = folder / "loopback.so", free_port()
        source = tools.ROOT / "tests/e2e/shims/loopback_only.c"
        subprocess.run(["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", shim], check=True)
        command = [tools.require("debuginfod"), "-F", "-c1", "-p", self.port, "-d", folder / "db"]
        env = {"LD_PRELOAD": str(shim), "DEBUGINFOD_URLS": "", "HOME": str(folder)}
        address = f"127.0.0.1:{self.port}"
        super().__init__([*command, *served], folder / "log", address, env, "/metrics")
        self.url = f"http://{address}"

    def has(self, build_id, artifact):
        return client.request(self.address, "GET", f"/buildid/{build_id}/{artifact}").status == 200


def test_debuginfod_is_asked_only_when_configured(launch, tmp_path):
    served = tmp_path / "served"
    served.mkdir()
    known, plain, unknown = (Program(tmp_path, f"-O{i}", name=f"p{i}") for i in (2, 1, 3))
    known.debug.rename(served / "known.debug")
    native.run("objcopy", "--strip-debug", plain.full, served / "plain")
    server = launch(Debuginfod, served)
    wait_for(lambda: server.has(known.build_id, "debuginfo"), "the scan")
    wait_for(lambda: server.has(plain.build_id, "executable"), "the scan")
    asked = server.metric("http_requests_total", type="debuginfo")

    quiet = launch(Serve, env={"DEBUGINFOD_URLS": server.url})
    known.send(quiet.client)
    assert quiet.client.stacks() == known.offsets()
    assert quiet.stop() == 0 and server.metric("http_requests_total", type="debuginfo") == asked

    down = f"http://user:secret@127.0.0.1:{free_port()}"
    # While a server is down, it may yet have the debug file that beats the executable.
    for urls, found in (f"{server.url}/", 2), (f"{down},{server.url}", 1):
        serve = launch(Serve, "--multitenancy", "--debuginfod", urls)
        one = serve.client.as_tenant("one")
        for each in known, plain, unknown:
            each.send(one)
        assert one.total() == sum(sum(p.samples.values()) for p in (known, plain, unknown))
        lookups = "flarestack_backend_debuginfod_lookups_total"
        wait_for(lambda: serve.metric(lookups) == 3, "three lookups")  # noqa: B023
        assert known.stacks().keys() | unknown.offsets().keys() <= one.stacks().keys()
        assert any("p1+" in stack for stack in one.stacks()) == (found == 1)
        symbols = {s["buildId"]: s for s in api.call(one, "ListSymbols")["symbols"]}
        assert [symbols[known.build_id][key] for key in ("name", "origin")] == [
            "known.debug",
            "debuginfod",
        ]
        assert len(symbols) == len(parts(serve)) == found and not ids(serve.client.as_tenant("two"))
        assert serve.metric(lookups) == 3 and "secret" not in serve.log()
