"""Whole runs. Each takes a running cluster under load, and fails by an AssertionError."""

import contextlib
import itertools
import random
import statistics
import time
from argparse import Namespace

from faults import nemesis
from faults.history import NEVER, Disturbance
from faults.load import Load
from faults.rig import Rig
from harness.processes import wait_for

MIB = 1 << 20
RESUME_SECONDS = 3
SOAK_SAMPLES = 120
# What "flat" allows between the middle third of a soak and the last.
GROWTH_SHARE, GROWTH_BYTES, GROWTH_DESCRIPTORS = 0.05, MIB, 4


def say(load: Load, text: str) -> None:
    print(f"{load.now():8.1f}  {text}", flush=True)


def _admin(rig: Rig, command: str) -> None:
    result = rig.admin(command)
    assert result.returncode == 0, f"admin {command} failed: {result.stdout}{result.stderr}"


def finish(rig: Rig, load: Load) -> None:
    """After the load: the backlog must drain unaided, and the bucket alone must hold the truth."""
    backlog = {}

    def drained():
        rig.check_alive()
        index = load.index() or {"problems": "no answer"}
        backlog.clear()
        backlog.update(
            {k: index[k] for k in ("segments", "objectsToDelete", "problems") if k in index}
        )
        return not backlog

    load.ask_for_everything()
    try:
        wait_for(drained, "compaction to catch up unaided")
    except AssertionError as error:
        raise AssertionError(f"{error}: {backlog}") from None
    load.ask_for_everything()
    for command in "settle", "verify", "rebuild":
        _admin(rig, command)
    load.ask_for_everything()


def random_faults(rig: Rig, load: Load, options: Namespace) -> None:
    done = 0
    with load.running():
        load.wait_for_success()
        for episode in nemesis.plan(options.seed, options.count, options.only, options.longest):
            done += len(episode.faults)
            nemesis.perform(episode, rig, load, lambda what, n=done: say(load, f"{n}: {what}"))
    finish(rig, load)
    recoveries = [fault.ended - fault.healed for fault in load.history.disturbances]
    say(load, f"seconds from healing until all was well: {_spread(recoveries)}")


def _spread(values: list[float]) -> str:
    return f"median {statistics.median(values):.2f}, most {max(values):.2f}, of {len(values)}"


@contextlib.contextmanager
def _timing_writes(load: Load, kind: str, delays: dict[str, list[float]]):
    """Notes the longest time without an acknowledgement, from just before the block until a push
    that began after it has succeeded."""
    disturbance = Disturbance(kind, kind, load.now())
    load.history.disturbances.append(disturbance)
    yield
    load.wait_for_success(["push"])
    load.wait_for_success(["push"])
    disturbance.ended = load.now()
    acknowledged = sorted(push.ended for push in load.history.pushes if push.ended != NEVER)
    gaps = [b - a for a, b in itertools.pairwise(acknowledged) if b > disturbance.began]
    delays.setdefault(kind, []).append(max(gaps))
    say(load, f"{kind}: no push was acknowledged for {max(gaps):.2f} s")


def failover(rig: Rig, load: Load, options: Namespace) -> None:
    """For clients that never retry."""
    delays = {}
    with load.running():
        load.wait_for_success()
        for _ in range(options.count):
            with _timing_writes(load, "leader killed", delays):
                leader = rig.leader()
                leader.kill()
            leader.start(wait=False)
            rig.wait_healthy()
        chance = random.Random(options.seed)
        for _ in range(-(-options.count // 10)):
            with _timing_writes(load, "rolling restart", delays):
                for node in chance.sample(rig.nodes, len(rig.nodes)):
                    nemesis.restart_gracefully(rig, node)
    load.ask_for_everything()
    for kind, values in delays.items():
        say(load, f"{kind}: seconds without an acknowledgement: {_spread(values)}")
    assert not load.history.failures, f"clients saw failures: {load.history.failures[:3]}"
    worst = max(itertools.chain(*delays.values()))
    assert not options.timed or worst <= RESUME_SECONDS, f"writes paused for {worst:.2f} s"


def growth(samples: list[int]) -> tuple[float, float]:
    """The medians of the middle third and of the last. The first third fills the caches."""
    third = len(samples) // 3
    return statistics.median(samples[third:-third]), statistics.median(samples[-third:])


def is_flat(resident_bytes: list[int], descriptors: list[int]) -> bool:
    """Pools of connections swell and shrink from one sample to the next. So descriptors may rise
    by the distance between their quartiles in the middle third. A leak rises by twice that."""
    memory, later_memory = growth(resident_bytes)
    held, later_held = growth(descriptors)
    third = len(descriptors) // 3
    low, _, high = statistics.quantiles(descriptors[third:-third])
    memory_is_flat = later_memory <= memory * (1 + GROWTH_SHARE) + GROWTH_BYTES
    return memory_is_flat and later_held <= held + max(GROWTH_DESCRIPTORS, high - low)


def soak(rig: Rig, load: Load, options: Namespace) -> None:
    resident = {node.name: [] for node in rig.nodes}
    descriptors = {node.name: [] for node in rig.nodes}
    with load.running(), (rig.folder / "usage.tsv").open("w", buffering=1) as table:
        for sample in range(1, SOAK_SAMPLES + 1):
            time.sleep(max(0, sample * options.minutes * 60 / SOAK_SAMPLES - load.now()))
            rig.wait_healthy()
            for node in rig.nodes:
                resident[node.name].append(node.memory_bytes("VmRSS"))
                descriptors[node.name].append(node.descriptors())
                row = f"{load.now():.0f}", node.name, resident[node.name][-1], node.descriptors()
                print(*row, sep="\t", file=table)
    snapshots = min(rig.gauge(node, "snapshots_total") for node in rig.of("metastore"))
    finish(rig, load)
    print(f"Every replica took at least {snapshots:.0f} snapshots")
    print(f"{'middle third, last third':24}{'resident MiB':>16}{'descriptors':>16}")
    for name in resident:
        memory = "".join(f"{size / MIB:8.1f}" for size in growth(resident[name]))
        held = "".join(f"{count:8.0f}" for count in growth(descriptors[name]))
        print(f"{name:24}{memory}{held}")
    growing = [name for name in resident if not is_flat(resident[name], descriptors[name])]
    assert not growing, f"memory or descriptors grew in {', '.join(growing)}"
