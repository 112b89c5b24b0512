"""`store list`, `store prune`, and what `store check` says of pruned and lost objects."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from bundle_fixtures import Project, tree_fingerprint
from fault_fixtures import WRITES, Traced, needs_strace, sample
from http_fixtures import pack, serve  # noqa: F401
from lineage_fixtures import make_chain
from signature_fixtures import Key
from support import Gate, age_checkouts, digest, flip, make_adapter, safetensors, write

WEIGHTS = "adapter_model.safetensors"
NOW = ("--older-than", "0s", "--yes")


class Release:
    """All share one adapter_config.json."""

    def __init__(self, gate, seed):
        self.path = make_adapter(gate.tmp / f"release-{seed}", seed)
        self.id = gate.json("pin", self.path)["fingerprint"]
        self.weights = digest((self.path / WEIGHTS).read_bytes())

    def __str__(self):
        return str(self.path)


def history(gate, count, slot="prod"):
    releases = [Release(gate, seed) for seed in range(count)]
    for number, release in enumerate(releases):
        gate.run("activate", slot, release, "--label", f"v{number}")
    return releases


def object_path(store, fingerprint):
    return store / "objects" / fingerprint[7:9] / fingerprint[9:]


def listed(gate, *options):
    return {row["fingerprint"]: row for row in gate.json("store", "list", *options)["releases"]}


def prune(gate, keep, *options):
    return {row["fingerprint"] for row in gate.json("store", "prune", "--keep", keep, *options)["releases"]}


def assert_sound(gate):
    for command in ("store check", "audit verify", "slot sync", "slot check"):
        gate.run(*command.split())


@pytest.fixture
def homes(gate):
    """Two more machines on the store `shared`."""
    gate.configure(f"[store]\nurl = {gate.tmp}/shared\n")
    others = [Gate(gate.tmp / name) for name in ("second", "third")]
    for other in others:
        other.tmp.mkdir()
        other.env["PROVGATE_CONFIG"] = gate.env["PROVGATE_CONFIG"]
    return others


def test_list_shows_size_labels_and_slots(gate):
    old, new = history(gate, 2)
    gate.run("promote", "prod", "eu")
    spare = Release(gate, 2)
    gate.run("store", "add", spare)
    bundle = Project(gate).pack()
    rows = listed(gate)
    assert [(rows[each.id]["labels"], rows[each.id]["live"], rows[each.id]["was_live"]) for each in (old, new, spare)] \
        == [(["v0"], [], ["prod"]), (["v1"], ["eu", "prod"], []), ([], [], [])]
    assert rows[old.id]["bytes"] == sum((old.path / name).stat().st_size for name in (WEIGHTS, "adapter_config.json"))
    assert sorted(row["type"].split(".")[1] for row in rows.values()) == ["bundle", "dataset", "tree", "tree", "tree"]
    assert rows[bundle]["bytes"] > 0
    assert gate.run("store", "list").out.splitlines()[0].endswith("v1  live in eu, prod")


def test_prune_only_shows_until_it_is_told_to_delete(gate):
    releases = history(gate, 4)
    before = sorted((gate.home / "store").rglob("*"))
    assert prune(gate, 2, "--older-than", "0s") == {releases[0].id, releases[1].id}
    assert "--yes" in gate.run("store", "prune", "--keep", 2, "--older-than", "0s").out
    assert prune(gate, 0, "--yes") == set(), "a day is the default age"
    assert sorted((gate.home / "store").rglob("*")) == before

    assert prune(gate, 2, *NOW) == {releases[0].id, releases[1].id}
    assert [object_path(gate.home / "store", each.weights).exists() for each in releases] == [False, False, True, True]
    assert set(listed(gate)) == {releases[2].id, releases[3].id}
    assert listed(gate, "--pruned")[releases[0].id]["state"] == "pruned"
    assert prune(gate, 2, *NOW) == set()
    assert_sound(gate)
    assert "(prunings) #2   finish" in gate.run("audit", "log").out
    assert [event["action"] for event in gate.json("audit", "log")["prunings"]] == ["prune", "finish"]
    assert "2 releases were pruned" in gate.run("store", "check").out

    gate.run("slot", "rollback", "prod")
    assert "was pruned" in gate.run("slot", "rollback", "prod", status=1).text
    gate.run("store", "add", releases[1])
    gate.run("slot", "rollback", "prod")
    assert_sound(gate)


@pytest.mark.parametrize("options", [[], ["--keep", "x"], ["--keep", "1", "--older-than", "30"],
                                     ["--keep", "1", "--older-than", "-1d"]])
def test_a_wrong_call_deletes_nothing(gate, options):
    gate.run("store", "prune", *options, "--yes", status=2)


def test_what_is_live_anywhere_datasets_and_evidence_stay(gate):
    key = Key(gate.tmp, "ci")
    signed = Release(gate, 9)
    gate.run("sign", signed, "--key", key.private)
    gate.run("activate", "prod", signed)
    project = Project(gate)
    bundle = project.pack()
    gate.run("activate", "prod", bundle)
    old, new = history(gate, 2)
    gate.run("activate", "dev", old.id)
    dataset = json.loads(gate.run("store", "get", bundle).out)["dataset_fingerprint"]
    assert prune(gate, 0, *NOW) == {signed.id, bundle}
    assert set(listed(gate)) == {old.id, new.id, dataset}
    gate.run("verify", dataset)
    assert not object_path(gate.home / "store", digest((project.root / "model/model.onnx").read_bytes())).exists()
    assert_sound(gate)
    (signed.path / "model.sig").unlink()
    gate.run("store", "add", signed)
    gate.run("activate", "prod", signed.id, "--key", key.public)


def test_a_release_whose_age_is_unknown_counts_as_new(gate):
    bundle = Project(gate).pack()
    shutil.rmtree(gate.home / "store/stored")
    assert prune(gate, 0, "--older-than", "1h", "--yes") == set()
    assert listed(gate)[bundle]["last_used"]
    gate.run("verify", bundle)


def test_nothing_is_pruned_while_a_kept_release_cannot_be_read(gate):
    old, new = history(gate, 2)
    flip(object_path(gate.home / "store", new.id))
    assert new.id in gate.run("store", "prune", "--keep", 0, *NOW, status=1).text
    assert object_path(gate.home / "store", old.weights).exists()


@pytest.mark.parametrize("spoil, word", [(flip, "damaged"), (lambda path: path.unlink(), "missing")])
def test_check_names_every_release_and_slot_that_an_object_affects(gate, spoil, word):
    old, new = history(gate, 2)
    gate.run("activate", "dev", old.id)
    config = digest((old.path / "adapter_config.json").read_bytes())
    spoil(object_path(gate.home / "store", config))
    (fault,) = gate.json("store", "check", status=1)[word]
    assert (fault["expected"], set(fault["releases"]), set(fault["slots"])) == (
        config, {old.id, new.id}, {"dev", "prod"})
    assert "live in the slot dev" in gate.run("store", "check", status=1).out
    gate.run("store", "add", old)
    assert_sound(gate)


def test_a_release_that_came_back_after_a_pruning_can_be_lost(gate):
    old, new = history(gate, 2)
    prune(gate, 0, *NOW)
    gate.run("activate", "prod", old)
    gate.run("activate", "prod", new)
    object_path(gate.home / "store", old.id).unlink()
    assert gate.json("store", "check", status=1)["missing"][0]["releases"] == [old.id]


def test_other_homes_drop_their_copies_of_what_was_pruned(gate, homes):
    old, _ = history(gate, 2)
    prune(homes[0], 0, *NOW)
    age_checkouts(gate.home)
    gate.run("store", "gc")
    assert not object_path(gate.home / "mirror", old.weights).exists()
    assert_sound(gate)


def test_pruning_a_bucket(gate, bucket):
    old, new = history(gate, 2)
    assert prune(gate, 1, *NOW) == {old.id}
    assert not bucket.keys(f"store/objects/{old.weights[7:9]}/{old.weights[9:]}") and not bucket.keys("store/claims")
    assert "was pruned" in gate.run("slot", "rollback", "prod", status=1).text
    assert set(listed(gate)) == {new.id}
    assert_sound(gate)


def test_a_pruning_on_another_machine_holds_off_only_what_it_lists(gate, homes):
    old, new = history(gate, 2)
    prune(gate, 1, *NOW)
    log = gate.tmp / "shared/prunings"
    (log / f"{2:012}").unlink()
    event = json.loads((log / f"{1:012}").read_text())

    def begun(**changes):
        (log / f"{1:012}").unlink()
        write(log / f"{1:012}", {**event, "lock": None, **changes})

    begun()
    assert "being pruned" in homes[0].run("activate", "prod", old, status=3).text
    homes[0].run("store", "prune", "--keep", 1, *NOW, status=3)
    homes[0].run("activate", "dev", new)
    begun(time="2020-01-01T00:00:00Z")
    homes[0].run("activate", "prod", old)
    assert prune(homes[0], 1, *NOW) == set()
    assert_sound(gate)


def test_the_routes_list_and_prune(gate, serve):
    old, new = history(gate, 2)
    server = serve()
    assert [row["fingerprint"] for row in server.get("/v1/gate/store").expect(200)["releases"]] == [new.id, old.id]
    server.post("/v1/gate/store/prune", {"keep": 1, "older_than": "soon"}).expect(422)
    assert server.post("/v1/gate/store/prune", {"keep": 1, "older_than": "0s", "yes": True}).expect(200)["deleted"]
    server.post("/v1/gate/slots/prod/rollback", {}).expect(409, "release_pruned")
    assert server.post("/v1/gate/store/check", {}).expect(200)["pruned_releases"] == 1


def test_the_servers_cap_counts_the_copies_in_the_store(gate, serve):
    big = make_adapter(gate.tmp / "big", rank=8, width=4096)
    size = (big / WEIGHTS).stat().st_size
    gate.configure(f"[server]\nmax_disk_bytes = {size * 3 // 2}\n")
    gate.run("store", "add", big)
    server = serve()
    server.upload("a", pack(big)).expect(507, "adapter_disk_quota_exceeded")
    prune(gate, 0, *NOW)
    server.upload("a", pack(big)).expect(200)


@pytest.mark.parametrize("route, member", [
    ("/v1/adapters/load", "name"), ("/v1/gate/store", "adapter"), ("/v1/gate/slots/prod/activate", "adapter")])
def test_the_servers_cap_holds_wherever_it_adds_copies(gate, serve, route, member):
    adapters = [make_adapter(gate.tmp / name, seed, rank=8, width=4096) for seed, name in enumerate("ab")]
    gate.configure(f"[server]\nmax_disk_bytes = {(adapters[0] / WEIGHTS).stat().st_size * 7 // 2}\n")
    server = serve()
    for adapter in adapters:
        server.upload(adapter.name, pack(adapter)).expect(200)
    server.post("/v1/gate/store", {"adapter": "a"}).expect(200)
    server.post(route, {member: "b"}).expect(507, "adapter_disk_quota_exceeded")
    assert not object_path(gate.home / "store", digest((adapters[1] / WEIGHTS).read_bytes())).exists()
    server.post(route, {member: "a"}).expect(200)


def test_nothing_is_pruned_while_a_live_bundle_has_lost_a_tree(gate):
    bundle = Project(gate).pack()
    gate.run("activate", "prod", bundle)
    checkpoint = json.loads(gate.run("store", "get", bundle).out)["checkpoint_fingerprint"]
    object_path(gate.home / "store", checkpoint).unlink()
    assert checkpoint in gate.run("store", "prune", "--keep", 0, *NOW, status=1).text


class Replay:
    """Puts the homes and the store back before each try."""

    def __init__(self, gate):
        self.places = [gate.tmp / name for name in ("home", "shared", "second")]
        self.saved = gate.tmp / "saved"
        for place in self.places:
            shutil.copytree(place, self.saved / place.name, symlinks=True)

    def restore(self):
        for place in self.places:
            for directory in place.glob("**/"):
                directory.chmod(0o755)
            shutil.rmtree(place)
            shutil.copytree(self.saved / place.name, place, symlinks=True)


@needs_strace
@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO", "error=ENOSPC"])
def test_a_pruning_that_dies_at_any_write_loses_nothing_and_can_be_finished(gate, homes, fault):
    gate.run("activate", "prod", Project(gate).pack())
    old, new = history(gate, 2)
    replay, traced = Replay(gate), Traced(gate, "store", "prune", "--keep", 1, *NOW)
    points = traced.points(WRITES, lambda text: str(gate.tmp) in text and "O_RDONLY" not in text)
    kept = {path for path in (gate.tmp / "shared/objects").glob("*/*") if not path.read_bytes().startswith(b"sha256:")}
    for point in sample(points, 4, fault):
        replay.restore()
        assert traced.run(point, fault) in (0, 3, -signal.SIGKILL), point
        assert_sound(gate)
        gate.run("store", "prune", "--keep", 1, *NOW)
        assert kept == {path for path in (gate.tmp / "shared/objects").glob("*/*")
                        if not path.read_bytes().startswith(b"sha256:")}, point
        assert gate.json("revoke", old.id, "--reason", "bad")["events"][0]["weights"] == [old.weights], point
        gate.run("revoke", old.id, "--undo")
        homes[0].run("activate", "prod", old)


@needs_strace
@pytest.mark.parametrize("command", [("activate", "prod"), ("store", "add")])
def test_the_files_of_a_writer_that_was_killed_before_its_tree_are_pruned(gate, command):
    live, = history(gate, 1)
    new, store = Release(gate, 1), gate.home / "store"
    by_itself = write(object_path(store, digest(b"by itself")), b"by itself")
    traced, shared = Traced(gate, *command, new), digest((live.path / "adapter_config.json").read_bytes())
    shutil.copytree(gate.home, gate.tmp / "before", symlinks=True)
    [point] = traced.points(["link"], lambda text: str(object_path(store, new.id)) in text)
    assert list(store.glob("unfinished/*")) == []
    gate.home.rename(gate.tmp / "after")
    (gate.tmp / "before").rename(gate.home)
    assert traced.run(point, "signal=KILL") == -signal.SIGKILL and not object_path(store, new.id).exists()

    assert gate.json("store", "prune", "--keep", 1, "--yes")["objects"] == 0
    assert gate.json("store", "prune", "--keep", 1, *NOW)["objects"] == 1
    assert not object_path(store, new.weights).exists() and list(store.glob("unfinished/*")) == []
    assert object_path(store, shared).exists() and by_itself.exists()
    assert_sound(gate)
    gate.run(*command, new)


@pytest.mark.parametrize("text", [b"", b'{"files":[{"path"', None])
def test_a_note_of_an_unfinished_tree_costs_nothing_that_is_kept(gate, text):
    live, = history(gate, 1)
    store = gate.home / "store"
    text = object_path(store, live.id).read_bytes() if text is None else text
    note = write(store / f"unfinished/{live.id[7:]}-1", text)
    assert gate.json("store", "prune", "--keep", 1, *NOW)["objects"] == 0 and not note.exists()
    assert_sound(gate)


def test_new_evidence_that_is_a_file_of_a_release_being_pruned_holds_an_activation_off(gate, homes):
    child, parent = make_chain(gate.tmp / "adapters", "parent", "child"), gate.tmp / "adapters/parent"
    for path in parent, child:
        gate.run("pin", path)
    gate.run("store", "add", parent)
    prune(gate, 0, *NOW)
    log = gate.tmp / "shared/prunings"
    (log / f"{2:012}").unlink()
    event = json.loads((log / f"{1:012}").read_text())
    (log / f"{1:012}").unlink()
    write(log / f"{1:012}", {**event, "lock": None})
    assert "being pruned" in homes[0].run("activate", "prod", child, status=3).text


RACERS = {
    "activate": lambda old: ("activate", "prod", old),
    "by fingerprint": lambda old: ("activate", "prod", old.id),
    "rollback": lambda old: ("slot", "rollback", "prod"),
    "add": lambda old: ("store", "add", old),
}


@needs_strace
@pytest.mark.parametrize("paused", ["pruning", "racer"])
@pytest.mark.parametrize("racer", RACERS)
def test_whoever_races_with_a_pruning_fails_cleanly_or_ends_whole(gate, homes, racer, paused):
    old, _ = history(gate, 2)
    commands = [(gate, RACERS[racer](old)), (homes[0], ("store", "prune", "--keep", 1, *NOW))]
    (slow, slow_command), (quick, quick_command) = commands if paused == "racer" else reversed(commands)
    replay, traced = Replay(gate), Traced(slow, *slow_command)
    points = traced.points(["link", "unlink", "getdents64"],
                           lambda text: "/shared/" in text and ".put-" not in text[-60:])
    for point in sample(points, 3, racer + paused):
        replay.restore()
        traced.interrupt(point, lambda: quick.run(*quick_command, status=None))
        assert_sound(homes[0])


def test_pruning_races_with_activations_from_several_homes(gate, homes):
    releases = history(gate, 4)

    def deploy(number):
        home = homes[number]
        return [home.run("activate", f"slot{number}", releases[(turn + number) % 4], status=None).returncode
                for turn in range(12)]

    with ThreadPoolExecutor(2) as pool:
        deployments = [pool.submit(deploy, number) for number in range(2)]
        while not all(each.done() for each in deployments):
            gate.run("store", "prune", "--keep", 0, *NOW)
    statuses = {status for each in deployments for status in each.result()}
    assert 0 in statuses and statuses <= {0, 3}
    assert_sound(gate)


@pytest.mark.parametrize("named_by", ["the live event", "an earlier event", "a binding", "the configuration"])
def test_a_stored_base_model_that_a_policy_names_stays(gate, named_by):
    write(gate.tmp / "base/model.safetensors", safetensors({"model.layers.0.self_attn.q_proj.weight": (8, 8)}))
    write(gate.tmp / "base/config.json", {"hidden_size": 8, "num_hidden_layers": 1})
    base = gate.run("store", "add", "base").out.strip()
    policy = write(gate.tmp / "based.yaml", f"version: 1\nwith: {{base-model: '{base[:19]}'}}\n")
    for seed, event in enumerate(["an earlier event", "the live event"]):
        gate.run("activate", "prod", Release(gate, seed), *(("--policy", policy) if named_by == event else ()))
    sections = {"a binding": "[slot pr*]\n", "the configuration": ""}
    if named_by in sections:
        gate.configure(f"{sections[named_by]}policy = {policy}\n")
    assert prune(gate, 2, *NOW) == set()
    gate.run("slot", "check", "prod")
    gate.run("slot", "rollback", "prod")

    gate.configure("")
    gate.run("slot", "unbind", "prod", "--reason", "over")
    gate.run("activate", "prod", Release(gate, 2))
    assert base in prune(gate, 1, *NOW)


@pytest.mark.parametrize("revoked", ["tree", "bundle", "checkpoint"])
def test_revoking_a_pruned_release_refuses_its_weights(gate, revoked):
    project = Project(gate)
    model = project.root / "model"
    release = gate.run("store", "add", model).out.strip() if revoked == "tree" else project.pack()
    named = tree_fingerprint(model) if revoked == "checkpoint" else release
    other, _ = history(gate, 2)
    assert {release, other.id} <= prune(gate, 1, *NOW)
    history(gate, 4)
    assert prune(gate, 1, *NOW)
    assert "warning" not in gate.json("revoke", named, "--reason", "leaked labels")
    write(model / "README.md", "the same weights under another fingerprint")
    gate.run("pin", model)
    assert "holds the weights" in gate.run("activate", "prod", model, status=1).out
    gate.run("activate", "prod", other)
    assert_sound(gate)
