"""Buckets as targets and as the store, and what happens when they misbehave."""

import base64
import hashlib
import json
import random
import re
import socket

import pytest
from s3_fixtures import PASSWORD, Proxy, error, object_key
from signature_fixtures import Certificate, Key
from support import digest, findings, make_adapter, write

ODD = "Tribeč 模型+a%20b&<c>.json"
WEIGHTS = "adapter_model.safetensors"
# Two parts of an upload.
LARGE = random.Random(0).randbytes(1 << 20) * 16 + b"and a little more"


def pinned(gate, name="model", **options):
    model = make_adapter(gate.tmp / name, **options)
    write(model / "sub" / ODD, "{}")
    gate.run("pin", model)
    return model


@pytest.fixture
def remote(gate, bucket):
    bucket.upload(pinned(gate), "models/x")
    return f"{bucket.url}/models/x"


def listing(*keys, more=""):
    items = "".join(f"<Contents><Key>{key}</Key><Size>1</Size></Contents>" for key in keys)
    end = more or "<IsTruncated>false</IsTruncated>"
    return 200, [], f"<ListBucketResult>{items}{end}</ListBucketResult>".encode()


def is_listing(request):
    return "list-type=2" in request.target


def is_completion(request):
    return request.method == "POST" and "uploadId=" in request.target


def is_event(request):
    return request.method == "PUT" and "/slots/" in request.target


def test_a_prefix_is_a_target_with_the_fingerprint_of_its_directory(gate, bucket, remote):
    bucket.put("models/x-neighbour/other.safetensors", b"no part of it")
    bucket.put("models/x/empty-folder/", b"")
    fingerprint = gate.run("fingerprint", "model").out.strip()
    for url in (remote, remote + "/"):
        gate.run("verify", url, "--expect", fingerprint, "--policy", "production")
    gate.run("activate", "prod", remote)
    assert (gate.home / "slots/prod/sub" / ODD).read_text() == "{}"


def test_a_changed_missing_or_added_key_is_refused_by_name(gate, bucket, remote):
    bucket.put(f"models/x/sub/{ODD}", b"[]")
    bucket.put("models/x/added", b"")
    bucket.delete("models/x/adapter_config.json")
    paths = {item.get("path") for item in findings(gate.json("verify", remote, status=1))}
    assert paths >= {f"sub/{ODD}", "added", "adapter_config.json"}


def test_a_signed_model_is_read_in_ranges_on_kept_connections(gate, bucket, proxy):
    key = Key(gate.tmp, "key")
    model = write(gate.tmp / "m/model.bin", LARGE).parent
    for index in range(40):
        write(model / f"{index}.txt", str(index))
    gate.run("sign", model, "--key", key.private, "--no-cache")
    bucket.upload(model, "m")
    gate.run("verify", f"{bucket.url}/m", "--key", key.public)
    assert sum("model.bin" in request.target for request in proxy.requests) > 1
    assert len({request.client for request in proxy.requests}) <= 16


def test_a_target_of_1001_keys_and_a_marker_is_listed_whole(gate, bucket):
    for index in range(1001):
        write(gate.tmp / f"m/dir/{index}", str(index))
    gate.run("pin", "m")
    bucket.upload(gate.tmp / "m", "m")
    bucket.put("m/dir/", b"")
    assert len(gate.run("verify", f"{bucket.url}/m").text.splitlines()) < 25


def test_one_object_is_a_target_with_the_signature_beside_it(gate, bucket):
    key = Key(gate.tmp, "key")
    gate.run("sign", write(gate.tmp / "m/model.bin", "weights"), "--key", key.private)
    bucket.upload(gate.tmp / "m", "m")
    gate.run("verify", f"{bucket.url}/m/model.bin", "--key", key.public)


def test_a_prefix_with_no_keys_does_not_exist(gate, bucket):
    assert "nothing-here" in gate.run("verify", f"{bucket.url}/nothing-here", status=2).text


def test_a_missing_bucket_is_not_an_empty_store(gate, bucket):
    gate.configure("[store]\nurl = s3://no-such-bucket/store\n")
    for args in (
        ["slot", "list"], ["slot", "sync", "prod"], ["audit", "verify"], ["verify", digest(b"")],
        ["activate", "prod", pinned(gate)], ["verify", "s3://no-such-bucket/x"],
    ):
        done = gate.run(*args, status=None)
        assert done.returncode >= 2 and "NoSuchBucket" in done.text, args


def test_a_large_object_goes_up_in_parts_that_the_server_checks(gate, bucket, proxy):
    model = write(gate.tmp / "m/model.bin", LARGE).parent
    gate.run("store", "add", model)
    assert bucket.get(object_key(digest(LARGE))) == LARGE
    parts = [request for request in proxy.requests if "partNumber=" in request.target]
    assert len(parts) == 2
    assert all(part.headers["x-amz-content-sha256"] == digest(part.body)[7:] for part in parts)
    assert [request.headers["if-none-match"] for request in proxy.requests if is_completion(request)] == ["*"]


@pytest.mark.parametrize("fault, uploads", [
    ("lose", 1), (error(200, "InternalError"), 1), ((200, [], b"  \n"), 1),
    (error(409, "ConditionalRequestConflict"), 2),
], ids=["lost", "error-in-200", "empty-200", "conflict"])
def test_a_troubled_completion_still_stores_the_object(gate, bucket, proxy, fault, uploads):
    pending = proxy.once(is_completion, fault)
    gate.run("store", "add", write(gate.tmp / "m/model.bin", LARGE).parent)
    assert not pending and bucket.get(object_key(digest(LARGE))) == LARGE
    assert sum(request.target.endswith("?uploads=") for request in proxy.requests) == uploads
    assert bucket.uploads(object_key(digest(LARGE))) == []


def test_a_failed_upload_is_aborted(gate, bucket, proxy):
    proxy.rule = lambda request: "reset" if "partNumber=2" in request.target else None
    model = write(gate.tmp / "m/model.bin", LARGE).parent
    gate.run("store", "add", model, status=3, env={"AWS_MAX_ATTEMPTS": "2"})
    key = object_key(digest(LARGE))
    assert any(request.method == "DELETE" and "uploadId=" in request.target for request in proxy.requests)
    assert bucket.uploads(key) == [] and bucket.keys(key) == []


def test_gc_aborts_only_old_uploads_of_the_store(gate, bucket, proxy):
    def upload(key, name, year):
        return (f"<Upload><Key>{key}</Key><UploadId>{name}</UploadId>"
                f"<Initiated>{year}-01-01T00:00:00.000Z</Initiated></Upload>")

    def pages(request):
        if request.method == "DELETE":
            return 204, [], b""
        if not request.target.endswith("uploads="):
            return None
        body = upload("store/objects/aa/2", "second", 2001) + upload("elsewhere", "foreign", 2001)
        if "upload-id-marker" not in request.target:
            body = upload("store/objects/aa/1", "first", 2001) + upload("store/objects/aa/1", "young", 2999)
            body += "<IsTruncated>true</IsTruncated><NextKeyMarker>k</NextKeyMarker>"
            body += "<NextUploadIdMarker>u</NextUploadIdMarker>"
        return 200, [], f"<ListMultipartUploadsResult>{body}</ListMultipartUploadsResult>".encode()

    gate.run("store", "add", pinned(gate))
    gate.run("store", "gc")
    proxy.rule = pages
    gate.run("store", "gc")
    aborted = [r.target.split("=")[-1] for r in proxy.requests if r.method == "DELETE" and "uploadId" in r.target]
    assert aborted == ["first", "second"]


@pytest.mark.parametrize("fault", ["lose", "reset", error(409, "ConditionalRequestConflict"), error(503, "SlowDown")],
                         ids=["lost", "reset", "conflict", "slow-down"])
def test_an_event_whose_put_is_repeated_lands_once(gate, bucket, proxy, fault):
    pending = proxy.once(is_event, fault)
    gate.run("activate", "prod", pinned(gate))
    assert not pending and bucket.keys("store/slots/") == ["store/slots/prod/000000000001"]
    assert json.loads(bucket.get("store/slots/prod/000000000001"))["outcome"] == "activated"


def test_a_bucket_with_object_lock_gets_the_md5_that_it_asks_for(gate, bucket, proxy):
    def lock(request):
        wanted = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if request.method == "PUT" and request.headers.get("content-md5") != wanted:
            return error(400, "InvalidRequest", "Content-MD5 HTTP header is required with Object Lock")
        return None

    proxy.rule = lock
    gate.run("activate", "prod", pinned(gate))
    assert bucket.keys("store/slots/") == ["store/slots/prod/000000000001"]


@pytest.mark.parametrize("fault", ["cut", error(500, "InternalError"), (502, [], b"<html>Bad Gateway")],
                         ids=["cut", "500", "502"])
def test_a_read_is_tried_again_a_bounded_number_of_times(gate, proxy, remote, fault):
    pending = proxy.once(lambda request: WEIGHTS in request.target, fault)
    gate.run("verify", remote)
    assert not pending
    proxy.rule = lambda request: fault if WEIGHTS in request.target else None
    report = gate.json("verify", remote, status=3, env={"AWS_MAX_ATTEMPTS": "2"})
    assert report["verdict"] == "error" and "gave up after attempt 2" in json.dumps(report)


@pytest.mark.parametrize("fault", ["stall", "trickle"])
def test_a_slow_bucket_is_given_up_on(gate, bucket, proxy, remote, fault):
    gate.configure("[s3]\ntimeout = 1\n")
    proxy.rule = lambda request: fault
    assert "too slow" in gate.run("verify", remote, status=3, env={"AWS_MAX_ATTEMPTS": "1"}).text


def test_a_bucket_that_is_down_could_not_tell(gate, bucket):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed.getsockname()[1]}", "AWS_MAX_ATTEMPTS": "1"}
        for args in (["verify", f"{bucket.url}/x"], ["slot", "list"], ["storage", "check", bucket.url]):
            assert env["AWS_ENDPOINT_URL"] in gate.run(*args, status=3, env=env).text


def test_a_listing_of_empty_pages_without_end_is_given_up(gate, proxy, remote):
    pages = (listing(more=f"<NextContinuationToken>{number}</NextContinuationToken>") for number in range(10**6))
    proxy.rule = lambda request: next(pages) if is_listing(request) else None
    assert "neither ends nor goes on" in gate.run("verify", remote, status=3).text


@pytest.mark.parametrize("matches, reply, reason", [
    (is_listing, listing("models/x/b", "models/x/a"), "ascending order"),
    (is_listing, listing("models/y/a"), "malformed entry"),
    (is_listing, listing(more="<IsTruncated>true</IsTruncated>"), "neither ends nor goes on"),
    (is_listing, listing(more="<NextContinuationToken>same</NextContinuationToken>"), "neither ends nor goes on"),
    (is_listing, (200, [], b"<html>a web page</html>"), "no S3 document"),
    (is_listing, error(301, "PermanentRedirect", headers=[("x-amz-bucket-region", "eu-west-3")]), "is in eu-west-3"),
    (lambda r: "lock" in r.target, (404, [], b"not found"), "no S3 document"),
    (lambda r: "lock" in r.target, (206, [("Content-Range", "bytes 1-2/9")], b"{}"), "other bytes"),
    (lambda r: "lock" in r.target, (200, [], b" " * 100000), "more than was asked"),
])
def test_a_reply_that_makes_no_sense_is_not_believed(gate, proxy, remote, matches, reply, reason):
    proxy.rule = lambda request: reply if matches(request) else None
    assert reason in gate.run("verify", remote, status=3, env={"AWS_MAX_ATTEMPTS": "1"}).text


def test_a_key_that_is_no_clean_path_is_refused(gate, proxy, remote):
    proxy.rule = lambda request: listing("models/x/../../evil") if "prefix=models" in request.target else None
    assert "../../evil" in gate.run("activate", "prod", remote, status=1).text


def test_temporary_credentials_work(gate, minio, remote):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = minio.request("POST", "/", b"Action=AssumeRole&Version=2011-06-15", service="sts", headers=form).decode()
    names = {"AWS_ACCESS_KEY_ID": "AccessKeyId", "AWS_SECRET_ACCESS_KEY": "SecretAccessKey",
             "AWS_SESSION_TOKEN": "SessionToken"}
    env = {variable: re.search(f"<{tag}>(.*?)<", reply)[1] for variable, tag in names.items()}
    gate.run("activate", "prod", remote, env=env)
    gate.run("verify", remote, env={**env, "AWS_SESSION_TOKEN": ""}, status=3)


def test_https_needs_a_certificate_that_is_trusted(gate, minio, remote):
    certificate = Certificate(gate.tmp / "tls.crt", Key(gate.tmp, "tls"), "/CN=test", "subjectAltName=IP:127.0.0.1")
    with Proxy(minio, certificate) as secure:
        gate.env["AWS_ENDPOINT_URL"] = secure.url
        assert "certificate" in gate.run("verify", remote, status=3).text
        assert not secure.requests
        gate.run("verify", remote, env={"AWS_CA_BUNDLE": str(certificate.path)})


def test_the_specific_variable_wins(gate, minio, proxy, remote):
    gate.run("verify", remote, env={"AWS_ENDPOINT_URL_S3": minio.url + "/"})
    assert not proxy.requests
    gate.run("verify", remote, env={"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "us-west-2"})
    assert "/eu-west-1/s3/" in proxy.requests[0].headers["authorization"]


def test_without_keys_a_public_bucket_can_be_read(gate, minio, bucket, remote):
    anonymous = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert "set $AWS_ACCESS_KEY_ID" in gate.run("verify", remote, env=anonymous, status=3).text
    rule = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{bucket.name}", f"arn:aws:s3:::{bucket.name}/*"]}
    minio.request("PUT", f"/{bucket.name}", json.dumps({"Version": "2012-10-17", "Statement": [rule]}).encode(),
                  policy="")
    gate.run("verify", remote, env=anonymous)


@pytest.mark.parametrize("variable, value, status, reason", [
    ("AWS_SECRET_ACCESS_KEY", "hunter2", 3, "check $AWS_SECRET_ACCESS_KEY"),
    ("AWS_SECRET_ACCESS_KEY", "hunter2\r", 2, "CRLF"),
    ("AWS_SECRET_ACCESS_KEY", "", 2, "set both"),
    ("AWS_SESSION_TOKEN", "hunter2\nx-amz-acl: public-read", 2, "control character"),
    ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1:{port}", 2, "no user, password"),
    ("AWS_ENDPOINT_URL", "127.0.0.1:{port}", 2, "https://HOST:PORT"),
    ("AWS_REGION", "hunter2/", 2, "region"),
    ("AWS_MAX_ATTEMPTS", "0", 2, "from 1 to"),
])
def test_a_wrong_variable_is_named_but_never_quoted(gate, minio, bucket, variable, value, status, reason):
    text = gate.run("verify", f"{bucket.url}/x", env={variable: value.format(port=minio.port)}, status=status).text
    assert reason in text and "hunter2" not in text and PASSWORD not in text


def test_a_token_that_the_server_quotes_is_not_printed(gate, bucket, proxy):
    proxy.rule = lambda request: error(400, "InvalidToken", request.headers["x-amz-security-token"] + " is bad")
    text = gate.run("verify", f"{bucket.url}/x", env={"AWS_SESSION_TOKEN": "hunter2"}, status=3).text
    assert "[token] is bad" in text and "hunter2" not in text


@pytest.mark.parametrize("url", ["s3://", "s3://{}/a/../b", "s3://{}//a", "s3://{}?acl/x"])
def test_a_malformed_url_sends_nothing(gate, bucket, proxy, url):
    gate.run("verify", url.format(bucket.name), status=2)
    assert not proxy.requests
