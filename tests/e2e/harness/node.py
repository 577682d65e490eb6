"""A host for the agent to label: cgroups with the names that container runtimes and systemd give
theirs, below one of the test's own, and busy processes in them."""

import contextlib
import json
import shutil
import subprocess
import uuid

from harness.agent import Agent, Cgroup, workload
from harness.processes import wait_for
from harness.scraping import all_series, replace_file
from harness.tools import clean_environment, require


def container_id():
    return uuid.uuid4().hex + uuid.uuid4().hex


def pod_cgroup(uid, container):
    """As the kubelet names it, with systemd's driver and containerd."""
    return (
        f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/cri-containerd-{container}.scope"
    )


class Node:
    """launch(Node). Nothing outside its cgroup is profiled."""

    def __init__(self, folder):
        self.folder = folder
        self.rules = folder / "rules.yaml"
        self.programs = []
        self.stack = contextlib.ExitStack()

    def start(self):
        self.cgroup = self.stack.enter_context(Cgroup())
        return self

    def agent(self, launch, *flags, env=None):
        """In a cgroup namespace, as in a pod. That also hides where the test itself runs."""
        own = ["--cgroup", self.cgroup.path, "--interval", "300ms", "--frequency", 499]
        under = [require("unshare"), "--cgroup"]
        return launch(Agent, *own, "--node", "node-1", *flags, under=under, env=env)

    def relabel(self, *rules):
        replace_file(self.rules, json.dumps({"relabel_configs": rules}))
        return ["--relabel-config", self.rules]

    def install(self, name, source=None):
        return shutil.copy(source or workload("split-c"), self.folder / name)

    def run(self, program, cgroup="plain", seconds=600, env=None):
        """Spends that much CPU time. `program` is a path, or a name for a copy of a workload."""
        folder = self.cgroup.path / cgroup
        folder.mkdir(parents=True, exist_ok=True)
        path = self.install(program) if isinstance(program, str) else program
        enter = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
        command = ["sh", "-c", enter, folder, path, str(seconds)]
        self.programs.append(subprocess.Popen(command, env=clean_environment(env)))
        return self.programs[-1]

    def log(self):
        return ""

    def close(self):
        for program in self.programs:
            program.kill()
            program.wait()
        for procs in sorted(
            self.cgroup.path.glob("*/**/cgroup.procs"), key=lambda p: -len(p.parts)
        ):
            procs.parent.rmdir()
        self.stack.close()


def series_of(client, **wanted):
    """The labels of the series that has these, once there is one."""

    def find():
        return [s for s in all_series(client) if wanted.items() <= s.items()]

    wait_for(find, f"a series with {wanted}")
    (found,) = find()
    assert found.pop("service.name") == found["service_name"]
    return {name: value for name, value in found.items() if not name.startswith("__")}
