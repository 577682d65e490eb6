"""Looking at and tampering with what a deployment on a file bucket has stored."""

import json
import time

from harness import client, pprof

METASTORE = "/flarestack.metastore.v1.MetastoreService/"
HOUR_NS = 3600 * 10**9
DAY_NS = 24 * HOUR_NS
MIDNIGHT_NS = time.time_ns() // DAY_NS * DAY_NS
ALL_TIME = {"start": 1, "end": MIDNIGHT_NS // 10**6 + 10**9}
NO_COMPACTION = ("--compaction-delay", "1d")


def noon(days_ago):
    return MIDNIGHT_NS - days_ago * DAY_NS + 12 * HOUR_NS


def push_at(through, time_ns, samples, service="app", labels=None):
    through.push(pprof.write(samples, time_ns=time_ns), service, labels).check()


def all_stacks(through, selector="{}"):
    return through.stacks(selector, **ALL_TIME)


def try_query(through):
    """The Response of a flame graph over all time."""
    fields = {"profileTypeID": pprof.CPU, "labelSelector": "{}"}
    return through.rpc("SelectMergeStacktraces", ALL_TIME | fields)


def stored(deployment, pattern):
    """{key: bytes} of the bucket's files that match a glob."""
    root = deployment.bucket_dir
    return {str(p.relative_to(root)): p.read_bytes() for p in sorted(root.glob(pattern))}


def segments(deployment):
    return stored(deployment, "segments/*")


def blocks(deployment):
    return stored(deployment, "tenants/*/blocks/*")


def put_back(deployment, files):
    for key, data in files.items():
        (deployment.bucket_dir / key).parent.mkdir(parents=True, exist_ok=True)
        (deployment.bucket_dir / key).write_bytes(data)


def admin(deployment, *arguments, check=True):
    """What an admin command prints as JSON."""
    return json.loads(deployment.cli("admin", *arguments, "--output", "json", check=check).stdout)


def call(metastore, method, **fields):
    """The Response of one replica's internal API."""
    headers = {"Content-Type": "application/json"}
    return client.request(
        metastore.address, "POST", METASTORE + method, json.dumps(fields), headers
    )


def why_not_ready(process):
    """Empty if it is ready or not listening."""
    try:
        response = client.request(process.address, "GET", "/ready")
    except OSError:
        return ""
    return "" if response.status == 200 else response.text
