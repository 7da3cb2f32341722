"""The retoucher's and the shop's flags, from their words to their files."""

import json
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from psd_tools import PSDImage
from psd_tools.constants import Resource

from comfy_host import EXAMPLE
from diffbody_ops import steps
from diffbody_ops.cli import main
from diffbody_ops.command import batch, work
from diffbody_ops.perception.keypoints import to_pose_keypoint
from flatten import flattened
from two_people import HALF, two_people

CLEAN = Image.open(EXAMPLE)
pytestmark = pytest.mark.usefixtures("studio")


def edit(words):
    return main(["edit", *words.split()])


def pixels(path):
    return np.array(Image.open(path)).astype(int)


def mask_file(box):
    mask = Image.new("L", CLEAN.size)
    mask.paste(255, box)
    mask.save("mask.png")
    return np.array(mask) > 0


def test_a_psd_is_the_png_with_its_metadata_and_protected_pixels_stay():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif[315] = "A. <Author>"
    CLEAN.save("a.png", icc_profile=profile, dpi=(300, 300), exif=exif)
    protected = mask_file((0, 150, 120, 190))
    for out in "b.png --masks", "b.psd":
        assert edit(f"a.png --add-kg 20 --chin 1 --protect-mask mask.png -o {out}") == 0
    psd, png, photo = PSDImage.open("b.psd"), pixels("b.png"), pixels("a.png")
    assert np.abs(flattened(psd) * 255 - png).max() <= 1
    assert np.array_equal(psd.topil(apply_icc=False), png)
    assert psd.image_resources.get_data(Resource.ICC_PROFILE) == profile
    assert psd.image_resources.get_data(Resource.RESOLUTION_INFO).horizontal == 300 << 16
    assert b"A. &lt;Author&gt;" in psd.image_resources.get_data(Resource.XMP_METADATA)

    change = np.abs(png - photo).max(-1)
    assert not change[protected].any() and not pixels("b.mask.png")[protected].any()
    assert change[[148, 149, 190, 191], :120].max() <= 2  # no step at the mask's edge
    assert (change[150:190, 160:] > 20).any()
    person = pixels("b.person.png")
    assert person[170, 125] == 255 and person[170, 10] == 0


def test_a_pose_passes_behind_protected_ground_and_may_not_move_a_protected_limb(capsys):
    protected = mask_file((0, 0, 70, 120))
    assert edit("a.png -o b.png --pose t_pose --protect-mask mask.png") == 0
    change = np.abs(pixels("b.png") - pixels("a.png")).max(-1)
    assert not change[protected].any() and change[:120, 70].any()
    mask_file((0, 150, 120, 190))
    assert edit("a.png -o c.png --pose t_pose --protect-mask mask.png") == 1
    assert "would move what --protect-mask marks" in capsys.readouterr().err


def test_all_people_are_edited_in_one_picture_with_a_folder_and_a_report_each():
    two_people().save("two.png")
    assert edit("two.png --person all -o b.psd --add-kg 15 --report --items") == 0
    psd = PSDImage.open("b.psd")
    assert [layer.name for layer in psd if layer.is_group()] in (
        ["Person 1", "Person 2"],
        ["Person 2", "Person 1"],
    )
    changed = np.abs(flattened(psd) * 255 - two_people()).max(-1) > 2
    assert changed[:, :HALF].mean() > 0.05 and changed[:, HALF:].mean() > 0.05
    group = json.loads(Path("b.json").read_text())["group"]
    assert [one["person"] for one in group] == [1, 2]
    gains = [one["after"]["weight_kg"] - one["before"]["weight_kg"] for one in group]
    assert gains == pytest.approx([15, 15], abs=0.1)
    assert pixels("b.items.png")[:, :HALF].any() and pixels("b.items.png")[:, HALF:].any()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--person 1 2 --true-height-cm 170", "--true-height-cm is about one person"),
        ("--person all --same-person", "--same-person is about one person"),
        ("--person 1 2 --carried-mask a.png", "--carried-mask is about one person"),
        ("--keep-mask absent.png", "no such file"),
    ],
)
def test_what_cannot_be_meant_is_refused_before_any_work(capsys, words, message):
    assert edit(f"a.png -o b.png {words}") == 2
    assert message in capsys.readouterr().err


def test_a_shoot_shares_one_body_even_through_a_worker_and_a_bad_photo_fails_alone(monkeypatch):
    ImageOps.mirror(CLEAN).resize((CLEAN.width + 30, CLEAN.height)).save("wide.png")
    Path("bad.png").write_text("no picture")
    performed = batch.performed

    def sent(tasks, inputs):
        return performed(ForkingPickler.loads(ForkingPickler.dumps(tasks)), inputs)

    monkeypatch.setattr(batch, "performed", sent)
    assert edit("a.png bad.png wide.png -o out --same-person --hips-cm 100 --report") == 1
    first, second = (json.loads(Path(f"out/{name}.json").read_text()) for name in ("a", "wide"))
    assert first["before"] == second["before"] and first["after"] == second["after"]
    assert Image.open("out/wide.png").width == CLEAN.width + 30


def test_many_poses_on_an_extended_canvas_are_written_as_they_are_solved(monkeypatch, avatar):
    monkeypatch.setattr(work, "MOST_POSES_AHEAD", 1)
    Path("clip.json").write_text(json.dumps([to_pose_keypoint([avatar.body.keypoints])] * 2))
    written, apply = [], steps.Request.apply

    def noted(request, avatar):
        written.append(len(list(Path("out").glob("*.png"))))
        return apply(request, avatar)

    monkeypatch.setattr(steps.Request, "apply", noted)
    words = "a.png -o out --canvas extend --skip-existing --pose-from clip.json"
    assert edit(words) == 0
    size = Image.open("out/a__clip_2.png").size
    Path("out/a__clip_1.png").unlink()
    assert edit(words) == 0
    assert written == [0, 1, 1]
    assert Image.open("out/a__clip_1.png").size == size != CLEAN.size
