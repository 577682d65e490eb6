"""The release build's defences, read from what was built."""

import re
import subprocess

import pytest

from harness.tools import BIN, ROOT, require

PROGRAMS = sorted(path.name for path in BIN.glob("flarestack*"))


def show(tool, *arguments):
    return subprocess.run(
        [require(tool), *arguments], capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_executable_is_position_independent_and_sealed(name):
    headers = show("readelf", "--wide", "--file-header", "--segments", "--dynamic", BIN / name)
    assert re.search(r"Type: +DYN", headers) and re.search(r"FLAGS_1.* PIE", headers)
    assert "GNU_RELRO" in headers and "BIND_NOW" in headers
    assert re.search(r"GNU_STACK.* RW ", headers)
    assert not re.search(r" RWE |TEXTREL|RPATH|RUNPATH", headers)


def test_our_own_code_has_canaries_and_fortified_calls():
    """In the archives, since a static library could bring these names into an executable."""
    assert "flarestack" in PROGRAMS
    archives = [*ROOT.glob("build/release/common/*.a"), *ROOT.glob("build/release/services/*.a")]
    if not archives:
        pytest.skip("the release variant is not built: run make")
    for archive in archives:
        called = set(show("nm", "--undefined-only", "--just-symbols", archive).split())
        assert "__stack_chk_fail" in called, archive
        assert not called & {"printf", "fprintf", "sprintf", "gets"}, archive
    base = show("nm", "--undefined-only", ROOT / "build/release/common/base.a")
    assert "__fprintf_chk" in base and "__vsnprintf_chk" in base
