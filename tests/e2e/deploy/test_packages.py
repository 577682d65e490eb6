"""The Debian packages, in clean roots, and their units under a real systemd."""

import contextlib
import re

import pytest
from containers import Machine, debian, derive, run
from new_machine import MAIN_JOB, check_main_job, check_versions
from one_address import OFF_CPU, PYTHON_WORKER

from harness.processes import wait_for
from harness.tools import ROOT

APT = "DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends"
UNITS = ["flarestack", "flarestack@metastore", "flarestack-scraper", "flarestack-agent"]


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """A folder with the packages in first/, the same as a later version in second/, and the
    programs to profile."""
    folder = tmp_path_factory.mktemp("packages")
    folder.chmod(0o755)
    run("make", "deb", f"DIST_DIR={folder}/first", cwd=ROOT)
    run("make", "deb", f"DIST_DIR={folder}/second", "DEB_VERSION=999", cwd=ROOT)
    run("make", "build/example-shop", cwd=ROOT)
    run("cp", ROOT / "build/example-shop", folder)
    (folder / "worker.py").write_text(PYTHON_WORKER)
    return folder


@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_they_install_work_and_leave(packages, suite):
    flags = ["--network=host", f"--volume={packages}:/packages:ro"]
    with contextlib.closing(Machine(debian(suite), *flags)) as machine:
        machine.sh(f"{APT} update; {APT} install /packages/first/*.deb")
        assert machine.sh("dpkg-query -W 'libh2o*' | cut -f 2", check=False) == ""
        check_versions(machine, "/usr/bin")
        check_main_job(machine, "/usr/bin", user="flarestack")
        machine.sh("test -s /usr/share/man/man1/flarestack-agent.1.gz")
        machine.sh(f"{APT} purge flarestack-common 'flarestack*'")
        assert machine.sh("find /usr /etc /lib/ -name '*flarestack*'") == ""


@pytest.fixture
def booted(packages, tmp_path):
    """A machine with systemd and no network, whose apt has fetched what the packages need."""
    image = derive("systemd", debian(), "systemd systemd-sysv dbus python3-minimal")
    flags = [f"--volume={packages}:/packages:ro"]
    for name, path in {"lists": "/var/lib/apt/lists", "cache": "/var/cache/apt"}.items():
        (tmp_path / name).mkdir()
        flags.append(f"--volume={tmp_path / name}:{path}")
    with contextlib.closing(Machine(image, "--network=host", *flags)) as machine:
        machine.sh(f"{APT} update; {APT} install --download-only /packages/first/*.deb")
    # systemd makes a unit's sandbox with SYS_ADMIN, and hands the agent's capabilities down.
    agents = "BPF,PERFMON,SYS_PTRACE,DAC_READ_SEARCH,CHECKPOINT_RESTORE,SYSLOG,IPC_LOCK"
    flags += ["--network=none", "--systemd=always", f"--cap-add=SYS_ADMIN,{agents}"]
    flags += ["--security-opt=seccomp=unconfined"]
    with contextlib.closing(Machine(image, *flags, command=["/sbin/init"])) as machine:
        state = "systemctl is-system-running"
        wait_for(lambda: machine.sh(state, check=False) in ("running", "degraded"), "systemd")
        try:
            yield machine
        finally:
            print(machine.sh("journalctl --no-pager -n 60 -u 'flarestack*'", check=False))


def test_the_units_run_confined_and_survive_an_upgrade(booted):
    def show(unit, name):
        return booted.sh(f"systemctl show --value -p {name} {unit}")

    def top(service, type="cpu"):
        command = f"flarestack top --service {service} --type {type} --limit 1000"
        return booted.sh(command, check=False)

    booted.sh(f"{APT} install /packages/first/*.deb")
    assert "parse" in booted.sh(MAIN_JOB)
    assert show("flarestack-agent", "ActiveState") == "inactive"
    assert show("flarestack-agent", "UnitFileState") == "disabled"
    for unit in ["flarestack", "flarestack-scraper"]:
        assert show(unit, "UnitFileState") == "enabled"
        status = booted.sh(f"cat /proc/{show(unit, 'MainPID')}/{{status,mounts}}")
        assert re.search(r"CapBnd:\s+0+\n.*NoNewPrivs:\s+1\nSeccomp:\s+2\n", status, re.DOTALL)
        assert re.search(r"^\S+ / \S+ ro,", status, re.MULTILINE)
        assert not re.search(r"Uid:\s+0\s", status)
    for unit in UNITS:
        assert booted.sh(f"systemd-analyze verify --man=no {unit}.service 2>&1") == ""
        verdict = booted.sh(f"systemd-analyze security {unit}.service").splitlines()[-1]
        print(verdict)
        assert float(re.search(r": (\d+\.\d)", verdict)[1]) < (4 if "agent" in unit else 2)

    # The job in the file's comment, less its comment signs.
    booted.sh(
        "systemd-run --unit=shop /packages/example-shop :6060 1.1\n"
        "cd /etc/flarestack\n"
        "sed -i '/^scrape_configs/d; /^# scrape_configs/,$ s/^# //' scrape-jobs.yaml\n"
        "systemctl reload flarestack-scraper"
    )
    wait_for(lambda: "compile_pattern" in top("shop"), "a scrape")

    # The agent, kept to one process of another user.
    booted.sh("systemctl stop shop; systemd-run --unit=worker python3 /packages/worker.py")
    settings = f"pid: {show('worker', 'MainPID')}\ninterval: 2s\nfrequency: 199\noff-cpu: true\n"
    settings += "label: service.name=sampled"
    booted.sh(f"echo '{settings}' >>/etc/flarestack/agent.yaml; systemctl start flarestack-agent")
    wait_for(lambda: "add_up" in top("sampled"), "the agent")
    wait_for(lambda: re.search(r"\brest\b", top("sampled", OFF_CPU)), "a sleep")
    booted.sh("systemctl stop flarestack-agent worker")

    booted.sh(
        "printf 'data-dir: /var/lib/flarestack-metastore\\n"
        "bucket: file:///var/lib/flarestack-metastore/bucket\\n' >/etc/flarestack/metastore.yaml\n"
        "systemctl start flarestack@metastore"
    )
    ready = "flarestack ready --url http://127.0.0.1:4043"
    wait_for(lambda: booted.sh(ready, check=False), "a separate metastore")

    before = [show(unit, "MainPID") for unit in UNITS[:2]]
    booted.sh(f"systemctl disable --now flarestack-scraper; {APT} install /packages/second/*.deb")
    assert not {"0", *before} & {show(unit, "MainPID") for unit in UNITS[:2]}
    assert show("flarestack-scraper", "ActiveState") == "inactive"
    assert "\nscrape_configs:\n" in booted.sh("cat /etc/flarestack/scrape-jobs.yaml")
    wait_for(lambda: "parse" in top("job"), "the old profile")

    booted.sh(f"{APT} purge flarestack flarestack-scraper flarestack-agent")
    assert [show(unit, "MainPID") for unit in UNITS[:2]] == ["0", "0"]
    booted.sh("test -f /var/lib/flarestack/bucket/cluster")
