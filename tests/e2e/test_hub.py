"""`hf://` targets, and what `hf download` leaves on disk, against a stand-in that the real `hf` accepts."""

import json
import random
import shutil
import tarfile

import pytest
from bundle_fixtures import Project
from remote_fixtures import WEIGHTS, Hub, Mock, files_of, hub_error, tar, tool, toy_files
from support import SHARED, findings, flip, safetensors, write

URL = "hf://acme/toy"
TOKEN = "hf_hunter2"
LARGE = random.Random(0).randbytes(1 << 20) * 20


@pytest.fixture
def commit(gate, hub):
    gate.configure("[hf]\nattempts = 2\ntimeout = 2\n")
    return hub.publish(toy_files(gate))


def faults(report):
    return {(item.get("path"), item["code"]) for item in findings(report) if item["verifier"] == "source.digests"}


def is_listing(request):
    return "/tree/" in request.path


def test_a_branch_is_resolved_once_and_its_digests_are_evidence(gate, hub, commit):
    text = gate.run("verify", URL, "--policy", "production").text
    assert f"{URL}@{commit}" in text and "name no author" in text
    assert [request.path for request in hub.requests if commit not in request.path] == [
        "/api/models/acme/toy/revision/main"]
    facts = gate.json("verify", URL)["targets"][0]["facts"]
    assert (facts["source.commit"], facts["source.repository"]) == (commit, URL)
    assert gate.run("fingerprint", URL).out == gate.run("fingerprint", "toy-0").out


def test_a_release_is_checked_and_rolled_back_to_without_the_hub(gate, hub, commit):
    gate.run("activate", "prod", URL, "--policy", "production")
    hub.publish(toy_files(gate, seed=1))
    gate.run("activate", "prod", URL, "--policy", "production")
    hub.rule = lambda request: (500, {}, b"")
    gate.run("slot", "rollback", "prod")
    assert files_of(gate.home / "slots/prod").items() >= hub.commits[commit].items()
    assert gate.json("slot", "check", "prod")["targets"][0]["facts"]["source.commit"] == commit
    assert gate.json("audit", "log", "prod")["events"][0]["origin"] == f"{URL}@{commit}"
    gate.run("audit", "verify")
    gate.run("store", "check")


def test_a_file_cannot_pose_as_an_origin(gate):
    write(gate.tmp / "m/origin.json", {"url": URL, "repository": URL, "files": {}})
    gate.run("pin", "m")
    gate.run("activate", "prod", "m")
    assert "source.url" not in gate.json("slot", "check", "prod")["targets"][0]["facts"]


@pytest.mark.parametrize("ref, written", [("v1.0", "v1.0"), ("refs/pr/7", "refs/pr/7"), ("a/b", "a%2Fb")])
def test_revisions_directories_and_files_can_be_named(gate, hub, commit, ref, written):
    other = hub.publish({f"sub/{path}": data for path, data in toy_files(gate, 1).items()}, ref)
    for name in (f"hf://models/acme/toy@{written}/sub/", f"{URL}@{other}/sub"):
        assert gate.run("fingerprint", name).out == gate.run("fingerprint", "toy-1").out
    result = gate.json("verify", f"{URL}@{written}/sub/empty.txt")["targets"][0]
    assert result["single_file"] and result["origin"] == f"{URL}@{other}/sub/empty.txt"
    gate.run("verify", f"{URL}@{written}/sub/nothing", status=2)


@pytest.mark.parametrize("name", ["gpt2", "datasets/a/b", "model/a/b", "acme/toy@", "a--b/c", "a/b.git", "a/b/../c"])
def test_a_malformed_url_sends_nothing(gate, hub, name):
    gate.run("verify", f"hf://{name}", status=2)
    assert not hub.requests


@pytest.mark.parametrize("path", [WEIGHTS, "adapter_config.json"])
def test_a_changed_byte_is_refused_and_nothing_goes_live(gate, hub, commit, path):
    flip(gate.tmp / "toy-0" / path, -2)
    hub.commits[commit][path] = (gate.tmp / "toy-0" / path).read_bytes()
    assert faults(gate.json("verify", URL, status=1)) == {(path, "digest_mismatch")}
    for command in (["activate", "prod"], ["fingerprint"], ["store", "add"]):
        assert path in gate.run(*command, URL, status=1).text
    assert not (gate.home / "slots/prod").exists()


@pytest.mark.parametrize("data", [b"short", LARGE + b"more", LARGE[:-1]], ids=["short", "longer", "shorter"])
def test_a_file_of_another_size_than_listed_is_refused(gate, hub, data):
    commit = hub.publish({"data.txt": LARGE if len(data) > 5 else b"longer"})
    hub.commits[commit]["data.txt"] = data
    assert "bytes that it lists" in gate.run("verify", URL, status=1).text


@pytest.mark.parametrize("name", ["a.tar", "only-a-git-id.tgz"])
def test_an_archive_is_of_one_commit_and_its_listed_digest_covers_its_files(gate, hub, name):
    commit = hub.publish({name: tar({"a.txt": b"one"}, name != "a.tar")})
    gate.run("activate", "prod", f"{URL}/{name}")
    assert len(hub.fetched("/revision/")) == 1
    facts = gate.json("slot", "check", "prod")["targets"][0]["facts"]
    assert (facts["source.commit"], facts["source.url"]) == (commit, f"{URL}@{commit}/{name}")
    hub.commits[commit][name] = tar({"a.txt": b"two"}, name != "a.tar")
    hub.entries[commit][name]["size"] = len(hub.commits[commit][name])
    assert "other bytes" in gate.run("fingerprint", f"{URL}/{name}", status=1).text
    gate.run("verify", f"{URL}/absent.tar", status=2)


def test_a_revision_or_a_directory_is_never_an_archive(gate, hub):
    hub.publish({"d.tar/a.txt": b"a"}, "v1.tar")
    for name in (f"{URL}@v1.tar", f"{URL}@v1.tar/d.tar"):
        gate.run("verify", name)


def test_excluded_and_stored_files_are_not_fetched(gate, hub):
    shards = {f"part-{index}.safetensors": safetensors({f"w{index}": (9, 9)}, index) for index in range(8)}
    shards["notes.txt"] = b"a small file, which has only a Git id"
    hub.publish({**shards, "old.bin": b"a pickle"})
    gate.run("activate", "prod", URL, "--exclude", "*.bin")
    assert len(hub.storage.requests) == 8
    hub.storage.requests.clear()
    hub.publish({**shards, "part-3.safetensors": safetensors({"w3": (9, 9)}, 99)})
    gate.run("activate", "prod", URL)
    gate.run("verify", URL)
    assert [request.path.split("/")[-1] for request in hub.storage.requests] == ["part-3.safetensors"]
    assert len(hub.fetched("notes.txt")) == 1


def test_an_interrupted_activation_does_not_fetch_finished_files_again(gate, hub):
    gate.configure("[hf]\nattempts = 3\n")
    shards = {f"part-{index}.safetensors": safetensors({f"w{index}": (9, 9)}, index) for index in range(4)}
    hub.publish({**shards, "notes.txt": b"a small file, which has only a Git id"})
    hub.storage.rule = lambda request: "cut" if "part-3" in request.path else None
    gate.run("activate", "prod", URL, status=3)
    assert not (gate.home / "slots/prod").exists()
    hub.storage.rule = lambda request: None
    hub.storage.requests.clear()
    gate.run("activate", "prod", URL)
    assert [request.path.split("/")[-1] for request in hub.storage.requests] == ["part-3.safetensors"]
    assert len(hub.fetched("notes.txt")) == 1
    assert not list(gate.home.glob("tmp/downloads/*"))


def large_model(hub):
    header = json.dumps({"w": {"dtype": "U8", "shape": [len(LARGE)], "data_offsets": [0, len(LARGE)]}}).encode()
    hub.publish({"w.safetensors": len(header).to_bytes(8, "little") + header + LARGE})


def test_ranges_share_a_signed_url_that_gets_no_token_and_is_renewed(gate, hub):
    def expire(request):
        if len(hub.storage.requests) == 2:
            hub.storage.signature = "renewed-secret"

    large_model(hub)
    hub.storage.rule = expire
    gate.run("verify", URL, env={"HF_TOKEN": TOKEN})
    assert all(request.headers["authorization"] == f"Bearer {TOKEN}" for request in hub.requests)
    assert all("range" in request.headers and "authorization" not in request.headers
               for request in hub.storage.requests)
    assert sum("/resolve/" in request.path for request in hub.requests) == 2


def test_a_host_that_ignores_ranges_sends_the_whole_file_once(gate, hub):
    large_model(hub)
    hub.storage.ranges = False
    gate.run("activate", "prod", URL)
    assert sum("range" not in request.headers for request in hub.storage.requests) == 1


@pytest.mark.parametrize("fault", ["cut", "stall", (403, {}, b"signed-secret"), (503, {}, b""), (206, {}, b"")],
                         ids=str)
def test_a_failing_file_host_could_not_tell_and_its_url_stays_secret(gate, hub, fault):
    gate.configure("[hf]\nattempts = 1\ntimeout = 1\n")
    large_model(hub)
    hub.storage.rule = lambda request: fault
    assert "signed-secret" not in gate.run("activate", "prod", URL, status=3).text
    assert not (gate.home / "slots/prod").exists()


@pytest.mark.parametrize("reply, status, reason", [
    (hub_error(401, "GatedRepo"), 3, "gated"),
    (hub_error(404, "RepoNotFound"), 2, "missing or private"),
    ((401, {}, b""), 2, "missing or private"),
    (hub_error(401, "", f"Invalid credentials in Authorization header {TOKEN}"), 3, "refuses the token"),
    (hub_error(403, "", "disabled"), 3, "disabled"),
    (hub_error(404, "RevisionNotFound"), 2, "no such revision"),
    ((429, {"RateLimit": '"api";r=0;t=255'}, b""), 3, "wait 255 s"),
    ((502, {}, b""), 3, "gave up after attempt 2"),
    ((200, {}, b"<html>Sign in to the hotel's network"), 3, "not JSON"),
    ((200, {}, {"sha": "../x"}), 1, "no commit"),
    ((307, {"Location": "/again"}, b""), 3, "without end"),
    ((307, {"Location": "file:///etc/passwd"}, b""), 3, "no http"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_each_answer_of_the_hub_has_its_exit(gate, hub, commit, reply, status, reason):
    hub.rule = lambda request: reply
    text = gate.run("verify", URL, status=status, env={"HF_TOKEN": TOKEN}).text
    assert reason in text and TOKEN not in text


def test_a_listing_that_is_cut_off_could_not_tell(gate, hub, commit):
    hub.rule = lambda request: "cut without a length" if is_listing(request) else None
    assert "cut off" in gate.run("verify", URL, status=3).text


def test_a_short_throttle_is_waited_out(gate, hub, commit):
    hub.rule = lambda request: (429, {"Retry-After": "1"}, b"") if len(hub.requests) == 1 else None
    gate.run("verify", URL)


ENTRY = Hub.entry("a.txt", b"a")


@pytest.mark.parametrize("entries, status, reason", [
    ([{**ENTRY, "path": "../a"}], 1, "../a"),
    ([{**ENTRY, "path": "/etc/a"}], 1, "absolute"),
    ([ENTRY, ENTRY], 1, "listed twice"),
    ([{**ENTRY, "path": "a" * 4097}], 1, "4096 bytes"),
    ([{**ENTRY, "path": "a/" * 64 + "a"}], 1, "64 parts"),
    ([{**ENTRY, "path": f"{number}/" * 63 + "a"} for number in range(4000)], 1, "more directories"),
    ([ENTRY, {**ENTRY, "path": "a.txt/b"}], 1, "both a file and a directory"),
    ([{**ENTRY, "type": "symlink"}], 1, "no type `file`"),
    ([{**ENTRY, "size": -1}], 1, "size or digest"),
    ([{**ENTRY, "lfs": {"oid": "*" * 64}}], 3, "gated"),
    ({}, 1, "not a JSON array"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_faulty_listing_is_refused(gate, hub, commit, entries, status, reason):
    hub.rule = lambda request: (200, {}, entries) if is_listing(request) else None
    assert reason in gate.run("activate", "prod", URL, status=status).text


def test_a_listing_without_end_or_elsewhere_is_refused(gate, hub, commit):
    def endless(base):
        link = {"Link": f'<{base}/tree/{len(hub.requests)}>; rel="next"'}
        return 200, link, [{**ENTRY, "path": str(len(hub.requests))}]

    hub.rule = lambda request: endless(hub.url) if is_listing(request) else None
    assert "does not end" in gate.run("verify", URL, status=1).text
    with Mock() as other:
        hub.rule = lambda request: endless(other.url) if is_listing(request) else None
        assert "another server" in gate.run("verify", URL, status=1).text
        assert not other.requests


def test_a_redirect_to_another_port_drops_the_token(gate, hub, commit):
    with Mock() as front:
        front.rule = lambda request: (307, {"Location": hub.url + request.raw_path}, b"")
        gate.run("verify", URL, env={"HF_ENDPOINT": front.url + "/", "HF_TOKEN": TOKEN})
    assert "authorization" in front.requests[0].headers
    assert not any("authorization" in request.headers for request in hub.requests)


def test_the_token_is_found_where_hf_keeps_it(gate, hub, commit):
    write(gate.tmp / "cache/huggingface/token", f"\ufeff{TOKEN}\r\n")
    for env, sent in (({}, TOKEN), ({"HF_TOKEN": " other\n"}, "other"), ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "Yes"}, "")):
        gate.run("fingerprint", URL, env=env)
        assert hub.requests[-1].headers.get("authorization", "").removeprefix("Bearer ") == sent


def test_it_is_a_target_of_inspect_with_and_a_recipe(gate, hub, commit):
    assert "example/tiny" in gate.run("inspect", URL).text
    assert "missing or private" in gate.run("verify", URL, "--with", "base-model=hf://acme/other", status=2).text
    project = Project(gate)
    project.write("eval.json", {"metrics": {}})
    project.recipe["checkpoint"] = URL
    bundle = project.pack()
    assert gate.json("verify", bundle)["targets"][0]["facts"]["source.commit"] == commit


def test_a_base_model_is_named_by_its_commit_and_recorded_only_if_intact(gate, hub, commit):
    shapes = {"model.layers.0.self_attn.q_proj.weight": (8, 8)}
    base = hub.publish({"model.safetensors": safetensors(shapes)}, "base")
    option = "--with", f"base-model={URL}@base"
    assert f"--with base-model is from {URL}@{base}" in gate.run("verify", URL, *option).text
    gate.run("pin", "toy-0", *option)
    hub.commits[base]["model.safetensors"] = safetensors(shapes, 1)
    toy_files(gate, 1)
    assert "other bytes" in gate.run("pin", "toy-1", *option, status=1).text


@pytest.fixture(params=["cache", "local-dir"])
def download(request, gate, hub, commit):
    """Runs the real `hf`, and returns the directory that it filled."""
    def run(*args):
        local = request.param == "local-dir"
        tool(gate, "hf", "download", "acme/toy", *args, *(["--local-dir", "local"] if local else []))
        hub.rule = lambda request: (500, {}, b"")
        return gate.tmp / ("local" if local else f"cache/huggingface/hub/models--acme--toy/snapshots/{commit}")

    return run


def test_a_download_verifies_offline_until_a_byte_changes(gate, commit, download):
    model = download()
    assert gate.json("verify", model, "--policy", "production")["targets"][0]["facts"]["source.commit"] == commit
    gate.run("verify", model / "empty.txt")
    gate.run("activate", "prod", model, "--policy", "production")
    for path in (WEIGHTS, "notes/a b+c#?%.txt"):
        flip(model / path)
        assert faults(gate.json("verify", model, status=1)) == {(path, "digest_mismatch")}
        flip(model / path)
    (model / "adapter_config.json").unlink()
    assert ("adapter_config.json", "missing_file") in faults(gate.json("verify", model, status=1))
    gate.run("slot", "check", "prod")


def test_a_filtered_download_only_warns(gate, download):
    model = download("--exclude", "notes/*")
    assert faults(gate.json("verify", model)) == {("notes/a b+c#?%.txt", "not_downloaded")}
    assert not faults(gate.json("verify", model, "--exclude", "notes"))


def test_hf_accepts_the_stand_in_and_its_cache_serves_when_offline(gate, hub, commit):
    assert "does not have it" in gate.run("verify", URL, env={"HF_HUB_OFFLINE": "1"}, status=3).text
    tool(gate, "hf", "download", "acme/toy")
    tool(gate, "hf", "cache", "verify", "acme/toy")
    hub.requests.clear()
    facts = gate.json("verify", URL, "--policy", "production", env={"HF_HUB_OFFLINE": "1"})["targets"][0]["facts"]
    assert (facts["source.repository"], facts["source.commit"]) == (URL, commit)
    assert not hub.requests


def local_dir(gate, commits):
    files = toy_files(gate)
    for path, data in files.items():
        entry = Hub.entry(path, data)
        write(gate.tmp / f"toy-0/.cache/huggingface/download/{path}.metadata",
              f"{commits.get(path, 'a') * 40}\r\n{entry.get('lfs', entry)['oid']}\r\n1.5\r\n")
    return gate.tmp / "toy-0"


def test_a_mix_of_commits_or_an_edit_is_refused_until_it_is_pinned(gate):
    model = local_dir(gate, {WEIGHTS: "b"})
    write(model / "empty.txt", "edited")
    report = gate.json("verify", model, status=1)
    assert faults(report) == {(WEIGHTS, "mixed_commits"), ("empty.txt", "digest_mismatch")}
    gate.run("pin", model)
    gate.run("activate", "prod", model)
    gate.run("slot", "check", "prod")


def test_a_broken_record_covers_nothing(gate):
    model = local_dir(gate, {})
    gate.run("verify", model)
    write(model / f".cache/huggingface/download/{WEIGHTS}.metadata", b"\xff\0")
    assert "no digest covers" in gate.run("verify", model, status=1).text


@pytest.mark.parametrize("archive", sorted((SHARED / "public/hub").glob("*.tar.gz")))
def test_the_public_samples_have_their_digests(gate, archive):
    with tarfile.open(archive) as packed:
        packed.extractall(gate.tmp / "x")
    (model,) = list(gate.tmp.glob("x/*/snapshots/*")) or [gate.tmp / "x"]
    checks = gate.json("verify", model, status=None)["targets"][0]["checks"]
    assert {check["verifier"]: check["status"] for check in checks}["source.digests"] == "pass"
    assert not gate.json("verify", model, status=None)["targets"][0]["uncovered"]
    shutil.rmtree(gate.tmp / "x")


def test_a_folder_of_a_download_and_a_file_in_it_verify_too(gate, commit, download):
    name = "a b+c#?%.txt"
    notes = download() / "notes"
    for target in (notes, notes / name):
        assert gate.json("verify", target)["targets"][0]["facts"]["source.commit"] == commit
    flip(notes / name)
    for target in (notes, notes / name):
        assert faults(gate.json("verify", target, status=1)) == {(name, "digest_mismatch")}
