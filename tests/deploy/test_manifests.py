"""The deployment files, as far as they can be checked without Docker or Kubernetes."""

import json
import re
import runpy
import shlex

import jsonschema
import pytest
import yaml

import motionpiece
from motionpiece.cli.program import command_line
from tests.shared_data import ROOT, shared_path

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
MANUAL = (ROOT / "docs/clusters.md").read_text()
KINDS = ["raycluster", "rayjob"]


def load(name):
    return yaml.safe_load((ROOT / f"deploy/{name}.yaml").read_text())


def strict(schema):
    """Kubernetes drops an unknown field, and jsonschema accepts it. Here it is an error."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for part in [*schema.get("properties", {}).values(), *inner]:
        if isinstance(part, dict):
            strict(part)
    return schema


def validator(kind):
    schema = json.loads(shared_path("schemas", f"kuberay-1.7.0-{kind}.json").read_text())
    return jsonschema.Draft4Validator(strict(schema))


def cluster_of(manifest):
    return manifest["spec"].get("rayClusterSpec", manifest["spec"])


def parse_script(script, arguments):
    command = runpy.run_path(str(ROOT / "jobs" / script))[script.removesuffix(".py")]
    return command.make_context(script, arguments).params


@pytest.mark.parametrize("kind", KINDS)
def test_manifest_fits_the_schema_and_a_misspelt_one_does_not(kind):
    manifest, checker = load(kind), validator(kind)
    assert (manifest["apiVersion"], manifest["kind"].lower()) == ("ray.io/v1", kind)
    checker.validate(manifest)

    (container,) = cluster_of(manifest)["workerGroupSpecs"][0]["template"]["spec"]["containers"]
    container["volumeMounts"][0]["readonly"] = True
    with pytest.raises(jsonschema.ValidationError, match="readonly"):
        checker.validate(manifest)


@pytest.mark.parametrize("kind", KINDS)
def test_cluster_has_a_token_the_volume_and_our_images(kind):
    cluster = cluster_of(load(kind))
    assert cluster["authOptions"] == {"mode": "token"}
    assert f"ARG RAY_VERSION={cluster['rayVersion']}\n" in DOCKERFILE

    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        pod = group["template"]["spec"]
        (container,), (volume,) = pod["containers"], pod["volumes"]
        assert volume["persistentVolumeClaim"]["claimName"] == load("volume")["metadata"]["name"]
        assert container["volumeMounts"] == [{"name": volume["name"], "mountPath": "/data"}]
        gpu = "nvidia.com/gpu" in container["resources"]["limits"]
        assert container["image"] == f"motionpiece:{motionpiece.__version__}{'-gpu' * gpu}"
        assert (group.get("replicas") == 0) == gpu


def test_rayjob_runs_a_script_of_the_image_and_writes_to_the_volume():
    python, script, *arguments = shlex.split(load("rayjob")["spec"]["entrypoint"])
    folder, name = script.rsplit("/", 1)
    assert python == "python" and f"COPY jobs {folder}\n" in DOCKERFILE
    assert parse_script(name, arguments)["output"].startswith("/data/")


def test_dockerfile_copies_only_what_the_context_holds():
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    sources = {source for line in lines for source in line.split()}
    assert sources == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / source).exists() for source in sources)
    targets = set(re.findall(r"--target (\w+)", MANUAL))
    assert targets == {"cpu", "gpu"} and targets <= set(re.findall(r" AS (\w+)", DOCKERFILE))


def test_commands_of_the_manual_parse():
    submissions = re.findall(r"^motionpiece submit (.*)", MANUAL, re.MULTILINE)
    scripts = re.findall(r"^ray job submit .* -- python (\S+) (.*)", MANUAL, re.MULTILINE)
    assert submissions and scripts
    for line in submissions:
        given = command_line.commands["submit"].make_context("submit", shlex.split(line)).params
        command_line.commands[given["command"]].make_context("job", list(given["arguments"]))
    for script, arguments in scripts:
        parse_script(script, shlex.split(arguments))
