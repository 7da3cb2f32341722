"""Who is edited and whose pose is taken, and Load Image's mask, in the template `instant`."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from comfy_host import EXAMPLE, PromptError
from demo import PHOTO, RESULT, load_workflow
from diffbody_ops.perception.keypoints import Point, to_pose_keypoint
from known_poses import keypoints_of, pose_of
from prompts import json_out, node, tensor_in, tensor_out, tensors
from two_people import HALF, SMALLER, doubled, only_the_smaller_changed, two_people

FIT, EDIT, MEASURE = "3", "5", "7"


@pytest.fixture(scope="module")
def outline(avatar):
    return Image.fromarray((avatar.body.matte * 255).round().byte().numpy())


def instant(host, picture, alpha=None):
    if alpha is not None:
        picture.putalpha(alpha)
    picture.save(host.base / "photo.png")
    prompt = load_workflow("instant")
    prompt[PHOTO]["inputs"]["image"] = host.add_input(host.base / "photo.png")
    return prompt


def dabbed(alpha):
    """As the mask editor saves a dab on the smaller person."""
    ImageDraw.Draw(alpha).circle(np.multiply(SMALLER, alpha.size).tolist(), 7, 0)
    return alpha


def test_a_transparent_photo_comes_back_transparent(host, outline):
    (file,) = host.run(instant(host, Image.open(EXAMPLE), outline)).files(RESULT)
    before, after = np.array(outline) / 255, np.array(Image.open(file).getchannel("A")) / 255
    assert 1.03 < after.sum() / before.sum() < 1.4 and not after[:, :30].any()


def test_a_dab_chooses_in_a_cut_out_and_leaves_no_hole(host, outline):
    run = host.run(instant(host, two_people(), dabbed(doubled(outline))))
    result = Image.open(run.files(RESULT)[0])
    assert only_the_smaller_changed(result)
    assert result.getpixel(tuple(np.multiply(SMALLER, result.size).astype(int)))[3] == 255
    assert result.getpixel((0, 0))[3] == 0


def test_a_dab_chooses_beside_another_detector_s_outline_and_joints(host, avatar, outline):
    prompt = instant(host, two_people(), dabbed(Image.new("L", two_people().size, 255)))
    larger = avatar.body.keypoints
    larger = type(larger)(larger.points - torch.tensor([30, 0, 0]), two_people().size)
    prompt["joints"] = node("ProbeLoadJson", text=json.dumps([to_pose_keypoint([larger])]))
    prompt["both"] = tensor_in(host, torch.from_numpy(np.array(doubled(outline)))[None] / 255)
    prompt[FIT]["inputs"] |= {"person_mask": ["both", 0], "keypoints": ["joints", 0]}
    assert only_the_smaller_changed(Image.open(host.run(prompt).files(RESULT)[0]))


def test_the_node_and_the_report_say_who_was_taken_and_pose_person_takes_the_other(host):
    prompt = instant(host, two_people()) | {"report": json_out([MEASURE, 1])}
    prompt[EDIT]["inputs"] |= {"pose_body": [FIT, 0], "pose_person": 2, "placement": "target"}
    prompt |= {"guides": node("DiffBodyRenderGuides", avatar=[EDIT, 0])}
    run = host.run(prompt | {"joints": json_out(["guides", 1])})
    assert "Took the first of two from the left" in run.text(FIT) and run.files(FIT)
    assert "the pose of the second of two from the left" in run.text(EDIT)
    report = json.loads(run.outputs["report"]["values"][0])
    assert (report["people"], report["person"]) == (2, 1)
    (frame,) = run.outputs["joints"]["values"][0]
    assert frame["people"][0]["pose_keypoints_2d"][3 * Point.NECK] > HALF


def test_the_people_of_a_pose_count_from_the_left_whatever_their_order_and_size(host):
    right = keypoints_of(pose_of("standing", 0, (0.6, 0.1, 3.4)))
    left = keypoints_of(pose_of("arms_raised", 0, (-0.8, 0.1, 5.5)))
    prompt = load_workflow("instant") | {"guides": node("DiffBodyRenderGuides", avatar=[EDIT, 0])}
    prompt["joints"] = json_out(["guides", 1])
    for number, words, raised in ((1, "first", True), (0, "second", False)):
        pose = {"pose_json": json.dumps(to_pose_keypoint([right, left])), "pose_person": number}
        prompt[EDIT]["inputs"] |= pose
        run = host.run(prompt)
        rows = run.outputs["joints"]["values"][0][0]["people"][0]["pose_keypoints_2d"][1::3]
        assert (rows[Point.LEFT_WRIST] < rows[Point.NECK]) == raised
        assert f"{words} of two from the left" in run.text(EDIT)


def test_several_people_come_out_in_one_picture_and_in_layers_that_make_it(host):
    prompt = instant(host, two_people())
    prompt[FIT]["inputs"]["people"] = "2, 1"
    prompt["layers"] = node("DiffBodyLayers", avatar=[EDIT, 0])
    prompt |= {key: tensor_out(["layers", index]) for index, key in enumerate(("images", "masks"))}
    prompt["names"] = json_out(["layers", 2])
    run = host.run(prompt)
    result = np.array(Image.open(run.files(RESULT)[0])).astype(int)
    changed = np.abs(result - two_people()).max(-1) > 1
    assert changed[:, :HALF].mean() > 0.1 and changed[:, HALF:].mean() > 0.1
    assert run.text(MEASURE).count("(+20.0)") == 2

    names, flat = run.outputs["names"]["values"], torch.zeros(result.shape)
    assert {"Original", "Background", "Person 1: Body", "Person 2: Body"} <= set(names)
    for name, (image,), (mask,) in zip(
        names, tensors(run, "images"), tensors(run, "masks"), strict=True
    ):
        if name != "Invented pixels":
            flat = flat.lerp(image * flat if name == "Shadow" else image, mask[..., None])
    assert np.abs(flat.numpy() * 255 - result).max() < 1.05  # Save Image rounds down

    prompt["guides"] = node("DiffBodyRenderGuides", avatar=[EDIT, 0])
    with pytest.raises(PromptError, match="takes one person"):
        host.run(prompt | {"depth": tensor_out(["guides", 2])})


def test_a_protected_half_stays_and_one_photo_is_no_shoot(host):
    prompt = load_workflow("instant")
    (texture,) = (key for key, one in prompt.items() if one["class_type"].endswith("Texture"))
    prompt["half"] = tensor_in(
        host, (torch.arange(400) < 200).float()[None, :, None].expand(1, 400, 272)
    )
    prompt[texture]["inputs"] |= {"protect_mask": ["half", 0], "keep_mask": ["half", 0]}
    prompt[FIT]["inputs"]["same_person"] = True
    run = host.run(prompt)
    changed = (np.array(Image.open(run.files(RESULT)[0])) != np.array(Image.open(EXAMPLE))).any(-1)
    assert not changed[:200].any() and changed[200:].mean() > 0.05
    assert "`same_person` has no effect" in run.text(FIT)
