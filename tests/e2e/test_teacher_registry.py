"""`provgate teacher`: the registry, and the probe against a stand-in on loopback."""

import concurrent.futures
import json
import mmap
import subprocess
import time

import pytest
from http_fixtures import serve  # noqa: F401
from support import SHARED, digest, flip, make_adapter, write
from teacher_fixtures import StandIn, adapter_identity, canonical, fingerprint, identity, make_model

SECRET = "s3cret-value"


@pytest.fixture
def vllm():
    with StandIn() as server:
        yield server


@pytest.fixture
def registry(gate):
    return gate.home / "adapters/teachers.json"


def register(gate, alias, *args, **options):
    return gate.run("teacher", "register", alias, *args, "--format", "json", **options)


def fixture(gate, alias, *args, **options):
    return register(gate, alias, "--kind", "fixture", "--model-id", "m", *args, **options)


def remote(gate, url, *args, **options):
    return register(gate, "big", "--kind", "remote", "--provider", "vllm", "--model-id", "example/big",
                    "--url", url, *args, **options)


def listing(gate):
    return {entry["spec"]["alias"]: entry for entry in gate.json("teacher", "list")["teachers"]}


def credential(gate, origin, more=""):
    gate.configure(f"[teacher lab]\norigin = {origin}\napi_key_env = LAB_KEY\n{more}")
    gate.env["LAB_KEY"] = SECRET


def spec(**members):
    unset = "alias kind provider model_id max_top_k vocab_size supports_full_vocab tokenizer_hash url notes adapter"
    return {**dict.fromkeys(unset.split()), **members}


def test_fixtures_are_stored_ascending_as_kiln_writes_them(gate, registry):
    assert listing(gate) == {} and not gate.home.exists()
    entry = json.loads(fixture(gate, "z/é", "--notes", " a\nb ").out)
    fixture(gate, "a")
    stored = {"a": spec(alias="a", kind="fixture", model_id="m"),
              "z/é": spec(alias="z/é", kind="fixture", model_id="m", notes=" a\nb ")}
    assert entry == {"spec": stored["z/é"], "capabilities": None, "status": "configured", "usable": True}
    assert registry.read_text() == json.dumps(stored, indent=2, ensure_ascii=False)
    assert list(listing(gate)) == ["a", "z/é"]


def test_an_entry_changes_only_by_deleting_it(gate):
    fixture(gate, "a")
    assert "already has the alias" in fixture(gate, "a", status=1).text
    assert gate.json("teacher", "delete", "a") == {"status": "deleted", "alias": "a"}
    assert "no teacher has" in gate.run("teacher", "delete", "a", status=1).text
    fixture(gate, "a")


def test_racing_registrations_lose_nothing_and_share_no_alias(gate):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        done = list(pool.map(lambda alias: fixture(gate, alias, status=None).returncode, "aaaabcde"))
    assert sorted(done) == [0] * 5 + [1] * 3 and list(listing(gate)) == list("abcde")


@pytest.mark.parametrize("args, reason", [
    (["\u3000", "--kind", "fixture", "--model-id", "m"], "`alias` is required"),
    (["\udcff", "--kind", "fixture", "--model-id", "m"], "not UTF-8"),
    (["a", "--kind", "other", "--model-id", "m"], "`kind` must be"),
    (["a", "--kind", "fixture"], "`model_id` is required"),
    (["a", "--kind", "fixture", "--model-id", "m", "--adapter", "x"], "only for a local"),
    (["a", "--kind", "local", "--credential-id", "x"], "only for a remote"),
    (["a", "--kind", "local", "--adapter", "../x"], "name"),
    (["a", "--kind", "local"], "needs a base identity"),
    (["a", "--kind", "remote", "--model-id", "m", "--provider", "sglang"], "must be vllm"),
    (["a", "--kind", "remote", "--model-id", "m", "--provider", "vllm"], "`url` is required"),
])
def test_a_wrong_request_stores_nothing(gate, registry, args, reason):
    assert reason in register(gate, *args, status=2).text
    assert not registry.exists()


@pytest.mark.parametrize("text", [
    "", "[]", '{"a": {"alias": "a", "kind": "fixture", "model_id": "m"},}', '{"a": null}',
    '{"a": {"alias": "a", "kind": "fixture"}}', '{"a": {"alias": "b", "kind": "fixture", "model_id": "m"}}',
    '{"a": {"alias": "a", "kind": "fixture", "model_id": "m", "future": 1, "api_key_env": "K"}}',
    '{"a": {"alias": "a", "kind": "remote", "model_id": "m", "identity": {}}}',
])
def test_a_registry_that_does_not_parse_is_never_overwritten(gate, registry, text):
    write(registry, text)
    for done in fixture(gate, "b", status=1), gate.run("teacher", "delete", "a", status=1), \
            gate.run("teacher", "list", status=1):
        assert "teachers.json" in done.text
    assert registry.read_text() == text


def test_an_old_entry_loses_its_variable_and_is_unverified(gate, registry):
    old = {"alias": "a", "kind": "remote", "model_id": "m", "url": "https://a.invalid", "api_key_env": "OLD_KEY"}
    write(registry, "\ufeff" + json.dumps({"a": old}, indent=1).replace("\n", "\r\n"))
    entry = listing(gate)["a"]
    assert (entry["status"], entry["usable"], entry["capabilities"]) == ("legacy_unverified", False, None)
    assert json.loads(registry.read_text()) == {"a": entry["spec"]} and "OLD_KEY" not in registry.read_text()


def test_stored_specs_are_judged_at_each_listing(gate, registry):
    label = {"kind": "fixture", "model_id": "m"}
    far = {"kind": "remote", "provider": "vllm", "model_id": "example/big", "url": "http://localhost:1",
           "identity": identity()}
    cases = {
        "capped": ({**label, "max_top_k": 9, "vocab_size": 4}, None),
        "full": ({**label, "supports_full_vocab": True}, "supports_full_vocab"),
        "no-top": ({**label, "max_top_k": 0}, "max_top_k is 0"),
        "no-vocabulary": ({**label, "vocab_size": 0}, "vocab_size is 0"),
        "identified": ({**label, "identity": identity()}, "cannot have an identity"),
        "unset": ({**far, "max_top_k": 0, "tokenizer_hash": ""}, None),
        "other-top": ({**far, "max_top_k": 2}, "max_top_k differs"),
        "other-model": ({**far, "model_id": "x"}, "served_model_id"),
        "other-provider": ({**far, "provider": "tgi"}, "must be vllm"),
        "lost-credential": ({**far, "credential_id": "lab"}, "not configured"),
        "local": ({**label, "kind": "local", "identity": identity()}, "base identity"),
    }
    write(registry, {alias: {"alias": alias, **stored} for alias, (stored, _) in cases.items()})
    entries = listing(gate)
    for alias, (_, problem) in cases.items():
        assert entries[alias]["usable"] == (entries[alias]["status"] != "unavailable") == (not problem)
        assert not problem or problem in entries[alias]["status_message"]
    assert entries["capped"]["capabilities"]["max_top_k"] == 4
    assert entries["other-provider"]["capabilities"] is None


def test_a_remote_teacher_is_probed_twice_and_pinned(gate, vllm):
    entry = json.loads(remote(gate, vllm.url).out)
    request = {"add_special_tokens": False, "max_tokens": 1, "model": "example/big", "n": 1, "prompt": [0, 0],
               "stream": False, "temperature": 0.0}
    assert [body for _, _, body in vllm.requests] == [{**request, "prompt_logprobs": k} for k in (1, 3)]
    assert all(h["Content-Type"] == "application/json" and "Authorization" not in h for _, h, _ in vllm.requests)
    limits = {"vocab_size": 32, "max_top_k": 3, "supports_full_vocab": False,
              "tokenizer_hash": identity()["tokenizer_vocab_sha256"]}
    manifest = {"schema": "kiln.off-policy-distillation-manifest.v1", "teacher_identity": identity()}
    assert entry == {
        "spec": spec(alias="big", kind="remote", provider="vllm", model_id="example/big", url=vllm.url,
                     identity=identity(), **limits),
        "capabilities": {"teacher_id": "big", "supports_batched": True, **limits},
        "status": "verified", "usable": True,
        "identity_revision": digest(canonical(identity())),
        "off_policy_manifest": canonical(manifest).decode(),
    }
    assert listing(gate) == {"big": entry}
    remote(gate, vllm.url, status=1)
    assert len(vllm.requests) == 2, "neither a listing nor a taken alias sends a probe"


@pytest.mark.skipif(not SHARED.exists(), reason="needs the API's schema")
def test_replies_fit_the_published_schema(gate, vllm):
    jsonschema = pytest.importorskip("jsonschema")
    remote(gate, vllm.url)
    fixture(gate, "a")
    definitions = json.loads((SHARED / "spec/artifacts.schema.json").read_text())["$defs"]
    jsonschema.validate(gate.json("teacher", "list"), {"$defs": definitions, "$ref": "#/$defs/TeachersListResponse"})


def test_check_notices_that_a_teacher_has_changed(gate, vllm):
    remote(gate, vllm.url)
    gate.run("teacher", "check", "big")
    vllm.identity = identity(implementation="vllm:1")
    assert 'implementation was "vllm:0.23.0"' in gate.run("teacher", "check", "big", status=1).text
    assert listing(gate)["big"]["status"] == "verified"


@pytest.mark.parametrize("url, path", [
    (" HTTP://LocalHost:{}// ", "/v1/completions"),
    ("http://127.0.0.1:{}/v1/", "/v1/completions"),
    ("http://127.0.0.1:{}/a/v1/completions/", "/a/v1/completions"),
    ("http://127.0.0.1:{}/av1", "/av1/v1/completions"),
])
def test_the_url_is_completed_and_stored_as_sent(gate, vllm, url, path):
    url = url.format(vllm.server_port)
    assert json.loads(remote(gate, url).out)["spec"]["url"] == url
    assert vllm.requests[0][0] == path


@pytest.mark.parametrize("url, reason", [
    ("127.0.0.1:{}", "http or https"),
    ("ftp://127.0.0.1:{}", "http or https"),
    ("http://127.0.0.1:{}/a b", "http or https"),
    ("http://127.0.0.1:{}?", "no query"),
    ("http://127.0.0.1:{}/#", "no query"),
    ("http://me:hunter2@127.0.0.1:{}", "no user"),
])
def test_a_url_outside_the_rules_is_not_contacted(gate, vllm, url, reason):
    text = remote(gate, url.format(vllm.server_port), status=2).text
    assert reason in text and "hunter2" not in text and not vllm.requests


def test_a_teacher_elsewhere_needs_https_and_a_credential(gate, registry):
    """Judged in a listing, which applies the same rules and connects to nothing."""
    cases = {"http://localhost.invalid": "must be https", "http://127.0.0.1.invalid": "must be https",
             "http://[::1]": "must be https", "https://teacher.invalid": "`credential_id` is required"}
    stored = {"kind": "remote", "provider": "vllm", "model_id": "example/big", "identity": identity()}
    write(registry, {url: {"alias": url, "url": url, **stored} for url in cases})
    entries = listing(gate)
    assert all(reason in entries[url]["status_message"] for url, reason in cases.items())


def test_proxy_variables_are_ignored(gate, vllm):
    with StandIn() as proxy:
        remote(gate, vllm.url, env={"http_proxy": proxy.url, "ALL_PROXY": proxy.url})
        assert not proxy.requests


def row(reply):
    return reply["choices"][0]["prompt_logprobs"][1]


def second(change):
    """Changes only the reply for the top 3."""
    return lambda reply: len(row(reply)) > 2 and change(reply)


WRONG_REPLIES = {
    "stock vLLM": (lambda r: r.update(system_fingerprint=None), "no system_fingerprint"),
    "foreign fingerprint": (lambda r: r.update(system_fingerprint="vllm-0.23"), "carries no identity"),
    "changing identity": (second(lambda r: r.update(system_fingerprint=fingerprint(identity(max_model_len=9)))),
                          "identity changed"),
    "other identity": (lambda r: r.update(system_fingerprint=fingerprint(identity(served_model_id="x"))),
                       "served_model_id"),
    "short context": (lambda r: r.update(system_fingerprint=fingerprint(identity(max_model_len=2))), "max_model_len"),
    "other model": (lambda r: r.update(model="base"), "`model` is not"),
    "chat": (lambda r: r.update(object="chat.completion"), "text_completion"),
    "added token": (lambda r: r["usage"].update(prompt_tokens=3), "prompt_tokens"),
    "two choices": (lambda r: r.update(choices=r["choices"] * 2), "choices"),
    "index": (lambda r: r["choices"][0].update(index=1), "index"),
    "first row": (lambda r: r["choices"][0].update(prompt_logprobs=[{}, row(r)]), "null and then"),
    "short row": (second(lambda r: (row(r).pop("2"), row(r).pop("3"))), "2 tokens when 3"),
    "no token 0": (lambda r: row(r).pop("0"), "own token"),
    "leading zero": (lambda r: row(r).update({"01": row(r).pop("1")}), "token id"),
    "signed id": (lambda r: row(r).update({"+1": row(r).pop("1")}), "token id"),
    "id past the vocabulary": (lambda r: row(r).update({"32": row(r).pop("1")}), "token id"),
    "positive": (lambda r: row(r)["1"].update(logprob=1e-60), "at most 0"),
    "past a float": (lambda r: row(r)["0"].update(logprob=-1e39), "32-bit"),
    "text": (lambda r: row(r)["1"].update(logprob="-2"), "must be a number"),
    "infinity": (lambda r: row(r)["0"].update(logprob=float("-inf")), "the reply of"),
    "mass": (lambda r: (row(r)["1"].update(logprob=0), row(r)["0"].update(logprob=-12)), "more than 1"),
    "rank past the vocabulary": (lambda r: row(r)["0"].update(rank=33), "rank must be"),
    "repeated rank": (second(lambda r: row(r)["3"].update(rank=2)), "each once"),
    "rising": (second(lambda r: row(r)["3"].update(logprob=-2.5)), "rises"),
    "extra above the last": (lambda r: row(r)["0"].update(logprob=-1.5), "does not fit its rank"),
    "extra in a false tie": (lambda r: row(r)["0"].update(rank=1), "does not fit its rank"),
}


def alter(vllm, change):
    vllm.respond = lambda handler, reply: (change(reply), handler.send(reply))


@pytest.mark.parametrize("case", WRONG_REPLIES)
def test_a_wrong_reply_fails_the_probe(gate, registry, vllm, case):
    change, reason = WRONG_REPLIES[case]
    alter(vllm, change)
    assert reason in remote(gate, vllm.url, status=1).text
    assert not registry.exists()


@pytest.mark.parametrize("change", [
    lambda r: row(r).update({"0": row(r).pop("1")}),
    lambda r: row(r).update({"0": row(r)["1"]}),
    lambda r: row(r)["0"].update(logprob=-9999),
], ids=["token 0 on top", "token 0 in a tie", "an integer"])
def test_other_correct_rows_pass(gate, vllm, change):
    alter(vllm, change)
    remote(gate, vllm.url)


def test_the_largest_row_passes_in_chunks(gate, vllm):
    vllm.identity = identity(vocab_size=70000, max_top_k=65536)
    vllm.respond = lambda handler, reply: handler.send_chunks([b" ", json.dumps(reply).encode()])
    remote(gate, vllm.url)


def drip():
    for _ in range(200):
        time.sleep(0.1)
        yield b" "


MISBEHAVIOUR = {
    "announces too much": (lambda h, r: h.send(b"", **{"Content-Length": 2**20 + 1}), 3, "larger than 1048576"),
    "sends too much": (lambda h, r: h.send_chunks([b" " * 2**16] * 17), 3, "larger than 1048576"),
    "sends too many headers": (lambda h, r: h.send(r, **{f"X{n}": "x" * 9000 for n in range(30)}), 3, "headers"),
    "stops early": (lambda h, r: h.send(b"{", **{"Content-Length": 9}), 3, "/v1/completions"),
    "is slow": (lambda h, r: h.send_chunks(drip()), 3, "10 seconds"),
    "redirects": (lambda h, r: h.send(r, 307, Location=h.server.url + "/v1/completions"), 3, "not followed"),
    "fails": (lambda h, r: h.send(("é" * 400 + "tail").encode(), 500), 3, "HTTP 500: " + "é" * 400),
    "repeats a key": (lambda h, r: h.send(json.dumps(r).encode()[:-1] + b',"x":{"a":1,"a":1}}'), 1, "repeated"),
    "sends HTML": (lambda h, r: h.send(b"<html>"), 1, "the reply of"),
}


@pytest.mark.parametrize("case", MISBEHAVIOUR)
def test_a_misbehaving_server_is_asked_once(gate, vllm, case):
    vllm.respond, status, reason = MISBEHAVIOUR[case]
    text = remote(gate, vllm.url, status=status).text
    assert reason in text and "étail" not in text and len(vllm.requests) == 1


def test_a_credential_is_sent_and_never_kept(gate, registry, vllm):
    credential(gate, vllm.url)
    gate.env["LAB_KEY"] += "\r\n"
    text = remote(gate, vllm.url + "/v1", "--credential-id", "lab").text + registry.read_text()
    assert [headers["Authorization"] for _, headers, _ in vllm.requests] == [f"Bearer {SECRET}"] * 2
    assert SECRET not in text and "LAB_KEY" not in text
    gate.env["LAB_KEY"] = " "
    entry = listing(gate)["big"]
    assert "unset or blank" in entry["status_message"] and "LAB_KEY" not in json.dumps(entry)


@pytest.mark.parametrize("respond", [
    lambda h, r: h.send(SECRET.encode(), 401),
    lambda h, r: h.send({**r, "object": SECRET}),
    lambda h, r: h.send({**r, "object": "x" * 55 + SECRET}),
])
def test_an_echoed_secret_is_not_shown(gate, vllm, respond):
    credential(gate, vllm.url)
    vllm.respond = respond
    done = remote(gate, vllm.url, "--credential-id", "lab", status=None)
    assert done.returncode and SECRET[:4] not in done.text


@pytest.mark.parametrize("origin, handle, secret, status, reason", [
    ("http://localhost:{}", "lab", SECRET, 2, "not for the origin"),
    ("http://127.0.0.1:{}/", "lab", SECRET, 2, "exactly as"),
    ("http://127.0.0.1:{}", "other", SECRET, 2, "not configured"),
    ("http://127.0.0.1:{}", "a.b", SECRET, 2, "handle"),
    ("http://127.0.0.1:{}", "lab", "", 2, "unset or blank"),
    ("http://127.0.0.1:{}", "lab", "a\r\nX: b", 2, "printable ASCII"),
])
def test_a_credential_that_does_not_fit_sends_nothing(gate, vllm, origin, handle, secret, status, reason):
    credential(gate, origin.format(vllm.server_port))
    assert reason in remote(gate, vllm.url, "--credential-id", handle, status=status, env={"LAB_KEY": secret}).text
    assert not vllm.requests


def test_https_needs_a_trusted_certificate_for_the_host(gate):
    pem = gate.tmp / "server.pem"
    pem.write_bytes(subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=stand-in "
        "-addext subjectAltName=IP:127.0.0.1".split(), check=True, capture_output=True).stdout)
    with StandIn(pem) as vllm:
        assert "certificate" in remote(gate, vllm.url, status=3).text
        trusting = {"SSL_CERT_FILE": str(pem)}
        assert "localhost" in remote(gate, vllm.url.replace("127.0.0.1", "localhost"), status=3, env=trusting).text
        assert not vllm.requests
        remote(gate, vllm.url, env=trusting)
        gate.run("teacher", "delete", "big")
        credential(gate, vllm.url, "ca_file = server.pem\n")
        remote(gate, vllm.url, "--credential-id", "lab")


@pytest.mark.parametrize("member, value", [("vocab_size", 33), ("tokenizer_vocab_sha256", "0" * 64)])
def test_a_teacher_must_fit_the_student(gate, vllm, member, value):
    make_model(gate.tmp / "model")
    gate.configure("[server]\nbase_model_dir = model\n")
    vllm.identity = identity(**{member: value})
    assert f"teacher's {member}" in remote(gate, vllm.url, status=1).text
    vllm.identity = identity()
    remote(gate, vllm.url)
    write(gate.tmp / "model/config.json", {"vocab_size": 64})
    assert listing(gate)["big"]["status"] == "unavailable"


def test_a_server_notices_a_new_student_by_its_bytes_alone(gate, vllm, serve):
    make_model(gate.tmp / "model")
    gate.configure("[server]\nbase_model_dir = model\nadapter_dir = adapters\n")
    remote(gate, vllm.url)
    server = serve()
    # Once a page is dirty, a write through a mapping changes neither size nor time.
    with open(gate.tmp / "model/config.json", "r+b") as file, mmap.mmap(file.fileno(), 0) as config:
        for width, status in (b"32", "verified"), (b"64", "unavailable"):
            config[-3:-1] = width
            assert server.get("/v1/teachers").expect(200)["teachers"][0]["status"] == status


def test_a_registry_that_powershell_saved_is_read(gate, registry):
    fixture(gate, "é")
    write(registry, registry.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert list(listing(gate)) == ["é"]


@pytest.fixture
def base(gate):
    teacher = make_model(gate.tmp / "model")
    write(gate.tmp / "base.json", teacher)
    gate.configure("[server]\nbase_model_dir = model\n[teacher]\nbase_identity = base.json\n")
    return teacher


def test_a_local_teacher_is_the_base_identity_with_its_adapter(gate, base):
    adapter = make_adapter(gate.home / "adapters/math")
    register(gate, "bare", "--kind", "local", "--model-id", "ignored")
    register(gate, "math", "--kind", "local", "--adapter", "math")
    entries = listing(gate)
    assert (entries["bare"]["spec"]["identity"], entries["bare"]["spec"]["model_id"]) == (base, "example/big")
    assert entries["math"]["spec"]["identity"] == {**base, "adapter": adapter_identity(adapter)}
    assert {entry["status"] for entry in entries.values()} == {"verified"}
    flip(adapter / "adapter_model.safetensors")
    assert "adapter was" in gate.run("teacher", "check", "math", status=1).text
    write(gate.tmp / "base.json", {**base, "implementation": "kiln/2"})
    assert {entry["status"] for entry in listing(gate).values()} == {"unavailable"}


@pytest.mark.parametrize("damage, reason", [
    (lambda tmp, adapter: flip(tmp / "model/model-0.safetensors"), "base_model_sha256"),
    (lambda tmp, adapter: write(tmp / "model/config.json", {"vocab_size": 64}), "vocab_size"),
    (lambda tmp, adapter: write(adapter / "adapter_config.json", "{"), "adapter_config.json"),
    (lambda tmp, adapter: write(adapter / "adapter_model.safetensors", "x"), "adapter_model.safetensors"),
    (lambda tmp, adapter: adapter.rename(tmp / "gone"), "math"),
])
def test_a_local_teacher_is_checked_against_its_files(gate, registry, base, damage, reason):
    damage(gate.tmp, make_adapter(gate.home / "adapters/math"))
    assert reason in register(gate, "a", "--kind", "local", "--adapter", "math", status=1).text
    assert not registry.exists()
