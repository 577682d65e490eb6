"""A reader of stored objects that follows docs/storage-format.md and shares nothing with the
product. It reads every page, and asserts that it leaves no byte of any stream unread."""

import struct
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import xxhash
import zstandard

from harness import wire

SNAPSHOT = 2


class Frame(NamedTuple):
    name: str | tuple  # Without one: (address kind, address, build ID, binary).
    file: str = ""
    line: int = 0
    start_line: int = 0
    column: int = 0
    inlined: bool = False
    system_name: str = ""
    binary: str = ""
    build_id: str = ""
    kind: str = ""
    address_kind: int = 0
    address: int = 0


class Sample(NamedTuple):
    frames: tuple  # Root first.
    values: tuple
    labels: tuple = ()  # Sorted pairs. A numeric value is (number, unit).
    link: bytes = b""
    time: int | None = None
    thread: int | None = None
    cpu: int | None = None


@dataclass
class Series:
    labels: dict
    group: int
    mask: int
    range: tuple
    sets: list


@dataclass
class Row:
    series: int
    labels: dict
    types: list
    time: int
    duration: int
    period: int
    source: str
    weight: int
    identity: int
    totals: list
    samples: list


@dataclass
class Sum:
    group: int
    flags: int
    rows: int
    range: tuple
    series: list
    totals: list
    values: Counter  # By names, labels and column.
    weighted: Counter

    whole = property(lambda self: bool(self.flags & 1))
    labelled = property(lambda self: bool(self.flags & 2))


def signed(value):
    return (value + 2**63) % 2**64 - 2**63


def unzigzag(value):
    return (value >> 1) ^ -(value & 1)


class Stream:
    def __init__(self, data=b""):
        self.data, self.at, self.codec = data, 0, None
        self.origin = None  # Its page's bytes, and its offset in them.

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data), "a stream ends early"
        return self.data[self.at - size : self.at]

    def uv(self):
        value = shift = 0
        while (byte := self.take(1)[0]) >= 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift

    def sv(self):
        return unzigzag(self.uv())

    def text(self):
        return self.take(self.uv()).decode()

    def list(self):
        return list(accumulate([self.uv() for _ in range(self.uv())], lambda a, b: a + b + 1))

    def range(self, origin):
        start = origin + self.uv()
        return start, start + self.uv()

    def place(self, ends, sequence):
        if not (size := self.uv()):
            return 0, 0
        offset = ends[sequence] + self.sv()
        ends[sequence] = offset + size
        return offset, size


def checked(data):
    assert xxhash.xxh3_64_intdigest(data[:-8]) == int.from_bytes(data[-8:], "little")
    return data[:-8]


def read_page(data):
    streams = []
    if data:
        page, heads = Stream(checked(data)), []
        for _ in range(page.uv()):
            codec, size = page.take(1)[0], page.uv()
            heads.append((codec, size, page.uv() if codec else size))
        for codec, size, stored_size in heads:
            assert codec in (0, 1)
            content = page.take(stored_size)
            streams.append(Stream(zstandard.decompress(content, size) if codec else content))
            assert len(streams[-1].data) == size
            streams[-1].codec = codec
            streams[-1].origin = data, page.at - stored_size
        assert not page
    return streams + [Stream() for _ in range(16)]


def sorted_strings(page):
    strings, last = [], b""
    count, total = page[0].uv(), page[0].uv()
    for _ in range(count):
        last = last[: page[0].uv()] + page[1].take(page[0].uv())
        strings.append(last)
    assert strings == sorted(set(strings)) and sum(map(len, strings)) == total
    return strings


def decode_name(data):
    if data[:1] != b"\xff":
        return data.decode()
    rest = Stream(data[10:])
    return data[1], int.from_bytes(data[2:10], "big"), rest.text(), rest.data[rest.at :].decode()


def read_ranking(page):
    """For each band, the node and variant number of each of its stacks."""
    sizes = []
    while page[0]:
        sizes.append(page[0].uv())
    bands, node, start = [[] for _ in sizes], 0, 0
    for band in page[1].take(sum(sizes)):
        step = page[2].uv()
        node, variant = node + step, (0 if step else start) + page[3].uv()
        bands[band].append((node, variant))
        start = variant + 1
    assert [len(band) for band in bands] == sizes
    return bands


def read_ranked(page, count, bands):
    size, distinct = divmod(page[11].uv(), 2)
    counts = [page[11].uv() for _ in bands[1:]]
    bits, stacks = int.from_bytes(page[1].take(size), "little"), []
    for band, wanted in zip(bands, [count - sum(counts), *counts], strict=True):
        low, start = max((len(band) // (wanted + 1)).bit_length() - 1, 0), 0
        for _ in range(wanted):
            zeros = (bits & -bits).bit_length() - 1
            bits >>= zeros + 1
            place = start + (zeros << low | bits % 2**low)
            bits >>= low
            stacks.append(band[place])
            start = place + distinct
    assert not bits
    return stacks


def names_of(sample):
    return tuple(frame.name for frame in sample.frames)


class Dataset:
    """Has `service`, `groups` of (type ID, kind), `rankings` by group, `series`, `rows` and `sums`.
    Its `pages` are pairs of a heading in the manual and streams."""

    def __init__(self, data, head_size):
        body = 4 + int.from_bytes(data[:4], "little")
        directory = read_page(data[4:body])
        self._body, self.pages, self._ends = data[body:], [("Directory", directory)], Counter()
        head = directory[0]
        self.version = head.uv()
        self.service = head.text()
        self.range = head.range(0)
        nodes, variants = head.uv(), head.uv()
        self.groups = [
            [(head.text(), head.uv()) for _ in range(head.uv())] for _ in range(head.uv())
        ]
        labels, names, tree, frames, ways = (head.place(self._ends, 0) for _ in range(head.uv()))
        assert body + sum(labels) <= head_size
        self._read_labels(self._page("Labels", labels))
        self._names = [decode_name(name) for name in sorted_strings(self._page("Names", names))]
        self._read_tree(self._page("Tree", tree), nodes)
        self._read_frames(self._page("Frames", frames))
        self._read_variants(self._page("Variants", ways))
        assert sum(map(len, self._variants)) == variants

        self.rankings = {}
        for group in range(len(self.groups) if directory[4] else 0):
            if (place := directory[4].place(self._ends, "rankings"))[1]:
                self.rankings[group] = read_ranking(self._page("Rankings", place))
        assert self.version == (2 if self.rankings else 1)

        self.rows, self.sums = [], []
        assert directory[1].uv() == 4
        while directory[1]:
            self._read_chunk(directory[1])
        assert not directory[2] or directory[2].uv() == 1
        while directory[2]:
            self._read_sum(directory[2])
        self.coarse = {}
        while directory[3]:
            build_id = directory[3].text()
            self.coarse[build_id] = directory[3].uv()
        unread = [heading for heading, streams in self.pages if any(streams)]
        assert not unread, "a stream has bytes that the format does not explain"

    def _page(self, heading, place):
        streams = read_page(self._body[place[0] : sum(place)])
        self.pages.append((heading, streams))
        return streams

    def _read_labels(self, page):
        strings = []
        while page[0]:
            strings.append(page[0].text())

        def label(stream):
            name, value = stream.uv(), strings[stream.uv() // 2]
            return strings[name // 2], (
                int(value),
                strings[stream.uv() // 2],
            ) if name & 1 else value

        def labels(stream):
            return tuple(label(stream) for _ in range(stream.uv()))

        self._sets, self.series, self._sources = [()], [], [""]
        while page[1]:
            self._sets.append(labels(page[1]))
        while s := page[2]:
            start = self.range[0]
            self.series.append(Series(dict(labels(s)), s.uv(), s.uv(), s.range(start), s.list()))
        while page[3]:
            self._sources.append(page[3].text())

    def _read_tree(self, page, count):
        greatest, trail = page[0].uv(), [0]
        self._nodes, self._paths = [None], [()]
        for node in range(1, count):
            del trail[len(trail) - page[0].uv() :]
            name = page[1].uv()
            self._nodes.append((trail[-1], name))
            self._paths.append((*self._paths[trail[-1]], self._names[name]))
            trail.append(node)
        assert max(map(len, self._paths)) == greatest

    def _read_frames(self, page):
        strings = self._names + [text.decode() for text in sorted_strings(page)]
        count = page[2].uv()
        numbers, start_line, line, address, last_name = [0] * 5, 0, 0, 0, 0
        self._frames = [[] for _ in self._names]
        for name, frames in enumerate(self._frames):
            for _ in range(page[2].uv()):
                mask = page[3].uv()
                numbers = [n + page[4].sv() if mask >> i & 1 else n for i, n in enumerate(numbers)]
                start_line += page[5].sv() if mask & 32 else 0
                follows = (name == last_name and not mask & 32) or not start_line
                line = (line if follows else start_line) + page[6].sv()
                column = page[7].uv() if mask & 128 else 0
                address = (address + page[8].sv()) % 2**64 if mask >> 8 else address
                file, *rest = (strings[number] for number in numbers)
                source = file, line, start_line, column, bool(mask & 64)
                place = mask >> 8, address if mask >> 8 else 0
                frames.append(Frame(self._names[name], *source, *rest, *place))
                last_name = name
        assert sum(map(len, self._frames)) == count

    def _read_variants(self, page):
        self._variants = [[()]]
        for parent, name in self._nodes[1:]:
            callers, frames, caller, ways = self._variants[parent], self._frames[name], 0, []
            for _ in range(page[0].uv() + 1):
                caller += page[1].uv() if len(callers) > 1 else 0
                ways.append((*callers[caller], frames[page[2].uv() if len(frames) > 1 else 0]))
            self._variants.append(ways)

    def _read_samples(self, page, count, columns, bands=None):
        """One row's nodes, label sets and values. With bands, a node comes with its variant."""
        labelled = page[0].uv()
        if bands:
            nodes = read_ranked(page, count, bands)
        else:
            nodes = list(accumulate(page[1].uv() for _ in range(count)))
        sets = [self._sets[page[2].uv() if labelled else 0] for _ in range(count)]
        quotients, values = {}, []
        for column in range(columns):
            factor = page[0].uv()
            base = page[0].uv() if factor and column else column
            if base == column:
                quotients[column] = [page[3 + column].sv() if factor else 0 for _ in range(count)]
            values.append([quotient * factor for quotient in quotients[base]])
        return zip(nodes, sets, zip(*values, strict=True), strict=True)

    def _read_chunk(self, entry):
        group, count, sample_count = entry.uv(), entry.uv(), entry.uv()
        (start, end), series = entry.range(self.range[0]), entry.list()
        headings = "Rows", "Samples", "Variant numbers", "Extras"
        page, samples, ways, extras = (self._page(h, entry.place(self._ends, h)) for h in headings)
        types = [type_id for type_id, _ in self.groups[group]]
        fields = [list(accumulate(page[i].sv() for _ in range(count))) for i in range(6)]
        fields[1] = [start + offset for offset in accumulate(fields[1])]
        factors = [page[8 + column].sv() for column in range(len(types))]
        links = [extras[5].take(24) for _ in range(len(extras[5].data) // 24)]
        rows = []
        for each in zip(*fields, strict=True):
            number, time, duration, period, source, weight = map(signed, each)
            identity = int.from_bytes(page[7].take(8), "little")
            totals = [f and f * page[8 + column].sv() for column, f in enumerate(factors)]
            head = number, self.series[number].labels, types, time, duration, period
            rows.append(Row(*head, self._sources[source], weight, identity, totals, []))
            mask = extras[0].uv() if extras[0].data else 0
            size, bands = page[6].uv(), self.rankings.get(group)
            for stack, labels, values in self._read_samples(samples, size, len(types), bands):
                node, way = stack if bands else (stack, ways[0].uv() if ways[0].data else 0)
                frames = self._variants[node][way]
                link, at, thread, cpu = (mask >> i & 1 and extras[i + 1].uv() for i in range(4))
                link = links[link - 1] if link else b""
                at = time + unzigzag(at - 1) if at else None
                known = link, at, thread or None, cpu - 1 if cpu else None
                rows[-1].samples.append(Sample(frames, values, labels, *known))
        assert sum(len(row.samples) for row in rows) == sample_count
        assert sorted({row.series for row in rows}) == series
        assert (min(row.time for row in rows), max(row.time for row in rows) + 1) == (start, end)
        self.rows += rows

    def _read_sum(self, entry):
        group, flags, rows, count = (entry.uv() for _ in range(4))
        columns = self.groups[group]
        covers = entry.range(self.range[0]), entry.list(), [entry.sv() for _ in columns]
        total = Sum(group, flags, rows, *covers, Counter(), Counter())
        page = self._page("Samples", entry.place(self._ends, "sums"))
        for node, labels, values in self._read_samples(page, count, len(columns)):
            for column, value in enumerate(values):
                key = self._paths[node], labels, column
                total.values[key] += value
                if columns[column][1] == SNAPSHOT:
                    total.weighted[key] += page[7 + column].uv() + (page[7 + column].sv() << 64)
        self.sums.append(total)


def read_object(data):
    """Yields the tenant and the Dataset of each entry in the footer."""
    size, version, _, magic = struct.unpack("<IIQ8s", data[-24:])
    assert (version, magic) == (1, b"FLARESTK")
    footer = wire.parse(checked(data[-24 - size : -8])[:size])
    for entry in map(wire.parse, footer[5]):
        first, last, offset, size, head_size, rows = (wire.last(entry, n) for n in range(4, 10))
        dataset = Dataset(data[offset : offset + size], head_size)
        assert dataset.service == wire.last(entry, 2).decode()
        assert (dataset.range, len(dataset.rows)) == ((first, last + 1), rows)
        yield wire.last(entry, 1).decode(), dataset
