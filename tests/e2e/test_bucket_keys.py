"""Where the keys of an S3 bucket come from. Every service here is a mock on loopback."""

import json
import time
import urllib.parse
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from harness import faults
from harness.bucket_calls import BucketCalls, BucketError
from harness.faults import FaultProxy
from harness.processes import wait_for


@pytest.fixture
def mock(launch):
    return launch(FaultProxy)


@pytest.fixture
def open_with(launch, minio):
    def open_bucket(env, **options):
        strings = {name: str(value) for name, value in env.items()}
        return launch(BucketCalls, replace(minio.bucket(**options), env=strings))

    return open_bucket


def keys_as_json(minio, secret=None, seconds=3600, **more):
    expiry = datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
    keys = {"AccessKeyId": minio.USER, "SecretAccessKey": secret or minio.secret}
    return faults.answer(200, json.dumps(keys | {"Expiration": expiry} | more).encode())


def container(mock):
    return {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://{mock.address}/keys"}


def works(calls):
    calls.put("a", b"body")
    return calls.get("a") == b"body"


def test_no_keys_is_an_error_at_once(open_with):
    with pytest.raises(BucketError, match="^invalid: .*AWS_ACCESS_KEY_ID"):
        open_with({})


def test_a_profile_of_the_shared_file(open_with, minio, tmp_path):
    path = tmp_path / "credentials"
    path.write_text(
        "\ufeff[default]\r\naws_access_key_id=other\r\naws_secret_access_key=other\r\n"
        f"# a comment\r\n[ work ]\r\naws_access_key_id = {minio.USER}\r\n"
        f"aws_secret_access_key =\t{minio.secret} \r\n[last]\r\naws_secret_access_key=other"
    )
    env = {"AWS_SHARED_CREDENTIALS_FILE": path}
    assert works(open_with(env | {"AWS_PROFILE": "work"}))
    with pytest.raises(BucketError, match="InvalidAccessKeyId"):
        works(open_with(env))
    with pytest.raises(BucketError, match=r"no aws_access_key_id under \[absent\]"):
        works(open_with(env | {"AWS_PROFILE": "absent"}))


def test_a_variable_may_end_in_a_newline(open_with, minio):
    env = {"AWS_ACCESS_KEY_ID": minio.USER + "\n", "AWS_SECRET_ACCESS_KEY": minio.secret + "\n"}
    assert works(open_with(env))


def test_the_containers_service_is_asked_once(open_with, minio, mock, tmp_path):
    (tmp_path / "token").write_text("let me in\n")
    mock.inject(faults.answer(503), times=1)
    mock.inject(keys_as_json(minio))
    token = {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": tmp_path / "token"}
    calls = open_with(container(mock) | token)
    assert mock.requests == []
    calls.fill("a", 16)
    assert [headers["Authorization"] for _, _, headers in mock.requests] == ["let me in"] * 2


def test_the_instances_service(open_with, minio, mock):
    mock.inject(faults.answer(200, b"session"), "PUT", "^/latest/api/token$")
    mock.inject(faults.answer(200, b"role\n"), "GET", "/iam/security-credentials/$")
    mock.inject(keys_as_json(minio), "GET", "/iam/security-credentials/role$")
    named = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{mock.address}"}
    with pytest.raises(BucketError, match="no keys"):
        open_with(named | {"AWS_EC2_METADATA_DISABLED": "TRUE"})
    assert works(open_with(named | {"AWS_EC2_METADATA_DISABLED": "false"}))
    tokens = [headers["X-aws-ec2-metadata-token"] for _, _, headers in mock.requests]
    assert tokens == [None, "session", "session"]


def test_a_web_identity_becomes_a_signed_session_token(open_with, mock, tmp_path):
    forms = []

    def exchange_identity(exchange):
        forms.append(dict(urllib.parse.parse_qsl(exchange.body.decode())))
        exchange.reply(
            200,
            b"<R><Credentials><AccessKeyId>ID</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
            b"<SessionToken>a+b/c=</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration>"
            b"</Credentials></R>",
        )

    mock.inject(exchange_identity, "POST")
    mock.inject(faults.answer(204), "DELETE")
    (tmp_path / "token").write_text("x.y&z")
    env = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token",
        "AWS_ROLE_ARN": "arn:aws:iam::1:role/r",
        "AWS_ENDPOINT_URL_STS": f"http://{mock.address}",
    }
    open_with(env, via=mock.address).delete("a")
    assert [(form["WebIdentityToken"], form["RoleArn"]) for form in forms] == [
        ("x.y&z", "arn:aws:iam::1:role/r")
    ]
    headers = mock.requests[-1][2]
    assert headers["x-amz-security-token"] == "a+b/c="
    assert "Credential=ID/" in headers["Authorization"]
    assert "x-amz-security-token" in headers["Authorization"]


def test_expired_keys_are_renewed(open_with, minio, mock):
    mock.inject(keys_as_json(minio, seconds=-1), times=1)
    renewal = mock.inject(keys_as_json(minio))
    assert works(open_with(container(mock))) and renewal.hits == 1


def test_refused_keys_are_renewed(open_with, minio, mock):
    mock.inject(keys_as_json(minio, secret="rotated-away"), times=1)
    mock.inject(keys_as_json(minio))
    calls = open_with(container(mock))
    with pytest.raises(BucketError, match="SignatureDoesNotMatch"):
        works(calls)
    assert works(calls)


def test_keys_stay_in_use_while_their_source_is_down(launch, open_with, minio, mock):
    proxy = launch(FaultProxy, minio.address)
    proxy.inject(faults.s3_error(400, "ExpiredToken"), times=1)
    mock.inject(keys_as_json(minio), times=1)
    down = mock.inject(faults.answer(500))
    assert works(open_with(container(mock), via=proxy.address)) and down.hits >= 1


def test_a_token_cannot_add_a_header(open_with, minio, mock):
    mock.inject(keys_as_json(minio, Token="a\r\nx-amz-acl: public-read"))
    with pytest.raises(BucketError, match="^io: .*control character"):
        works(open_with(container(mock)))


def test_keys_are_renewed_before_they_expire(open_with, minio, mock):
    mock.inject(keys_as_json(minio, seconds=200), times=1)
    renewal = mock.inject(keys_as_json(minio))
    calls = open_with(container(mock))
    wait_for(lambda: works(calls) and renewal.hits, "a renewal", seconds=150)
    assert works(calls) and renewal.hits == 1


def test_a_throttled_token_service_is_asked_again_with_the_new_token(
    open_with, minio, mock, tmp_path
):
    tokens = []

    def throttle(exchange):
        tokens.append(urllib.parse.parse_qs(exchange.body.decode())["WebIdentityToken"])
        (tmp_path / "token").write_text("second")
        faults.s3_error(400, "Throttling" if len(tokens) == 1 else "AccessDenied")(exchange)

    mock.inject(throttle, "POST")
    (tmp_path / "token").write_text("first")
    env = {
        "AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token",
        "AWS_ROLE_ARN": "arn:aws:iam::1:role/r",
        "AWS_ENDPOINT_URL_STS": f"http://{mock.address}",
    }
    with pytest.raises(BucketError, match="^io: .*status 400"):
        works(open_with(env))
    assert tokens == [["first"], ["second"]]


@pytest.mark.parametrize(
    ("source", "body", "message"),
    [
        ("container", b"<html>", "ID or its secret is missing"),
        ("container", b'{"AccessKeyId":"a","SecretAccessKey":1}', "ID or its secret is missing"),
        ("container", b'{"AccessKeyId":"a","SecretAccessKey":"b","Expiration":"?"}', "not a time"),
        ("identity", b"<R><AccessKeyId>a</AccessKeyId></R>", "the answer has no SecretAccessKey"),
        ("absent identity", b"", "/absent: No such file"),
        ("instance", b"a\r\nb", "X-aws-ec2-metadata-token has a control character"),
        ("instance", b"session", "asking for the instance's role: status 404"),
    ],
)
def test_a_source_that_gives_no_keys_is_explained(open_with, mock, tmp_path, source, body, message):
    (tmp_path / "token").write_text("token")
    url = f"http://{mock.address}"
    role = {"AWS_ROLE_ARN": "arn:aws:iam::1:role/r", "AWS_ENDPOINT_URL_STS": url}
    env = {
        "container": container(mock),
        "identity": role | {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token"},
        "absent identity": role | {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "absent"},
        "instance": {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": url,
            "AWS_EC2_METADATA_DISABLED": "false",
        },
    }
    mock.inject(faults.answer(404), path="/security-credentials/")
    mock.inject(faults.answer(200, body))
    with pytest.raises(BucketError, match=f"^io: .*{message}"):
        works(open_with(env[source]))


def test_the_file_in_the_home_folder_may_hold_a_session_token(open_with, mock, tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id=ID\naws_secret_access_key=s\naws_session_token = a+b==\n"
    )
    mock.inject(faults.answer(204), "DELETE")
    open_with({"HOME": tmp_path, "AWS_SHARED_CREDENTIALS_FILE": ""}, via=mock.address).delete("a")
    assert [headers["x-amz-security-token"] for _, _, headers in mock.requests] == ["a+b=="]
