"""common/symbols on what real compilers and linkers write, against LLVM and binutils."""

import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
from collections import namedtuple

import pytest
import xxhash
import zstandard

from harness.specimens import compile_go, compile_native, run
from harness.tools import HELPERS, require

NAMING = HELPERS / "naming"
# More Go commands to test with, such as "/opt/go1.17/bin/go /opt/go1.21/bin/go".
MORE_GO = os.environ.get("MORE_GO", "").split()
Frame = namedtuple("Frame", "function system_name file line start_line")


def naming(verb, *arguments, numbers=()):
    return run(NAMING, verb, *arguments, input="".join(f"{n:x}\n" for n in numbers)).splitlines()


def refusal(verb, *arguments):
    done = subprocess.run([NAMING, verb, *arguments], capture_output=True, text=True, input="")
    assert done.returncode == 3, done.stderr
    return done.stderr


def frames(verb, *files, at):
    rows = [line.split("\t")[:-1] for line in naming(verb, *files, numbers=at)]
    assert len(rows) == len(at)
    return [
        [Frame(*r[i : i + 3], int(r[i + 3]), int(r[i + 4])) for i in range(0, len(r), 5)]
        for r in rows
    ]


def functions_of(chains):
    return [[frame.function for frame in chain] for chain in chains]


def build_table(*files):
    path = files[0].with_name(files[0].name + ".table")
    with path.open("wb") as out:
        subprocess.run([NAMING, "build", *files], stdout=out, check=True)
    return path


def symbols(binary):
    """The addresses of each function, by its name."""
    rows = [line.split(None, 3) for line in run(require("llvm-nm"), "-S", binary).splitlines()]
    return {
        row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
        for row in rows
        if len(row) == 4 and row[2] in "tTW" and int(row[1], 16)
    }


def code(binary, most=6000):
    every = sorted({address for span in symbols(binary).values() for address in span})
    return every[:: len(every) // most + 1]


def by_llvm(binary, at):
    command = [require("llvm-symbolizer"), "--output-style=JSON", "--no-demangle", "-e", binary]
    lines = run(*command, input="".join(f"{a:#x}\n" for a in at)).splitlines()
    return [json.loads(line)["Symbol"] for line in lines]


def stripped(binary, *flags):
    run(require("objcopy"), "--strip-all", *flags, binary, binary.with_name("stripped"))
    return binary.with_name("stripped")


def debug_file(binary, *flags):
    run(require("objcopy"), "--only-keep-debug", *flags, binary, binary.with_name("kept.debug"))
    return binary.with_name("kept.debug")


def assert_agrees_with_llvm(binary, chains, at):
    deep = 0
    for address, ours, theirs in zip(at, chains, by_llvm(binary, at), strict=True):
        where = f"{address:#x}: {ours} {theirs}"
        assert [f.line for f in ours] == [f["Line"] for f in theirs], where
        for frame, other in zip(ours, theirs, strict=True):
            if frame.line:
                assert os.path.normpath(frame.file) == os.path.normpath(other["FileName"]), where
        for frame, other in zip(ours[:-1], theirs, strict=False):
            assert (frame.system_name or frame.function).endswith(other["FunctionName"]), where
        deep += len(ours) > 2
    assert deep


@pytest.fixture
def plain(tmp_path):
    return compile_native(tmp_path, "gcc")


class TestDwarf:
    @pytest.mark.parametrize(
        "command",
        [
            "gcc",
            "gcc -gdwarf-4 -no-pie",
            "gcc -gdwarf-2 -gz=zlib-gnu",
            "gcc -gdwarf64 -gz",
            "gcc -flto",
            "clang",
            "clang -gline-tables-only -fuse-ld=lld",
        ],
    )
    def test_c(self, tmp_path, command):
        binary = compile_native(tmp_path, *command.split())
        at = [a for name, span in symbols(binary).items() if name[0] != "_" for a in span]
        chains = frames("table", build_table(binary), at=at)
        lines = {tuple((f.function, f.line) for f in chain) for chain in chains}
        assert (("mix", 6), ("twice", 8), ("churn", 14)) in lines
        assert (("mix", 6), ("twice", 9), ("churn", 14)) in lines
        assert max(frame.line for chain in chains for frame in chain) < 24  # None of never_called.
        assert {f.file for c in chains for f in c if f.line} == {str(tmp_path / "specimen.c")}
        assert {c[-1].function for c in chains} == {"main", "hidden", "churn"}
        if "-gline" not in command:
            assert {(f.function, f.start_line) for c in chains for f in c[:-1]} == {
                ("mix", 6),
                ("twice", 7),
            }

    @pytest.mark.parametrize(
        "command, outer, inlined",
        [
            ("g++", "shop::Cart<long>::total", "shop::(anonymous namespace)::discount"),
            ("clang++", "shop::Cart<long>::total", "shop::(anonymous namespace)::discount"),
            ("rustc -Csymbol-mangling-version=v0", "<specimen::shop::Cart>::total", None),
            ("rustc", "specimen::shop::Cart::total", None),
        ],
    )
    def test_cxx_and_rust(self, tmp_path, command, outer, inlined):
        binary = compile_native(tmp_path, *command.split())
        ours = [s for name, s in symbols(binary).items() if "shop" in name]
        at = sorted({*code(binary), *(a for span in ours for a in span)})
        chains = frames("table", build_table(binary), at=at)
        assert_agrees_with_llvm(binary, chains, at)
        names = {frame.function for chain in chains for frame in chain}
        assert outer in names and (inlined or "specimen::shop::discount") in names
        assert not [name for name in names if name.startswith(("_Z", "_R"))]
        # The agent's names are the table's, so late symbols do not rename a function.
        assert functions_of(frames("cheap", binary, at=at)) == [
            c[-1:] for c in functions_of(chains)
        ]
        assert frames("some", binary, at=at[::50]) == chains[::50]

    @pytest.mark.parametrize("target", ["aarch64-linux-gnu", "i686-linux-gnu"])
    def test_other_machines(self, tmp_path, target):
        (tmp_path / "lib.c").write_text(
            "int outside(int);\nstatic int in(int x) { return outside(x) * 3; }\n"
            "static int mid(int x) { return in(x) + 1; }\nint top(int x) { return mid(x) ^ x; }\n"
        )
        flags = [f"--target={target}", "-g", "-O2", "-fPIC", "-shared", "-nostdlib", "-fuse-ld=lld"]
        run(require("clang"), *flags, "lib.c", "-o", "lib.so", cwd=tmp_path)
        binary = tmp_path / "lib.so"
        at = code(binary)
        assert_agrees_with_llvm(binary, frames("table", build_table(binary), at=at), at)
        if target.startswith("aarch64"):
            listing = run(require("llvm-objdump"), "-d", binary)
            stub = int(re.search(r"(\w+) <outside@plt>:", listing)[1], 16)
            assert functions_of(frames("cheap", binary, at=[stub + 12])) == [["outside@plt"]]

    @pytest.mark.parametrize("packing", ["none", "zlib", "zstd"])
    def test_a_debug_file_serves_as_the_binary_did(self, plain, packing):
        at = code(plain)
        expected = frames("table", build_table(plain), at=at)
        debug = debug_file(plain, f"--compress-debug-sections={packing}")
        assert frames("table", build_table(debug), at=at) == expected
        assert frames("table", build_table(stripped(plain), debug), at=at) == expected

    def test_dwarf_that_dwz_moved_is_read_from_its_supplement(self, tmp_path):
        binary = compile_native(tmp_path, "g++")
        at = code(binary)
        expected = frames("table", build_table(binary), at=at)
        shutil.copy(binary, tmp_path / "twin")
        run(require("dwz"), "-m", tmp_path / "shared", binary, tmp_path / "twin")
        assert frames("table", build_table(binary, "-", tmp_path / "shared"), at=at) == expected
        # The link is not followed, though the file that it names is there.
        alone = frames("table", build_table(binary), at=at)
        assert alone != expected
        assert [c[-1][:4] for c in alone] == [c[-1][:4] for c in expected]

    def test_split_dwarf_gives_lines_without_inlining(self, tmp_path):
        binary = compile_native(tmp_path, "gcc", "-gsplit-dwarf")
        at = list(symbols(binary)["churn"])
        chains = frames("table", build_table(binary), at=at)
        assert {tuple(names) for names in functions_of(chains)} == {("churn",)}
        assert {6, 13} <= {chain[0].line for chain in chains}

    def test_damaged_dwarf_leaves_the_symbols(self, plain):
        (plain.parent / "junk").write_bytes(b"\xff\x01" * 500)
        run("objcopy", "--update-section", f".debug_info={plain.parent / 'junk'}", plain)
        at = [symbols(plain)["churn"][0]]
        assert frames("table", build_table(plain), at=at) == [[Frame("churn", "", "", 0, 0)]]


class TestSymbolTables:
    def test_a_stripped_library_names_its_exports_and_nothing_else(self, tmp_path):
        binary = compile_native(tmp_path, "gcc", "-shared", "-fPIC")
        spans = symbols(binary)
        at = [spans["churn"][0], spans["churn"][-1], *spans["hidden"]]
        expected = [["churn"], ["churn"]] + [[]] * len(spans["hidden"])
        library = stripped(binary)
        assert functions_of(frames("cheap", library, at=at)) == expected
        data = bytearray(library.read_bytes())
        data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)  # No section headers.
        library.write_bytes(data)
        assert functions_of(frames("cheap", library, at=at)) == expected
        assert naming("symbol", library, "churn") == [f"{at[0]:x}"]

    @pytest.mark.parametrize(
        "flags", ["", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld", "-Wl,-z,now -no-pie"]
    )
    def test_plt_stubs(self, tmp_path, flags):
        binary = stripped(compile_native(tmp_path, "gcc", *flags.split()))
        stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", binary), re.MULTILINE)
        assert len(stubs) >= 3
        at = [int(address, 16) + 7 for address, _ in stubs]
        assert functions_of(frames("cheap", binary, at=at)) == [[name] for _, name in stubs]

    def test_a_static_program_has_plain_names_for_aliases_and_stubs(self, tmp_path):
        binary = compile_native(tmp_path, "gcc", "-static")
        spans = symbols(binary)
        calls = re.findall(r"call +(\w+) ", run("objdump", "--disassemble=main", binary))
        at = [spans["__libc_malloc"][0], spans["__libc_free"][0], int(calls[1], 16)]
        assert functions_of(frames("cheap", binary, at=at)) == [
            ["malloc"],
            ["free"],
            ["strlen@plt"],
        ]

    def test_mini_debug_info(self, plain):
        mini = plain.with_name("mini")
        run("objcopy", "-S", "--keep-symbol=hidden", debug_file(plain), mini)
        run(require("xz"), mini)
        binary = stripped(plain, "--add-section", f".gnu_debugdata={mini}.xz")
        at = [symbols(plain)["hidden"][0], symbols(plain)["churn"][0]]
        assert functions_of(frames("cheap", binary, at=at)) == [["hidden"], []]

    def test_symbols_are_found_by_name(self, tmp_path):
        binary = compile_native(tmp_path, "gcc", "-rdynamic")
        listed = {r[2]: r[0] for r in map(str.split, run("nm", binary).splitlines()) if len(r) == 3}
        for name in ["sink", "hidden", "main", "per_thread"]:
            assert int(naming("symbol", binary, name)[0], 16) == int(listed[name], 16)
        for name in ["puts", "hurn", "chur"]:  # Undefined, a tail, a head.
            assert "no symbol" in refusal("symbol", binary, name)


class TestGo:
    @pytest.mark.parametrize(
        "go, mode, link",
        [
            ("go", "exe", ""),
            ("go", "pie", "-linkmode=external -extldflags=-fuse-ld=lld"),
            ("old", "exe", ""),
            ("old", "exe", "-linkmode=external"),
            *[(go, mode, "") for go in MORE_GO for mode in ("exe", "pie")],
            *[(go, "pie", "-linkmode=external") for go in MORE_GO],
        ],
    )
    def test_a_stripped_program_has_what_its_dwarf_had(self, tmp_path, go, mode, link):
        binary = compile_go(tmp_path, go, f"-buildmode={mode}", f"-ldflags={link}")
        spans = symbols(binary)
        ours = [
            s for name, s in spans.items() if re.match(r"main\.|runtime\.(gc|mallocgc|find)", name)
        ]
        at = sorted({*spans["main.churn"], *(a for span in ours for a in span[::23])})
        bare = stripped(binary)
        chains = frames("cheap", bare, at=at)
        assert frames("table", build_table(bare), at=at) == chains
        lines = {tuple((f.function, f.line) for f in chain) for chain in chains}
        assert (("main.mix", 6), ("main.twice", 11), ("main.churn", 17)) in lines
        assert_agrees_with_llvm(binary, chains, at)

    def test_without_section_headers(self, tmp_path):
        binary = compile_go(tmp_path, "go")
        at = list(symbols(binary)["main.churn"])
        expected = frames("cheap", binary, at=at)
        data = bytearray(binary.read_bytes())
        data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
        binary.write_bytes(data)
        assert frames("cheap", binary, at=at) == expected


class TestIdentity:
    def test_build_ids(self, tmp_path):
        binary = compile_go(tmp_path, "go", "-ldflags=-B 0x00ab12cd -buildid=first/second")
        data = binary.read_bytes()
        digest = hashlib.sha256(data[:4096] + data[-4096:] + struct.pack(">Q", len(data)))
        assert naming("ids", binary) == ["00ab12cd", "first/second", digest.hexdigest()[:32]]

    @pytest.mark.parametrize(
        "flags",
        [
            "",
            "-no-pie",
            "-static",
            "-fuse-ld=lld",
            "-fuse-ld=gold",
            "-Wl,-z,noseparate-code",
            "-Wl,-z,max-page-size=0x200000",
        ],
    )
    def test_file_offsets_become_addresses_by_a_debug_file_too(self, tmp_path, flags):
        binary = compile_native(tmp_path, "gcc", *flags.split())
        listing = run("objdump", "-F", "--disassemble=churn", binary)
        address, offset = re.search(r"(\w+) <churn> \(File Offset: (\w+)\):", listing).groups()
        for source in (binary, debug_file(binary)):
            found = naming("offsets", build_table(source), numbers=[int(offset, 16), 1 << 40])
            assert found == [address.lstrip("0"), "0"]

    @pytest.mark.parametrize(
        "place, build_id",
        [
            ("/usr/lib/debug/.build-id/ab/cdef01.debug", "0xabcdef01"),
            ("/app/kept.debug", "0xabcdef01"),
            ("/app/.debug/kept.debug", "none"),
            ("/usr/lib/debug/app/kept.debug", "none"),
        ],
    )
    def test_a_debug_file_is_found_and_must_match(self, tmp_path, place, build_id):
        binary = compile_native(tmp_path, "gcc", f"-Wl,--build-id={build_id}")
        debug, root = debug_file(binary), tmp_path / "root"
        target = root / place[1:]
        for folder in (root / "app", target.parent):
            folder.mkdir(parents=True, exist_ok=True)
        stripped(binary, f"--add-gnu-debuglink={debug}").rename(root / "app/shop")
        debug.rename(target)
        assert naming("debug-file", "/app/shop", root) == [place]
        at = [symbols(binary)["hidden"][0]]
        assert functions_of(frames("cheap", root / "app/shop", target, at=at)) == [["hidden"]]

        debug_file(compile_native(tmp_path, "gcc", "-O1", name="other")).rename(target)
        assert "no separate debug file" in refusal("debug-file", "/app/shop", root)


def test_what_is_not_a_program_is_refused_in_words(tmp_path):
    (tmp_path / "text").write_text("#!/bin/sh\n" * 20)
    assert "not an ELF file" in refusal("build", tmp_path / "text")
    assert "not a regular file" in refusal("build", tmp_path)
    assert "object file" in refusal("build", compile_native(tmp_path, "gcc", "-c"))
    run("gcc", "-nostdlib", "-static", "-s", "specimen.c", "-Wl,--unresolved-symbols=ignore-all",
        cwd=tmp_path)  # fmt: skip
    assert "names none of its code" in refusal("build", tmp_path / "a.out")


class Numbers:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def varint(self):
        byte = self.take(1)[0]
        return byte if byte < 128 else byte - 128 + (self.varint() << 7)

    def string(self):
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode()

    def differences(self, count):
        values = [0]
        for _ in range(count):
            values.append(values[-1] + signed(self.varint()))
        return values[1:]


def signed(number):
    return number >> 1 ^ -(number & 1)


def runs_by_the_specification(data):
    """Each run's first address and frames, as docs/address-table.md says to read them."""
    magic, version, size, checksum = struct.unpack("<8sIIQ", data[:24])
    assert (magic, version) == (b"FLARESYM", 1)
    assert checksum == xxhash.xxh3_64_intdigest(data[24:size], xxhash.xxh3_64_intdigest(data[:16]))
    head, pages = Numbers(data[24:size]), Numbers(data[size:])
    [head.take(head.varint()) for _ in range(3)]
    [head.varint() for _ in range(3)]
    [head.varint() for _ in range(3 * head.varint())]
    address = 0
    for _ in range(head.varint()):
        address += head.varint()
        end, stored, plain = address + head.varint(), pages.take(head.varint()), head.varint()
        assert head.take(8) == struct.pack("<Q", xxhash.xxh3_64_intdigest(stored))
        page = Numbers(zstandard.ZstdDecompressor().decompress(stored, plain))
        string_count, function_count, node_count, run_count = (page.varint() for _ in range(4))
        strings = [page.string() for _ in range(string_count)]
        names, system_names, starts = (page.differences(function_count) for _ in range(3))
        chains = []
        for f, file, line in zip(*[page.differences(node_count) for _ in range(3)], strict=True):
            frame = Frame(
                strings[names[f]], strings[system_names[f]], strings[file], line, starts[f]
            )
            back = page.varint()
            chains.append([frame, *(chains[-back] if back else [])])
        node = 0
        for length in [page.varint() for _ in range(run_count)]:
            step = page.varint()
            node += signed(step - 1) if step else 0
            yield address, chains[node] if step else []
            address += length
        assert address == end
    assert pages.at == len(pages.data)


def test_the_format_is_as_documented(tmp_path):
    table = build_table(compile_go(tmp_path, "go"))
    runs = dict(runs_by_the_specification(table.read_bytes()))
    assert len(runs) > 20_000  # Several pages.
    assert frames("table", table, at=list(runs)) == list(runs.values())
