"""The README's first command, as a user types it."""

import subprocess
import sys

import numpy as np
from PIL import Image

from comfy_host import EXAMPLE, ROOT


def dev(folder, *words):
    # -S leaves out all installed packages: the tool must need the standard library only.
    command = [sys.executable, "-S", ROOT / "tools" / "dev.py", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_the_demo_writes_a_real_edit_and_a_before_and_after_picture(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/before_after.png").write_text("mine")
    done = dev(tmp_path, "demo")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/before_after.png").read_text() == "mine"
    photo, result = np.array(Image.open(EXAMPLE)), np.array(Image.open(tmp_path / "out/result.png"))
    pair, width = np.array(Image.open(tmp_path / "out/before_after_2.png")), photo.shape[1]
    assert np.array_equal(pair[:, :width], photo)
    assert np.abs(pair[:, -width:].astype(int) - result).max() <= 1
    assert (result != photo).any(-1).mean() > 0.05 and "(+20.0)" in done.stdout


def test_the_demo_refuses_what_it_cannot_do_and_writes_nothing(tmp_path):
    for words, message in [
        (["absent.jpg"], "absent.jpg is not a file"),
        (["--checkpoint", "test"], "loads no checkpoint"),
        (["--workflow", "paper", "--checkpoint", "absent.ckpt"], "absent.ckpt is not a file"),
    ]:
        done = dev(tmp_path, "demo", *words)
        assert done.returncode and message in done.stderr
    assert not list(tmp_path.iterdir())
