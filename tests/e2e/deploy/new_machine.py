"""A clean Debian with a user who may use sudo, and what that user would type."""

import contextlib
import re
import subprocess

from containers import LOCALE, PROGRAMS, Machine, ccache_folder, commit, debian, derive

from harness.processes import free_address
from harness.tools import ROOT

CLONE = "git clone -q file:///origin flarestack"


def workstation():
    """It has what the README asks for, and this machine's ccache to read from. The repository is
    at /origin, and build/dist at /dist."""
    user = "RUN useradd -m user && echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user"
    # The repository belongs to another user, whom git would not trust.
    trust = "RUN git config --system safe.directory '*'"
    image = derive("workstation", debian(), "git make sudo ccache", user, trust)
    (ROOT / "build/dist").mkdir(parents=True, exist_ok=True)
    flags = ["--network=host", "--shm-size=1g", f"--volume={ROOT}/.git:/origin:ro"]
    flags += [f"--volume={ROOT}/build/dist:/dist:ro", f"--volume={ccache_folder()}:/ccache:ro"]
    ccache = {"DIR": "/ccache", "READONLY": 1, "TEMPDIR": "/tmp/ccache", "NOSTATS": 1}
    flags += [f"--env=CCACHE_{name}={value}" for name, value in ccache.items()]
    flags += [f"--env={name}={value}" for name, value in LOCALE.items()]
    return contextlib.closing(Machine(image, *flags))


def check_versions(machine, bin_dir, **options):
    lines = machine.sh(f"for name in {bin_dir}/flarestack*; do $name --version; done", **options)
    assert sorted(line.split()[0] for line in lines.splitlines()) == PROGRAMS
    assert all(line.endswith(f"({commit()})") for line in lines.splitlines()), lines


# A profile goes in, and comes out as a table.
MAIN_JOB = """
until flarestack ready 2>/dev/null; do sleep 0.2; ((SECONDS < 300)); done
echo 'main;parse 3' | flarestack upload - --service job --time now-1m >/dev/null
flarestack top --service job
"""


def check_main_job(machine, bin_dir, **options):
    """Starts the server of that folder from an empty one."""
    address = free_address()
    script = f"""
    export PATH={bin_dir}:$PATH FLARESTACK_URL=http://{address}
    cd "$(mktemp -d)"
    flarestack serve --listen {address} >log 2>&1 &
    trap 'kill $! && wait' EXIT
    {MAIN_JOB}
    """
    assert re.search(r"30(\.0+)? ?ms.*parse", machine.sh(script, **options))


@contextlib.contextmanager
def typed(machine, command, log, **options):
    """A command that goes on until Ctrl-C, which ends the block."""
    script = f"echo $$ >/tmp/foreground; exec {command}"
    words = machine.words(f"exec setsid -w bash -c '{script}'", **options)
    with log.open("w") as out, subprocess.Popen(words, stdout=out, stderr=out) as process:
        try:
            yield process
        finally:
            machine.sh("kill -INT -- -$(cat /tmp/foreground)", check=False)
            print(log.read_text()[-4000:])
