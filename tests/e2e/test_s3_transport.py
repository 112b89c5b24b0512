"""What S3 requests must not leave to libcurl's defaults or version: the roots to trust, and the signature."""

import os
import shutil

import pytest
from s3_fixtures import Proxy
from signature_fixtures import Certificate, Key
from support import make_adapter

# Directories that each hold another libcurl.so.4.
LIBCURLS = [path for path in os.environ.get("OTHER_LIBCURLS", "").split(":") if path]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_ca_bundle_replaces_the_roots_of_the_system(gate, minio, bucket):
    served, trusted = (
        Certificate(gate.tmp / f"{name}.crt", Key(gate.tmp, name), f"/CN={name}", "subjectAltName=IP:127.0.0.1")
        for name in ("served", "trusted"))
    gate.prefix = ["strace", "-f", "-e", "trace=file", "-o", gate.tmp / "calls"]
    with Proxy(minio, served) as secure:
        env = {"AWS_ENDPOINT_URL": secure.url, "AWS_CA_BUNDLE": str(trusted.path),
               "ASAN_OPTIONS": gate.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
        assert "certificate" in gate.run("verify", f"{bucket.url}/x", env=env, status=3).text
    calls = (gate.tmp / "calls").read_text()
    assert "trusted.crt" in calls and "/etc/ssl/certs" not in calls


@pytest.mark.parametrize("libcurl", [None, *LIBCURLS])
def test_a_plus_in_a_query_and_a_body_are_signed_whatever_the_libcurl(gate, bucket, libcurl):
    model = make_adapter(gate.tmp / "model")
    gate.run("pin", model)
    bucket.upload(model, "a+b c/x")
    gate.configure(f"[store]\nurl = {bucket.url}/st+ore\n")
    gate.run("activate", "prod", f"{bucket.url}/a+b c/x", env={"LD_LIBRARY_PATH": libcurl} if libcurl else {})
    assert bucket.keys("st+ore/slots/") == ["st+ore/slots/prod/000000000001"]
