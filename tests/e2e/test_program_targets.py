"""A verifier that is a program sees every byte that is served, wherever the target is."""

import pytest
from bundle_fixtures import Project
from remote_fixtures import toy_files
from support import findings
from test_programs import install, ours

SCANNER = '! grep -rl VIRUS "$1"'


def test_it_scans_the_encoders_of_a_bundle_too(gate):
    project = Project(gate)
    clean = project.pack()
    project.write("encoders/country.txt", "VIRUS\n")
    infected = project.pack()
    install(gate, SCANNER)
    gate.run("activate", "prod", clean)
    for command in (("verify", infected), ("activate", "prod", infected)):
        assert "country.txt" in gate.run(*command, status=1).out
    assert [finding["path"] for finding in ours(gate.json("verify", infected, status=1))] == ["encoders"]


def test_its_files_keep_it_off_the_other_parts(gate):
    bundle = Project(gate).pack()
    install(gate, 'test -f "$1/model.onnx"', files=["config.json"])
    gate.run("verify", bundle)


@pytest.mark.parametrize("text, status", [(b"clean", 0), (b"VIRUS", 1)])
def test_it_scans_the_hub_and_registries(gate, hub, registry, text, status):
    files = {**toy_files(gate), "notes/card.txt": text}
    hub.publish(files)
    registry.push_files(files)
    install(gate, SCANNER)
    for target in ("hf://acme/toy", registry.ref()):
        gate.run("verify", target, status=status)
        gate.run("activate", "prod", target, status=status)


def test_a_server_cannot_show_it_other_bytes_than_were_hashed(gate, hub):
    hub.publish({**toy_files(gate), "card.bin": b"VIRUS" * 20000})
    install(gate, SCANNER)
    gate.run("verify", "hf://acme/toy", status=1)
    honest = len(hub.storage.fetched("card.bin"))
    hub.storage.requests.clear()

    def clean_at_last(request):
        if request.path.endswith("card.bin") and len(hub.storage.fetched("card.bin")) == honest:
            status, headers, body = hub.storage.answer(request)
            return status, headers, bytes(body).replace(b"VIRUS", b"clean")

    hub.storage.rule = clean_at_last
    assert any("other bytes" in each["message"] for each in findings(gate.json("verify", "hf://acme/toy", status=3)))
