"""The checker must accept what the promises allow, and catch each way of breaking them."""

import random
from collections import Counter

import pytest

from faults import nemesis
from faults.checker import check
from faults.history import (
    NEVER,
    Answer,
    Deletion,
    Disturbance,
    Failure,
    History,
    Push,
    Selection,
    counts_in,
    mark,
)
from faults.mutate import UI, mutated
from faults.rules import CLAUSES
from faults.scenarios import is_flat
from harness.tools import ROOT

ALL = Selection("t", {}, 0, 100)
POD_A = Selection("t", {"pod": "a"}, 0, 100)


def push(number, began=0, ended=1, *, pod="a", time_ns=10, tenant="t"):
    stacks = dict([mark(number), ("main;work", 100 + number)])
    return Push(tenant, number, {"pod": pod}, time_ns, stacks, began, ended)


def answer(pushes, began=5, ended=6, selection=ALL):
    stacks = sum((Counter(p.stacks) for p in pushes), Counter())
    return Answer("flame graph", selection, began, ended, dict(stacks))


def series(*steps):
    return Answer("series", ALL, 5, 6, steps=list(steps), step_ns=50)


def broken(pushes, *answers, **rest):
    return {v.promise for v in check(History(pushes, answers=list(answers), **rest))}


def test_marks_tell_how_often_each_push_is_counted():
    counts = {0: 1, 1: 7, 15: 2, 16: 1, 4000: 3}
    pushes = [push(number) for number, count in counts.items() for _ in range(count)]
    assert counts_in(answer(pushes).stacks) == counts


def test_an_acknowledged_push_must_be_counted_once():
    a, b = pushes = [push(0), push(1)]
    assert broken(pushes, answer([a, b])) == set()
    assert broken(pushes, answer([a])) == broken(pushes, answer([])) == {"lost"}
    assert broken(pushes, answer([a, b, b])) == {"doubled"}
    assert broken(pushes, answer([a, a])) == {"lost", "doubled"}
    assert "lost" in broken(pushes, answer([a] * 8)), "a counter that ran over into the next"


@pytest.mark.parametrize("ended", [5.5, 9, NEVER])
def test_a_push_under_way_may_be_counted_but_not_twice(ended):
    pushes = [push(0, 4, ended)]
    assert broken(pushes, answer([])) == broken(pushes, answer(pushes)) == set()
    assert broken(pushes, answer(pushes * 2)) == {"doubled"}


def test_what_a_query_has_seen_stays():
    pushes = [push(0, 0, NEVER)]
    assert broken(pushes, answer([], 7, 8), answer(pushes, 5, 6)) == {"lost"}
    assert broken(pushes, answer([], 5.5, 8), answer(pushes, 5, 6)) == set()


@pytest.mark.parametrize(
    "change",
    [{"main;work": 101}, {"main;work": None}, {"main;other": 1}, {"main;marks;group0": 1 + 2**48}],
)
def test_any_other_number_is_wrong(change):
    pushes = [push(0)]
    wrong = answer(pushes)
    wrong.stacks = {stack: value for stack, value in (wrong.stacks | change).items() if value}
    assert broken(pushes, wrong) == {"wrong"}


@pytest.mark.parametrize(
    "stranger",
    [push(1, pod="b"), push(1, time_ns=100), push(1, tenant="other"), push(1, 7, 8)],
    ids=["label", "time", "tenant", "not yet sent"],
)
def test_a_push_that_was_not_asked_for_is_wrong(stranger):
    pushes = [push(0), stranger]
    assert broken(pushes, answer(pushes[:1], selection=POD_A)) == set()
    assert broken(pushes, answer(pushes, selection=POD_A)) == {"wrong"}


def test_a_deletion_hides_what_it_covers_and_nothing_else():
    early, late, other = pushes = [push(0), push(1, 3, 4), push(2, pod="b")]
    done = {"deletions": [Deletion(POD_A, 1, 2)]}
    assert broken(pushes, answer([other]), **done) == set()
    assert broken(pushes, answer([other, early]), **done) == {"undeleted"}
    assert broken(pushes, answer([other, late]), **done) == {"undeleted"}
    assert broken(pushes, answer([]), **done) == {"lost"}
    under_way = {"deletions": [Deletion(POD_A, 1, NEVER)]}
    assert broken(pushes, answer([other]), answer(pushes), **under_way) == set()
    assert broken(pushes, answer([other]), deletions=[Deletion(POD_A, 7, 8)]) == {"lost"}


def test_a_series_lies_between_what_must_and_what_may_be_counted():
    pushes = [push(0), push(16, 4, NEVER, time_ns=50)]
    assert broken(pushes, series(101, 0), series(101, 117)) == set()
    for steps in (100, 0), (202, 0), (101, 118), (0, 101), (101,):
        assert broken(pushes, series(*steps)) == {"wrong"}


def test_a_failure_must_be_retryable_unless_a_fault_explains_it():
    def failing(status, *faults):
        failures = [Failure("query", status, '{"code":"data_loss"}', 5, 6)]
        return broken([], failures=failures, disturbances=list(faults))

    assert failing(503) == failing(0) == set()
    assert failing(400) == failing(500) == {"refused"}
    assert failing(500, Disturbance("bucket-flips", "", 4, 5, 5.5)) == set()
    assert failing(500, Disturbance("bucket-flips", "", 1, 2, 3)) == {"refused"}
    assert failing(500, Disturbance("kill", "", 4, 5, 5.5)) == {"refused"}


def test_a_leak_is_not_flat_but_a_cache_that_fills_is():
    noise = random.Random(1)
    steady = [(min(i, 30) << 20) + noise.randrange(1 << 20) for i in range(120)]
    assert is_flat(steady, [20] * 120)
    assert not is_flat([size + i * 100_000 for i, size in enumerate(steady)], [20] * 120)
    assert not is_flat(steady, [20 + i // 4 for i in range(120)])
    pool = [noise.randrange(40, 60) for _ in range(120)]
    assert is_flat(steady, [16, *pool[1:-1], 90])
    assert not is_flat(steady, [held + i // 2 for i, held in enumerate(pool)])
    assert not is_flat(steady, [min(i, 40) * 3 + i for i in range(120)])


def test_a_plan_follows_from_its_seed_and_leaves_nothing_out():
    plan = nemesis.plan(7, 200, [], 12)
    assert plan == nemesis.plan(7, 200, [], 12) != nemesis.plan(8, 200, [], 12)
    faults = [(fault.kind, fault.target) for episode in plan for fault in episode.faults]
    assert len(faults) == 200
    assert {kind for kind, _ in faults[: len(nemesis.KINDS)]} == set(nemesis.KINDS)
    assert set(faults) == {(name, t) for name, kind in nemesis.KINDS.items() for t in kind.targets}


@pytest.mark.parametrize("clause", CLAUSES, ids=lambda clause: clause.name)
def test_each_rule_can_still_be_switched_off(clause):
    """Cheap, so that `make test-rules` does not rot between its runs."""
    assert mutated(clause) != (ROOT / clause.source).read_text()
    file, test = clause.case.split("::")
    folder = {"c": "tests/unit", "py": "tests/e2e", "ts": UI / "tests"}[file.rsplit(".")[-1]]
    assert test.split("[")[0] in (ROOT / folder / file).read_text()
