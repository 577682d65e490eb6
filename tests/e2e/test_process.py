"""What every executable owes its operator: help, settings, a clean start and stop, and a bound
on its memory."""

import contextlib
import http.client
import http.server
import itertools
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import client, pprof
from harness.deployments import Serve
from harness.processes import PATIENCE_SECONDS, Process, free_address, wait_for
from harness.tools import ROOT, clean_environment, executable

MIB = 1 << 20
SERVICES = sorted(f"flarestack-{main.parent.name}" for main in ROOT.glob("services/*/main.c"))


def run(name, *arguments, env=None, **options):
    return subprocess.run(
        [executable(name), *map(str, arguments)],
        env=clean_environment(env),
        text=True,
        timeout=PATIENCE_SECONDS,
        **({"capture_output": True} if not options else options),
    )


def commands():
    listing = run("flarestack", "--help").stdout
    return [name.split() for name in re.findall(r"^  (\S+(?: \S+)*)  ", listing, re.MULTILINE)]


def test_every_executable_and_command_has_help_and_a_version():
    assert ["serve"] in commands()
    for words in [[name] for name in SERVICES] + [["flarestack", *c] for c in commands()]:
        helped = run(*words, "--help")
        assert (helped.returncode, helped.stderr) == (0, "")
        assert helped.stdout.startswith(f"Usage: {' '.join(words)} ")
    for name in [*SERVICES, "flarestack"]:
        assert re.fullmatch(rf"{name} \d+\.\d+\.\d+ \(\w+\)\n", run(name, "--version").stdout)
    assert run("flarestack", "help", "serve").stdout == run("flarestack", "serve", "-h").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["flarestack"], "Commands:"),
        (["flarestack", "sevre"], 'did you mean "serve"?'),
        (["flarestack", "\x1b[2J"], '"\\x1b[2J"'),
        (["flarestack", "--tenant", "a", "top"], "the command comes before its flags"),
        (["flarestack", "serve", "--retension", "1d"], "did you mean --retention?"),
        (["flarestack", "serve", "--retention", "30"], '--retention: "30" is not a duration'),
        (["flarestack", "serve", "extra"], 'unexpected argument "extra"'),
        (["flarestack", "upload"], "it needs FILE"),
        (["flarestack", "upload", "f", "--url", "host:1"], "--url must look like"),
        (["flarestack", "upload", "f", "--tenant", "a\r\nb"], "--tenant"),
        (["flarestack", "top", "--url", "http://127.0.0.1:99999"], "--url must look like"),
        (["flarestack-distributor"], "--metastore is required"),
    ],
)
def test_a_mistake_in_the_arguments_exits_with_2(words, message):
    result = run(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("before", [[], ["admin"], ["admin", "cluster"], ["top"]])
def test_a_flag_in_the_wrong_place_is_named_without_its_value(before):
    result = run("flarestack", *before, "--tokens=hunter2", "status")
    assert result.returncode == 2 and "--tokens" in result.stderr and "hunter2" not in result.stderr


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = run("flarestack", "--help", stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert "cannot write" in result.stderr


def test_a_start_that_cannot_work_says_why(serve, tmp_path):
    (tmp_path / "file").touch()
    for flags, message in [
        (["--listen", serve.address], "Address already in use"),
        (["--listen", "4040"], '--listen: "4040" is not an address'),
        (["--data-dir", serve.data_dir], "another process is using"),
        (["--data-dir", tmp_path / "file" / "data"], "--data-dir: cannot create"),
        (["--bucket", "profiles"], "--bucket: a bucket is file:///path"),
        (["--memory-limit", "512"], "at least 128 MiB"),
        (["--flush-interval", "soon"], "segment-writer: --flush-interval"),
        (["--data-dir", tmp_path / "file"], "--data-dir: cannot open"),
        (["--bucket", "file://profiles"], "needs an absolute path"),
        (["--bucket", f"file://{tmp_path}/file/bucket"], "Not a directory"),
        (["--path-prefix", "profiles"], "--path-prefix is written like"),
        (["--path-prefix", "/profiles/"], "--path-prefix is written like"),
        (["--path-prefix", "/a//b"], "--path-prefix is written like"),
        (["--path-prefix", "/a b"], "--path-prefix is written like"),
        (["--client-timeout", "99ms"], "between 100ms and 1d"),
        (["--client-timeout", "25h"], "between 100ms and 1d"),
        (["--metrics-listen", serve.address], "--metrics-listen: "),
        (["--otlp-listen", serve.address], "--otlp-listen: "),
        (["--write-timeout", "0"], "must be above 0"),
        (["--max-write-size", "0"], "must be above 0"),
        (["--compaction-concurrency", "65"], "--compaction-concurrency is at most"),
        (["--storage-format", "0"], "--storage-format is 1 or 2"),
        (["--storage-format", "3"], "--storage-format is 1 or 2"),
        (["--compaction-lease", "99ms"], "--compaction-lease is from 100ms to 7d"),
        (["--delete-delay", "8d"], "--delete-delay is from 0 to 7d"),
    ]:
        usual = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"]
        result = run("flarestack", "serve", *usual, *flags)
        assert result.returncode == 1
        assert message in result.stderr


def test_settings_come_from_flags_then_variables_then_a_file(tmp_path):
    address = free_address()
    data = tmp_path / "odd %41 name" / "data"
    config = tmp_path / "flarestack.yaml"
    config.write_text(
        f"listen: nowhere\ndata-dir: '{data}'\nmemory_limit: 200MiB\nmultitenancy: true\n"
    )
    command = [executable("flarestack"), "serve", "--config", config, "--listen", address]
    env = {"FLARESTACK_LISTEN": "nowhere", "FLARESTACK_MEMORY_LIMIT": "300MiB"}
    with contextlib.closing(Process(command, tmp_path / "log", address, env)) as server:
        server.start()
        assert server.metric("flarestack_memory_limit_bytes") == 300 * MIB
        writer = client.Client(address, address)
        assert writer.push({"main": 1}).status == 401
        writer.as_tenant("a").push({"main": 1}).check()
        assert any(path.is_file() for path in (data / "bucket").rglob("*"))


def test_serve_keeps_its_internal_routes_to_itself(shared_serve):
    shared_serve.client.push({"main": 1}).check()
    assert shared_serve.client.total() == 1
    metrics = shared_serve.client.get("/metrics").text
    internal = set(
        re.findall(r'route="(/flarestack\.(?:writer|metastore|backend)\.[^"]+)"', metrics)
    )
    assert len({path.split(".")[1] for path in internal}) == 3
    for path in internal:
        assert shared_serve.client.rpc(path, b"").status == 404


def test_metrics_are_in_prometheus_format(shared_serve):
    shared_serve.client.push({"main": 1}, "metrics", name="other").check()
    lines = shared_serve.client.get("/metrics").text.splitlines()
    families = [line.split()[2] for line in lines if line.startswith("# TYPE ")]
    series = [line.rsplit(" ", 1)[0] for line in lines if not line.startswith("#")]
    assert len(families) == len(set(families))
    assert len(series) == len(set(series))
    label = r'\w+="(?:[^"\\]|\\.)*"'
    for one in series:
        name = re.fullmatch(rf"(\w+)(?:\{{{label}(?:,{label})*\}})?", one)[1]
        assert name in families or re.sub("_(bucket|sum|count)$", "", name) in families
    assert shared_serve.metric("flarestack_ready") == 6


def test_a_command_explains_a_server_that_is_absent_or_not_ours(tmp_path):
    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    absent = free_address()
    result = run("flarestack", "top", "--url", f"http://me:secret@{absent}")
    assert result.returncode == 1
    assert f"cannot reach http://{absent}" in result.stderr
    assert "secret" not in result.stderr

    with http.server.HTTPServer(("127.0.0.1", 0), Stranger) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        result = run("flarestack", "top", "--url", f"http://127.0.0.1:{stranger.server_port}")
        stranger.shutdown()
    assert result.returncode == 1
    assert "does not answer as Flarestack does" in result.stderr


def test_a_command_reaches_this_machine_without_a_proxy(shared_serve):
    env = {"http_proxy": f"http://{free_address()}"}
    result = run("flarestack", "admin", "settle", "--url", shared_serve.url, env=env)
    assert result.returncode == 0, result.stderr


def test_sigterm_under_load_keeps_exactly_what_it_acknowledged(serve):
    acknowledged = []

    def push_until_refused(thread):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for i in itertools.count():
                serve.client.push({f"t{thread};p{i}": 1}).check()
                acknowledged.append(f"t{thread};p{i}")

    with ThreadPoolExecutor(8) as threads:
        pushers = [threads.submit(push_until_refused, thread) for thread in range(8)]
        wait_for(lambda: len(acknowledged) > 100)
        assert serve.stop() == 0
        for pusher in pushers:
            pusher.result()
    serve.start()
    assert serve.client.stacks() == dict.fromkeys(acknowledged, 1)


def test_serve_idles_under_30_mb(serve):
    assert serve.stayed_within(30_000_000)


def test_a_flood_stays_within_the_memory_limit(launch):
    serve = launch(Serve, "--memory-limit", "128MiB")
    stacks = {f"main;layer{i % 100};function{i:07}{'x' * 500}": 1 for i in range(2000)}
    profile = pprof.write(stacks, compress=False)
    host, port = serve.address.split(":")
    pushes = 128

    def attempt(call):
        """A full server may also close a connection before it reads anything."""
        with contextlib.suppress(OSError, http.client.HTTPException):
            response = call()
            assert response.status in (200, 429, 503), response.text
            return response.status == 200
        return False

    def work(i):
        def push():
            return serve.client.push(profile, f"app{i % 4}", id=str(i))

        wait_for(lambda: attempt(push), "a push to be taken")
        query = {"profileTypeID": pprof.CPU, "labelSelector": f'{{service_name="app{i % 4}"}}'}
        if i % 5 == 0:
            attempt(lambda: serve.client.rpc("SelectMergeStacktraces", client.time_range() | query))

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(100) as threads:
        for _ in range(500):
            slow = stack.enter_context(socket.create_connection((host, int(port))))
            with contextlib.suppress(ConnectionError):
                slow.sendall(b"POST /ingest HTTP/1.1\r\nContent-Length: 1000000\r\n\r\nx")
        time.sleep(0.3)  # A connection is not evicted in its first moments.
        list(threads.map(work, range(pushes)))
    serve.settle()

    assert pushes * len(profile) > 128 * MIB
    assert serve.client.total() == pushes * len(stacks)
    assert serve.stayed_within(128 * MIB)
