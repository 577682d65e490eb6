"""podman, inside scripts/container-sandbox, and the images that the tests run.

Nothing is pulled. Each outside image has a stand-in, made from a Debian root and the real program.
"""

import contextlib
import ctypes
import hashlib
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from harness.tools import ROOT, require

CLONE_NEWNET = 0x40000000
IMAGE = "localhost/flarestack:test"
SERVICES = [folder.name for folder in ROOT.glob("services/*")]
PROGRAMS = sorted(["flarestack", *(f"flarestack-{n}" for n in [*SERVICES, "agent", "scraper"])])
# What points a package manager at this machine's registries and authorities.
REGISTRY_VARIABLES = ["GOPROXY", "GOSUMDB", "GONOSUMDB", "PIP_INDEX_URL", "http_proxy"]
REGISTRY_VARIABLES += ["https_proxy", "no_proxy"]
# ccache shares nothing between locales.
LOCALE = {
    v: os.environ[v] for v in ["LANG", "LC_ALL", "LC_CTYPE", "LC_MESSAGES"] if v in os.environ
}
CA_VARIABLES = ["NODE_EXTRA_CA_CERTS", "PIP_CERT"]


def run(*words, check=True, **options):
    """Gives the finished process, with its output as text."""
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, (
        f"{' '.join(done.args)} ended with {done.returncode}:\n"
        f"{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    )
    return done


def podman(*words, **options):
    assert os.environ.get("CONTAINERS_CONF"), "run these tests by `make test-deploy`"
    return run("podman", *words, **options).stdout.strip()


def commit():
    return run("git", "rev-parse", "HEAD", cwd=ROOT).stdout[:12]


def ccache_folder():
    return run("ccache", "--get-config", "cache_dir").stdout.strip()


def debian(suite="bookworm"):
    """A minimal Debian, as debootstrap leaves it."""
    name = f"localhost/debian:{suite}"
    if not podman("images", "--quiet", name):
        archive = run(ROOT / "scripts/debian-root", suite).stdout.strip()
        changes = {variable: "/etc/ssl/certs/ca-certificates.crt" for variable in CA_VARIABLES}
        changes |= {v: os.environ[v] for v in REGISTRY_VARIABLES if v in os.environ}
        changes |= LOCALE
        changes["npm_config_registry"] = run("npm", "config", "get", "registry").stdout.strip()
        changes["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        podman("import", *(f"--change=ENV {k}={v}" for k, v in changes.items()), archive, name)
    return name


def derive(name, base, packages, *lines, files=()):
    """`base` with Debian packages and further lines of a Dockerfile. Made once."""
    install = f"apt-get -qq install --no-install-recommends {packages} >/dev/null"
    recipe = [f"FROM {base}", f"RUN apt-get -qq update && {install} && rm -r /var/lib/apt/lists/*"]
    recipe = "\n".join([*recipe, *lines])
    tag = f"localhost/{name}:{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not podman("images", "--quiet", tag):
        with tempfile.TemporaryDirectory() as folder:
            for file in files:
                shutil.copy(file, folder)
            Path(folder, "Dockerfile").write_text(recipe)
            podman("build", "--network=host", "--pull-never", "--tag", tag, folder)
    return tag


def flarestack():
    """The real Dockerfile, by `make image`. Its build stage gets this machine's ccache.
    REUSE_IMAGE=1 keeps the last one, for work on what is around it."""
    if os.environ.get("REUSE_IMAGE") and podman("images", "--quiet", IMAGE):
        return IMAGE
    flags = ["--network=host", "--pull-never", f"--volume={ccache_folder()}:/root/.cache/ccache"]
    flags += [f"--build-arg=BASE_IMAGE={debian()}"]
    flags += [f"--build-arg=BUILD_IMAGE={derive('builder', debian(), 'ccache')}"]
    settings = [f"IMAGE={IMAGE}", "DOCKER=podman", f"IMAGE_FLAGS={' '.join(flags)}"]
    run("make", "image", *settings, cwd=ROOT)
    return IMAGE


def python():
    return derive("python", debian(), "python3-minimal")


def minio():
    """Like the official image, it has sh and curl, and runs `minio` with its arguments."""
    lines = ["COPY minio /usr/bin/", 'ENTRYPOINT ["minio"]']
    return derive("minio", debian(), "curl", *lines, files=[require("minio")])


def haproxy():
    """Debian 13 has the release that is pinned. The official image has BusyBox's wget."""
    lines = ["RUN ln -s /usr/bin/busybox /usr/local/bin/wget", "USER 99", "STOPSIGNAL SIGUSR1"]
    return derive("haproxy", debian("trixie"), "haproxy busybox", *lines)


@contextlib.contextmanager
def own_network():
    """Moves this thread, and what it starts, into a network that has only loopback."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outer:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


class Machine:
    """A container that stays up, to type commands into."""

    def __init__(self, image, *flags, command=("sleep", "infinity")):
        self.name = f"machine-{uuid.uuid4().hex[:8]}"
        podman("run", "--detach", "--pull=never", "--name", self.name, *flags, image, *command)

    def words(self, script, user="root", folder="/", env=None):
        flags = [f"--env={name}={value}" for name, value in (env or {}).items()]
        flags += [f"--user={user}", f"--workdir={folder}"]
        return ["podman", "exec", *flags, self.name, "bash", "-euo", "pipefail", "-c", script]

    def sh(self, script, check=True, **options):
        return run(*self.words(script, **options), check=check).stdout.strip()

    def close(self):
        podman("rm", "--force", "--time=0", self.name)
