"""What clients did and saw. `began` and `ended` are seconds on one monotonic clock.

Each push of a tenant has a number, and a stack `main;marks;groupN` that it shares with its
neighbours. There it adds 1 to a counter of three bits that is its own. Any answer therefore says
how often it counts each push, though the server has only added integers."""

import dataclasses
import json
import math
from dataclasses import dataclass, field

NEVER = math.inf
COUNTER_BITS = 3
GROUP_SIZE = 16
MARKS = "main;marks;group"


def mark(number: int) -> tuple[str, int]:
    """The stack and the value by which a push is known."""
    group, place = divmod(number, GROUP_SIZE)
    return f"{MARKS}{group}", 1 << COUNTER_BITS * place


def counts_in(stacks: dict[str, int]) -> dict[int, int]:
    """{number of a push: how often it is counted}. Bits past the counters are left out."""
    counts = {}
    for stack, value in stacks.items():
        group = stack.removeprefix(MARKS)
        if group.isdigit():
            for place in range(GROUP_SIZE):
                if count := value >> COUNTER_BITS * place & (1 << COUNTER_BITS) - 1:
                    counts[int(group) * GROUP_SIZE + place] = count
    return counts


@dataclass
class Push:
    """One profile, however often it was sent. It has `ended` at its first acknowledgement."""

    tenant: str
    number: int
    labels: dict[str, str]
    time_ns: int
    stacks: dict[str, int]
    began: float = NEVER
    ended: float = NEVER


@dataclass
class Selection:
    tenant: str
    labels: dict[str, str]
    from_ns: int
    to_ns: int

    def holds(self, push: Push) -> bool:
        return (
            self.from_ns <= push.time_ns < self.to_ns
            and push.tenant == self.tenant
            and self.labels.items() <= push.labels.items()
        )

    def selector(self) -> str:
        return "{" + ",".join(f'{name}="{value}"' for name, value in self.labels.items()) + "}"


@dataclass
class Deletion:
    selection: Selection
    began: float = NEVER
    ended: float = NEVER


@dataclass
class Answer:
    """A query that succeeded: with `stacks`, or with the totals of `steps` of `step_ns`."""

    api: str
    selection: Selection
    began: float
    ended: float
    stacks: dict[str, int] | None = None
    steps: list[int] | None = None
    step_ns: int = 0


@dataclass
class Failure:
    """One attempt at a push, a query or a deletion. The status is 0 if no reply came."""

    operation: str
    status: int
    message: str
    began: float
    ended: float


@dataclass
class Disturbance:
    """A fault, which has `ended` once it was `healed` and the cluster had recovered."""

    kind: str
    what: str
    began: float
    healed: float = NEVER
    ended: float = NEVER


@dataclass
class History:
    pushes: list[Push] = field(default_factory=list)
    deletions: list[Deletion] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    disturbances: list[Disturbance] = field(default_factory=list)

    def write(self, path) -> None:
        """A line of JSON for each event, in order of its beginning."""
        events = [event for events in vars(self).values() for event in events]
        with open(path, "w") as file:
            for event in sorted(events, key=lambda event: event.began):
                line = {"event": type(event).__name__} | vars(event)
                print(json.dumps(line, default=dataclasses.asdict), file=file)
