"""The image, and the compose stack under the real Docker Compose."""

import contextlib
import json
import os
import re
import subprocess
import threading

import pytest
from containers import PROGRAMS, commit, podman, run
from one_address import has_function, push_every_way, read_both_ways

from harness import client
from harness.client import Client
from harness.processes import Process, wait_for
from harness.tools import ROOT, require

ADDRESS = "127.0.0.1:4040"
FOLDER = ROOT / "deploy/compose"
LOCKED = ["--rm", "--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL", "--network=none"]


def test_the_image_has_every_executable_and_each_names_its_commit(images):
    script = "id -u; for name in /usr/local/bin/flarestack*; do $name --version; done"
    user, *lines = podman("run", *LOCKED, images["flarestack"], "sh", "-c", script).splitlines()
    assert user == "65534"
    assert sorted(line.split()[0] for line in lines) == PROGRAMS
    assert all(line.endswith(f"({commit()})") for line in lines), lines
    size = int(podman("image", "inspect", "--format={{.Size}}", images["flarestack"]))
    base = int(podman("image", "inspect", "--format={{.Size}}", "localhost/debian:bookworm"))
    print(f"The image adds {(size - base) / 1e6:.0f} MB to its base.")
    assert size - base < 80e6


def test_the_image_runs_a_parca_forwarder_unchanged(images, tmp_path):
    config = tmp_path / "parca.yaml"
    config.write_text(
        "object_storage: {bucket: {type: FILESYSTEM, config: {directory: ./data}}}\n"
        "scrape_configs: [{job_name: __NODE_NAME__, static_configs: [{targets: ['127.0.0.1:1']}]}]"
    )
    script = (
        'sed "s/__NODE_NAME__/$K8S_NODE_NAME/" /etc/parca/parca.yaml >/tmp/parca.yaml && '
        "exec /parca --mode=otlp-forwarder --config-path=/tmp/parca.yaml --insecure "
        "--store-address=127.0.0.1:4317"
    )
    flags = ["--tmpfs=/tmp:mode=1777", "--env=K8S_NODE_NAME=n1", "--memory=512m", "--detach"]
    flags += [f"--volume={config}:/etc/parca/parca.yaml:ro"]
    name = podman("run", *LOCKED, *flags, images["flarestack"], "/bin/sh", "-c", script)
    probe = ["podman", "exec", name, "flarestack", "ready", "--url=http://127.0.0.1:7070"]
    wait_for(lambda: run(*probe, check=False).stdout == "ready\n", "port 7070")
    podman("stop", name)


def test_the_image_alone_serves(images):
    flags = ["--detach", "--volume=/var/lib/flarestack"]
    name = podman("run", *LOCKED, *flags, images["flarestack"])
    wait_for(lambda: run("podman", "exec", name, "flarestack", "ready", check=False).stdout)
    job = "echo 'main;work 3' | flarestack upload - --service a --time now-1m; flarestack top"
    assert "work" in podman("exec", name, "sh", "-ec", job)
    podman("stop", name)


class Stack:
    def __init__(self, folder, images):
        podman("tag", images["flarestack"], "docker.io/library/flarestack:compose")
        override = {"gateway": {"image": images["haproxy"]}, "minio": {"image": images["minio"]}}
        self.override = folder / "stand-ins.yaml"
        self.override.write_text(json.dumps({"services": override}))
        self.socket = folder / "engine.sock"
        command = ["podman", "system", "service", "--time=0", f"unix://{self.socket}"]
        self.engine = Process(command, folder / "engine.log")
        self.closed = threading.Event()
        self.timer = threading.Thread(target=self.run_health_checks)

    def start(self):
        self.engine.start()
        wait_for(self.socket.exists, "podman's socket")
        self.timer.start()
        return self

    def run_health_checks(self):
        """podman leaves their timing to systemd. Each runs here until it has passed."""
        while not self.closed.wait(1):
            listed = run("podman", "ps", "--format={{.ID}} {{.Status}}", check=False).stdout
            for name in re.findall(r"^(\w+) .*\((?:starting|unhealthy)\)", listed, re.MULTILINE):
                run("podman", "healthcheck", "run", name, check=False)

    def compose(self, *words, stand_ins=True, **options):
        files = ["-f", "compose.yaml", *(["-f", self.override] if stand_ins else [])]
        env = os.environ | {"DOCKER_HOST": f"unix://{self.socket}"}
        program = require("docker-compose", "`make test-deploy` installs it")
        return run(program, *files, *words, cwd=FOLDER, env=env, timeout=1800, **options).stdout

    def up(self):
        self.compose("up", "--no-build", "--detach", "--wait")

    def close(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            print(self.compose("logs", "--tail=25", check=False))
        self.closed.set()
        self.timer.join()
        self.compose("down", "--volumes", "--timeout=0", check=False)
        self.engine.close()


@pytest.fixture(scope="module")
def stack(images, own_network, tmp_path_factory):
    with contextlib.closing(Stack(tmp_path_factory.mktemp("compose"), images).start()) as started:
        yield started


def test_ports_are_on_loopback_and_outside_images_are_pinned(stack):
    model = stack.compose("--profile=*", "config", "--format=json", stand_ins=False)
    services = json.loads(model)["services"]
    assert {name for name, s in services.items() if "profiles" in s} == {"agent", "grafana"}
    assert {p["host_ip"] for s in services.values() for p in s.get("ports", [])} == {"127.0.0.1"}
    for image in {s["image"] for s in services.values()} - {"flarestack:compose"}:
        assert re.search(r":(\d+\.\d+\.\d+|RELEASE\.\d{4})", image)
    assert services["setup"]["build"] == {"context": str(ROOT), "dockerfile": "Dockerfile"}


def test_two_tenants_keep_their_own_profiles_through_a_restart(stack):
    stack.up()
    anybody = Client(ADDRESS, ADDRESS)
    teams = {name: anybody.as_tenant(name) for name in ["red", "blue"]}
    pushed = {name: push_every_way(team, name) for name, team in teams.items()}

    def check():
        for name, team in teams.items():
            assert read_both_ways(team) == pushed[name]
            assert team.label_values("service_name") == ["app"]
        assert read_both_ways(anybody) == {}

    check()
    assert "<html" in anybody.get("/").check().text
    pushing, scraped = '{version="1.0"}', '{version="1.1", job="shop"}'
    wait_for(lambda: has_function(anybody, pushing, "handle_search;rank_products"), "the shop")
    wait_for(lambda: has_function(anybody, scraped, "compile_pattern"), "the scraper")
    assert "shop-scraped" in client.request("127.0.0.1:7070", "GET", "/api/targets").check().text

    # Some of it is compacted, and some is not.
    stack.compose("exec", "-T", "query-frontend", "flarestack", "admin", "settle")
    teams["red"].push({"red;late": 1}).check()
    pushed["red"]["red;late"] = 1
    stack.compose("down")
    assert podman("ps", "--all", "--quiet") == ""
    stack.up()
    check()
    assert has_function(anybody, scraped, "compile_pattern")
    pushed["blue"] |= push_every_way(teams["blue"], "again")
    check()


def test_the_gateway_passes_on_large_bodies_and_refusals(stack):
    stack.up()
    team = Client(ADDRESS, ADDRESS, "large")
    folded = b"".join(b"main;function_%d_%s 1\n" % (i, b"x" * 200) for i in range(40_000))
    team.ingest(iter([folded[:99], folded[99:]]), "app.cpu").check()
    assert team.total() == 40_000 * 10**7
    refusal = team.ingest(b"not a profile", format="pprof")
    assert refusal.status in (400, 422) and "pprof" in refusal.text
    assert "pprof" in team.get("/ingest/rejections").check().text
    assert team.rpc("ProfileTypes", {}, {"Host": "example.com:4040"}).status == 403
    team.rpc("ProfileTypes", {}, {"Host": "localhost:4040"}).check()

    stack.compose("stop", "query-frontend")
    team.push({"still;stored": 1}, "late").check()
    unserved = team.rpc("ProfileTypes", {})
    assert (unserved.status, unserved.json()["code"]) == (503, "unavailable")
    stack.compose("start", "query-frontend")
    wait_for(lambda: team.rpc("ProfileTypes", {}).status == 200, "the gateway to find it again")
    assert read_both_ways(team, "late") == {"still;stored": 1}


def test_the_agent_profiles_another_container(stack):
    """--pid keeps it to that one."""
    stack.up()
    model = json.loads(stack.compose("--profile=agent", "config", "--format=json"))
    pid = podman("inspect", "--format={{.State.Pid}}", stack.compose("ps", "-q", "shop").strip())
    command = [*model["services"]["agent"]["command"], f"--pid={pid}", "--frequency=199"]
    command += ["--interval=2s", "--label=by=agent"]
    name = stack.compose("--profile=agent", "run", "--no-deps", "--detach", "agent", *command)
    try:
        anybody = Client(ADDRESS, ADDRESS)
        wait_for(lambda: has_function(anybody, '{by="agent"}', "rank_products"), "the agent")
        podman("healthcheck", "run", name.strip())
    finally:
        print(run("podman", "logs", name.strip()).stderr)
        podman("rm", "--force", name.strip())
