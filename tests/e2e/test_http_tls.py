"""The server over TLS."""

import os
import re
import socket
import ssl
import subprocess
import time

import pytest
from http_fixtures import FORM, Reply, files, form, make_certificate, pack, serve, sized, unpack, until  # noqa: F401
from support import make_adapter, write

TLS = "[server]\ntls_certificate = server.pem\ntls_key = server.key\n"
UPLOAD = "/v1/adapters/upload"


@pytest.fixture
def secure(gate, serve):
    gate.configure(TLS + "idle_timeout = 2\n")
    return serve(trusts=make_certificate(gate.tmp))


def test_an_adapter_is_uploaded_loaded_and_downloaded(secure):
    assert secure.url.startswith("https://127.0.0.1:")
    source = secure.install("a", width=1 << 17)
    secure.load("a").expect(200)
    assert unpack(secure.get("/v1/adapters/a/download").body) == {f"a/{name}": data for name,
                                                                  data in files(source).items()}
    secure.get("/v1/adapters", {"Origin": secure.url}).expect(200)
    secure.get("/v1/adapters", {"Origin": secure.url.replace("https", "http")}).expect(403)
    subprocess.run(["curl", "-fsS", "--cacert", secure.gate.tmp / "server.pem", secure.url + "/healthz"], check=True)
    expires = re.search(rb"^provgate_tls_certificate_expiry_timestamp_seconds (\d+)", secure.get("/metrics").body, re.M)
    assert 86400 < int(expires[1]) - time.time() <= 2 * 86400


def test_an_early_refusal_arrives_through_tls(secure):
    secure.begin("POST", UPLOAD, {**FORM, "Content-Length": 3 << 30}).reply().expect(400, "adapter_import_invalid")
    secure.upload("a", os.urandom(8 << 20)).expect(400, "adapter_import_invalid")


def test_plain_http_and_a_silent_client_get_nothing(secure):
    for sent in [b"GET /v1/adapters HTTP/1.1\r\nHost: localhost\r\n\r\n", b""]:
        with socket.create_connection(("127.0.0.1", secure.port), timeout=60) as plain:
            plain.sendall(sent)
            try:
                assert b"HTTP" not in plain.recv(4096)
            except ConnectionResetError:
                pass
    secure.get("/healthz").expect(200)


def test_a_stalled_upload_leaves_nothing(secure):
    body = form(name="a", archive=pack(make_adapter(secure.gate.tmp / "a", width=4096)))
    with secure.begin("POST", UPLOAD, sized(FORM, body), body[:5000]).socket:
        until(secure.staged)
        until(lambda: not secure.staged(), pause=0.05)
    assert secure.listing()["available"] == []


def test_sighup_shows_new_connections_the_new_certificate(gate, serve):
    gate.configure(TLS)
    server = serve(trusts=make_certificate(gate.tmp))
    kept = server.connect()
    kept.connect()
    make_certificate(gate.tmp)
    assert server.reload().startswith("reloaded")
    with pytest.raises(ssl.SSLCertVerificationError):
        server.exchange("GET", "/healthz")
    kept.request("GET", "/healthz")
    Reply(kept.getresponse()).expect(200)
    kept.close()
    server.tls = ssl.create_default_context(cafile=gate.tmp / "server.pem")
    server.get("/healthz").expect(200)
    make_certificate(gate.tmp, "other").replace(gate.tmp / "server.pem")
    assert "is not the key of" in server.reload()
    gate.configure("")
    assert "needs a restart" in server.reload()
    server.get("/healthz").expect(200)


@pytest.mark.parametrize("certificate, key, line, says", [
    ("absent", "server.key", 2, "absent"),
    ("server.key", "server.key", 2, "not a certificate"),
    ("expired.pem", "server.key", 2, "expired"),
    ("server.pem", "server.pem", 3, "not an unencrypted private key"),
    ("server.pem", "locked.key", 3, "not an unencrypted private key"),
    ("server.pem", "other.key", 3, "not the key of"),
    ("server.pem", None, 2, "both"),
])
def test_a_faulty_certificate_stops_the_start_with_its_line(gate, certificate, key, line, says):
    make_certificate(gate.tmp)
    make_certificate(gate.tmp, "other")
    subprocess.run("openssl pkey -in server.key -aes128 -passout pass:secret -out locked.key && "
                   "openssl x509 -in server.pem -signkey server.key -days -1 -out expired.pem",
                   shell=True, cwd=gate.tmp, check=True, capture_output=True)
    gate.configure(f"[server]\ntls_certificate = {certificate}\n" + (f"tls_key = {key}\n" if key else ""))
    said = gate.run("serve", "--listen", "127.0.0.1:0", status=2, timeout=20).text
    assert f"provgate.ini:{line}: " in said and says in said


def test_one_file_may_hold_both_as_windows_saves_it(gate, serve):
    trusted = make_certificate(gate.tmp)
    both = (gate.tmp / "server.key").read_text() + trusted.read_text()
    write(gate.tmp / "both.pem", "\ufeff" + both.replace("\n", "\r\n"))
    gate.configure("[server]\ntls_certificate = both.pem\ntls_key = both.pem\n")
    serve(trusts=trusted).get("/healthz").expect(200)
