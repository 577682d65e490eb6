"""docs/storage-format.md is enough to write a reader from: harness/stored.py is one."""

from collections import Counter

import pytest

from harness import invented, stored
from harness.deployments import Serve
from harness.storage import HOUR_NS, NO_COMPACTION, blocks, noon, segments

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
