import gc
import os

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from comfy_host import EXAMPLE, MODELS, running_host
from diffbody_ops.core.weights import Models
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.texture.project import project_texture
from remembered import FOLDER, remember_networks

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# With two workers, each takes the next group that is left. First come groups that need no test
# model, which is being trained meanwhile. The long ones follow, so that the workers end together.
FIRST = (
    *("test_promises.py", "command", "command/test_pool.py", "test_install.py", "rendering"),
    *("web", "refinement/test_devices.py", "nodes", "refinement/test_training.py"),
    "test_workflows.py",
)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A group is a file, or a folder whose tests share their fits, or their browser tabs."""
    if not hasattr(config, "workerinput"):
        return (yield)
    ranks = {}
    for item in items:
        file = item.path.relative_to(config.rootpath / "tests").as_posix()
        group = next((name for name in (file, file.split("/")[0]) if name in FIRST), file)
        item.add_marker(pytest.mark.xdist_group(group))
        ranks[item] = FIRST.index(group) if group in FIRST else len(FIRST)
    yield
    items.sort(key=ranks.get)
    return None


@pytest.fixture(scope="session", autouse=True)
def _less_repeated_work(request, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / "remembered"
    folder.mkdir(exist_ok=True)
    os.environ[FOLDER] = str(folder)  # hosts inherit it
    remember_networks("diffbody_ops")
    gc.freeze()  # or each collection would walk all that has been imported


@pytest.fixture(scope="session")
def models():
    """The real networks, where `tools/dev.py setup` puts them."""
    return Models(MODELS / "diffbody")


@pytest.fixture(scope="session")
def photo():
    """The example picture of a standing person. It is shared: never write to it."""
    return torch.from_numpy(np.array(Image.open(EXAMPLE).convert("RGB"))) / 255


@pytest.fixture(scope="session")
def avatar(photo, models):
    return project_texture(fit_body(photo, models))


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """One real ComfyUI for all tests, with the packs of tests/packs loaded beside ours."""
    base = tmp_path_factory.mktemp("host")
    # Tests may put files among the models, so only our networks are shared with the real folder.
    (base / "models").mkdir()
    (base / "models" / "diffbody").symlink_to(MODELS / "diffbody")
    with running_host(base, models=base / "models") as running:
        yield running


@pytest.fixture(scope="session")
def schemas(host):
    """The host's description of every node."""
    return host.request("/object_info")
