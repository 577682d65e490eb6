"""A cluster as make_fixture.py stores it. tests/fixtures/README.md has the layout."""

import json
import tarfile

from harness.deployments import Bucket, Cluster
from harness.operating import wait_for_voters


class Archived(Cluster):
    """On the data in `folder`. Replica 3 of its three is removed before it is stored."""

    def __init__(self, folder, token, env=None, *, making=False):
        # While it is made, a job must last. Later, only the stored findings may be listed.
        lease, interval = ("1h", "200ms") if making else ("2s", "0")
        guarded = ["--multitenancy", "--tokens-file", folder / "tokens.yaml"]
        flags = {
            "distributor": guarded,
            "query-frontend": [*guarded, "--regression-interval", interval],
            "metastore": ["--compaction-delay", "0", "--compaction-lease", lease],
        }
        super().__init__(folder, Bucket(f"file://{folder}/bucket", env or {}), flags=flags)
        self.token = token

    def tenant(self, name):
        return self.client.as_tenant(name, self.token)

    def cli(self, *arguments, **options):
        return super().cli(*arguments, "--token", self.token, **options)

    def resume(self):
        """Starts all but the removed replica and the compaction-worker."""
        wanted = [p for p in self.processes if p not in (self.metastores[2], self.worker)]
        for process in wanted:
            process.start(wait=False)
        for process in wanted:
            process.wait_ready()
        wait_for_voters(self, 1, 2)

    def ask(self, question):
        answer = self.tenant(question["tenant"]).rpc(question["path"], question["request"])
        return answer.check().json()


def unpack(archive, folder):
    """Gives its answers.json."""
    with tarfile.open(archive) as files:
        files.extractall(folder)
    return json.loads((folder / "answers.json").read_text())


def restricted(answer, model):
    """`answer` without the keys that `model` lacks, since later releases may add some."""
    if isinstance(answer, dict) and isinstance(model, dict):
        return {key: restricted(held, model[key]) for key, held in answer.items() if key in model}
    if isinstance(answer, list) and isinstance(model, list) and len(answer) == len(model):
        return list(map(restricted, answer, model))
    return answer
