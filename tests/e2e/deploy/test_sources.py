"""Builds from the tarball and from a clone, on a clean Debian. Both hold the last commit."""

from containers import run
from new_machine import CLONE, check_main_job, check_versions

from harness.tools import ROOT

USER = {"user": "user", "folder": "/home/user"}
BUILD = 'make deps && make -j"$(nproc)"'


def test_the_tarball_builds_and_installs(workstation):
    tarball = run("make", "dist", cwd=ROOT).stdout.split("/")[-1].strip()
    # Inside another project's repository, whose commit it must not take for its own.
    script = f"""
    git init -q other && cd other
    git -c user.name=a -c user.email=a@localhost commit -q --allow-empty -m Other
    tar -xf /dist/{tarball} && cd flarestack-*/ && test ! -e .git
    {BUILD} >/dev/null
    sudo make install
    cd && rm -rf other
    """
    assert "CC " not in workstation.sh(script, **USER), "sudo made it build again"
    check_versions(workstation, "/usr/local/bin", **USER)
    check_main_job(workstation, "/usr/local/bin", **USER)


def test_a_clone_builds_and_installs_without_root(workstation):
    script = f"""
    mkdir clone && cd clone && {CLONE} && cd flarestack
    {BUILD}
    make install PREFIX=~/.local
    test -z "$(git status --porcelain)"
    cd && rm -rf clone
    """
    workstation.sh(script, **USER)
    check_versions(workstation, "/home/user/.local/bin", **USER)
    check_main_job(workstation, "/home/user/.local/bin", **USER)
