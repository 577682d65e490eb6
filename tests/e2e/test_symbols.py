"""Symbols that arrive after the profiles name them in every query. binutils is the oracle."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import api, native, pprof, querier, storage, stored
from harness.client import time_range
from harness.deployments import Cluster, Serve
from harness.native import Program, upload
from harness.processes import wait_for

SHOP = {"service": "shop"}
KEEP = ("--retention", "0", *storage.NO_COMPACTION)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    built = Program(tmp_path_factory.mktemp("program"))
    assert "main;zebra;mix;stir" in built.stacks()
    return built


def cost(stacks, function):
    """Self and total."""
    paths = [(stack.split(";"), value) for stack, value in stacks.items()]
    own = sum(value for names, value in paths if names[-1] == function)
    return own, sum(value for names, value in paths if function in names)


def listed(deployment):
    return json.loads(deployment.cli("symbols", "list", "--output", "json").stdout)["symbols"]


def check_our_api(client, program, times):
    stacks = program.stacks(times)
    functions = {name for stack in stacks for name in stack.split(";")}
    assert api.flames(client, SHOP) == stacks
    assert api.table(client, SHOP) == {name: cost(stacks, name) for name in functions}
    assert api.read_folded(api.export(client, SHOP, "FOLDED")) == stacks
    assert pprof.read(api.export(client, SHOP, "PPROF")).stacks() == stacks

    (series,) = api.call(client, "GetSeries", selection=SHOP, function="mix")["series"]
    assert sum(api.numbers(series, "values")) == cost(stacks, "mix")[1]
    found = api.call(client, "SearchFunctions", expression="^stir$")
    assert api.number(found, "matched") == cost(stacks, "stir")[1]
    calls = api.call(client, "GetCalls", selection=SHOP, function="stir")
    assert {"mix", "apple"} < set(calls["callers"]["names"])

    inside = {stack: value for stack, value in stacks.items() if "mix" in stack}
    assert api.flames(client, SHOP | {"focus": "^mix$"}) == inside
    outside = api.flames(client, SHOP | {"ignore": "^mix$"})
    assert outside == {stack: value for stack, value in stacks.items() if stack not in inside}
    assert (
        cost(api.flames(client, SHOP | {"hide": "mix|stir"}), "zebra")[0]
        == cost(stacks, "zebra")[1]
    )

    lines = Counter()
    for addresses, value in program.samples.items():
        for function, line in program.frames(addresses[-1]):
            lines[line] += value * times * (function == "zebra")
    answer = api.call(client, "ListLines", selection=SHOP, function="zebra")["lines"]
    assert {row["line"]: api.number(row, "total") for row in answer} == +lines
    assert {row["file"] for row in answer} == {str(program.source)}

    graph = api.call(client, "Diff", baseline=SHOP | {"ignore": "mix"}, head=SHOP)["graph"]
    assert functions <= set(graph["names"]) and not any("0x" in name for name in graph["names"])


def check_pyroscopes_api(client, program, times):
    stacks = program.stacks(times)
    query = {"profileTypeID": pprof.CPU, "labelSelector": '{service_name="shop"}'}
    assert client.stacks() == stacks
    site = {"callSite": [{"name": "main"}, {"name": "zebra"}, {"name": "mix"}]}
    points = client.query("SelectSeries", step=3600, stackTraceSelector=site, **query)
    assert sum(querier.series_points(points)[0][1].values()) == cost(stacks, "mix")[1]
    side = time_range() | query
    diff = client.rpc("Diff", {"left": side, "right": side}).check().json()
    assert querier.diff_stacks(diff["flamegraph"]) == (stacks, stacks)

    expected = Counter()
    for addresses, value in program.samples.items():
        expected[tuple(tuple(program.frames(a)[::-1]) for a in addresses[::-1])] += value * times
    exported = Counter()
    for stack, value in querier.pprof_samples(client.query("SelectMergeProfile", **query)).items():
        exported[tuple(tuple((f[0], f[2]) for f in place) for place in stack)] += value
    assert exported == expected


def check_everything(client, program, times=1):
    check_our_api(client, program, times)
    check_pyroscopes_api(client, program, times)


def stored_frames(deployment):
    datasets = [
        d for data in storage.blocks(deployment).values() for _, d in stored.read_object(data)
    ]
    return {frame for d in datasets for row in d.rows for s in row.samples for frame in s.frames}


@pytest.mark.parametrize("sender", ["opentelemetry", "agent", "pprof"])
def test_an_upload_names_old_profiles_before_and_after_compaction(launch, program, sender):
    serve = launch(Serve, *KEEP)

    def send():
        if sender == "pprof":
            serve.client.push(program.pprof(labelled=True), "shop").check()
        else:
            program.send(serve.client, named=sender == "agent")

    for _ in range(6):
        send()
    serve.settle()
    send()
    before = program.stacks(7, program.outermost) if sender == "agent" else program.offsets(7)
    assert serve.client.stacks() == before

    assert "lines" in serve.cli("symbols", "upload", program.debug).stdout
    check_everything(serve.client, program, 7)

    for _ in range(3):
        send()
    serve.settle()
    check_everything(serve.client, program, 10)
    serve.cli("admin", "verify")
    stats = api.call(serve.client, "GetFlameGraph", selection=SHOP)["stats"]
    assert sender == "pprof" or api.number(stats, "sums")

    # The names are in the blocks now, beside the addresses.
    frames = stored_frames(serve)
    assert {(f.name, f.line, f.address) for f in frames} == {
        (*frame, a) for stack in program.samples for a in stack for frame in program.frames(a)
    }
    serve.cli("symbols", "delete", program.build_id)
    check_everything(serve.client, program, 10)


def test_samples_keep_their_labels_and_spans_when_names_reorder_them(launch, program):
    serve = launch(Serve, *KEEP)
    serve.client.push(program.pprof(labelled=True), "shop").check()
    upload(serve.client, program.full).check()
    for _ in "segment", "block":
        for addresses, value in list(program.samples.items())[::5]:
            stack = ";".join(name for a in addresses for name, _ in program.frames(a))
            for part in {"selector": f'{{n="{value}"}}'}, {"spanIds": [f"{value:016x}"]}:
                assert api.flames(serve.client, SHOP | part) == {stack: value}
        serve.settle()


def test_unnamed_frames_are_named_in_sums_too(launch, program):
    serve = launch(Serve, *KEEP)
    for i in range(12):
        program.send(serve.client, time_ns=storage.noon(3) + i * api.MINUTE)
    serve.settle()
    upload(serve.client, program.full).check()
    day = {"fromNs": storage.noon(4), "toNs": storage.noon(2)}
    answer = api.call(serve.client, "GetFlameGraph", selection=SHOP | day)
    assert api.stacks(answer["graph"]) == program.stacks(12)
    assert api.number(answer["stats"], "summedProfiles") == 12


@pytest.mark.parametrize("file", ["full", "debug"])
def test_file_offsets_are_not_addresses_in_a_fixed_executable(shared_serve, tmp_path, file):
    fixed = Program(tmp_path, "-no-pie", name=file)
    assert fixed.code_address != fixed.code_offset
    shared_serve.client.push(fixed.pprof(start=fixed.code_address), file).check()
    fixed.send(shared_serve.client, file)
    upload(shared_serve.client, getattr(fixed, file)).check()
    assert api.flames(shared_serve.client, {"service": file}) == fixed.stacks(2)


def test_a_binary_without_a_build_id_is_matched_by_its_file_id(shared_serve, tmp_path):
    bare = Program(tmp_path, "-Wl,--build-id=none")
    bare.send(shared_serve.client, "bare")
    assert "--for" in shared_serve.cli("symbols", "upload", bare.full).stdout
    assert api.flames(shared_serve.client, {"service": "bare"}) == bare.offsets()
    shared_serve.cli("symbols", "upload", "--for", bare.stripped, bare.debug)
    assert api.flames(shared_serve.client, {"service": "bare"}) == bare.stacks()


def test_a_frame_with_only_a_file_id_finds_symbols_kept_under_a_build_id(shared_serve, tmp_path):
    older = Program(tmp_path, name="older")
    build_id, older.build_id = older.build_id, ""
    older.send(shared_serve.client, "older")
    shared_serve.cli("symbols", "upload", "--extract", "--for", older.stripped, older.debug)
    assert build_id in {symbols["build_id"] for symbols in listed(shared_serve)}
    assert api.flames(shared_serve.client, {"service": "older"}) == older.stacks()


def test_a_table_of_several_parts_is_read_across_them(launch, tmp_path):
    names = [f"f{random.Random(i).randbytes(100).hex()}" for i in range(12000)]
    code = "".join(f".type {n},@function\n{n}: nop\n.size {n},.-{n}\n" for n in names)
    (tmp_path / "many.s").write_text(f'.text\n{code}.section .note.GNU-stack,""\n')
    many = Program(tmp_path, tmp_path / "many.s")
    listing = map(str.split, native.run("nm", "--defined-only", many.full).splitlines())
    addresses = {name: int(address, 16) for address, _, name in listing}
    expected = {name: i + 1 for i, name in enumerate(names[::20])}
    many.samples = {(addresses[name],): value for name, value in expected.items()}
    serve = launch(Serve, *KEEP, "--query-cache-size", "8MiB")
    many.send(serve.client)
    upload(serve.client, many.full).check()
    assert len(storage.stored(serve, "tenants/*/symbols/*")) > 2
    assert serve.client.stacks() == serve.client.stacks() == expected
    serve.settle()
    serve.cli("symbols", "delete", many.build_id)
    assert serve.client.stacks() == expected


def test_better_symbols_replace_worse_ones_and_deleting_takes_them_away(launch, program, tmp_path):
    serve = launch(Serve, *KEEP)
    native.run("objcopy", "--strip-debug", program.full, tmp_path / "plain")
    program.send(serve.client)
    assert upload(serve.client, tmp_path / "plain").json()["symbols"]["detail"] == "functions"
    assert serve.client.stacks() == program.stacks(1, program.outermost)
    upload(serve.client, program.debug, "name=a/b%1B.debug").check()
    assert serve.client.stacks() == program.stacks()
    assert upload(serve.client, tmp_path / "plain").json()["keptEarlier"]
    assert serve.client.stacks() == program.stacks()
    (symbols,) = listed(serve)
    assert (symbols["build_id"], symbols["file_bytes"]) == (
        program.build_id,
        program.debug.stat().st_size,
    )
    assert "b\\x1b.debug" in serve.cli("symbols", "list").stdout.replace("u001b", "x1b")
    (table,) = storage.stored(serve, "tenants/*/symbols/*").values()
    assert len(table) == symbols["stored_bytes"]

    serve.cli("symbols", "delete", program.build_id.upper())
    assert serve.client.stacks() == program.offsets()
    assert not listed(serve) and not storage.stored(serve, "tenants/*/symbols/*")
    assert serve.cli("symbols", "delete", program.build_id, check=False).returncode == 1

    # Names without lines are stored, and still gain them later.
    upload(serve.client, tmp_path / "plain").check()
    serve.settle()
    upload(serve.client, program.full).check()
    assert serve.client.stacks() == program.stacks()


def test_missing_ranks_binaries_by_their_share(launch, program, tmp_path):
    serve = launch(Serve, *KEEP)
    other = Program(tmp_path, "-O1", name="cart")
    for service in "web", "web", "batch":
        program.send(serve.client, service)
    other.send(serve.client, "web")
    serve.client.push({"main;named": 1000}, "go").check()
    ours, theirs = 3 * sum(program.samples.values()), sum(other.samples.values())

    def missing(*flags):
        return json.loads(serve.cli("symbols", "missing", "--output", "json", *flags).stdout)

    answer = missing()
    assert (answer["total"], answer["unnamed"]) == (ours + theirs + 1000, ours + theirs)
    assert [tuple(binary.values()) for binary in answer["binaries"]] == [
        ("shop", program.build_id, ours, ours, ["web", "batch"], False),
        ("cart", other.build_id, theirs, theirs, ["web"], False),
    ]
    assert [b["self"] for b in missing("--service", "batch")["binaries"]] == [ours // 3]
    assert "flarestack symbols upload" in serve.cli("symbols", "missing").stdout

    serve.cli("symbols", "upload", program.full, other.stripped)
    assert [(b["binary"], b["has_symbols"]) for b in missing()["binaries"]] == [("cart", True)]
    serve.cli("symbols", "upload", other.debug)
    assert "No binary lacks symbols" in serve.cli("symbols", "missing").stdout


def test_a_tenants_symbols_name_only_its_own_frames(launch, program):
    serve = launch(Serve, *KEEP, "--multitenancy")
    one, two = serve.client.as_tenant("one"), serve.client.as_tenant("two")
    for client in one, two:
        program.send(client)
    upload(one, program.full).check()
    upload(two, Path("/bin/true")).check()
    api.call(two, "DeleteSymbols", buildId=program.build_id)
    assert program.build_id not in str(api.call(two, "ListSymbols"))
    for _ in "segments", "blocks":
        assert (one.stacks(), two.stacks()) == (program.stacks(), program.offsets())
        assert serve.client.as_tenant("one|two").stacks() == program.stacks() | program.offsets()
        serve.settle()


def test_deleting_a_tenant_erases_its_symbols(launch, program):
    serve = launch(Serve, *KEEP, "--multitenancy")
    gone, stays = serve.client.as_tenant("gone"), serve.client.as_tenant("stays")
    for client in gone, stays:
        program.send(client)
        upload(client, program.full).check()
        assert client.stacks() == program.stacks()
    serve.cli("admin", "tenant", "delete", "gone", "--yes")
    assert not storage.stored(serve, "tenants/gone/symbols/*")
    program.send(gone)
    assert (gone.stacks(), stays.stacks()) == (program.offsets(), program.stacks())


def test_frames_that_have_names_cost_no_more_with_symbols(launch, program):
    serve = launch(Serve, *KEEP)
    serve.client.push({"main;work": 5}, "shop").check()

    def bytes_read():
        return api.call(serve.client, "GetFlameGraph", selection=SHOP)["stats"]["bytes"]

    before = bytes_read()
    upload(serve.client, program.full).check()
    assert bytes_read() == before
    assert "FindSymbols" not in serve.client.get("/metrics").text


def test_a_damaged_table_fails_queries_by_name_and_never_compaction(launch, program):
    serve = launch(Serve, *KEEP)
    program.send(serve.client)
    upload(serve.client, program.full).check()
    (path,) = serve.bucket_dir.glob("tenants/*/symbols/*")
    for harm in lambda: path.write_bytes(path.read_bytes()[:-9] + b"x" * 9), path.unlink:
        harm()
        message = storage.try_query(serve.client).json()["message"]
        assert program.build_id in message and "upload them again" in message
    serve.settle()
    assert storage.blocks(serve)
    upload(serve.client, program.full).check()
    assert serve.client.stacks() == program.stacks()


def test_symbols_survive_the_loss_of_the_metastore(launch, program):
    serve = launch(Serve, *KEEP, "--orphan-interval", "100ms")
    program.send(serve.client)
    upload(serve.client, program.full).check()
    serve.kill()
    shutil.rmtree(serve.data_dir)
    serve.start(wait=False)
    wait_for(lambda: "rebuild" in storage.why_not_ready(serve), "the metastore to ask")
    serve.cli("admin", "rebuild")
    serve.wait_ready()
    assert serve.client.stacks() == program.stacks()


def test_separate_services_on_s3(launch, minio, program):
    cluster = launch(Cluster, minio.bucket(), metastores=1, backends=2)
    program.send(cluster.client)
    assert cluster.client.stacks() == program.offsets()
    upload(cluster.client, program.full.read_bytes() + bytes(3 << 20)).check()
    check_everything(cluster.client, program)
    cluster.settle()
    cluster.cli("symbols", "delete", program.build_id)
    assert cluster.client.stacks() == program.stacks()
