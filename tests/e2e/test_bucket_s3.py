"""What is particular to S3: addressing, encryption, multipart uploads and throttling."""

import base64
import itertools
import os
import random
import re
import time
from dataclasses import replace

import pytest

from harness import faults
from harness.bucket_calls import BucketCalls, BucketError
from harness.deployments import Minio
from harness.faults import FaultProxy

MIB = 1 << 20
LARGE = random.Random(1).randbytes(10 * MIB + 1)
ENCRYPTION = "x-amz-server-side-encryption"


class CapableMinio(Minio):
    """It has a key to encrypt with, and answers as <bucket>.localhost."""

    def __init__(self, folder):
        super().__init__(folder)
        self.data = folder / "data"
        self.env["MINIO_KMS_SECRET_KEY"] = "own-key:" + base64.b64encode(os.urandom(32)).decode()
        self.env["MINIO_DOMAIN"] = "localhost"


@pytest.fixture(scope="module")
def minio(launch_shared):
    return launch_shared(CapableMinio)


@pytest.fixture
def proxy(launch, minio):
    return launch(FaultProxy, minio.address)


@pytest.fixture
def open_with(launch, minio, proxy):
    def open_bucket(parameters="", host="127.0.0.1"):
        bucket = minio.bucket(via=proxy.address.replace("127.0.0.1", host))
        return launch(BucketCalls, replace(bucket, url=f"{bucket.url}&{parameters}"))

    return open_bucket


def steps(proxy):
    """The requests that belong to multipart uploads."""
    found = ((m, re.search(r"uploads|partNumber=\d+|uploadId", p)) for m, p, _ in proxy.requests)
    return [f"{method} {step[0]}" for method, step in found if step]


def test_the_buckets_name_goes_in_the_host(open_with, proxy):
    calls = open_with("addressing=virtual", host="localhost")
    calls.put("a/b", b"body")
    assert calls.get("a/b") == b"body" and calls.keys("a/") == ["a/b"]
    calls.delete("a/b")
    assert calls.keys() == []
    for _, path, headers in proxy.requests:
        assert headers["Host"].startswith("profiles.localhost:") and "/profiles/" not in path


@pytest.mark.parametrize(
    "parameters", ["", "sse=AES256", "sse=aws:kms", "sse=aws:kms&sse-kms-key-id=own-key"]
)
def test_objects_are_encrypted_at_rest_when_asked(open_with, minio, proxy, parameters):
    calls = open_with(f"part-size=5MiB&{parameters}")
    stated = []

    def note(exchange):
        response = exchange.forward()
        stated.append(response.headers[ENCRYPTION])
        exchange.relay(response)

    proxy.inject(note, "HEAD")
    for key, body in ("small", LARGE[:1000]), ("large", LARGE[: 5 * MIB + 1]):
        calls.put(key, body)
        assert calls.head(key)[1] == len(body) and calls.range(key, 500, 64) == LARGE[500:564]
    assert stated == [re.match(r"(?:sse=([^&]+))?", parameters)[1]] * 2
    folder = minio.data / re.search(r"profiles/\w+", calls.bucket.url)[0]
    in_clear = [p for p in folder.rglob("*") if p.is_file() and LARGE[500:564] in p.read_bytes()]
    assert len(in_clear) == (0 if parameters else 2)


def test_a_key_that_the_store_lacks_stores_nothing(open_with):
    calls = open_with("sse=aws:kms&sse-kms-key-id=absent")
    with pytest.raises(BucketError, match="^io"):
        calls.put("a", b"body")
    assert calls.keys() == []


@pytest.mark.parametrize(
    "parameters",
    [
        "sse=aes256",
        "sse-kms-key-id=k",
        "sse=AES256&sse-kms-key-id=k",
        "sse=aws:kms&sse-kms-key-id=k%0D%0Ax-amz-acl:public-read",
        "sse=AES256&signature=v2",
        "part-size=4MiB",
        "part-size=large",
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(open_with, parameters):
    with pytest.raises(BucketError, match="^invalid: .*(sse|part-size)"):
        open_with(parameters)


def test_a_large_object_goes_in_parts_and_only_a_failed_one_goes_again(open_with, proxy):
    calls = open_with("part-size=5MiB")
    calls.put("fits", LARGE[: 5 * MIB])
    proxy.inject(faults.s3_error(503, "SlowDown"), "PUT", "partNumber=2", times=1)
    calls.put("large", LARGE, piece_bytes=3 * MIB + 7)
    parts = [f"PUT partNumber={number}" for number in (1, 2, 2, 3)]
    assert steps(proxy) == ["POST uploads", *parts, "POST uploadId"]
    assert calls.get("large") == LARGE


@pytest.mark.parametrize(
    "fault",
    [faults.s3_error(200, "InternalError"), faults.answer(200, b"  \n"), faults.lose_answer],
)
def test_status_200_alone_does_not_complete_an_upload(open_with, proxy, fault):
    calls = open_with("part-size=5MiB")
    proxy.inject(fault, "POST", "uploadId", times=1)
    calls.put("large", LARGE[: 5 * MIB + 1])
    assert steps(proxy).count("POST uploads") == 2
    assert calls.range("large", 5 * MIB - 1, 2) == LARGE[5 * MIB - 1 : 5 * MIB + 1]


def test_an_upload_that_fails_is_aborted_and_leaves_the_old_object(open_with, proxy):
    calls = open_with("part-size=5MiB")
    calls.put("a", b"old")
    aborted = []
    proxy.inject(faults.answer(500), "PUT", "partNumber=2")
    proxy.inject(lambda x: (aborted.append(x.forward().status), x.reply(204)), "DELETE")
    with pytest.raises(BucketError, match='^io: bucket put "a": part 2'):
        calls.put("a", LARGE[: 5 * MIB + 1])
    assert aborted == [204] and calls.get("a") == b"old"


def test_throttling_is_met_with_pauses_that_grow(open_with, proxy):
    times = []

    def slow_down(exchange):
        times.append(time.monotonic())
        faults.s3_error(503, "SlowDown")(exchange)

    proxy.inject(slow_down, "PUT", times=4)
    open_with().put("a", b"body")
    pauses = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert all(pause >= least for pause, least in zip(pauses, [0.05, 0.1, 0.2], strict=True))


@pytest.mark.parametrize(
    ("status", "code"), [(301, "PermanentRedirect"), (400, "AuthorizationHeaderMalformed")]
)
def test_a_wrong_region_is_answered_with_the_right_one(open_with, proxy, status, code):
    body = f"<Error><Code>{code}</Code></Error>".encode()
    refusal = proxy.inject(faults.answer(status, body, {"x-amz-bucket-region": "eu-west-3"}))
    with pytest.raises(BucketError, match="^io: .*the bucket is in eu-west-3.*correct region="):
        open_with().put("a", b"body")
    assert refusal.hits == 1


@pytest.mark.parametrize(
    ("path", "fault", "message"),
    [
        ("uploads", faults.answer(200, b"<R><UploadId/></R>"), "names no upload"),
        ("partNumber", faults.answer(200), "part 1 has no usable ETag"),
        ("partNumber", faults.answer(200, headers={"ETag": "<a>"}), "part 1 has no usable ETag"),
    ],
)
def test_an_upload_is_not_completed_on_senseless_answers(open_with, proxy, path, fault, message):
    calls = open_with("part-size=5MiB")
    calls.put("a", b"old")
    proxy.inject(fault, path=path)
    with pytest.raises(BucketError, match=f"^io: .*{message}"):
        calls.put("a", LARGE[: 5 * MIB + 1])
    assert "POST uploadId" not in steps(proxy) and calls.get("a") == b"old"
