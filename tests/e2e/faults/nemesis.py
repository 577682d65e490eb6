"""The faults. Each is a context manager: entering injects it, and leaving takes its cause away,
as an operator or a supervisor would. The rest of the recovery is the cluster's business."""

import contextlib
import itertools
import random
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from faults.history import Disturbance
from faults.load import Load
from faults.network import ROUTER, Link
from faults.rig import RAFT_PORT, ROLES, Node, Rig
from harness import faults as proxied
from harness.processes import wait_for

TARGETS = ("leader", "follower", *(role for role in ROLES if role != "metastore"))
REPLICAS = ("leader", "follower")
BUCKET_USERS = ("everyone", "leader", "segment-writer", "compaction-worker", "query-backend")
SKEWS_SECONDS = (90, -90, 600, -600, 86400, -86400, 365 * 86400)
BALLAST_PUSHES = 20  # Of 400 kB: more than the room that the Raft log has set aside.


@dataclass
class Scene:
    rig: Rig
    load: Load
    nodes: list[Node]  # The victims. Most faults have one.
    chance: random.Random

    @property
    def node(self) -> Node:
        (node,) = self.nodes
        return node

    def others(self) -> list[str]:
        """Every other machine, and the bucket's."""
        return [ROUTER, *(node.host for node in self.rig.nodes if node not in self.nodes)]

    def peers(self) -> list[str]:
        return [node.host for node in self.rig.of("metastore") if node not in self.nodes]


@dataclass(frozen=True)
class Kind:
    inject: Callable
    targets: tuple[str, ...]
    alone: bool  # It is never mixed with another.


KINDS: dict[str, Kind] = {}


def fault(*targets: str, alone: bool = False):
    def register(function):
        name = function.__name__.replace("_", "-")
        KINDS[name] = Kind(contextlib.contextmanager(function), targets, alone)
        return KINDS[name].inject

    return register


@fault(*TARGETS, "metastores", "everyone")
def kill(scene):
    for node in scene.nodes:
        node.kill()
    yield
    for node in scene.nodes:
        node.start(wait=False)


@fault(*TARGETS)
def pause(scene):
    scene.node.signal(signal.SIGSTOP)
    yield
    scene.node.signal(signal.SIGCONT)


@fault(*TARGETS)
def partition(scene):
    host = scene.node.host
    links = [link for other in scene.others() for link in (Link(host, other), Link(other, host))]
    with scene.rig.network.cut(links):
        yield


@fault(*TARGETS)
def one_way_partition(scene):
    """Its requests may arrive and their replies not, or the other way round."""
    host, mute = scene.node.host, scene.chance.random() < 0.5
    links = [Link(host, other) if mute else Link(other, host) for other in scene.others()]
    with scene.rig.network.cut(links):
        yield "mute" if mute else "deaf"


@fault(*REPLICAS)
def raft_partition(scene):
    """Clients still reach it. Raft has a connection for each direction, so these are one-way."""
    host, peers = scene.node.host, scene.peers()
    ways = {
        "mute": [Link(host, peer, RAFT_PORT) for peer in peers],
        "deaf": [Link(peer, host, RAFT_PORT) for peer in peers],
        "from one peer": [Link(host, peers[0], RAFT_PORT), Link(peers[0], host, RAFT_PORT)],
    }
    ways["from both peers"] = ways["mute"] + ways["deaf"]
    way = scene.chance.choice(list(ways))
    with scene.rig.network.cut(ways[way]):
        yield way


@fault(*REPLICAS)
def lost_disk(scene):
    with kill(scene):
        scene.node.disk.wipe()
        yield


@fault(*REPLICAS)
def stalled_log(scene):
    (scene.node.machine / "stall").touch()
    yield
    (scene.node.machine / "stall").unlink()


@fault(*REPLICAS, "metastores", alone=True)
def full_disk(scene):
    """Pushes use up what the log had set aside, and whatever a snapshot frees is taken away."""
    for _ in range(BALLAST_PUSHES):
        for node in scene.nodes:
            node.disk.shrink_to_fit()
        if not scene.load.push_ballast(400):
            break
    yield
    for node in scene.nodes:
        node.disk.grow()


@fault("bucket")
def full_bucket(scene):
    scene.rig.bucket_disk.shrink_to_fit()
    yield
    scene.rig.bucket_disk.grow()


@fault(*TARGETS)
def clock_skew(scene):
    seconds = scene.chance.choice(SKEWS_SECONDS)
    path = scene.node.machine / ("seconds-ahead" if seconds > 0 else "seconds-behind")
    with path.open("w") as file:
        file.truncate(abs(seconds))
    yield f"by {seconds} s"
    path.unlink()


@contextlib.contextmanager
def _spoil_bucket(scene, spoilers, shares=(0.2, 0.5, 1)):
    """A share of the victims' requests meets one of the spoilers."""
    share, hosts = scene.chance.choice(shares), {node.host for node in scene.nodes}
    dice = random.Random(scene.chance.random())

    def picks(exchange):
        return exchange.client_address[0] in hosts and dice.random() < share

    rule = scene.rig.proxy.inject(lambda exchange: dice.choice(spoilers)(exchange), only=picks)
    yield f"{share:.0%} of requests"

    def has_stepped_down():
        """A replica that no longer leads has no use for the bucket."""
        replicas = scene.rig.of("metastore")
        return all(node in replicas and not scene.rig.gauge(node, "leader") for node in scene.nodes)

    wait_for(
        lambda: rule.hits or has_stepped_down(), "a request to the bucket, for the fault to count"
    )
    scene.rig.proxy.withdraw(rule)


@fault(*BUCKET_USERS)
def bucket_errors(scene):
    spoilers = [
        proxied.s3_error(503, "SlowDown"),
        proxied.s3_error(500, "InternalError"),
        proxied.s3_error(403, "AccessDenied"),
        proxied.answer(502, b"<html>Bad Gateway</html>"),
        proxied.answer(404, b"<html>Not Found</html>"),
        proxied.answer(200, b"<html>Back soon</html>"),
        proxied.hang_up,
        proxied.lose_answer,
    ]
    with _spoil_bucket(scene, spoilers) as detail:
        yield detail


@fault(*BUCKET_USERS)
def bucket_stalls(scene):
    """What was held is carried out afterwards, though its sender may have given up long ago."""
    over = threading.Event()

    def hold(exchange):
        over.wait()
        proxied.pass_on(exchange)

    with _spoil_bucket(scene, [hold]) as detail:
        yield detail
    over.set()


@fault(*BUCKET_USERS)
def bucket_truncates(scene):
    def anywhere(body):
        return random.randrange(len(body) or 1)

    spoilers = [proxied.cut_off(anywhere), proxied.cut_off(anywhere, length=False)]
    with _spoil_bucket(scene, spoilers) as detail:
        yield detail


@fault(*BUCKET_USERS)
def bucket_flips(scene):
    """One bit of an upload, of a download or of a listing."""
    with _spoil_bucket(scene, [proxied.flip_bit(random)]) as detail:
        yield detail


def restart_gracefully(rig: Rig, node: Node) -> None:
    """As Kubernetes does it: the load balancer lets go as the signal is sent."""
    node.in_service = False
    status = node.stop()
    assert status == 0, f"{node.name} ended with {status} on SIGTERM:\n{node.log()[-3000:]}"
    node.upgrade()
    node.start()
    node.in_service = True


@fault("everyone", alone=True)
def rolling_restart(scene):
    for node in scene.chance.sample(scene.nodes, len(scene.nodes)):
        restart_gracefully(scene.rig, node)
    yield


@fault("metastores", alone=True)
def lost_index(scene):
    """The one fault that needs an operator."""
    with kill(scene):
        for node in scene.nodes:
            node.disk.wipe()
    wait_for(lambda: scene.rig.admin("rebuild").returncode == 0, "a rebuild")
    yield


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    seed: int

    def victims(self, rig: Rig, spared: list[Node]) -> list[Node]:
        groups = {"everyone": rig.nodes, "metastores": rig.of("metastore"), "bucket": []}
        if self.target in groups:
            return groups[self.target]
        if self.target in REPLICAS:
            leads, leader = self.target == "leader", rig.leader()
            choices = [node for node in rig.of("metastore") if (node is leader) == leads]
        else:
            choices = rig.of(self.target)
        return [random.Random(self.seed).choice([n for n in choices if n not in spared])]


@dataclass(frozen=True)
class Episode:
    """Faults that are in force together."""

    faults: tuple[Fault, ...]
    seconds: float

    @property
    def is_tolerated(self) -> bool:
        """One machine's trouble must stop neither pushes nor queries."""
        return len(self.faults) == 1 and self.faults[0].target in TARGETS


def _go_together(first: Fault, second: Fault) -> bool:
    """Two lost disks of three are beyond help, and a victim has one trouble at a time."""
    pair = first, second
    crowds = any(f.target in ("everyone", "metastores") and f.kind == "kill" for f in pair)
    return (
        not any(KINDS[f.kind].alone for f in pair)
        and not all(f.kind == "lost-disk" for f in pair)
        and not all(f.target in ("leader", "bucket") and f.target == first.target for f in pair)
        and (not crowds or any("bucket" in f.kind for f in pair))
    )


def plan(seed: int, count: int, only: list[str], longest_seconds: float) -> list[Episode]:
    """Every kind comes once before any comes twice; later, every kind with every target.
    `only` holds kinds, or KIND:TARGET."""
    chance = random.Random(f"{seed} faults")
    every = [(name, target) for name, kind in KINDS.items() for target in kind.targets]
    every = [(k, t) for k, t in every if not only or k in only or f"{k}:{t}" in only]
    assert every, f"the kinds of fault are {', '.join(KINDS)}"

    def deck():
        yield from dict(chance.sample(every, len(every))).items()
        while True:
            yield from chance.sample(every, len(every))

    episodes = []
    for kind, target in itertools.islice(deck(), count):
        new = Fault(kind, target, chance.getrandbits(32))
        last = episodes[-1].faults if episodes else ()
        if len(last) == 1 and chance.random() < 0.3 and _go_together(*last, new):
            episodes[-1] = Episode((*last, new), episodes[-1].seconds)
        else:
            long = chance.random() < (0.6 if kind == "pause" else 0.2)
            seconds = longest_seconds * (1 if long else chance.uniform(0.05, 0.3))
            episodes.append(Episode((new,), seconds))
    return episodes


def perform(episode: Episode, rig: Rig, load: Load, say: Callable[[str], None]) -> None:
    """Injects, holds and heals, and waits for the cluster to recover."""
    scenes, taken = [], []
    for one in episode.faults:
        victims = one.victims(rig, taken)
        taken += victims if len(victims) == 1 else []
        scenes.append(Scene(rig, load, victims, random.Random(one.seed)))
    disturbances = []
    # The bucket heals last, since its fault waits for a request, which the dead do not make.
    pairs = sorted(
        zip(episode.faults, scenes, strict=True), key=lambda p: "bucket" not in p[0].kind
    )
    with contextlib.ExitStack() as faults:
        for one, scene in pairs:
            who = f"{one.target} {scene.node.name}" if one.target in REPLICAS else one.target
            disturbances.append(Disturbance(one.kind, f"{one.kind} of {who}", load.now()))
            load.history.disturbances.append(disturbances[-1])
            if detail := faults.enter_context(KINDS[one.kind].inject(scene)):
                disturbances[-1].what += f", {detail}"
            say(disturbances[-1].what)
        time.sleep(episode.seconds)
        if episode.is_tolerated:
            load.wait_for_success(what=f"during the {disturbances[0].what}")
    healed = load.now()
    rig.wait_healthy()
    load.wait_for_success(what="again")
    for disturbance in disturbances:
        disturbance.healed, disturbance.ended = healed, load.now()
