"""Holds a history to the promises. It knows nothing of the product but what clients may expect.

A query must count a push that was acknowledged, or seen by another query, before it began. It may
count one that was under way. It must not count one that an acknowledged deletion covers. Whatever
it counts, it counts once and whole."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from faults.history import NEVER, Answer, Failure, History, Push, counts_in

RETRYABLE = (0, 429, 503, 504)

# What else a client may be told while a kind of fault lasts: (kind, operation, status, words).
EXCUSES = [
    ("bucket-flips", "query", 500, "data_loss"),
    ("clock-skew", "push", 400, "future"),
    ("clock-skew", "push", 400, "retention"),
    *(("lost-index", call, 400, "admin rebuild") for call in ("query", "deletion")),
]


@dataclass(frozen=True)
class Violation:
    promise: str  # lost, doubled, wrong, undeleted or refused
    detail: str

    def __str__(self) -> str:
        return f"{self.promise}: {self.detail}"


@dataclass
class Fate:
    """When a push came to be, and ceased to be: at the earliest and at the latest."""

    push: Push
    certain: float
    doomed: float
    gone: float

    def must_count(self, answer: Answer) -> bool:
        return self.certain < answer.began and answer.ended < self.doomed

    def may_count(self, answer: Answer) -> bool:
        return self.push.began <= answer.ended and answer.began <= self.gone


def _fates(history: History) -> dict[str, list[Fate]]:
    by_tenant = defaultdict(list)
    for push in history.pushes:
        covering = [deletion for deletion in history.deletions if deletion.selection.holds(push)]
        doomed = min((deletion.began for deletion in covering), default=NEVER)
        gone = min((deletion.ended for deletion in covering), default=NEVER)
        by_tenant[push.tenant].append(Fate(push, push.ended, doomed, gone))
    return by_tenant


def _check_stacks(answer: Answer, selected: list[Fate]):
    counts = counts_in(answer.stacks)
    expected = Counter()
    for fate in selected:
        name = f"push {fate.push.number}"
        count = counts.pop(fate.push.number, 0)
        if not count:
            if fate.must_count(answer):
                yield "lost", f"{name}, known to be stored since {fate.certain:.3f}, is missing"
            continue
        if count > 1:
            yield "doubled", f"{name} is counted {count} times"
        if answer.began > fate.gone:
            yield "undeleted", f"{name}, deleted at {fate.gone:.3f}, is counted"
        elif not fate.may_count(answer):
            yield "wrong", f"{name} is counted before it was sent"
        fate.certain = min(fate.certain, answer.ended)
        for stack, value in fate.push.stacks.items():
            expected[stack] += value * count
    if counts:
        yield "wrong", f"it counts pushes that it did not select: {sorted(counts)[:10]}"
    elif dict(expected) != answer.stacks:
        stack = min(
            s for s in {*expected, *answer.stacks} if expected.get(s) != answer.stacks.get(s)
        )
        yield "wrong", f"{stack} is {answer.stacks.get(stack)}, not {expected.get(stack)}"


def _check_steps(answer: Answer, selected: list[Fate]):
    """Values are positive, so what must and what may be counted bound each step."""
    span_ns = answer.selection.to_ns - answer.selection.from_ns
    count = -(-span_ns // answer.step_ns)
    if len(answer.steps) != count:
        yield "wrong", f"it has {len(answer.steps)} steps, not {count}"
        return
    least, most = [0] * count, [0] * count
    for fate in selected:
        step = (fate.push.time_ns - answer.selection.from_ns) // answer.step_ns
        total = sum(fate.push.stacks.values())
        least[step] += total * fate.must_count(answer)
        most[step] += total * fate.may_count(answer)
    for step, value in enumerate(answer.steps):
        if not least[step] <= value <= most[step]:
            yield "wrong", f"step {step} is {value}, not from {least[step]} to {most[step]}"


def _is_excused(failure: Failure, history: History) -> bool:
    return any(
        (disturbance.kind, failure.operation, failure.status) == (kind, operation, status)
        and words in failure.message
        and disturbance.began <= failure.ended
        and failure.began <= disturbance.ended
        for kind, operation, status, words in EXCUSES
        for disturbance in history.disturbances
    )


def check(history: History) -> list[Violation]:
    violations = []
    fates = _fates(history)
    # In this order, whatever an answer shows is known to every answer that began after it.
    for answer in sorted(history.answers, key=lambda answer: answer.ended):
        selection = answer.selection
        selected = [fate for fate in fates[selection.tenant] if selection.holds(fate.push)]
        where = f"{answer.api} of {selection.tenant}{selection.selector()} at {answer.began:.3f}"
        judge = _check_steps if answer.stacks is None else _check_stacks
        violations += [Violation(kind, f"{where}: {why}") for kind, why in judge(answer, selected)]
    for failure in history.failures:
        if failure.status not in RETRYABLE and not _is_excused(failure, history):
            what = f"a {failure.operation} at {failure.began:.3f} got {failure.status}"
            violations.append(Violation("refused", f"{what}: {failure.message}"))
    return violations
