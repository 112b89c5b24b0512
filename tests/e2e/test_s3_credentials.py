"""S3 without static keys. Every source is a mock on loopback, named by its variable."""

import json
import re
import time
from urllib.parse import parse_qs

import pytest
from remote_fixtures import Mock
from support import write

EMPTY = 200, {}, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
ROLES = "/latest/meta-data/iam/security-credentials/"


def keys(name, seconds=3600, token="SessionToken"):
    expiration = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))
    return {"AccessKeyId": name, "SecretAccessKey": "hunter2", token: f"{name}-token", "Expiration": expiration}


def sts_reply(found):
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in found.items())
    return 200, {}, (f"<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>{inner}"
                     "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>").encode()


@pytest.fixture
def s3(gate):
    """A bucket with no keys, so a request that it accepts ends in exit 2."""
    with Mock() as made:
        made.rule = lambda request: EMPTY
        made.signers = lambda: [re.search("Credential=(.*?)/|$", request.headers.get("authorization", ""))[1]
                                for request in made.requests]
        gate.env["AWS_ENDPOINT_URL_S3"] = made.url
        yield made


@pytest.fixture
def source():
    with Mock() as made:
        yield made


def use(gate, status=2, **env):
    text = gate.run("verify", "s3://bucket", status=status, env={name: str(value) for name, value in env.items()}).text
    assert "hunter2" not in text
    return text


def container(gate, source):
    gate.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{source.url}/v1/credentials"


def test_the_first_source_that_is_configured_wins(gate, s3, source):
    def answer(request):
        if request.method == "POST":
            return sts_reply(keys("web"))
        if request.path.startswith("/latest"):
            return 200, {}, keys("instance", token="Token") if request.path == ROLES + "role" else b"role"
        return 200, {}, keys("container", token="Token")

    source.rule = answer
    process = write(gate.tmp / "the keys.json", {"Version": 1, **keys("process")})
    static = "aws_access_key_id = {}\naws_secret_access_key = hunter2\n"
    config = gate.tmp / "user/.aws/config"
    steps = {
        "instance": lambda: gate.env.update(AWS_EC2_METADATA_SERVICE_ENDPOINT=source.url, AWS_EC2_METADATA_DISABLED=""),
        "container": lambda: container(gate, source),
        "config": lambda: write(config, "[default]\n" + static.format("config")),
        "process": lambda: write(config, config.read_text() + f"credential_process = cat '{process}'\n"),
        "file": lambda: write(gate.tmp / "user/.aws/credentials", "[default]\n" + static.format("file")),
        "web": lambda: gate.env.update(AWS_ROLE_ARN="arn:role", AWS_ENDPOINT_URL_STS=source.url,
                                       AWS_WEB_IDENTITY_TOKEN_FILE=str(write(gate.tmp / "jwt", "a.b+c\n"))),
        "variable": lambda: gate.env.update(AWS_ACCESS_KEY_ID="variable", AWS_SECRET_ACCESS_KEY="hunter2"),
    }
    use(gate)
    assert s3.signers() == [None]
    for name, step in steps.items():
        step()
        use(gate)
        assert s3.signers()[-1] == name
        temporary = name not in ("config", "file", "variable")
        assert s3.requests[-1].headers.get("x-amz-security-token") == (f"{name}-token" if temporary else None)
    sessions = [request.headers.get("x-aws-ec2-metadata-token") for request in source.requests[:3]]
    assert sessions == [None, "role", "role"]
    form = parse_qs(source.requests[-1].body.decode())
    assert (form["WebIdentityToken"], form["RoleArn"]) == (["a.b+c"], ["arn:role"])


def test_the_metadata_service_can_be_turned_off_and_need_not_have_a_role(gate, s3, source):
    use(gate, AWS_EC2_METADATA_SERVICE_ENDPOINT=source.url)
    assert not source.requests
    source.rule = lambda request: (200, {}, b"session") if request.method == "PUT" else None
    use(gate, AWS_EC2_METADATA_SERVICE_ENDPOINT=source.url, AWS_EC2_METADATA_DISABLED="false")
    assert len(source.requests) == 2 and s3.signers() == [None, None]


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_profile_is_read_as_people_save_it(gate, s3, encoding, newline):
    text = (f"; a comment\n[default]\nregion = us-west-2\n\n[profile  ci]\nregion=eu-west-3\nendpoint_url = {s3.url}\n"
            "s3 =\n  region = nested\n# more\nAWS_Access_Key_Id = ci\naws_secret_access_key = hunter2\n"
            f"aws_session_token = {'t=' * 900}\n")
    path = write(gate.tmp / "config", text.replace("\n", newline).encode(encoding))
    use(gate, AWS_CONFIG_FILE=path, AWS_PROFILE="ci")
    headers = s3.requests[0].headers
    assert re.search(r"Credential=ci/\d+/eu-west-3/", headers["authorization"])
    assert headers["x-amz-security-token"] == "t=" * 900


@pytest.mark.parametrize("settings, status, reason", [
    ("[profile other]", 2, "names no profile"),
    ("[profile ci]\nrole_arn = arn\naws_access_key_id = a\naws_secret_access_key = b", 2, "role_arn"),
    ("[profile ci]\nsso_session = x", 2, "credential_process = aws"),
    ("[profile ci]\naws_access_key_id = hunter2", 2, "both an access key and its secret"),
    ("[profile ci]\ncredential_process = sh -c 'echo hunter2; echo hunter2 >&2; exit 7'", 3, "status 7"),
    ("[profile ci]\ncredential_process = echo hunter2", 3, "no JSON"),
    ("[profile ci]\ncredential_process = yes hunter2", 3, "over 1 MiB"),
    ("[profile ci]\ncredential_process = /no/such/program", 3, "/no/such/program"),
])
def test_a_source_that_fails_is_not_followed_by_the_next(gate, s3, source, settings, status, reason):
    container(gate, source)
    assert reason in use(gate, status, AWS_CONFIG_FILE=write(gate.tmp / "config", settings), AWS_PROFILE="ci")
    assert not s3.requests and not source.requests


def test_a_refused_web_identity_is_named_without_its_token(gate, s3, source):
    source.rule = lambda request: (400, {}, b"<ErrorResponse><Error><Code>InvalidIdentityToken</Code>"
                                            b"<Message>hunter2</Message></Error></ErrorResponse>")
    assert "InvalidIdentityToken" in use(gate, 3, AWS_ROLE_ARN="arn", AWS_ENDPOINT_URL_STS=source.url,
                                         AWS_WEB_IDENTITY_TOKEN_FILE=write(gate.tmp / "jwt", "hunter2"))
    assert not s3.requests


def test_a_container_token_goes_by_plain_http_only_to_the_agent(gate, s3, source):
    # Not loopback by name, though it leads to the mock.
    uri = f"http://0.0.0.0:{source.server_port}/"
    assert "must lead to HTTPS" in use(gate, AWS_CONTAINER_CREDENTIALS_FULL_URI=uri)
    assert not source.requests
    container(gate, source)
    source.rule = lambda request: (302, {"Location": s3.url}, b"")
    assert "HTTP 302" in use(gate, 3, AWS_CONTAINER_AUTHORIZATION_TOKEN="hunter2")
    assert source.requests[0].headers["authorization"] == "hunter2" and not s3.requests


def test_keys_are_refreshed_before_they_expire_with_the_token_file_read_again(gate, s3, source):
    token = write(gate.tmp / "token", "first")
    container(gate, source)
    source.rule = lambda request: (200, {}, keys(request.headers["authorization"], 4, "Token"))

    def slow_first_page(request):
        if "continuation-token" in request.query:
            return EMPTY
        write(token, "second")
        time.sleep(2.1)
        return 200, {}, b"<ListBucketResult><NextContinuationToken>x</NextContinuationToken></ListBucketResult>"

    s3.rule = slow_first_page
    use(gate, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=token)
    assert s3.signers() == ["first", "second"]


def test_keys_that_the_server_calls_expired_are_refreshed_once(gate, s3, source):
    container(gate, source)
    source.rule = lambda request: (200, {}, keys(f"key{len(source.requests)}", token="Token"))
    s3.rule = lambda request: (400, {}, b"<Error><Code>ExpiredToken</Code></Error>")
    assert "ExpiredToken" in use(gate, 3)
    assert s3.signers() == ["key1", "key2"]


def test_temporary_keys_of_a_process_work_on_a_real_bucket_and_are_asked_for_once(gate, minio, bucket):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = minio.request("POST", "/", b"Action=AssumeRole&Version=2011-06-15", service="sts", headers=form).decode()
    found = {name: re.search(f"<{name}>(.*?)<", reply)[1] for name in keys("")}
    write(gate.tmp / "keys", json.dumps({"Version": 1, **found}))
    write(gate.tmp / "user/.aws/config", "[default]\ncredential_process = sh -c 'echo >>asked; cat keys'\n")
    gate.run("pin", write(gate.tmp / "m/notes.txt", "text").parent)
    bucket.upload(gate.tmp / "m", "m")
    gate.run("store", "add", f"{bucket.url}/m", env={"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    assert bucket.keys("store/objects/") and (gate.tmp / "asked").read_text() == "\n"
