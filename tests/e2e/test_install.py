"""`make install`, the manuals that it makes, and how a build knows its commit."""

import os
import re
import shutil
import subprocess

import pytest

from harness.processes import Process, free_address, wait_for
from harness.tools import ROOT, clean_environment, require

PREFIX = "/opt/flare"


def run(*words, **options):
    options = {"env": clean_environment({"MAKEFLAGS": ""})} | options
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def make(target, destination):
    # Other tests are running the executables, so none may be built again.
    kept = [f"--old-file=build/bin/{path.name}" for path in (ROOT / "build/bin").iterdir()]
    run("make", *kept, target, f"DESTDIR={destination}", f"PREFIX={PREFIX}", cwd=ROOT)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    destination = tmp_path_factory.mktemp("install") / "with space"
    make("install", destination)
    assert [path.name for path in destination.iterdir()] == ["opt"]
    return destination / PREFIX.lstrip("/")


def flags_of(*words):
    usage = run(*words, "--help").stdout.partition("Examples:")[0]
    return re.findall(r"^  (--[\w-]+)", usage, re.MULTILINE)


def test_every_flag_and_command_has_its_man_page(prefix):
    programs = sorted((prefix / "bin").iterdir())
    assert [p.name for p in programs] == sorted(p.name for p in (ROOT / "build/bin").iterdir())
    listed = run(prefix / "bin/flarestack", "--help").stdout
    commands = re.findall(r"^  (\w[\w-]*(?: [\w-]+)*)(?:  |$)", listed, re.MULTILINE)
    assert {"serve", "admin settle"} <= set(commands)
    every = [[p] for p in programs] + [[prefix / "bin/flarestack", *c.split()] for c in commands]
    for program, *words in every:
        page = prefix / f"share/man/man1/{'-'.join([program.name, *words])}.1"
        assert re.findall(r"^\\fB\\&(--[\w-]+)", page.read_text().replace("\\-", "-"), re.M) == (
            flags_of(program, *words)
        )
    shown = run(require("man"), "--warnings", "-l", prefix / "share/man/man1/flarestack-serve.1")
    assert shown.stderr == ""
    assert "How long profiles are kept. 0 is for ever. (default 100d)" in " ".join(
        shown.stdout.split()
    )


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("--raft-p", ["--raft-peers"]), ("--log-level w", ["warn"])],
)
def test_shells_complete_a_service(prefix, typed, offered):
    name, share, words = "flarestack-metastore", prefix / "share", ["", *typed.split()]
    script = f'. "$0"; _flarestack_metastore {name} "$1" "$2"; printf "%s\\n" "${{COMPREPLY[@]}}"'
    file = share / "bash-completion/completions" / name
    assert run("bash", "-c", script, file, words[-1], words[-2]).stdout.split() == offered
    script = f"source $argv[1]; complete -C '{name} {typed}'"
    file = share / f"fish/vendor_completions.d/{name}.fish"
    env = clean_environment({"PATH": f"{prefix}/bin:{os.environ['PATH']}"})
    lines = run(require("fish"), "--no-config", "-c", script, file, env=env).stdout.splitlines()
    assert [line.split("\t")[0] for line in lines] == offered
    run(require("zsh"), "-n", share / f"zsh/site-functions/_{name}")


def test_units_name_what_was_installed_and_it_starts(prefix, tmp_path):
    for unit in (prefix / "lib/systemd/system").iterdir():
        command = re.search(r"^ExecStart=(.*)", unit.read_text(), re.MULTILINE)[1]
        for path in re.findall(r"/\S+", command.replace("%i", "metastore")):
            assert (prefix / os.path.relpath(path, PREFIX)).exists() or "metastore.yaml" in path
    address, folder = free_address(), prefix / "etc/flarestack"
    command = [prefix / "bin/flarestack", "serve", "--config", folder / "server.yaml"]
    command += ["--listen", address, "--data-dir", tmp_path / "data"]
    server = Process(command, tmp_path / "log", address).start()
    ready = [prefix / "bin/flarestack", "ready", "--url", f"http://{address}"]
    try:
        assert run(*ready).stdout == "ready\n"
    finally:
        server.close()
    assert subprocess.run(ready, capture_output=True).returncode == 1
    scraper = [prefix / "bin/flarestack-scraper", "--config", folder / "scraper.yaml"]
    run(*scraper, "--scrape-config", folder / "scrape-jobs.yaml", "--check-config")


def test_ready_gives_the_reason(prefix, tmp_path):
    address = free_address()
    command = [prefix / "bin/flarestack-metastore", "--listen", address, "--data-dir", tmp_path]
    command += ["--bucket", f"file://{tmp_path}/bucket", "--raft-id", "1"]
    command += ["--raft-peers", f"1={free_address()},2={free_address()},3={free_address()}"]
    alone = Process(command, tmp_path / "log").start()
    ready = [prefix / "bin/flarestack", "ready", "--url", f"http://{address}"]

    def refusal():
        done = subprocess.run(ready, capture_output=True, text=True)
        return done.returncode == 1 and "not ready: metastore: " in done.stderr

    try:
        wait_for(refusal, "the metastore's reason")
    finally:
        alone.close()


def test_configuration_is_never_replaced_or_removed(tmp_path):
    settings = tmp_path / PREFIX.lstrip("/") / "etc/flarestack/server.yaml"
    settings.parent.mkdir(parents=True)
    settings.write_text("mine")
    make("install", tmp_path)
    make("uninstall", tmp_path)
    assert settings.read_text() == "mine"
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {settings.parent}


def test_the_commit_is_known_with_and_without_git(tmp_path):
    def git(folder, *words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@localhost"]
        return run(require("git"), *identity, *words, cwd=folder).stdout

    def commit_of(folder):
        return run(folder / "scripts/commit").stdout.strip()

    clone = tmp_path / "clone"
    (clone / "scripts").mkdir(parents=True)
    for name in ["scripts/commit", ".gitattributes"]:
        shutil.copy(ROOT / name, clone / name)
    (clone / ".commit").write_text("$Format:%H$\n")
    assert commit_of(clone) == "unknown"
    git(clone, "init")
    git(clone, "add", ".")
    git(clone, "commit", "-m", "First")
    first = git(clone, "rev-parse", "HEAD")[:12]
    assert commit_of(clone) == first

    git(clone, "archive", "--prefix=unpacked/", "-o", tmp_path / "sources.tar", "HEAD")
    run("tar", "-xf", tmp_path / "sources.tar", cwd=clone)
    git(clone, "commit", "--allow-empty", "-m", "Second")
    second = git(clone, "rev-parse", "HEAD")[:12]
    assert (commit_of(clone / "unpacked"), commit_of(clone)) == (first, second)

    # The image's build gets no objects, so git does not take it for a repository.
    for change in [["status"], ["pack-refs", "--all"], ["checkout", "--detach"]]:
        git(clone, *change)
        context = tmp_path / change[0]
        shutil.copytree(clone, context, ignore=shutil.ignore_patterns("objects"))
        assert commit_of(context) == second
