"""Real installs, into an environment of their own. They download 3 GB."""

import json
import os
import subprocess
import sys
import tomllib

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from comfy_host import EXAMPLE, MODELS, ROOT

pytestmark = pytest.mark.installs

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# On 3.11, the oldest Python that we support.
LOWEST = {
    need.name: f"{need.name}=={bound.version}"
    for need in map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["heic"])
    for bound in need.specifier
    if bound.operator == ">="
}
# What we and ComfyUI both need, by name or through open_clip_torch.
OF_THE_HOST = ("torchvision", "scipy", "Pillow", "safetensors", "tqdm")
EDIT = "--add-kg 15 --pose wave --report --masks --overlay"


def run(*words, **variables):
    done = subprocess.run(
        list(map(str, words)), cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*words):
    return run(sys.executable, "-m", "uv", *words)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    uv("venv", "--python", "3.11", folder)
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


@pytest.mark.parametrize("numpy", ["1.26.4", "2.0.2"])
def test_the_requirements_only_add_to_a_host(python, numpy):
    uv("pip", "install", "-p", python, "--exact", f"numpy=={numpy}", LOWEST["torch"], *OF_THE_HOST)
    had = {each["name"] for each in json.loads(uv("pip", "list", "-p", python, "--format=json"))}
    pip = (sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--dry-run")
    plan = json.loads(run(*pip, "--report", "-", "-r", "requirements.txt"))
    installs = {canonicalize_name(each["metadata"]["name"]) for each in plan["install"]}
    assert "roma" in installs
    assert not installs & had


def test_an_edit_at_all_the_lower_bounds_gives_the_same_picture(python, tmp_path):
    assert len(LOWEST) == len({Requirement(line).name for line in PROJECT["dependencies"]}) + 1
    uv("pip", "install", "-p", python, "--exact", *LOWEST.values())
    run(python, "-c", "import open_clip, pillow_heif, trimesh")  # which this edit does not load
    pictures = []
    for name, interpreter in (("lowest", python), ("usual", sys.executable)):
        out = tmp_path / f"{name}.png"
        command = (interpreter, "-m", "diffbody_ops.cli", "edit", EXAMPLE, "-o", out)
        run(*command, *EDIT.split(), DIFFBODY_MODELS=str(MODELS / "diffbody"))
        pictures.append(np.array(Image.open(out), float))
    lowest, usual = pictures
    assert np.abs(lowest - usual).mean() < 0.2 * np.abs(usual - Image.open(EXAMPLE)).mean()
