"""A real native program, profiles of it that have only addresses, and what binutils calls those."""

import hashlib
import re
import struct
import subprocess
import time
from collections import Counter
from functools import cache

from harness import otlp, wire
from harness.tools import require

SOURCE = """\
#define INLINED static inline __attribute__((always_inline))
volatile unsigned long sink;
INLINED void stir(unsigned long n)
{
    sink = sink * 31 + n;
}
INLINED void mix(unsigned long n)
{
    for (unsigned long i = 0; i < n; i++)
        stir(i);
}
__attribute__((noinline)) static void zebra(unsigned long n)
{
    mix(n * 3);
    sink ^= n;
}
__attribute__((noinline)) static void apple(unsigned long n)
{
    sink += n;
    stir(n);
}
int main(int argc, char **argv)
{
    zebra(argc * 100000000ul);
    apple(argc);
    return 0;
}
"""


def run(program, *arguments):
    command = [require(program), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


class Program:
    """`full`, `stripped` and `debug` are its files. `samples` is {addresses, root first: value}."""

    def __init__(self, folder, *flags, source=SOURCE, name="shop"):
        self.name = name
        self.full, self.stripped, self.debug = (folder / (name + e) for e in ("", ".s", ".debug"))
        self.source = folder / f"{name}.c"
        self.source.write_text(source)
        run("gcc", "-O2", "-g", "-fno-ipa-sra", "-o", self.full, self.source, *flags)
        run("objcopy", "--only-keep-debug", self.full, self.debug)
        run("objcopy", "--strip-all", self.full, self.stripped)
        found = re.search(r"Build ID: (\w+)", run("readelf", "-n", self.full))
        self.build_id = found[1] if found else ""
        code = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", self.full))
        self.code_offset, self.code_address, self.code_size = (int(n, 16) for n in code.groups())
        calls = self.instructions("main")
        leaves = self.instructions("zebra") + self.instructions("apple")
        self.samples = {(calls[i % len(calls)], a): 10 + i for i, a in enumerate(leaves)}

    def instructions(self, function):
        listing = run("objdump", f"--disassemble={function}", self.full)
        return [int(a, 16) for a in re.findall(r"^ +(\w+):\t[^\t]+\t", listing, re.MULTILINE)]

    @property
    def file_id(self):
        """The OpenTelemetry profiler's, of the file that ran."""
        data = self.stripped.read_bytes()
        size = struct.pack(">Q", len(data))
        return hashlib.sha256(data[:4096] + data[-4096:] + size).hexdigest()[:32]

    def frames(self, address):
        """[(function, line)], outermost first."""
        return addr2line(self.full, address)

    def stacks(self, times=1, name=None):
        """{stack: value} with every frame named, or else called `name(address)`."""
        sums = Counter()
        for addresses, value in self.samples.items():
            names = [name(a) if name else ";".join(f for f, _ in self.frames(a)) for a in addresses]
            sums[";".join(names)] += value * times
        return dict(sums)

    def offsets(self, times=1):
        return self.stacks(times, lambda address: f"{self.name}+{address:#x}")

    def outermost(self, address):
        return self.frames(address)[0][0]

    def pprof(self, time_ns=None, start=0x55AA00001000, labelled=False):
        """As gperftools has it: addresses in the process, and a mapping. With `labelled`, a
        sample's value is also its label `n` and its span ID."""
        strings = ["", "cpu", "nanoseconds", f"/srv/{self.name}", self.build_id.upper()]
        strings += ["n", "span_id"]
        used = sorted({address for addresses in self.samples for address in addresses})
        cpu = wire.message({1: 1, 2: 2})
        mapping = {1: 1, 2: start, 3: start + self.code_size, 4: self.code_offset, 5: 3, 6: 4}
        samples = []
        for stack, value in self.samples.items():
            strings.append(f"{value:016x}")
            labels = [wire.message({1: 5, 3: value}), wire.message({1: 6, 2: len(strings) - 1})]
            sample = {1: wire.packed(reversed(stack)), 2: wire.packed([value])}
            samples.append(sample | ({3: labels} if labelled else {}))
        fields = {1: cpu, 2: [wire.message(s) for s in samples], 3: wire.message(mapping)}
        fields[4] = [wire.message({1: a, 2: 1, 3: start + a - self.code_address}) for a in used]
        fields |= {6: strings, 9: time_ns or time.time_ns(), 10: 10**10, 11: cpu, 12: 10**7}
        return wire.message(fields)

    def otlp(self, service="shop", time_ns=None, named=False):
        """As the OpenTelemetry profiler has it: ELF addresses, and no lines. With `named`, as
        our agent has it: each frame also has its function, from the symbol table."""
        strings, functions = {"": 0}, {"": 0}

        def number(table, key):
            return table.setdefault(key, len(table))

        def attribute(key, value):
            return wire.message({1: number(strings, key), 2: wire.field(1, value)})

        def location(address):
            line = named and wire.field(1, number(functions, self.outermost(address)))
            return wire.message({1: 1, 2: address, 3: line or None, 4: wire.packed([1])})

        attributes = [b"", attribute("profile.frame.type", "native")]
        attributes.append(attribute("process.executable.build_id.htlhash", self.file_id))
        if self.build_id:
            attributes.append(attribute("process.executable.build_id.gnu", self.build_id))
        mapping = {1: self.code_address, 2: self.code_address + self.code_size, 3: self.code_offset}
        mapping |= {4: number(strings, self.name), 5: wire.packed(range(2, len(attributes)))}
        used = sorted({address for addresses in self.samples for address in addresses})
        stacks = [wire.packed(used.index(a) + 1 for a in reversed(s)) for s in self.samples]
        cpu = wire.message({1: number(strings, "cpu"), 2: number(strings, "nanoseconds")})
        values = enumerate(self.samples.values(), 1)
        samples = [wire.message({1: i, 4: wire.packed([value])}) for i, value in values]
        body = wire.message({1: cpu, 2: samples})
        body += b"\x19" + struct.pack("<Q", time_ns or time.time_ns())
        body += wire.message({4: 10**10, 5: cpu, 6: 10**7})
        resource = wire.field(1, wire.message({1: "service.name", 2: wire.field(1, service)}))
        tables = {1: [b"", wire.message(mapping)], 2: [b"", *map(location, used)]}
        tables[3] = [b"", *(wire.field(1, number(strings, f)) for f in list(functions)[1:])]
        tables |= {4: [b""], 5: list(strings), 6: attributes}
        tables[7] = [b"", *(wire.field(1, stack) for stack in stacks)]
        profiles = wire.message({1: resource, 2: wire.field(2, body)})
        return wire.message({1: profiles, 2: wire.message(tables)})

    def send(self, client, service="shop", **options):
        otlp.post(client, self.otlp(service, **options)).check()


@cache
def addr2line(path, address):
    lines = run("addr2line", "-fie", path, hex(address)).splitlines()
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return [(name, int(re.search(r":(\d+)", place)[1])) for name, place in pairs][::-1]


def upload(client, file, query="", **options):
    """The Response of POST /api/v1/symbols. `file` is a path, bytes or an iterator of chunks."""
    body = file.read_bytes() if hasattr(file, "read_bytes") else file
    return client.request("POST", f"/api/v1/symbols?{query}", body, **options)
