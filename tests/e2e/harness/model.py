"""What every query should answer, worked out the slow and plain way from a list of profiles."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fractions import Fraction

from harness import pprof

MS = 10**6
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST_WEIGHT_MS = 300_000


@dataclass
class Profile:
    type: str
    labels: dict[str, str]
    time_ns: int
    duration_ns: int
    samples: list[pprof.Sample]

    @property
    def process(self):
        return tuple(sorted(self.labels.items()))

    @property
    def time_ms(self):
        return self.time_ns // MS


@dataclass
class Selection:
    type: str
    from_ns: int
    to_ns: int
    matchers: list[tuple[str, str, str]] = field(default_factory=list)
    focus: str = ""
    ignore: str = ""
    hide: str = ""

    @property
    def selector(self):
        return "{" + ",".join(f'{name}{op}"{value}"' for name, op, value in self.matchers) + "}"

    def accepts(self, labels):
        for name, op, value in self.matchers:
            held = labels.get(name, "")
            equal = re.fullmatch(value, held) if "~" in op else held == value
            if bool(equal) == op.startswith("!"):
                return False
        return True

    def holds(self, time_ns):
        return self.from_ns <= time_ns < self.to_ns

    def shown(self, stack):
        """The frames that the filters leave of a stack, or None if they reject it."""
        frames = stack.split(";") if stack else []
        if self.focus and not any(re.search(self.focus, name) for name in frames):
            return None
        if self.ignore and any(re.search(self.ignore, name) for name in frames):
            return None
        return tuple(name for name in frames if not (self.hide and re.search(self.hide, name)))


def shared_ms(a, b):
    return max(0, min(a[1], b[1]) - max(a[0], b[0]))


def union_ms(stretches):
    covered, reached = 0, 0
    for start, end in sorted(stretches):
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


class Model:
    """One tenant. A deletion is a Selection, whose type and filters on stacks play no part."""

    def __init__(self):
        self.profiles = []
        self.deletions = []

    def samples(self, profile, selection):
        """The labels, stack and value of each sample that the matchers accept."""
        deletions = [d for d in self.deletions if d.holds(profile.time_ns)]
        for sample in profile.samples if profile.type == selection.type else []:
            labels = sample.labels | profile.labels
            if selection.accepts(labels) and not any(d.accepts(labels) for d in deletions):
                yield labels, sample.stack, sample.values[0]

    def selected(self, selection):
        """At any time."""
        return [p for p in self.profiles if any(self.samples(p, selection))]

    def snapshots(self, selection):
        """Each selected profile, with its weight and the next of its process."""
        runs = defaultdict(list)
        for profile in self.selected(selection):
            runs[profile.process].append(profile)
        for run in runs.values():
            for profile in run:
                gaps = [p.time_ms - profile.time_ms for p in run]
                near = [gap for gap in gaps if abs(gap) <= LONGEST_WEIGHT_MS]
                before = [-gap for gap in near if gap < 0]
                after = [gap for gap in near if gap > 0]
                weight = profile.duration_ns // MS or min(before or after or [LONGEST_WEIGHT_MS])
                later = [p for p in run if p.time_ms > profile.time_ms]
                following = min(later, key=lambda p: p.time_ms, default=None)
                yield profile, min(weight, LONGEST_WEIGHT_MS), following

    def mean_weights(self, selection, from_ns, to_ns):
        window = (from_ns // MS, to_ns // MS)
        stretches = []
        for profile, weight, _ in self.snapshots(selection):
            start = profile.time_ms if profile.duration_ns else profile.time_ms + 1 - weight
            stretches.append((profile, (max(start, window[0]), min(start + weight, window[1]))))
        stretches = [(p, s) for p, s in stretches if s[0] < s[1]]
        covered = union_ms(s for _, s in stretches)
        return [(p, Fraction(shared_ms(s, window), covered)) for p, s in stretches]

    def holds(self, selection):
        """Each snapshot, with the millisecond at which it stops holding."""
        times = [p.time_ms for p in self.selected(selection) if selection.holds(p.time_ns)]
        snapshots = list(self.snapshots(selection))
        followers = {
            (p.process, q.time_ms)
            for p, _, q in snapshots
            if q and q.time_ms - p.time_ms <= LONGEST_WEIGHT_MS
        }
        starts = [p.time_ms for p, _, _ in snapshots if (p.process, p.time_ms) not in followers]
        for profile, weight, following in snapshots:
            at = profile.time_ms
            overdue = at + min(weight + weight // 2, LONGEST_WEIGHT_MS) + 1
            gap = following.time_ms - at if following else None
            unstated = following and not profile.duration_ns and not following.duration_ns
            if following and (at + gap < overdue or (unstated and gap <= LONGEST_WEIGHT_MS)):
                yield profile, at + gap
            elif profile.duration_ns:
                yield profile, at + weight
            elif max(times, default=0) < overdue:
                yield profile, overdue
            else:
                yield profile, min([at + weight, *(start for start in starts if start > at)])

    def instant_weights(self, selection, from_ns, to_ns, peak):
        holds = list(self.holds(selection))
        totals = {id(p): sum(v for _, _, v in self.kept(p, selection)) for p, _ in holds}

        def held(instant):
            return [p for p, end in holds if p.time_ms <= instant < end]

        def rank(instant):
            return sum(totals[id(p)] for p in held(instant)) if peak else 0, instant

        instants = [p.time_ms for p, _ in holds if from_ns <= p.time_ns < to_ns]
        return [(p, 1) for p in held(max(instants, key=rank))] if instants else []

    def kept(self, profile, selection):
        for labels, stack, value in self.samples(profile, selection):
            if (frames := selection.shown(stack)) is not None:
                yield labels, frames, value

    def values(self, selection, aggregation="SUM", step=None):
        """The labels, frames and value of all that counts in the range, or in one step of it."""
        from_ns, to_ns = step or (selection.from_ns, selection.to_ns)
        if aggregation == "SUM":
            weights = [(p, 1) for p in self.profiles if from_ns <= p.time_ns < to_ns]
        elif aggregation == "MEAN":
            weights = self.mean_weights(selection, from_ns, to_ns)
        else:
            weights = self.instant_weights(selection, from_ns, to_ns, aggregation == "PEAK")
        for profile, weight in weights:
            for labels, frames, value in self.kept(profile, selection):
                yield labels, frames, value * weight

    def stacks(self, selection, aggregation="SUM", root_labels=()):
        sums = Counter()
        for labels, frames, value in self.values(selection, aggregation):
            roots = [f"{name}={labels.get(name, '')}" for name in root_labels]
            sums[";".join([*roots, *frames])] += value
        return {stack: value for stack, value in sums.items() if value}

    def series(self, selection, aggregation, steps, group_by, function=""):
        """{(group, step number, "total" or "self"): value}, with selves only for a function."""
        sums = Counter()
        for number, step in enumerate(steps):
            for labels, frames, value in self.values(selection, aggregation, step):
                group = tuple(labels.get(name, "") for name in group_by)
                if not function or function in frames:
                    sums[group, number, "total"] += value
                if function and frames[-1:] == (function,):
                    sums[group, number, "self"] += value
        return {key: value for key, value in sums.items() if value}

    def label_values(self, selection, name):
        profiles = [p for p in self.selected(selection) if selection.holds(p.time_ns)]
        return sorted({p.labels[name] for p in profiles})
