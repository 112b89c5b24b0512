"""Kiln's routes, as a client written for Kiln uses them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from adapter_fixtures import canary_status, content_revision
from hf_trl_fixtures import Site, chat, complete, envelope_of, group, jsonl, make_model
from http_fixtures import FORM, GZIP, HF, JSON, files, form, pack, serve, server, unpack, until  # noqa: F401
from support import SHARED, flip, make_adapter, write
from teacher_fixtures import StandIn

MERGE, TEACHERS, DATASETS = "/v1/adapters/merge", "/v1/teachers", "/v1/eval/datasets"


@pytest.fixture
def site(gate):
    return Site(gate)


def trained(server, name):
    """Exports one row, downloads the export and does the trainer's work on it."""
    server.post(HF + "/sft/exports", {"name": name, "examples": [chat()]}).expect(201)
    for path, data in unpack(server.get(f"{HF}/exports/{name}/download").body).items():
        write(server.gate.tmp / "runs" / path, data)
    run = server.gate.tmp / "runs" / f"{name}.kiln-hf"
    complete(run)
    return run


def sources(**weights):
    return [{"name": name, "weight": weight} for name, weight in weights.items()]


def test_an_adapters_whole_life(server):
    source = make_adapter(server.gate.tmp / "source")
    size = sum(map(len, files(source).values()))
    assert server.upload(" a ", pack(source)).expect(200) == {"name": "a", "size_bytes": size, "files": 2}
    server.upload("a", pack(source)).expect(409, "adapter_already_exists")
    assert server.load("a").expect(200)["content_revision"] == content_revision(source)
    assert [(each["name"], each["status"]) for each in server.listing()["available"]] == [("a", "loaded")]
    assert server.get("/v1/adapters/a/detail").expect(200)["is_active"]
    server.delete("/v1/adapters/a").expect(409, "adapter_active")
    for _ in range(2):
        server.request("POST", "/v1/adapters/unload").expect(200)
    assert server.delete("/v1/adapters/a").expect(200) == {"status": "deleted", "name": "a"}
    for path in ["detail", "receipt", "download"]:
        server.get(f"/v1/adapters/a/{path}").expect(404, "adapter_not_found")
    server.delete("/v1/adapters/a").expect(404, "adapter_not_found")


def test_a_download_is_named_safely_and_can_be_uploaded_again(server):
    source = server.install('say "é"')
    reply = server.get("/v1/adapters/say%20%22%C3%A9%22/download")
    assert reply.headers["Content-Disposition"].encode("latin-1").decode() == r'attachment; filename="say \"é\".tar.gz"'
    assert unpack(reply.body) == {f'say "é"/{path}': data for path, data in files(source).items()}
    server.upload("again", reply.body).expect(200)


def test_a_download_fails_rather_than_leave_the_config_out(server):
    server.install("a")
    (server.dir / "a/adapter_config.json").rename(server.dir / "a/real")
    (server.dir / "a/adapter_config.json").symlink_to("real")
    assert server.get("/v1/adapters/a/download").expect(500)["error"]["code"] == "adapter_export_failed"


def test_adapters_named_like_routes_can_be_deleted(server):
    for name in ["load", "unload", "merge", "upload"]:
        server.install(name)
        server.delete(f"/v1/adapters/{name}").expect(200)


def test_bad_names_get_each_routes_own_code(server):
    archive = pack(server.install("a"))
    for name in [".a", "a/b", "a..b", "a\0b", "a\x7f", "x" * 256]:
        server.upload(name, archive).expect(400, "invalid_adapter_name")
        server.load(name).expect(400, "invalid_adapter_name")
        server.post(MERGE, {"output_name": name, "sources": sources(a=1)}).expect(400, "adapter_merge_bad_name")
        server.post(MERGE, {"output_name": "b", "sources": sources(**{name: 1})}).expect(400, "invalid_adapter_name")
    server.load("a", reason="a\0b").expect(422, "invalid_request", "`reason`")


def test_the_receipt_is_printed_again_or_is_the_servers_fault(server):
    server.install("a")
    receipt = {"schema_version": 1, "adapter": "a", "produced_at": "2026-07-16T12:00:00Z", "kiln_version": "0.5.8",
               "kernel_versions": {}, "seed": 7, "source_kind": "sft", "hyperparameters": {},
               "diagnostic_summary": {}, "post_eval": {}}
    write(server.dir / "a/receipt.json", receipt)
    assert server.get("/v1/adapters/a/receipt").expect(200) == receipt
    write(server.dir / "a/receipt.json", "{")
    server.get("/v1/adapters/a/receipt").expect(500, "internal_error")


def test_load_is_gated_and_a_refusal_leaves_the_live_adapter(server):
    for seed, name in enumerate(["live", "altered"]):
        server.install(name, seed=seed)
    server.load("live").expect(200)
    flip(server.dir / "altered/adapter_model.safetensors")
    make_adapter(server.dir / "by-hand")
    (server.dir / "empty").mkdir()
    held = make_adapter(server.gate.tmp / "held")
    write(held / "adapter_canary_status.json", canary_status("quarantined"))
    server.upload("held", pack(held)).expect(200)

    server.load("altered").expect(409, "adapter_policy_refused")
    server.load("altered", allow_quarantined=True).expect(409, "adapter_policy_refused")
    server.load("altered", allow_mismatch=True).expect(422, "invalid_request", "reason")
    server.load("by-hand").expect(409, "adapter_policy_refused")
    server.load("empty").expect(400, "adapter_layout_invalid")
    server.load("held").expect(409, "adapter_quarantined")
    listing = server.listing()
    assert listing["active"] == "live"
    assert [each["name"] for each in listing["available"] if not each["last_load_error"]] == ["live"]
    server.load("held", allow_quarantined=True).expect(200)
    server.load("altered", allow_mismatch=True, reason="a drill").expect(200)
    events = server.get("/v1/gate/audit?slot=default").expect(200)["events"]
    assert [event["outcome"] for event in events if event["outcome"] != "refused"] == ["activated", *["overridden"] * 2]


def test_merge_installs_an_adapter_that_loads_or_gives_its_code(server):
    for seed, name in enumerate("ab"):
        server.install(name, seed=seed)
    server.install("wide", rank=4)
    request = {"output_name": "m", "sources": sources(a=0.5, b=0.5), "unknown": 1}
    for change, status, code in [
        ({"sources": []}, 400, "adapter_merge_invalid"), ({"mode": "sum"}, 400, "adapter_merge_invalid"),
        ({"density": 0.5}, 400, "adapter_merge_invalid"),
        ({"sources": sources(a=1, wide=1)}, 400, "adapter_merge_invalid"),
        ({"sources": sources(a=1, none=1)}, 404, "adapter_not_found"),
        ({"output_name": "a"}, 409, "adapter_merge_output_exists"),
        ({"sources": None}, 422, "invalid_request"), ({"sources": sources(a="1")}, 422, "invalid_request"),
        ({"mode": "ties", "density": "half"}, 422, "invalid_request"),
    ]:
        server.post(MERGE, request | change).expect(status, code)
    assert server.post(MERGE, request).expect(200)["num_tensors"] == 2
    server.load("m").expect(200)
    assert not server.staged()


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared files")
def test_merges_equal_the_vectors(server):
    for line in (SHARED / "vectors/merge.jsonl").read_text().splitlines():
        row = json.loads(line)
        for name in (each["name"] for each in row["sources"]):
            # The vectors' manifests each name other base weights, which a merge refuses.
            for file in ["adapter_config.json", "adapter_model.safetensors"]:
                write(server.gate.tmp / name / file, (SHARED / "vectors/merge" / name / file).read_bytes())
            server.upload(name, pack(server.gate.tmp / name))
        server.post(MERGE, {**row, "output_name": row["mode"]}).expect(200)
        assert files(server.dir / row["mode"]) == files(SHARED / "vectors" / row["expected"])


def test_the_disk_cap_is_507(gate, serve):
    gate.configure("[server]\nmax_disk_bytes = 900\n")
    server = serve()
    server.upload("b", pack(server.install("a"))).expect(507, "adapter_disk_quota_exceeded")
    server.post(MERGE, {"output_name": "b", "sources": sources(a=1)}).expect(507, "adapter_disk_quota_exceeded")


def test_an_exports_whole_life_has_one_etag(site, server):
    created = server.post(HF + "/sft/exports", {"name": "e", "examples": [chat("x" * 3_000_000)]})
    summary = created.expect(201)
    etag = f'"{summary["export_sha256"]}"'
    server.post(HF + "/sft/exports", {"name": "e", "examples": [chat()]}).expect(409, "hf_trl_export_exists")
    assert server.get(HF + "/exports").expect(200) == {"data": [summary]}
    detail, download = server.get(HF + "/exports/e"), server.get(summary["download_url"])
    assert [each.headers["ETag"] for each in (created, detail, download)] == [etag] * 3
    assert download.headers["Content-Disposition"] == 'attachment; filename="e.kiln-hf.tar.gz"'
    assert download.headers["Cache-Control"] == "private, no-store"
    assert json.loads(unpack(download.body)["e.kiln-hf/kiln_hf_export.json"]) == detail.json["manifest"]
    server.post(HF + "/grpo/exports", {"name": "g", "groups": [group(detail.json["manifest"]["model"])]}).expect(201)

    for bad in ["*", "W/" + etag, etag[1:-1]]:
        server.delete(HF + "/exports/none", {"If-Match": bad}).expect(400, "hf_trl_invalid_request")
    server.begin("DELETE", HF + "/exports/e", [("If-Match", etag)] * 2).reply().expect(400, "hf_trl_invalid_request")
    reply = server.delete(HF + "/exports/e", {"If-Match": f'"sha256:{"0" * 64}"'})
    reply.expect(412, "hf_trl_export_precondition_failed")
    server.delete(HF + "/exports/e", {"If-Match": etag}).expect(200)
    server.get(summary["download_url"]).expect(404, "hf_trl_export_not_found")
    flip(site.registry / "g.kiln-hf/train.jsonl", 20)
    server.get(HF + "/exports/g/download").expect(500, "hf_trl_export_failed")


def test_any_fault_in_an_export_request_is_400(site, server):
    path, good = HF + "/sft/exports", {"name": "e", "examples": [chat()]}
    rows = write(site.tmp / "rows.jsonl", jsonl([chat()]))
    for value in [[], {}, good | {"new": 1}, good | {"name": "a.b"}, good | {"adapter_dir": str(site.tmp)},
                  {"name": "e", "dataset_path": str(rows)}, {"name": "e", "examples": [{"messages": []}]}]:
        server.post(path, value).expect(400, "hf_trl_invalid_request")
    for body, headers in [("", JSON), ("{", JSON), (json.dumps(good), {})]:
        server.request("POST", path, body, headers).expect(400, "hf_trl_invalid_request")
    server.begin("POST", path,
                 JSON | {"Content-Length": (256 << 20) + 1}).cut().reply().expect(400, "hf_trl_invalid_request")
    server.post(path, good | {"input_adapter": "none"}).expect(404, "adapter_not_found")
    assert server.get(HF + "/exports").json == {"data": []} and not list(site.gate.home.glob(".request-*"))


def test_a_chunked_import_is_verified_installed_and_loadable(site, server):
    run, path = trained(server, "e"), HF + "/peft/imports/tuned"
    body = envelope_of(run, "tuned")
    for sent, headers in [(body, {}), (body, GZIP | {"Content-Encoding": "gzip"}), (b"", GZIP), (body[:-5], GZIP),
                          (body + b"x", GZIP), (envelope_of(run, "other"), GZIP)]:
        server.request("POST", path, sent, headers).expect(400, "hf_trl_import_invalid")
    server.begin("POST", path, [*GZIP.items()] * 2).reply().expect(400, "hf_trl_import_invalid", "repeated")
    server.request("POST", HF + "/peft/imports/a%20b", body, GZIP).expect(400, "hf_trl_import_invalid")
    server.request("POST", HF + "/peft/imports/.a", body, GZIP).expect(400, "invalid_adapter_name")
    assert not server.staged()

    reply = server.request("POST", path, iter([body[:100], body[100:]]), GZIP)
    assert reply.headers["ETag"] == f'"{reply.expect(201)["import_sha256"]}"'
    assert server.load("tuned").expect(200)["content_revision"] == reply.json["content_revision"]
    server.request("POST", path, b"x" * 20_000_000, GZIP).expect(409, "adapter_already_exists")


def test_an_import_for_another_model_or_that_idles_is_refused(gate, serve):
    site = Site(gate, "idle_timeout = 1\n")
    server = serve()
    body = envelope_of(trained(server, "e"), "tuned")
    server.stop()
    make_model(site.model, seed=1)
    server.start()
    server.request("POST", HF + "/peft/imports/tuned", body, GZIP).expect(409, "hf_trl_import_identity_mismatch")
    stalled = server.begin("POST", HF + "/peft/imports/tuned", GZIP | {"Content-Length": len(body)}, body[:50])
    stalled.reply().expect(408, "hf_trl_import_timeout")
    assert not server.staged()


def test_without_a_model_exports_and_imports_are_unavailable(server):
    server.post(HF + "/sft/exports", {"name": "e", "examples": [chat()]}).expect(503, "hf_trl_unavailable")
    server.request("POST", HF + "/peft/imports/a", b"x", GZIP).expect(503, "hf_trl_unavailable")
    assert server.get(HF + "/exports").expect(200) == {"data": []}


def test_a_named_dataset_is_kept_listed_exported_and_deleted(site, server):
    def upload(**parts):
        return server.request("POST", DATASETS + "/upload", form(**parts), FORM)

    manifest = upload(file=json.dumps([chat(), chat()]).encode(), name="d", format="sft", description="é").expect(200)
    assert (manifest["format"], manifest["num_rows"], manifest["description"]) == ("sft_chat", 2, "é")
    upload(name="d", file=b"{}").expect(409, "dataset_exists")
    for parts in [{"name": "x"}, {"file": b"{}"}, {"name": "a/b", "file": b"{}"},
                  {"name": "x", "format": "csv", "file": b""}]:
        upload(**parts).expect(400, "dataset_invalid")
    assert server.get(DATASETS).expect(200) == {"datasets": [manifest]}
    assert server.get(DATASETS + "/d").expect(200) == manifest
    assert server.post(HF + "/sft/exports", {"name": "e", "dataset": "d"}).expect(201)["row_count"] == 2
    server.delete(DATASETS + "/d").expect(200)
    server.get(DATASETS + "/d").expect(404, "dataset_not_found")
    server.delete(DATASETS + "/d").expect(404, "dataset_not_found")


def test_teachers_are_registered_listed_and_deleted(server):
    request = {"alias": "a/b c", "kind": "fixture", "model_id": "m"}
    entry = server.post(TEACHERS, request).expect(200)
    server.post(TEACHERS, request).expect(409, "teacher_alias_exists")
    for value in [{}, request | {"api_key_env": "KEY"}, request | {"kind": "other"}, request | {"adapter_dir": "x"}]:
        server.post(TEACHERS, value).expect(400, "teacher_registration_invalid")
    server.post(TEACHERS, {"alias": "l", "kind": "local", "adapter": ".."}).expect(400, "invalid_adapter_name")
    server.request("POST", TEACHERS, "{}").expect(415)
    assert server.get(TEACHERS).expect(200) == {"teachers": [entry]}
    assert server.delete(TEACHERS + "/a%2Fb%20c").expect(200)["alias"] == "a/b c"
    server.delete(TEACHERS + "/a%2Fb%20c").expect(404, "teacher_not_found")


def test_remote_teachers_are_probed_two_at_a_time(server):
    with StandIn() as vllm, ThreadPoolExecutor(2) as pool:
        def register(alias, model="example/big"):
            return server.post(TEACHERS, {"alias": alias, "kind": "remote", "provider": "vllm", "model_id": model,
                                          "url": vllm.url})

        register("wrong", "example/other").expect(502, "teacher_identity_probe_failed")
        respond, released = vllm.respond, threading.Event()
        vllm.respond = lambda *args: released.wait(60) and respond(*args)
        vllm.requests.clear()
        held = [pool.submit(register, alias) for alias in "ab"]
        until(lambda: len(vllm.requests) == 2)
        busy = register("c")
        released.set()
        busy.expect(503, "teacher_identity_probe_busy")
        assert busy.headers["Retry-After"] == "5"
        assert all(each.result().expect(200)["usable"] for each in held)
