"""The calls of bucket.h, made by tests/e2e/bucket.c under the sanitizers."""

import base64
import json
import subprocess

from harness.processes import PATIENCE_SECONDS
from harness.tools import HELPERS, clean_environment


class BucketError(Exception):
    """Reads "code: message"."""


class BucketCalls:
    def __init__(self, folder, bucket, shell=":"):
        """`shell` is a command that bash runs first, in the same process."""
        self.bucket = bucket
        self._launcher = ["bash", "-c", f'{shell} && exec "$@"', "bash"]
        self.seconds = PATIENCE_SECONDS
        self._log_path = folder / "bucket.log"

    def start(self):
        with self._log_path.open("wb") as log:
            self._popen = subprocess.Popen(
                [*self._launcher, HELPERS / "bucket", self.bucket.url],
                env=clean_environment(self.bucket.env),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self._answer()
        return self

    def log(self):
        return self._log_path.read_text()

    def close(self):
        self._popen.communicate(timeout=PATIENCE_SECONDS)
        assert self._popen.returncode == 0, self.log()

    def _answer(self):
        line = self._popen.stdout.readline()
        assert line, self.log()
        answer = json.loads(line)
        if "error" in answer:
            raise BucketError(f"{answer['error']}: {answer['message']}")
        return answer

    def _call(self, *words):
        print(int(self.seconds * 1000), *words, sep="\t", file=self._popen.stdin, flush=True)
        return self._answer()

    def put(self, key, body, piece_bytes=1 << 30):
        self._call("put", key, base64.b64encode(body).decode(), piece_bytes)

    def get(self, key, limit_bytes=1 << 30):
        return base64.b64decode(self._call("get", key, limit_bytes)["body"])

    def range(self, key, offset, size):
        return base64.b64decode(self._call("range", key, offset, size)["body"])

    def head(self, key):
        """[key, size, modified_ns]"""
        return self._call("head", key)["entry"]

    def page(self, prefix="", after=None):
        answer = self._call("list", prefix, *([] if after is None else [after]))
        return answer["entries"], answer.get("next")

    def keys(self, prefix="", after=None):
        keys = []
        while True:
            entries, after = self.page(prefix, after)
            keys += [entry[0] for entry in entries]
            if after is None:
                return keys

    def delete(self, key):
        self._call("delete", key)

    def fill(self, prefix, count):
        self._call("fill", prefix, count)
