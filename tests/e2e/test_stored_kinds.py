"""tests/fixtures holds every kind of thing that is stored, and each archive of `make fixture` gives
the answers that it gave when it was made."""

import contextlib
import os
import re
import shutil
import time

import pytest

import make_fixture
from harness import api, archives, census, scraping
from harness.processes import wait_for
from harness.storage import admin, why_not_ready
from harness.tools import ROOT

ALL = sorted(ROOT.glob("tests/fixtures/*.tar.xz"))
MADE = [path for path in ALL if path.name != "format-1.tar.xz"]
REMEDY = "no fixture has these, so run `make fixture NAME=...`"


@pytest.fixture(scope="module")
def held():
    return set().union(*map(census.in_archive, ALL))


def test_some_archive_has_each_kind_that_the_code_lists(held):
    sorts = census.in_the_code()
    assert all(len(kinds) >= 2 for kinds in sorts.values()), "the census has lost track of the code"
    listed = {f"{sort}: {kind}" for sort, kinds in sorts.items() for kind in kinds}
    assert sorted(listed - held) == [], REMEDY


def test_some_archive_has_each_kind_that_this_build_writes(held, tmp_path):
    make_fixture.make(tmp_path / "new.tar.xz", tmp_path)
    assert sorted(census.in_archive(tmp_path / "new.tar.xz") - held) == [], REMEDY


def restore(cluster):
    for number in 1, 2:
        shutil.rmtree(cluster.folder / f"metastore-{number}")
    for process in cluster.processes:
        if process is not cluster.worker:
            process.start(wait=False)
    wait_for(lambda: any("admin rebuild" in why_not_ready(m) for m in cluster.metastores))
    cluster.frontend.wait_ready()
    said = cluster.cli("admin", "restore", cluster.folder / "backup").stdout
    assert re.search(r"^[1-9]\d* of the backup's", said, re.MULTILINE)


@pytest.mark.parametrize("source", ["log", "snapshot", "backup"])
@pytest.mark.parametrize("archive", MADE, ids=lambda path: path.name)
def test_an_archive_gives_its_answers_before_and_after_compaction(
    archive, source, tmp_path, bad_machine
):
    made = archives.unpack(archive, tmp_path / "archive")
    # Records expire, so the cluster goes on from the moment at which it was stored.
    late = int(time.time()) - made["time"]
    clock = tmp_path / ("seconds-behind" if late > 0 else "seconds-ahead")
    clock.touch()
    os.truncate(clock, abs(late))
    folder = tmp_path / "archive" / source.replace("backup", "log")

    def check():
        for question in made["questions"]:
            answer = archives.restricted(cluster.ask(question), question["answer"])
            assert answer == question["answer"], question["request"]
        cluster.cli("admin", "verify")

    with contextlib.closing(archives.Archived(folder, made["token"], bad_machine)) as cluster:
        restore(cluster) if source == "backup" else cluster.resume()
        # A metastore that could not use its own files would rebuild itself, and answer the same.
        has_rebuilt = any("rebuilding the index" in m.log() for m in cluster.metastores)
        assert has_rebuilt == (source == "backup")
        assert "segments" in admin(cluster, "inspect")
        check()
        cluster.worker.start()
        cluster.settle()
        assert "segments" not in admin(cluster, "inspect")
        check()


@pytest.mark.parametrize("archive", MADE, ids=lambda path: path.name)
def test_a_scraper_sends_what_an_earlier_one_spilled(archive, tmp_path, serve, launch):
    made = archives.unpack(archive, tmp_path)
    scraper = launch(scraping.Scraper, [], "--url", serve.url, "--spill-dir", tmp_path / "spill")
    wait_for(lambda: not list(tmp_path.glob("spill/*.otlp")), "the files to be sent")
    assert scraper.dropped() == 0
    selection = {"type": "heap", "fromNs": 1, "toNs": made["time"] * api.SECOND}
    selection["aggregation"] = "AGGREGATION_LAST"
    assert api.flames(serve.client, selection) == {"main;held": 500}
