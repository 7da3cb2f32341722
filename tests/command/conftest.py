import shutil

import pytest
import torch

from comfy_host import EXAMPLE
from diffbody_ops import steps


@pytest.fixture(scope="session")
def fits():
    return {}


@pytest.fixture
def studio(tmp_path, monkeypatch, models, fits):
    """An empty current folder with the example as a.png. Runs share the fits of equal inputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIFFBODY_MODELS", str(models.folder))
    shutil.copy(EXAMPLE, "a.png")
    fit_body = steps.fit_body

    def remembered(image, folder, settings, evidence, step):
        if evidence.mask is not None or evidence.people:
            return fit_body(image, folder, settings, evidence, step)
        key = image.numpy().tobytes(), folder, settings.model, settings.person, settings.facts
        key += (torch.get_num_threads(),)
        if key not in fits:
            fits[key] = fit_body(image, folder, settings, evidence, step)
        return fits[key]

    monkeypatch.setattr(steps, "fit_body", remembered)
