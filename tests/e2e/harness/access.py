"""Tokens, certificates, and servers that ask for them."""

import base64
import http.client
import secrets
import ssl
import subprocess
from dataclasses import dataclass

from harness import client
from harness.deployments import Cluster, Serve
from harness.processes import PATIENCE_SECONDS
from harness.tools import clean_environment, executable, require


def run(program, *arguments, env=None):
    return subprocess.run(
        [executable(program), *map(str, arguments)],
        env=clean_environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(token, user="anybody"):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{token}".encode()).decode()}


class Tokens:
    """A tokens file, kept by `flarestack token`."""

    def __init__(self, folder):
        self.path = folder / "tokens.yaml"
        self.flags = ["--tokens-file", self.path]

    def run(self, verb, *arguments):
        return run("flarestack", "token", verb, *self.flags, *arguments)

    def create(self, role, tenants="anonymous", name=None):
        named = ["--name", name] if name else []
        result = self.run("create", "--role", role, "--tenant", tenants, *named)
        assert result.returncode == 0, result.stderr
        return result.stdout.removesuffix("\n")

    def revoke(self, name):
        result = self.run("revoke", name)
        assert result.returncode == 0, result.stderr


def new_secret(path):
    path.write_text(secrets.token_hex(32) + "\n")
    return path


class Authority:
    """A private CA. Its certificate is at `path`."""

    def __init__(self, folder, name="authority"):
        self.folder = folder
        self.path, self.key = self._make(name)

    def _make(self, name, *options):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        command = [require("openssl"), "req", "-x509", "-nodes", "-days", "2"]
        command += ["-subj", f"/CN={name}", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += [*options, "-out", certificate, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def issue(self, name, ip="127.0.0.1"):
        """The paths of a certificate for localhost and `ip`, and of its key."""
        return self._make(
            name,
            *["-CA", self.path, "-CAkey", self.key],
            *["-addext", f"subjectAltName=DNS:localhost,IP:{ip}"],
            *["-addext", "basicConstraints=critical,CA:FALSE"],
        )

    def server_flags(self, name="server", ip="127.0.0.1"):
        certificate, key = self.issue(name, ip)
        return ["--tls-cert-file", certificate, "--tls-key-file", key]

    def context(self, identity=None):
        """For a client that trusts it, and shows `identity`, a result of issue()."""
        context = ssl.create_default_context(cafile=self.path)
        if identity:
            context.load_cert_chain(*identity)
        return context


def https(context, address, method, path, body=None, headers=None, timeout=PATIENCE_SECONDS):
    connection = http.client.HTTPSConnection(address, timeout=timeout, context=context)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return client.Response(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


def ready_over_tls(process, context):
    """Stands in for Process.is_ready()."""
    assert process.running, process.log()
    try:
        return https(context, process.address, "GET", "/ready").status == 200
    except (OSError, http.client.HTTPException):
        return False


@dataclass(frozen=True)
class TlsClient(client.Client):
    context: ssl.SSLContext | None = None

    def request(self, method, path, body=None, headers=None, *, write=False, timeout=None):
        own = {} if self.tenant is None else {"X-Scope-OrgID": self.tenant}
        own |= {} if self.token is None else bearer(self.token)
        address = self.write_address if write else self.read_address
        return https(self.context, address, method, path, body, own | (headers or {}))


class TlsServe(Serve):
    """launch(TlsServe, authority, flags...). Its client trusts the authority."""

    def __init__(self, folder, authority, *flags):
        super().__init__(folder, *authority.server_flags(), *flags)
        self.context = authority.context()
        self.client = TlsClient(self.address, self.address, context=self.context)

    @property
    def url(self):
        return f"https://{self.address}"

    def is_ready(self):
        return ready_over_tls(self, self.context)


SERVICES = [
    *["metastore", "segment-writer", "query-backend", "compaction-worker"],
    *["distributor", "query-frontend"],
]


class GuardedCluster(Cluster):
    """Every process gets `everywhere`, and the two that clients call get `public` too."""

    def __init__(self, folder, everywhere, public=(), **options):
        flags = {name: list(everywhere) for name in SERVICES}
        flags["distributor"] += public
        flags["query-frontend"] += public
        super().__init__(folder, flags=flags, **options)
