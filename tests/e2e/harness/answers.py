"""Pushes the corpus's pprof files, and compares what comes back with the manifest."""

from collections import Counter

from harness import corpus

ALL_TIME = {"start": 1}


def without_rewriting(folder):
    """The distributor's flags that keep frames as the files have them."""
    path = folder / "overrides.yaml"
    path.write_text("defaults:\n  builtin_frame_rewriting: false\n")
    return ["--overrides-file", path]


def service_of(entry):
    return entry["file"].removeprefix("pprof/").split(".")[0]


def push(client, entry):
    return client.push(corpus.read(entry["file"]), service_of(entry), name="corpus")


def type_id(entry, sample_type):
    period = entry["period_type"]
    words = [sample_type["type"], sample_type["unit"], period["type"], period["unit"]]
    return ":".join(["corpus", *words])


def check(client, entry):
    selector = f'{{service_name="{service_of(entry)}"}}'
    for sample_type in entry["sample_types"]:
        graph = client.flamegraph(selector, type_id(entry, sample_type), **ALL_TIME)
        what = f"{entry['file']}, {sample_type['type']}"
        assert int(graph.get("total", 0)) == sample_type["total"], what
        leaves = self_values(graph)
        assert sum(leaves.values()) == sample_type["total"], what
        for function, value in sample_type.get("top_self", []):
            assert leaves.pop(function, 0) == value, f"{what}, {function}"
        if sample_type.get("top_self") and "unnamed_leaf_total" not in sample_type:
            assert max(leaves.values(), default=0) <= sample_type["top_self"][-1][1], what


def self_values(graph):
    """By function. A name may hold a semicolon, so this does not go through folded stacks."""
    leaves = Counter()
    for level in graph.get("levels", []):
        values = level["values"]
        for own, name in zip(values[2::4], values[3::4], strict=True):
            leaves[graph["names"][int(name)]] += int(own)
    return leaves
