"""Small programs with inlining, to compile with real toolchains and then name."""

import subprocess
from pathlib import Path

import pytest

from harness.tools import clean_environment, require

# The linker drops never_called(). Its lines stay, at address 0, and reach past the start of the
# code that is kept.
C_SOURCE = (
    """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
volatile long sink;
__thread int per_thread = 3;
static inline long mix(long x) { sink = x; return x * 31 + sink; }
static inline long twice(long x) {
    long first = mix(x);
    return mix(first);
}
__attribute__((noinline)) long churn(long n) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        sum += twice(i);
    if (__builtin_expect(sum == 42, 0))
        abort();
    return sum;
}
__attribute__((noinline)) static long hidden(long n) { return churn(n) + sink; }
int main(int argc, char **argv) {
    puts(argv[0]);
    return hidden(strlen(argv[0])) & 1;
}
void never_called(void) {
"""
    + "".join(f"    sink += {n};\n" for n in range(1, 500))
    + "}\n"
)

CXX_SOURCE = """#include <algorithm>
#include <vector>
volatile long sink;
namespace shop {
namespace {
inline long discount(long x) { sink = x; return sink / 3; }
}
template <typename T> struct Cart {
    std::vector<T> items;
    __attribute__((noinline)) long total(int rounds) {
        std::sort(items.begin(), items.end(), [](T a, T b) { return discount(a) < discount(b); });
        return items.at(rounds);
    }
};
}
int main(int argc, char **) {
    shop::Cart<long> cart;
    for (int i = 0; i < argc * 100; i++)
        cart.items.push_back(i * 7 % 13);
    return cart.total(argc);
}
"""

RUST_SOURCE = """mod shop {
    #[inline(always)]
    fn discount(x: usize) -> usize {
        unsafe { std::ptr::read_volatile(&x) / 3 }
    }
    pub struct Cart(pub Vec<usize>);
    impl Cart {
        #[inline(never)]
        pub fn total(&self) -> usize {
            self.0.iter().map(|x| discount(*x)).sum()
        }
    }
}
fn main() {
    println!("{}", shop::Cart(std::env::args().map(|a| a.len()).collect()).total());
}
"""

GO_SOURCE = """package main

var sink int

func mix(x int) int {
	sink += x
	return x*31 + sink
}

func twice(x int) int {
	return mix(mix(x))
}

//go:noinline
func churn(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += twice(i)
	}
	return sum
}

func main() {
	println(churn(100))
}
"""

SOURCES = {
    "gcc": ("specimen.c", C_SOURCE),
    "clang": ("specimen.c", C_SOURCE),
    "g++": ("specimen.cc", CXX_SOURCE),
    "clang++": ("specimen.cc", CXX_SOURCE),
    "rustc": ("specimen.rs", RUST_SOURCE),
}
OLD_GO = Path("/usr/lib/go-1.19/bin/go")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def compile_native(folder, compiler, *flags, name="specimen"):
    """Optimised, and with debug information unless the flags say otherwise."""
    source, text = SOURCES[compiler]
    (folder / source).write_text(text)
    level = ["-O"] if compiler == "rustc" else ["-O2", "-ffunction-sections", "-Wl,--gc-sections"]
    run(require(compiler), "-g", *level, source, *flags, "-o", name, cwd=folder)
    return folder / name


def compile_go(folder, go, *flags, name="specimen", environment=None):
    if go == "old" and not OLD_GO.exists():
        pytest.skip("golang-1.19-go is not installed: `make test` installs it")
    program = OLD_GO if go == "old" else require(go)
    (folder / "specimen.go").write_text(GO_SOURCE)
    env = clean_environment({"GOTOOLCHAIN": "local", "GOFLAGS": ""} | (environment or {}))
    env.pop("GOROOT", None)
    run(program, "build", *flags, "-o", name, "specimen.go", cwd=folder, env=env)
    return folder / name
