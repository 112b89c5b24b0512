"""The shared vectors from bug reports, and artifacts that the real libraries wrote."""

import gzip
import json
import subprocess
import sys

import pytest
from support import SHARED, findings, write

FIELD = SHARED / "vectors/field.jsonl"
MODELS = SHARED / "models"
ROWS = [json.loads(line) for line in FIELD.read_text().splitlines()] if FIELD.exists() else []
needs_models = pytest.mark.skipif(not MODELS.exists(), reason="needs the shared models")


def unpack(gate, corpus):
    subprocess.run([sys.executable, MODELS / "unpack.py", MODELS / corpus, gate.tmp], check=True)
    with gzip.open(MODELS / corpus, "rt") as rows:
        return {row["name"]: row for row in map(json.loads, rows)}


def findings_by_target(gate, names):
    """All in one run. They have no evidence, which is not what is asked here."""
    policy = write(gate.tmp / "p.yaml", "version: 1\nextends: production\n"
                                        "verifiers: {files.weights: off, files.coverage: off}\n")
    report = gate.json("verify", *names, "--policy", policy, status=1)
    assert len(report["targets"]) == len(names)
    return {name: [each for each in findings({"targets": [target]}) if each["verifier"] != "gate.evidence"]
            for name, target in zip(names, report["targets"])}


@pytest.mark.parametrize("row", ROWS, ids=[row["in"] for row in ROWS])
def test_field_vector(gate, row):
    assert row["says"] in gate.run("verify", *row["args"], cwd=FIELD.parent / row["in"], status=row["exit"]).text


@needs_models
def test_no_sound_artifact_is_refused_or_warned_of(gate):
    rows = unpack(gate, "corpus.jsonl.gz")
    wrong = [(name, each["message"]) for name, found in findings_by_target(gate, list(rows)).items() for each in found
             if not (each.get("warning") and "remark" in rows[name])]
    assert wrong == []


@needs_models
def test_every_pickle_is_found(gate):
    for name, found in findings_by_target(gate, list(unpack(gate, "pickles.jsonl.gz"))).items():
        assert [each["verifier"] for each in found] == ["files.no-pickle"], name
