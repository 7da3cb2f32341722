"""The promises, on twelve pictures: our two samples, and ten of the host's thumbnails."""

import zipfile

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from comfy_host import ROOT
from dev_setup import template_pictures
from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import grow
from diffbody_ops.editing.canvas import extend_canvas
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.perception.keypoints import Point
from diffbody_ops.rendering.render import render
from diffbody_ops.texture.project import project_texture

THUMBNAILS = {
    "hood": "api_bfl_flux3_image_edit-1",
    "dress and bag": "api_bria_virtual_try_on-1",
    "wrap and bag": "api_bria_virtual_try_on-2",
    "runner": "api_bytedance_seedream_5_0_flash_t2i-1",
    "from the side": "api_ideogram_v4_5_precise_image_edit-1",
    "short sleeves": "api_kling_vto-1",
    "sheer cape": "api_kling_vto-2",
    "gown": "image_flux3_klein_image_edit-1",
    "long coat": "image_moss_image_t2i-1",
    "cut head": "image_qwen_image_2_1_image_edit-1",
}
SLIGHT = {
    "turn": (ShapeEdit(), PoseEdit(turn_degrees=2)),
    "pose": (ShapeEdit(), PoseEdit("standing", strength=0.02)),
    "weight": (ShapeEdit(add_kg=0.5), PoseEdit()),
}
LARGE = {
    "arms": (ShapeEdit(), PoseEdit("a_pose", upper_body_only=True)),
    "weight": (ShapeEdit(add_kg=20, face_strength=0), PoseEdit()),
}


@pytest.fixture(scope="module", params=[*THUMBNAILS, "standing", "dancing"])
def person(request, models):
    if request.param in THUMBNAILS:
        folder = "comfyui_workflow_templates_media_assets_02/templates"
        file = zipfile.Path(template_pictures(), f"{folder}/{THUMBNAILS[request.param]}.webp")
    else:
        file = ROOT / "samples" / f"{request.param}.png"
    with file.open("rb") as stream:
        photo = torch.from_numpy(np.array(Image.open(stream).convert("RGB"))) / 255
    return project_texture(fit_body(photo, models))


@pytest.fixture(scope="module")
def results(person):
    """Each large edit's render, on a canvas that holds it, and the photo's place in that."""
    edited = {name: extend_canvas([edit(person, *both)])[0] for name, both in LARGE.items()}
    frame = Box.of_image(person.body.photo)
    return {
        name: (render(one), frame.relative_to(one.canvas).slices) for name, one in edited.items()
    }


def levels(image):
    return (image * 255).round().short().numpy()


@pytest.mark.parametrize("name", SLIGHT)
def test_a_slight_edit_does_no_damage(person, name):
    """A mere move of pixels makes no colour that the photo has nowhere within 7 px."""
    before, after = levels(person.body.photo), levels(render(edit(person, *SLIGHT[name])).image)
    window = np.ones((15, 15), np.uint8)
    beyond = np.maximum(cv2.erode(before, window) - after, after - cv2.dilate(before, window))
    assert (beyond.max(2) > 16).sum() <= 30
    assert (after != before).any(2).mean() > 0.005


def loose_share(mask):
    areas = cv2.connectedComponentsWithStats((mask > 0.5).byte().numpy())[2][1:, cv2.CC_STAT_AREA]
    return 1 - areas.max() / areas.sum()


@pytest.mark.parametrize("name", LARGE)
def test_the_figure_stays_in_one_piece(person, results, name):
    result, _ = results[name]
    assert loose_share(result.person_mask) < loose_share(person.body.matte) + 0.002
    assert result.person_mask.sum() > 0.8 * person.body.matte.sum()


@pytest.mark.parametrize("name", LARGE)
def test_what_was_not_named_does_not_move(person, results, name):
    (result, window), body = results[name], person.body
    change = (result.image[window] - body.photo).abs() * 255
    assert (change.amax(-1) > 16).float().mean() > 0.005

    either = torch.maximum(result.person_mask[window], body.matte) > 0
    assert not change[~grow(either, 1) & (result.refine_mask[window] == 0)].any()
    still = [Point.NOSE, *[Point.LEFT_ANKLE, Point.RIGHT_ANKLE] * (name == "arms")]
    for point in (point for point in still if body.keypoints.found[point]):
        patch = Box.around(body.keypoints.points[point, :2][None]).grown(4) & Box.of_image(change)
        assert patch.empty or change[patch.slices].mean() < 5, point.name
