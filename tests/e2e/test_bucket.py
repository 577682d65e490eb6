"""One conformance suite for the three drivers, and the S3 ones behind a faulty gateway."""

import os
import random
import re
import ssl
import subprocess
import time
from dataclasses import replace

import pytest

from harness import faults
from harness.bucket_calls import BucketCalls, BucketError
from harness.deployments import Bucket
from harness.faults import FaultProxy
from harness.processes import free_address
from harness.tools import SIGNATURES, require

BODY = random.Random(1).randbytes(1000)
WEB_PAGE = b"<!DOCTYPE html><html><body>Bad gateway</body></html>"


def fails(pattern):
    return pytest.raises(BucketError, match=pattern)


@pytest.fixture(params=["files", *SIGNATURES])
def bucket(request, launch, tmp_path):
    if request.param == "files":
        return launch(BucketCalls, Bucket(f"file://{tmp_path}/new/folder"))
    return launch(BucketCalls, request.getfixturevalue("minio").bucket(request.param))


@pytest.fixture(params=SIGNATURES)
def signature(request):
    return request.param


@pytest.fixture
def proxy(launch, minio):
    return launch(FaultProxy, minio.address)


@pytest.fixture
def s3(launch, minio, proxy, signature):
    """Reaches MinIO through the proxy, and holds BODY as "old"."""
    calls = launch(BucketCalls, minio.bucket(signature, via=proxy.address))
    calls.put("old", BODY)
    return calls


class TestEveryDriver:
    @pytest.mark.parametrize("size, piece", [(0, 1), (1, 1), (1000, 1), (3_000_000, 70_001)])
    def test_an_object_reads_back(self, bucket, size, piece):
        body = random.Random(size).randbytes(size)
        bucket.put("a/B-1/c_d.e", body, piece)
        assert bucket.get("a/B-1/c_d.e") == body
        key, stated, modified_ns = bucket.head("a/B-1/c_d.e")
        assert stated == size and abs(modified_ns / 1e9 - time.time()) < 600
        assert bucket.page() == ([[key, size, modified_ns]], None)

    def test_a_put_replaces(self, bucket):
        bucket.put("a", BODY)
        bucket.put("a", b"short")
        assert bucket.get("a") == b"short"

    def test_ranges_are_exact_or_fail(self, bucket):
        bucket.put("a", BODY)
        bucket.put("empty", b"")
        for offset, size in [(0, 1), (0, 1000), (1, 998), (999, 1), (500, 0)]:
            assert bucket.range("a", offset, size) == BODY[offset : offset + size]
        for offset, size in [(0, 1001), (999, 2), (1000, 1), (2**40, 1), (2**63, 1)]:
            with fails('^corrupt: .*"a"'):
                bucket.range("a", offset, size)
        with fails("^corrupt"):
            bucket.range("empty", 0, 1)

    def test_what_is_missing_is_not_found(self, bucket):
        bucket.put("folder/a", BODY)
        bucket.put("deleted", BODY)
        bucket.delete("deleted")
        for key in ["never", "deleted", "folder", "folder/a/b"]:
            for call in [bucket.get, bucket.head, lambda key: bucket.range(key, 0, 1)]:
                with fails(f'^not_found: .*"{key}"'):
                    call(key)
            bucket.delete(key)
        assert bucket.keys() == ["folder/a"]

    def test_invalid_keys_are_refused(self, bucket):
        keys = ["", "/a", "a/", "a//b", "../a", "a/../b", ".a", "a b", "a+b", "a%41", "a?b", "é"]
        for key in [*keys, "x" * 256, "x/" * 384 + "x"]:
            for call in [bucket.get, bucket.head, bucket.delete, lambda key: bucket.put(key, b"")]:
                with fails("^invalid"):
                    call(key)
        with fails("^invalid"):
            bucket.keys("../")
        assert bucket.keys() == []

    def test_the_longest_key_works(self, bucket):
        key = "/".join(["x" * 255, "y" * 255, "z" * 254, "w"])
        bucket.put(key, BODY)
        assert bucket.get(key) == BODY
        assert bucket.keys("x" * 255 + "/") == [key]

    def test_listings_are_in_byte_order_and_by_prefix(self, bucket):
        keys = ["A", "a-b", "a.b", "a/b", "a/c/d", "a0", "a_b", "ab/c", "b"]
        for key in reversed(keys):
            bucket.put(key, b"")
        for prefix in ["", "a", "a/", "a/c", "ab", "nothing/"]:
            assert bucket.keys(prefix) == [key for key in keys if key.startswith(prefix)]
        for after in [*keys, "a/bb"]:
            assert bucket.keys("", after) == [key for key in keys if key > after]

    def test_threads_fill_more_than_a_page(self, bucket):
        bucket.seconds = 500
        bucket.fill("many/", 1003)
        entries, after = bucket.page("many/")
        assert len(entries) == 1000 and after == "many/00999"
        assert bucket.keys("many/") == [f"many/{i:05}" for i in range(1003)]

    def test_an_object_must_fit_the_arena(self, bucket):
        bucket.put("a", bytes(300_000))
        with fails('^limit: .*"a"'):
            bucket.get("a", limit_bytes=200_000)


class TestBehindAFaultyGateway:
    REFUSALS = {
        "empty 502": faults.answer(502),
        "web page 502": faults.answer(502, WEB_PAGE),
        "slow down": faults.s3_error(503, "SlowDown"),
        "429": faults.answer(429),
        "hang-up": faults.hang_up,
    }
    IMPOSTORS = {"empty 200": faults.answer(200), "web page 200": faults.answer(200, WEB_PAGE)}

    def test_a_refused_put_is_sent_again(self, s3, proxy):
        for i, fault in enumerate((self.REFUSALS | self.IMPOSTORS).values()):
            rule = proxy.inject(fault, "PUT", times=1)
            s3.put(f"new{i}", BODY, 100)
            assert rule.hits == 1 and s3.get(f"new{i}") == BODY

    @pytest.mark.parametrize("fault", ["empty 502", "web page 502", "empty 200"])
    def test_a_put_that_never_arrives_fails(self, s3, proxy, fault):
        rule = proxy.inject((self.REFUSALS | self.IMPOSTORS)[fault], "PUT")
        with fails('^io: bucket put "old"'):
            s3.put("old", b"other bytes")
        assert rule.hits >= 5 and s3.get("old") == BODY

    def test_a_put_whose_answer_is_lost_succeeds(self, s3, proxy):
        proxy.inject(faults.lose_answer, "PUT", times=1)
        s3.put("new", BODY)
        assert s3.get("new") == BODY

    def test_a_body_changed_on_the_way_is_not_stored(self, s3, proxy):
        proxy.inject(lambda x: x.relay(x.forward(body=x.body[::-1])), "PUT")
        with fails("^io"):
            s3.put("new", BODY)
        assert s3.keys() == ["old"]

    def test_a_server_need_not_send_100_continue(self, s3, proxy):
        proxy.sends_continue = False
        rule = proxy.inject(faults.pass_on, "PUT")
        s3.put("new", BODY)
        assert rule.hits == 1 and s3.get("new") == BODY

    def test_reads_are_sent_again(self, s3, proxy):
        cuts = [faults.cut_off(10), faults.cut_off(0), faults.cut_off(10, length=False)]
        for fault in [*(self.REFUSALS | self.IMPOSTORS).values(), *cuts]:
            for call, right in [
                (lambda: s3.get("old"), BODY),
                (lambda: s3.range("old", 5, 100), BODY[5:105]),
                (s3.keys, ["old"]),
            ]:
                rule = proxy.inject(fault, "GET", times=1)
                assert call() == right and rule.hits == 1

    def test_heads_and_deletes_are_sent_again(self, s3, proxy):
        for fault in self.REFUSALS.values():
            proxy.inject(fault, "HEAD", times=1)
            assert s3.head("old")[1] == len(BODY)
        for fault in self.REFUSALS.values():
            s3.put("new", b"")
            proxy.inject(fault, "DELETE", times=1)
            s3.delete("new")
            assert s3.keys() == ["old"]

    def test_a_get_that_is_always_cut_off_fails(self, s3, proxy):
        proxy.inject(faults.cut_off(10), "GET")
        with fails('^io: bucket get "old"'):
            s3.get("old")

    def test_a_listing_cut_off_between_keys_is_not_taken_for_the_whole(self, s3, proxy):
        s3.put("other", BODY)
        between = faults.cut_off(lambda body: body.index(b"</Contents>") + 11, length=False)
        proxy.inject(between, "GET")
        with fails("^io: .*XML"):
            s3.keys()

    def test_an_ignored_range_gives_no_wrong_bytes(self, s3, proxy):
        proxy.inject(lambda x: x.relay(x.forward(without=["range"])), "GET")
        with fails("^io"):
            s3.range("old", 5, 100)

    def test_a_gateways_404_is_not_a_missing_object(self, s3, proxy):
        proxy.inject(faults.answer(404, b"no such route"))
        for call in [s3.get, s3.head, s3.delete, s3.keys]:
            with fails("^io"):
                call("old")

    def test_a_stalled_call_ends_at_its_deadline(self, s3, proxy):
        proxy.inject(faults.stall)
        s3.seconds = 0.2
        for call in [s3.get, s3.head, s3.delete, s3.keys, lambda key: s3.put(key, BODY)]:
            with fails("^timeout"):
                call("old")
        proxy.heal()
        s3.seconds = 100
        assert s3.get("old") == BODY

    def test_a_listing_goes_on_past_empty_pages_and_strangers_keys(self, s3, proxy):
        root = re.search(r"profiles/(\w+)", s3.bucket.url)[1] + "/"

        def page(truncated, inner):
            start = f"<ListBucketResult><IsTruncated>{truncated}</IsTruncated>"
            end = "<EncodingType>url</EncodingType></ListBucketResult>"
            return faults.answer(200, (start + inner + end).encode())

        def entry(key):
            rest = "<Size>1</Size><LastModified>2026-01-01T00:00:00.000Z</LastModified>"
            return f"<Contents><Key>{root}{key}</Key>{rest}</Contents>"

        marks = "<NextContinuationToken>a=</NextContinuationToken><NextMarker>a=</NextMarker>"
        proxy.inject(page("true", marks), "GET", times=1)
        proxy.inject(page("true", entry("a") + entry("b+%2B%C3%A9")), "GET", "=a%3D&", times=1)
        last = proxy.inject(page("false", entry("c")), "GET", "b%20%2B%C3%A9", times=1)
        assert s3.keys() == ["a", "c"] and last.hits == 1

        proxy.inject(page("true", entry("a")), "GET")
        with fails("^io: .*in order"):
            s3.keys()

    ENTRY = "<Key>a</Key><Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
    BAD_LISTINGS = {
        "does not advance": "<IsTruncated>true</IsTruncated><NextMarker>same</NextMarker>",
        "is not a listing": "<IsTruncated>perhaps</IsTruncated>",
        "no key, size or time": "<Contents><Key>a</Key></Contents>",
        "more objects than were asked for": f"<Contents>{ENTRY}</Contents>" * 1001,
        "nested too deeply": "<a>" * 200 + "</a>" * 200,
        "too long a text": f"<a>{'x' * 16385}</a>",
        "XML is too long": f"<a>{'x' * 16384}</a>" * 512,
    }

    @pytest.mark.parametrize("message", BAD_LISTINGS)
    def test_a_senseless_listing_is_not_taken_for_an_empty_bucket(self, s3, proxy, message):
        listing = f"<ListBucketResult>{self.BAD_LISTINGS[message]}</ListBucketResult>"
        proxy.inject(faults.answer(200, listing.encode()), "GET")
        with fails(f"^io: .*{message}"):
            s3.keys()
        proxy.heal()
        assert s3.keys() == ["old"]

    def test_a_connection_is_used_again(self, s3, proxy):
        ports = set()
        proxy.inject(lambda x: (ports.add(x.client_address), faults.pass_on(x)))
        for _ in range(5):
            s3.get("old")
        assert len(ports) == 1


def test_a_process_with_over_a_thousand_open_files(launch, minio, signature):
    crowd = "ulimit -n 2048 && for _ in {1..1100}; do exec {fd}</dev/null; done"
    crowd += " && exec 3<&0 4<&0 5<&0 6<&0 7<&0 8<&0 9<&0"
    calls = launch(BucketCalls, minio.bucket(signature), crowd)
    calls.put("a", BODY)
    assert calls.get("a") == BODY


def test_a_crashed_put_leaves_no_object_and_is_swept(launch, tmp_path):
    (tmp_path / ".incoming").mkdir()
    for name, age in [("stale", 7200), ("being-written", 0)]:
        (tmp_path / ".incoming" / name).write_bytes(BODY)
        os.utime(tmp_path / ".incoming" / name, (time.time() - age,) * 2)
    assert launch(BucketCalls, Bucket(f"file://{tmp_path}")).keys() == []
    assert os.listdir(tmp_path / ".incoming") == ["being-written"]


def test_a_write_that_fails_halfway_leaves_the_old_object(launch, tmp_path):
    calls = launch(BucketCalls, Bucket(f"file://{tmp_path}"), "trap '' XFSZ && ulimit -f 100")
    calls.put("a", BODY)
    with fails('^io: bucket put "a": writing'):
        calls.put("a", bytes(200_000))
    assert calls.get("a") == BODY and os.listdir(tmp_path / ".incoming") == []


class TestMistakes:
    def test_a_wrong_secret_is_named_and_not_shown(self, launch, minio, signature):
        right = minio.bucket(signature)
        wrong = replace(right, env=right.env | {"AWS_SECRET_ACCESS_KEY": "hunter2"})
        calls = launch(BucketCalls, wrong)
        for call in [calls.get, calls.head, calls.keys, lambda key: calls.put(key, BODY)]:
            with fails("^io: .*check the secret key") as raised:
                call("a")
            assert "hunter2" not in str(raised.value)

    def test_a_missing_bucket_is_not_a_missing_object(self, launch, minio, signature):
        right = minio.bucket(signature)
        calls = launch(BucketCalls, replace(right, url=right.url.replace("profiles", "absent")))
        for call in [calls.get, calls.head, calls.delete, calls.keys, lambda k: calls.put(k, BODY)]:
            with fails("^io: .*create the bucket"):
                call("a")

    def test_a_server_that_is_down_is_named(self, launch, minio, signature):
        calls = launch(BucketCalls, minio.bucket(signature, via=free_address()))
        with fails(r"^io: .*127\.0\.0\.1"):
            calls.get("a")

    def test_prefixes_do_not_meet(self, launch, minio, signature):
        first = minio.bucket(signature)
        second = replace(first, url=first.url.replace("?", "2?"))
        launch(BucketCalls, second).put("a", BODY)
        assert launch(BucketCalls, first).keys() == []

    def test_a_certificate_is_verified(self, launch, minio, tmp_path):
        key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
        command = [require("openssl"), "req", "-x509", "-nodes", "-newkey", "ed25519"]
        command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, "-keyout", key, "-out", certificate], check=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        plain = minio.bucket(via=launch(FaultProxy, minio.address, tls).address)
        secure = replace(plain, url=plain.url.replace("http://", "https://"))

        with fails("^io: .*AWS_CA_BUNDLE"):
            launch(BucketCalls, secure).put("a", BODY)
        trusting = replace(secure, env=secure.env | {"AWS_CA_BUNDLE": str(certificate)})
        calls = launch(BucketCalls, trusting)
        calls.put("a", BODY)
        assert calls.get("a") == BODY
