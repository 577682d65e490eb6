"""docs/storage-format.md is enough to write a reader from: harness/stored.py is one."""

from collections import Counter

import pytest
import xxhash

from harness import invented, stored
from harness.deployments import Serve
from harness.storage import (
    HOUR_NS,
    NO_COMPACTION,
    admin,
    all_stacks,
    blocks,
    noon,
    push_at,
    put_back,
    segments,
    try_query,
)

START = noon(3) + 10 * HOUR_NS  # Two hours before a midnight.
SENT = [*invented.shop(START, hours=5, seed=1), *invented.kiln(START)]
SENT += [*invented.mill(START), *invented.forge(START)]


@pytest.fixture(scope="module")
def datasets(launch_shared):
    serve = launch_shared(Serve, *NO_COMPACTION)
    for part in range(3):
        invented.send(serve.client, SENT[part::3])
    objects = {"segments": segments(serve)}
    serve.settle()
    objects["blocks"] = blocks(serve)
    return {
        kind: [dataset for data in files.values() for _, dataset in stored.read_object(data)]
        for kind, files in objects.items()
    }


def by_type(profiles):
    """Rows and sent profiles in one shape, however their types were grouped."""
    found = {}
    for p in profiles:
        for column, type_id in enumerate(p.types):
            key = type_id, p.labels.get("pod"), p.time
            assert key not in found
            samples = Counter(s._replace(values=s.values[column]) for s in p.samples)
            found[key] = p.duration, p.period, p.source, samples
    return found


@pytest.mark.parametrize("kind", ["segments", "blocks"])
def test_the_rows_are_the_profiles_that_were_sent(datasets, kind):
    for service in ("shop", "kiln", "mill", "forge"):
        sent = [p for p in SENT if p.service == service]
        rows = [row for d in datasets[kind] if d.service == service for row in d.rows]
        got, expected = by_type(rows), by_type(sent)
        assert got.keys() == expected.keys()
        for key, profile in expected.items():
            assert got[key] == profile
        labels = {p.source: {"service_name": service} | p.labels for p in sent}
        for row in rows:
            assert row.labels.items() - {("service.name", service)} == labels[row.source].items()
            assert row.totals == list(map(sum, zip(*(s.values for s in row.samples), strict=True)))


@pytest.mark.parametrize("kind", ["segments", "blocks"])
def test_rows_are_in_the_stated_order(datasets, kind):
    for d in datasets[kind]:
        keys = [
            (r.time // HOUR_NS, r.types, sorted(r.labels.items()), r.time, r.identity)
            for r in d.rows
        ]
        assert keys == sorted(keys)


def test_each_sum_is_its_rows_added_up(datasets):
    kinds = set()
    for d in datasets["blocks"]:
        for total in d.sums:
            rows = [r for r in d.rows if r.series in total.series]
            hour = total.range[0] // HOUR_NS
            rows = [r for r in rows if total.whole or r.time // HOUR_NS == hour]
            values, weighted = Counter(), Counter()
            for row in rows:
                for sample in row.samples:
                    for column, value in enumerate(sample.values):
                        labels = sample.labels if total.labelled else ()
                        values[stored.names_of(sample), labels, column] += value
                        weighted[stored.names_of(sample), labels, column] += value * row.weight
            assert (total.rows, total.values, total.weighted) == (len(rows), values, weighted)
            assert total.range == (min(r.time for r in rows), max(r.time for r in rows) + 1)
            assert total.totals == list(map(sum, zip(*(r.totals for r in rows), strict=True)))
            kinds |= {"whole" if total.whole else "hour"}
            kinds |= {"labelled"} if total.labelled else set()
            kinds |= {"beyond 64 bits"} if max(weighted.values()) >= 2**64 else set()
    assert kinds == {"whole", "hour", "labelled", "beyond 64 bits"}


def test_only_ranked_blocks_need_version_2(datasets):
    assert {d.version for d in datasets["segments"]} == {1}
    assert {d.service for d in datasets["blocks"] if d.version == 2} == {"mill", "forge"}


def test_version_1_is_written_on_request(launch):
    serve = launch(Serve, "--storage-format", "1")
    invented.send(serve.client, list(invented.mill(START)))
    serve.settle()
    found = [dataset for data in blocks(serve).values() for _, dataset in stored.read_object(data)]
    assert [(d.version, len(d.rows)) for d in found] == [(1, 120)]  # A heap profile is two rows.


def forged(data, heading, number, at, content):
    """The object with `content` at byte `at` of one stream, under a checksum that is right. With
    no `number`, `at` counts from the page's start. Of several pages it takes the first."""
    [(_, dataset)] = stored.read_object(data)
    streams = next(streams for name, streams in dataset.pages if name == heading)
    page, start = streams[number or 0].origin
    if number is not None:
        assert streams[number].codec == 0, "the stream is compressed"
        at = start + at % len(streams[number].data)
    body = page[:at] + content + page[at + len(content) : -8]
    return data.replace(page, body + xxhash.xxh3_64_intdigest(body).to_bytes(8, "little"))


@pytest.fixture
def block(serve):
    """Its rows share a series and a time, so that their identities alone order them."""
    for count in range(1, 17):
        push_at(serve.client, noon(1), {"a;b": count, "a;c": 1})
    serve.settle()
    [(key, data)] = blocks(serve).items()
    return key, data


def test_verify_finds_what_is_wrong_under_right_checksums(serve, block):
    key, data = block
    for *edit, message in [
        ("Rows", 7, 0, b"\xff" * 8, "rows are out of order"),
        ("Rows", 8, -1, b"\x7e", "a row's total is not that of its samples"),
        ("Directory", 2, 3, b"\x0f", "a sum differs from its rows"),
        ("Directory", 2, 1, b"\x09", "a sum is malformed"),
        ("Directory", 1, 2, b"\x0f", "a chunk has the wrong number of rows"),
        ("Directory", 1, 3, b"\x1f", "a row is out of bounds"),
        ("Directory", 1, 0, b"\x7f", "a directory lists no chunks"),
        ("Directory", 0, 2, b"x", "not the one that its description names"),
        ("Directory", 2, -2, b"\xfe\x7f", "a page lies outside its dataset"),
        ("Labels", 2, 0, b"\x7f", "bad count of labels"),
        ("Labels", 2, 1, b"\x7e", "a label is malformed"),
        ("Labels", 2, -6, b"\x09", "a series is malformed"),
        ("Labels", 2, -5, b"\x00", "values of a type that it does not list"),
        ("Labels", 2, -2, b"\x00", "a list has a bad length"),
        ("Labels", 2, -1, b"\x09", "a list refers to something that is not there"),
        ("Names", 0, 0, b"\x7f", "bad count of strings"),
        ("Names", 0, 1, b"\x01", "a string is out of bounds"),
        ("Names", 1, 0, b"z", "strings are out of order"),
        ("Tree", 0, 0, b"\x7f", "bad size of the tree"),
        ("Tree", 1, 0, b"\x7f", "a node is out of bounds"),
        ("Tree", 1, 1, b"\x03\x02", "nodes are out of order"),
        ("Frames", 2, 0, b"\x7f", "bad count of frames"),
        ("Frames", 2, 1, b"\x7f", "a name has too many frames"),
        ("Frames", 3, 0, b"\x01", "a frame is out of bounds"),
        ("Variants", 0, 0, b"\x7f", "a node has a bad count of variants"),
        ("Samples", 1, 0, b"\x7f", "a sample is out of bounds"),
        ("Tree", None, 0, b"\x01\x01\x04\x04", "a stream does not decompress"),
        ("Tree", None, 0, b"\x7f", "a page's header is cut short"),
    ]:
        put_back(serve, {key: forged(data, *edit)})
        problems = admin(serve, "verify", check=False).get("problems", [])
        assert [problem["key"] for problem in problems] == [key], message
        assert any(message in text for text in problems[0].values()), (message, problems)
    put_back(serve, {key: data})
    serve.cli("admin", "verify")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("Directory", 0, 0, b"\x03"), "format version 3, and this build reads up to version 2"),
        (("Tree", None, 0, b"\x01\x09\x01\x01"), "uses codec 9"),
    ],
)
def test_a_later_releases_block_asks_for_an_upgrade_and_is_kept(serve, block, edit, message):
    key, data = block
    later = forged(data, *edit)
    put_back(serve, {key: later})
    refusal = try_query(serve.client).json()
    assert refusal["code"] == "unimplemented"
    assert key in refusal["message"] and f"{message}; upgrade Flarestack" in refusal["message"]

    push_at(serve.client, noon(1), {"late": 1})
    serve.cli("admin", "settle", check=False)
    assert blocks(serve)[key] == later
    put_back(serve, {key: data})
    assert all_stacks(serve.client) == {"a;b": 136, "a;c": 16, "late": 1}
