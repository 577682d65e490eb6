"""Runs a cluster in namespaces of its own, under load and faults, and checks what clients saw."""

import argparse
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

from faults import checker, network, scenarios
from faults.history import NEVER
from faults.load import Load
from faults.nemesis import KINDS
from faults.rig import Rig

SCENARIOS = {
    "random": scenarios.random_faults,
    "failover": scenarios.failover,
    "soak": scenarios.soak,
}
SHOWN_PROBLEMS = 20


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="faults", description=__doc__)
    add = parser.add_argument
    add("scenario", choices=SCENARIOS)
    add("--folder", type=Path, required=True, help="a new one, for the logs and the history")
    add("--seed", type=int, default=1, help="an odd one adds the cluster secret, TLS and a token")
    add("--count", type=int, default=200, help="faults, or leaders to kill")
    add("--each-kind", action="store_const", dest="count", const=len(KINDS), help="as the count")
    add("--only", nargs="*", default=[], metavar="KIND[:TARGET]", help="of the random faults")
    add("--longest", type=float, default=12, help="seconds that a fault is held")
    add("--timed", action="store_true", help="fail a failover that takes over 3 s")
    add("--upgrade-from", type=Path, help="executables to run until a rolling restart")
    add("--minutes", type=float, default=30, help="of the soak")
    return parser.parse_args()


def main() -> int:
    options = read_options()
    network.enter_namespaces()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options.folder.mkdir(parents=True)
    guarded = options.seed % 2 == 1 and not options.upgrade_from
    rig = Rig(options.folder, guarded, options.upgrade_from)
    rig.start()
    pause = {"random": 0.25, "failover": 0.05, "soak": 0.5}[options.scenario]
    load = Load(rig, options.seed, retries=options.scenario != "failover", pause=pause)
    how = "with" if guarded else "without"
    print(f"Seed {options.seed}, {how} TLS and secrets. Logs are in {options.folder}", flush=True)
    problems = []
    try:
        SCENARIOS[options.scenario](rig, load, options)
    except (AssertionError, KeyboardInterrupt):
        problems.append(traceback.format_exc(-2))
        problems += [f"{node.name}: {why}" for node in rig.nodes if (why := node.why_not_ready())]
    history = load.history
    history.write(options.folder / "history.jsonl")
    problems += rig.stop() + checker.check(history)

    failures = Counter(f"{failure.operation} {failure.status}" for failure in history.failures)
    print(
        f"{len(history.disturbances)} faults, "
        f"{sum(push.ended != NEVER for push in history.pushes)} pushes acknowledged, "
        f"{len(history.deletions)} deletions, {len(history.answers)} answers checked; "
        f"attempts that failed, by status: {dict(sorted(failures.items()))}"
    )
    for problem in problems[:SHOWN_PROBLEMS]:
        print(problem)
    print(f"{len(problems)} problems" if problems else "every promise was kept")
    return 1 if problems else 0


sys.exit(main())
