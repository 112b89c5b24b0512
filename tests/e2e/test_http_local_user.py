"""Without a token, the server answers only its own user and root."""

import http.client
import os
import shutil
import signal
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import http_fixtures
from http_fixtures import FORM, Reply, form, pack, serve, server, until  # noqa: F401
from support import BUILD, Gate, make_adapter

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
SERVICE, STRANGER = 61001, 61002


@contextmanager
def acting_as(user):
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def connect(port, user, host="127.0.0.1"):
    with acting_as(user):
        opened = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    opened.connect((host, port))
    return opened


def ask(port, user, *request, host="127.0.0.1"):
    connection = http.client.HTTPConnection("localhost", port, timeout=60)
    with connect(port, user, host) as connection.sock:
        connection.request(*request)
        return Reply(connection.getresponse())


def test_another_user_can_neither_upload_nor_read(server):
    body = form(name="a", archive=pack(make_adapter(server.gate.tmp / "a")))
    for request in [("POST", "/v1/adapters/upload", body, FORM), ("GET", "/v1/adapters")]:
        ask(server.port, STRANGER, *request).expect(403, "forbidden", "only its own user and root")
    assert server.listing()["available"] == []


@pytest.mark.parametrize("listen, host", [("[::1]:0", "::1"), ("127.0.0.1:0", "::ffff:127.0.0.1")])
def test_the_user_is_known_over_ipv6(serve, listen, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    port = serve(listen=listen).port
    ask(port, 0, "GET", "/v1/adapters", host=host).expect(200)
    ask(port, STRANGER, "GET", "/v1/adapters", host=host).expect(403, "forbidden")


def test_a_user_who_hangs_up_first_is_not_taken_for_root(serve):
    started = serve("--log-requests")
    started.install("a")
    started.process.send_signal(signal.SIGSTOP)
    with connect(started.port, STRANGER) as client:
        client.sendall(b"DELETE /v1/adapters/a HTTP/1.1\r\nHost: localhost\r\n\r\n")
    started.process.send_signal(signal.SIGCONT)
    until(lambda: "DELETE /v1/adapters/a" in started.log.read_text())
    assert "DELETE /v1/adapters/a 403" in started.log.read_text() and (started.dir / "a").is_dir()


def test_a_token_lets_any_user_in(serve):
    started = serve(env={"PROVGATE_TOKEN": "secret"})
    ask(started.port, STRANGER, "GET", "/v1/adapters", None, started.headers).expect(200)


def test_a_service_user_is_answered_and_so_is_root(monkeypatch):
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(BUILD / "stage", Path(directory, "stage"), symlinks=True)
        monkeypatch.setattr(http_fixtures, "PROVGATE", Path(directory, "stage/bin/provgate"))
        os.chown(directory, SERVICE, SERVICE)
        gate = Gate(directory)
        gate.prefix = ["setpriv", f"--reuid={SERVICE}", f"--regid={SERVICE}", "--clear-groups"]
        started = http_fixtures.Server(gate)
        try:
            for user, status in [(SERVICE, 200), (0, 200), (STRANGER, 403)]:
                ask(started.port, user, "GET", "/v1/adapters").expect(status)
        finally:
            started.stop()
