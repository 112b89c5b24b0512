"""docs/examples/ci: each file passes its linter, and its command lets only a whole model through."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from remote_fixtures import files_of
from signature_fixtures import Key
from support import PROVGATE, SOURCE, flip, make_adapter, write

EXAMPLES = SOURCE / "docs/examples/ci"
UNIT = (EXAMPLES / "provgate-sync@.service").read_text()


def load(name):
    return yaml.safe_load((EXAMPLES / name).read_text())


def tool(gate, *command, status=0, **env):
    if not shutil.which(command[0], path=gate.env["PATH"]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, cwd=gate.tmp, env={**gate.env, **env}, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture
def weights(gate):
    for name in ("my-lora", "other"):
        gate.run("pin", make_adapter(gate.tmp / "models" / name))
    write(gate.tmp / "models/README.md", "Not a model.")
    return gate.tmp / "models/my-lora/adapter_model.safetensors"


@pytest.mark.parametrize("linter, name", [
    ("actionlint", "github-actions.yml"),
    ("check-jsonschema --builtin-schema vendor.gitlab-ci", "gitlab-ci.yml"),
    ("pre-commit validate-config", "pre-commit-config.yaml"),
])
def test_the_linter_accepts(gate, linter, name):
    tool(gate, *linter.split(), EXAMPLES / name)


@pytest.mark.skipif("KUBERNETES_OPENAPI" not in os.environ, reason="$KUBERNETES_OPENAPI names no swagger.json")
def test_the_pod_is_valid_by_the_kubernetes_api():
    types = json.loads(Path(os.environ["KUBERNETES_OPENAPI"]).read_text())["definitions"]
    strict = {name: {"additionalProperties": False, **shape} for name, shape in types.items()}
    schema = {"definitions": strict, "$ref": "#/definitions/io.k8s.api.core.v1.Pod"}
    jsonschema.Draft4Validator(schema).validate(load("kubernetes.yaml"))


def test_systemd_accepts_the_unit(gate):
    unit = write(gate.tmp / "provgate-sync@prod.service", UNIT.replace("Start=provgate", f"Start={PROVGATE}"))
    assert unit.name not in tool(gate, "systemd-analyze", "verify", "--man=no", unit)


def test_the_github_job_fails_and_explains_a_refusal(gate, weights):
    verify, explain = (step["run"] for step in load("github-actions.yml")["jobs"]["gate"]["steps"] if "run" in step)
    tool(gate, "sh", "-c", verify)
    flip(weights)
    tool(gate, "sh", "-c", verify, status=1)
    tool(gate, "sh", "-c", explain, status=1, GITHUB_STEP_SUMMARY="summary")
    assert '"models/my-lora/adapter_model.safetensors"' in (gate.tmp / "provgate.sarif").read_text()
    assert "## Refused: `models/my-lora/`" in (gate.tmp / "summary").read_text()


def test_the_gitlab_job_fails_and_leaves_its_report(gate, weights):
    job = load("gitlab-ci.yml")["provgate"]
    tool(gate, "sh", "-c", *job["script"])
    flip(weights)
    tool(gate, "sh", "-c", *job["script"], status=1)
    assert "<failure" in (gate.tmp / job["artifacts"]["reports"]["junit"]).read_text()


def test_the_hook_stops_a_commit_that_only_deletes_a_file(gate, weights):
    shutil.copy(EXAMPLES / "pre-commit-config.yaml", gate.tmp / ".pre-commit-config.yaml")
    tool(gate, "git", "init", "-q")
    tool(gate, "git", "add", ".pre-commit-config.yaml", "models")
    tool(gate, "pre-commit", "run")
    tool(gate, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Add models")
    tool(gate, "git", "rm", "-q", weights)
    assert "REFUSED models/my-lora" in tool(gate, "pre-commit", "run", status=1)


def test_the_init_container_serves_only_a_signed_model(gate, weights, registry):
    (container,) = load("kubernetes.yaml")["spec"]["initContainers"]
    url = container["env"][0]["value"].replace("YOUR_REGISTRY/models/my-lora", f"{registry.host}/m")
    command = [f"{gate.tmp}{word}" if os.path.isabs(word) else word.replace("$(MODEL)", url)
               for word in container["command"] + container["args"]]
    key = Key(gate.tmp, "release")
    write(gate.tmp / "signer/release.pub", key.public.read_bytes())
    registry.push_files(files_of(weights.parent), "v3")
    assert "signature.signer" in tool(gate, *command, status=1)
    assert not (gate.tmp / "provgate/slots/prod").exists()
    gate.run("sign", weights.parent, "--key", key.private)
    registry.push_files(files_of(weights.parent), "v3")
    tool(gate, *command)
    assert (gate.tmp / "provgate/slots/prod" / weights.name).read_bytes() == weights.read_bytes()


def test_the_units_command_serves_what_another_machine_activated(gate, weights):
    gate.configure("[store]\nurl = shared\n")
    gate.run("activate", "prod", weights.parent)
    line = re.search("^ExecStart=(.*)", UNIT, re.M)[1].replace("%i", "prod").replace("/etc/provgate", str(gate.tmp))
    command = line.split()
    command.remove("--watch")
    tool(gate, *command, PROVGATE_HOME=str(gate.tmp / "follower"))
    assert (gate.tmp / "follower/slots/prod" / weights.name).read_bytes() == weights.read_bytes()
