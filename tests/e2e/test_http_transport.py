"""The server as such: routing, bodies and forms, who may call, limits, and stopping."""

import fcntl
import http.client
import json
import os
import random
import re
import signal
import socket

import jsonschema
import pytest
from http_fixtures import (BOUNDARY, FORM, HF, JSON, KILN_ROUTES, Reply, files, form, pack, serve,  # noqa: F401
                           server, sized, until)
from support import flip, make_adapter, write

UPLOAD = "/v1/adapters/upload"
LOAD = "/v1/adapters/load"
TOKEN = "correct-horse"


@pytest.fixture
def archive(tmp_path):
    return pack(make_adapter(tmp_path / "source", width=4096))


def test_openapi_has_kilns_routes_and_only_routes_that_answer(server):
    document = server.get("/openapi.json").expect(200)
    entries = {(method.upper(), path): entry
               for path, methods in document["paths"].items() for method, entry in methods.items()}
    assert {key for key in entries if not re.match("/(v1/gate/|healthz|metrics|openapi)", key[1])} == set(KILN_ROUTES)
    for (method, path), entry in entries.items():
        named = {each["name"] for each in entry.get("parameters", []) if each["in"] == "path"}
        assert named == set(re.findall(r"\{(\w+)\}", path)), path
        for holder in [*entry["responses"].values(), entry.get("requestBody", {})]:
            for content in holder.get("content", {}).values():
                jsonschema.Draft202012Validator.check_schema(content["schema"])
        target = re.sub(r"\{\w+\}", "x", path)
        assert method in server.request("PATCH", target).headers["Allow"]
        server.request(method, target)
    # A request is counted only once its reply has left.
    counted = re.compile(r'requests_total\{method="(\w+)",route="([^"]+)"')
    until(lambda: set(counted.findall(server.get("/metrics").body.decode())) == set(entries))


def test_unknown_paths_and_methods_get_an_error_body(server):
    for path in ["/page/", "/v1/adapters/", "/v1/adapters//detail", "/v1/adapters/a/b/detail", "/v1%2Fadapters"]:
        server.get(path).expect(404, "not_found")
    server.post("/v1/nothing", {"a": "b" * 3_000_000}).expect(404, "not_found")
    wrong = server.get(LOAD)
    wrong.expect(405, "method_not_allowed")
    assert wrong.headers["Allow"] == "POST, DELETE"


def test_a_segment_is_decoded_once_and_stays_one_segment(server):
    for name in ["a%2Fb", "%2e%2e", "a%00b", "a%0Ab", "%ff", "a%5Cb"]:
        server.get(f"/v1/adapters/{name}/detail").expect(400, "invalid_adapter_name")
    server.install("a%2Fb+c é")
    assert server.get("/v1/adapters/a%252Fb+c%20%C3%A9/detail?name=x&y").expect(200)["name"] == "a%2Fb+c é"


def test_one_connection_carries_replies_errors_heads_and_downloads(server):
    server.install("a")
    connection = server.connect()
    for method, path, status in [("GET", "/healthz", 200), ("GET", "/none", 404), ("HEAD", "/v1/teachers", 200),
                                 ("GET", "/v1/adapters", 200), ("GET", "/v1/adapters/a/download", 200),
                                 ("POST", "/v1/adapters/unload", 200)]:
        connection.request(method, path)
        Reply(connection.getresponse()).expect(status)
        assert connection.sock
    for path in ["/v1/adapters/a/download", "/healthz"]:
        connection.request("HEAD", path)
        assert Reply(connection.getresponse()).status == 200


def test_json_that_cannot_be_decoded_gets_kilns_statuses(server):
    server.request("POST", LOAD, '{"name":"a"}').expect(415, "unsupported_media_type")
    server.request("POST", LOAD, '{"name":"a"}', {"Content-Type": "text/plain"}).expect(415)
    for text in ["", "{", '{"name":"a"} x', b'{"name":"\xff"}', "[" * 100_000]:
        server.request("POST", LOAD, text, JSON).expect(400, "invalid_json")
    for value in [{}, {"name": 1}, {"name": "a", "reload": "yes"}, [], None]:
        server.post(LOAD, value).expect(422, "invalid_request")
    large = json.dumps({"name": "a" * (2 << 20)}).encode()
    server.request("POST", LOAD, large, JSON).expect(413, "payload_too_large")
    server.request("POST", LOAD, iter([large] * 4), JSON).expect(413, "payload_too_large")
    loose = {"Content-Type": "Application/JSON ; charset=utf-8"}
    server.request("POST", LOAD, b'\xef\xbb\xbf{"name":"a","new":1}\r\n', loose).expect(404, "adapter_not_found")


def test_a_caller_cannot_choose_the_adapter_directory(server, tmp_path):
    make_adapter(tmp_path / "elsewhere/a")
    elsewhere = str(tmp_path / "elsewhere")
    server.load("a", adapter_dir=elsewhere).expect(404, "adapter_not_found")
    assert server.get(f"/v1/adapters?adapter_dir={elsewhere}").expect(200)["available"] == []
    body = form(adapter_dir=elsewhere, name="b", archive=pack(tmp_path / "elsewhere/a"))
    server.request("POST", UPLOAD, body, FORM).expect(200)
    assert (server.dir / "b").is_dir() and not (tmp_path / "elsewhere/b").exists()


def test_ambiguous_framing_is_refused(server):
    for headers in [[("Transfer-Encoding", "gzip")], [("Transfer-Encoding", "chunked"), ("Content-Length", 2)],
                    [("Content-Length", 2), ("Content-Length", 3)]]:
        server.begin("POST", LOAD, [*JSON.items(), *headers], b"{}").reply().expect(422, "invalid_request")


def test_forms_are_read_as_clients_really_write_them(server, archive):
    plain = form(name="NAME", archive=archive)
    kind = FORM["Content-Type"]
    variants = [
        (form(archive=archive, name="NAME"), kind),
        (form(x=b"\r\n--" * 100_000, archive=archive, y="z", name="NAME"), kind),
        (plain, kind + "; charset=utf-8"),
        (plain, f'Multipart/Form-Data; charset="a;boundary=b"; Boundary="{BOUNDARY}"'),
        (plain.replace(b'name="name"', b"name=name").replace(b"Content-Disposition", b"content-disposition"), kind),
        (plain.replace(b'name="archive"; filename="f"', b'filename="; name=x"; name="archive"'), kind),
        (b"a preamble\r\n" + plain + b"an epilogue", kind),
        (plain[:-2], kind),
    ]
    for index, (body, media_type) in enumerate(variants):
        sent = body.replace(b"\r\nNAME\r\n", b"\r\nv%d\r\n" % index)
        assert server.request("POST", UPLOAD, sent, {"Content-Type": media_type}).expect(200)["name"] == f"v{index}"


def test_a_file_arrives_whole_however_it_is_split_and_whatever_it_holds(server):
    rng = random.Random(6)
    delimiter = f"\r\n--{BOUNDARY}".encode()
    for index in range(12):
        data = b"".join(delimiter[:rng.randrange(len(delimiter))] + b"x" * rng.choice([1, 9, 9000])
                        for _ in range(rng.choice([1, 40, 900])))
        body = form(file=data, name=f"d{index}", format="raw")
        cuts = sorted({0, len(body), *rng.sample(range(len(body)), 100), *range(len(body) - 180, len(body), 3)})
        chunks = (body[start:end] for start, end in zip(cuts, cuts[1:]))
        server.request("POST", "/v1/eval/datasets/upload", chunks, FORM).expect(200)
        assert (server.dir / f".eval/datasets/d{index}/data.jsonl").read_bytes() == data


def test_a_bad_form_is_refused_and_leaves_nothing(server, archive):
    whole = form(name="a", archive=archive)
    unclosed = whole[:whole.rindex(b"--" + BOUNDARY.encode())]
    for body, says in [
        (b"", "closing boundary"), (whole[:len(whole) // 2], "closing boundary"), (unclosed, "closing boundary"),
        (form(name="a"), "no part named `archive`"), (form(archive=archive), "name"),
        (unclosed + form(archive=archive), "two parts named `archive`"),
        (unclosed + form(name="b"), "two parts named `name`"),
        (form(name="a" * 70_000, archive=archive), "longer than"),
        (form(**{f"x{n}": "" for n in range(1001)}), "over 1000 parts"),
        (form(**{"x" * 20_000: ""}), "bytes of headers"),
        (form(name="a", archive=archive[:-9]), ""), (form(name="a", archive=b"not gzip" * 1_000_000), ""),
    ]:
        server.request("POST", UPLOAD, body, FORM).expect(400, "adapter_import_invalid", says)
    for media_type in ["multipart/form-data", "application/gzip"]:
        server.request("POST", UPLOAD, whole, {"Content-Type": media_type}).expect(400, "adapter_import_invalid")
    assert server.listing()["available"] == [] and not server.staged()


def test_a_cut_request_gets_its_error_and_leaves_nothing(server, archive):
    body = form(name="a", archive=archive) + b"more"
    for length in [0, 100, len(body) // 2, len(body) - 1]:
        cut = server.begin("POST", UPLOAD, sized(FORM, body), body[:length]).cut()
        cut.reply().expect(400, "adapter_import_invalid", "cut short")
        assert not server.staged()
    server.begin("POST", UPLOAD, sized(FORM, body), body[:5000]).socket.close()
    until(lambda: b"in_flight 1\n" in server.get("/metrics").body)
    assert server.listing()["available"] == [] and not server.staged()


def test_an_oversized_upload_is_refused_before_its_body_is_invited(server):
    request = server.begin("POST", UPLOAD, {**FORM, "Content-Length": 3 << 30, "Expect": "100-continue"})
    assert request.socket.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 400"
    request.reply().expect(400, "adapter_import_invalid", "larger than")


def test_idle_clients_are_dropped(gate, serve, archive):
    gate.configure("[server]\nidle_timeout = 1\n")
    server = serve()
    body = form(name="a", archive=archive)
    silent = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    server.begin("POST", UPLOAD, sized(FORM, body), body[:5000]).reply().expect(408, "request_timeout")
    assert silent.recv(1) == b"" and not server.staged()


def test_connections_past_the_limit_are_closed_until_one_ends(gate, serve):
    gate.configure("[server]\nmax_connections = 2\n")
    server = serve()
    held = [server.connect(), server.connect()]
    for connection in held:
        connection.request("GET", "/healthz")
        Reply(connection.getresponse()).expect(200)

    def answers():
        try:
            return server.exchange("GET", "/healthz").status == 200
        except ConnectionError:
            return False

    assert not answers()
    held[0].close()
    until(answers)


def test_a_low_soft_limit_on_descriptors_does_not_limit_connections(gate, serve):
    gate.prefix = ["prlimit", "--nofile=32:"]
    server = serve()
    held = [server.connect() for _ in range(40)]
    for connection in held:
        connection.request("GET", "/v1/adapters")
        Reply(connection.getresponse()).expect(200)


def test_a_download_that_fails_part_way_is_not_taken_for_whole(server):
    server.install("a")
    big = write(server.dir / "a/big", random.Random(0).randbytes(1 << 20) * 48)
    connection = server.connect()
    connection.request("GET", "/v1/adapters/a/download")
    response = connection.getresponse()
    big.write_bytes(b"")
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    until(lambda: "/v1/adapters/a/download 500" in server.log.read_text())


@pytest.mark.parametrize("change", ["replaced", "rewritten"])
def test_a_download_never_mixes_two_versions(server, change):
    server.install("a")
    big = write(server.dir / "a/a-big", random.Random(0).randbytes(1 << 20) * 48)
    connection = server.connect()
    connection.request("GET", "/v1/adapters/a/download")
    response = connection.getresponse()
    if change == "replaced":
        server.delete("/v1/adapters/a").expect(200)
        server.install("a", seed=1)
    else:
        flip(big)
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    until(lambda: "changed while it was being packed" in server.log.read_text())


def test_a_burst_on_one_route_takes_turns_and_holds_up_no_other(server, tmp_path):
    archive = pack(make_adapter(tmp_path / "source"))
    server.install("first")
    lock = os.open(server.dir, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    bodies = [form(name=f"a{index}", archive=archive) for index in range(20)]
    uploads = [server.begin("POST", UPLOAD, sized(FORM, body), body) for body in bodies]
    until(lambda: b"in_flight 21\n" in server.get("/metrics").body and len(server.staged()) >= 16)
    assert len(server.listing()["available"]) == 1 and len(server.staged()) == 16
    os.close(lock)
    for upload in uploads:
        upload.reply().expect(200)


def test_stalled_clients_keep_no_turn_from_others(gate, serve, archive):
    gate.configure("[server]\nidle_timeout = 600\n")
    server = serve()
    server.install("small")
    server.install("big")
    write(server.dir / "big/big", random.Random(0).randbytes(1 << 20) * 16)
    body = form(name="stalled", archive=archive)
    requests = [("POST", UPLOAD, sized(FORM, body), body[:5000]), ("GET", "/v1/adapters/big/download", {}),
                ("POST", HF + "/sft/exports", {**JSON, "Content-Length": 9}, b"{")]
    stalled = [server.begin(*request) for request in requests for _ in range(16)]
    until(lambda: b"in_flight 49\n" in server.get("/metrics").body)
    server.upload("a", archive).expect(200)
    server.get("/v1/adapters/small/download").expect(200)
    server.post(HF + "/sft/exports", {}).expect(400)
    for each in stalled:
        each.socket.close()


def test_every_way_of_failing_gives_the_turn_back(server):
    for _ in range(17):
        server.begin("POST", UPLOAD, {**FORM, "Content-Length": 9}, b"x").cut().reply().expect(400)
        server.exchange("POST", LOAD, "[" + "1," * 40_000, JSON).expect(400, "invalid_json")
        server.exchange("HEAD", "/metrics").expect(200)


def test_without_a_token_a_web_page_cannot_drive_the_server(server):
    port = server.port
    for host in ["localhost", f"LOCALHOST:{port}", f"[::1]:{port}", f"127.0.0.2:{port}"]:
        server.get("/v1/adapters", {"Host": host}).expect(200)
    for host in ["example.com", "localhost.example.com", "127.0.0.1.example.com", "x@localhost", "0.0.0.0", ""]:
        server.get("/v1/adapters", {"Host": host}).expect(403, "forbidden", "Host")
    server.get("/v1/adapters", {"Origin": server.url}).expect(200)
    for origin in ["null", f"http://example.com:{port}", f"http://localhost:{port + 1}"]:
        server.request("POST", "/v1/adapters/unload", None, {"Origin": origin}).expect(403, "forbidden", "site")
    server.get("/v1/adapters", {"Sec-Fetch-Site": "cross-site"}).expect(403, "forbidden", "site")


def test_without_a_token_only_loopback_is_bound(gate):
    for address in ["0.0.0.0:0", "[::]:0"]:
        assert "has no token" in gate.run("serve", "--listen", address, status=2, timeout=20).text
    for address in ["8420", ":8420", "127.0.0.1:65536", "127.0.0.1:"]:
        assert "not HOST:PORT" in gate.run("serve", "--listen", address, status=2, timeout=20).text


def test_a_taken_port_and_bad_settings_stop_the_start(gate, server):
    assert "another port" in gate.run("serve", "--listen", f"127.0.0.1:{server.port}", status=3).text
    start = ["serve", "--listen", "127.0.0.1:0"]
    assert "token is empty" in gate.run(*start, env={"PROVGATE_TOKEN": ""}, status=2, timeout=20).text
    for setting, says in [("token_file = absent", "absent"), ("idle_timeout = 0", "idle_timeout"),
                          ("tokn_file = x", "token_file")]:
        gate.configure(f"[server]\n{setting}\n")
        assert says in gate.run(*start, status=2, timeout=20).text


def test_a_token_is_demanded_and_never_logged(serve, archive):
    server = serve("--log-requests", env={"PROVGATE_TOKEN": TOKEN})
    server.get(f"/v1/adapters?key={TOKEN}", {"Host": "models.example.com"}).expect(200)
    server.get("/metrics", {"Authorization": f"bearer {TOKEN}"}).expect(200)
    for shown in ["", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN]:
        server.get("/v1/adapters", {"Authorization": shown}).expect(401, "unauthorized")
    server.headers = {}
    for path in ["/metrics", "/openapi.json", "/none"]:
        assert server.get(path).headers["WWW-Authenticate"] == "Bearer"
    server.upload("a", archive).expect(401, "unauthorized")
    server.get("/healthz").expect(200)
    server.stop()
    assert "GET /v1/adapters 401" in server.log.read_text() and TOKEN[:-1] not in server.log.read_text()


def test_a_token_file_may_have_a_bom_and_a_line_end(gate, serve):
    write(gate.tmp / "token", f"\ufeff{TOKEN}\r\n")
    gate.configure("[server]\ntoken_file = token\n")
    server = serve()
    server.exchange("GET", "/v1/adapters").expect(401, "unauthorized")
    server.exchange("GET", "/v1/adapters", None, {"Authorization": f"Bearer {TOKEN}"}).expect(200)


def test_metrics_count_by_route_and_status(server):
    for name in "abc":
        server.get(f"/v1/adapters/{name}/detail")
    labels = 'method="GET",route="/v1/adapters/{name}/detail",status="404"'
    until(lambda: f"provgate_http_requests_total{{{labels}}} 3\n".encode() in server.get("/metrics").body)
    text = server.get("/metrics").body.decode()
    assert f'provgate_http_request_duration_seconds_bucket{{{labels},le="+Inf"}} 3\n' in text
    assert all(re.fullmatch(r"# (HELP|TYPE) \w+ .+|\w+(\{.+\})? [\d.]+", line) for line in text.splitlines())


def test_sigterm_finishes_what_arrives_and_clears_what_does_not(server, archive, tmp_path):
    idle = server.connect()
    idle.request("GET", "/healthz")
    Reply(idle.getresponse())
    server.listing()
    bodies = [form(name=name, archive=archive) for name in ("done", "stalled")]
    done, stalled = (server.begin("POST", UPLOAD, sized(FORM, body), body[:5000]) for body in bodies)
    until(lambda: len(server.staged()) == 2)
    server.process.send_signal(signal.SIGTERM)

    def refused():
        idle.request("GET", "/healthz")
        return Reply(idle.getresponse()).status == 503

    until(refused)
    done.socket.sendall(bodies[0][5000:])
    done.reply().expect(200)
    stalled.reply().expect(503, "server_shutting_down")
    assert server.process.wait(60) == 0
    assert files(server.dir / "done") == files(tmp_path / "source")
    assert not server.staged() and not (server.dir / "stalled").exists()
