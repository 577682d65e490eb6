"""A machine is a network namespace with one address. This process's own is the router between
them, and a partition is a rule there that drops packets without a word."""

import contextlib
import os
import socket
import subprocess
import sys
from dataclasses import dataclass

ROUTER = "10.77.0.1"
_INSIDE = "FAULTS_IN_NAMESPACES"
_UNSHARE = [
    "unshare",
    "--map-root-user",
    "--net",
    "--mount",
    "--pid",
    "--mount-proc",
    "--kill-child",
]


def run(*command, input=None) -> None:
    subprocess.run([str(word) for word in command], input=input, text=True, check=True)


def _ip(*commands: str, machine: str | None = None) -> None:
    run("ip", *(["-n", machine] if machine else []), "-batch", "-", input="\n".join(commands))


def why_unavailable() -> str:
    """Empty if this machine lets a user make what is needed."""
    probe = "ip link add name a0 type veth peer name b0 && mount -t tmpfs none /run"
    try:
        result = subprocess.run([*_UNSHARE, "sh", "-c", probe], capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return f"no namespaces: {result.stderr}" if result.returncode else ""


def enter_namespaces() -> None:
    """Starts this program again as the first process of new namespaces. Every process, mount and
    interface that it makes is out of the host's sight, and ends with it."""
    if not (os.environ.get(_INSIDE) and os.getpid() == 1):
        os.environ[_INSIDE] = "1"
        # The namespaces end with the caller too, even if that is killed.
        os.execvp("setpriv", ["setpriv", "--pdeathsig", "KILL", *_UNSHARE, *sys.orig_argv])


@dataclass(frozen=True)
class Link:
    """The packets from one address to another; or with a port, only of connections to it."""

    source: str
    destination: str
    port: int | None = None

    def rule(self) -> str:
        port = f" ipproto tcp dport {self.port}" if self.port else ""
        return f"from {self.source} to {self.destination}{port} blackhole"


class Network:
    def __init__(self):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a new namespace"
        self._machines = 0
        self._cuts = 0
        run("mount", "-t", "tmpfs", "none", "/run")
        # The router's own address is looked up after the cuts, so that they reach the bucket.
        _ip("link set lo up", f"address add {ROUTER}/32 dev lo")
        _ip("rule add pref 30000 lookup local", "rule del pref 0")
        with open("/proc/sys/net/ipv4/ip_forward", "w") as file:
            file.write("1")

    def add_machine(self, name: str) -> tuple[str, list[str]]:
        """Gives its address, and the words that run a command on it."""
        self._machines += 1
        address, cable = f"10.77.1.{self._machines}", f"cable{self._machines}"
        _ip(
            f"netns add {name}",
            f"link add name {cable} up type veth peer name eth0 netns {name}",
            f"route add {address} dev {cable} src {ROUTER}",
        )
        _ip(
            "link set lo up",
            "link set eth0 up",
            f"address add {address} peer {ROUTER} dev eth0",
            f"route add default via {ROUTER}",
            machine=name,
        )
        return address, ["nsenter", f"--net=/run/netns/{name}"]

    @contextlib.contextmanager
    def cut(self, links: list[Link]):
        self._cuts += 1
        rules = [f"pref {self._cuts} {link.rule()}" for link in links]
        _ip(*(f"rule add {rule}" for rule in rules))
        try:
            yield
        finally:
            _ip(*(f"rule del {rule}" for rule in rules))
