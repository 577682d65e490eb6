"""Flarestack as one process or as many, and the S3 server that it can run on."""

import contextlib
import subprocess
import uuid
from dataclasses import dataclass, field

from harness.client import Client
from harness.processes import PATIENCE_SECONDS, Process, free_address
from harness.tools import clean_environment, executable, require

MINIO_HINT = "put it on PATH, or install micromamba so that `make test` can fetch it"


@dataclass
class Bucket:
    url: str
    env: dict[str, str] = field(default_factory=dict)


class Minio(Process):
    BUCKET = "profiles"
    USER = "flarestack-test"

    def __init__(self, folder):
        address = free_address()
        self.secret = uuid.uuid4().hex
        (folder / "data" / self.BUCKET).mkdir(parents=True)
        command = [require("minio", MINIO_HINT), "server", "--quiet", "--address", address]
        env = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": self.USER,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        log = folder / "minio.log"
        super().__init__([*command, folder / "data"], log, address, env, "/minio/health/cluster")

    def bucket(self, signature="v4", via=None):
        """An empty prefix. `via` is the address of a proxy in front of the server."""
        query = f"endpoint=http://{via or self.address}&region=us-east-1&signature={signature}"
        env = {"AWS_ACCESS_KEY_ID": self.USER, "AWS_SECRET_ACCESS_KEY": self.secret}
        return Bucket(f"s3://{self.BUCKET}/{uuid.uuid4().hex}?{query}", env)


class Deployment:
    """Has `client`, and the `url` of the read routes."""

    client: Client

    @property
    def url(self):
        return f"http://{self.client.read_address}"

    def cli(self, *arguments, check=True, input=None):
        """Runs `flarestack ARGUMENTS` against it. `upload` goes to the write routes."""
        url = f"http://{self.client.write_address}" if arguments[0] == "upload" else self.url
        result = subprocess.run(
            [executable("flarestack"), *map(str, arguments)],
            env=clean_environment({"FLARESTACK_URL": url}),
            input=input,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE_SECONDS,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def settle(self):
        """Returns once all due compaction is done."""
        self.cli("admin", "settle")


class Serve(Process, Deployment):
    """`flarestack serve FLAGS`."""

    def __init__(self, folder, *flags, bucket=None, env=None):
        address = free_address()
        self.data_dir = folder / "data"
        self.bucket_dir = None if bucket else folder / "bucket"
        self.bucket = bucket or Bucket(f"file://{self.bucket_dir}")
        self.client = Client(address, address)
        command = [executable("flarestack"), "serve", "--listen", address]
        command += ["--data-dir", self.data_dir, "--bucket", self.bucket.url, *flags]
        super().__init__(command, folder / "serve.log", address, self.bucket.env | (env or {}))


class Cluster(Deployment):
    """The six services as separate processes, on `bucket` or else on a shared folder.

    `flags` is {"distributor": ["--multitenancy"], ...}. Profiles are kept for ever unless the
    metastore's flags say otherwise."""

    def __init__(self, folder, bucket=None, *, metastores=3, writers=1, backends=1, flags=None):
        self.folder = folder
        self.bucket_dir = None if bucket else folder / "bucket"
        self.bucket = bucket or Bucket(f"file://{self.bucket_dir}")
        self.flags = flags or {}
        self.processes = []

        storage = ["--bucket", self.bucket.url]
        raft = {i + 1: free_address() for i in range(metastores)}
        peers = ",".join(f"{i}={address}" for i, address in raft.items())
        self.metastores = [
            self.add(
                "metastore",
                *["--data-dir", folder / f"metastore-{i}", *storage, "--retention", "0"],
                *["--raft-id", i, "--raft-listen", address, "--raft-peers", peers],
            )
            for i, address in raft.items()
        ]
        index = ["--metastore", addresses(self.metastores)]
        self.writers = [self.add("segment-writer", *storage, *index) for _ in range(writers)]
        self.backends = [self.add("query-backend", *storage, *index) for _ in range(backends)]
        self.worker = self.add("compaction-worker", *storage, *index)
        self.distributor = self.add(
            "distributor", *index, "--segment-writers", addresses(self.writers)
        )
        self.frontend = self.add(
            "query-frontend", *index, "--query-backends", addresses(self.backends)
        )
        self.client = Client(self.distributor.address, self.frontend.address)

    def add(self, service, *flags):
        """One more process, not yet started."""
        address = free_address()
        command = [executable(f"flarestack-{service}"), "--listen", address, *flags]
        log = self.folder / f"{service}-{len(self.processes) + 1}.log"
        process = Process([*command, *self.flags.get(service, [])], log, address, self.bucket.env)
        self.processes.append(process)
        return process

    def start(self):
        for process in self.processes:
            process.start(wait=False)
        self.wait_ready()
        return self

    def wait_ready(self):
        for process in self.processes:
            process.wait_ready()

    def restart(self):
        """kill -9 of every process, then a start."""
        for process in self.processes:
            process.kill()
        self.start()

    def log(self):
        return "".join(f"--- {p.log_path.name}\n{p.log()[-3000:]}" for p in self.processes)

    def close(self):
        with contextlib.ExitStack() as stack:
            for process in self.processes:
                stack.callback(process.close)


def addresses(processes):
    return ",".join(process.address for process in processes)
