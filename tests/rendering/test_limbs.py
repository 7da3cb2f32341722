"""Arms and hands, from a photo in which they are bent or against the body."""

from dataclasses import replace

import pytest
import roma
import torch

from diffbody_ops.body.model import orientations_of
from diffbody_ops.body.skeleton import ANKLES, KNUCKLES, Joint, Part
from diffbody_ops.core.pixels import grow
from diffbody_ops.editing.canvas import extend_canvas
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.rendering.figure import figure
from diffbody_ops.rendering.guides import render_guides
from diffbody_ops.rendering.render import render
from diffbody_ops.texture.project import project_texture


def posed(avatar, preset):
    return edit(avatar, ShapeEdit(), PoseEdit(preset))


def joints(avatar):
    return avatar.body.model.bones(avatar.shape, avatar.pose).positions


def bent(pose, joint, x=0.0, y=0.0, z=0.0):
    rotations = pose.rotations.clone()
    rotations[joint] @= roma.rotvec_to_rotmat(torch.tensor([x, y, z]))
    return replace(pose, rotations=rotations)


def test_an_elbow_that_the_photo_has_folded_opens_without_a_waist(avatar):
    body = avatar.body
    folded = project_texture(replace(body, pose=bent(body.pose, Joint.LEFT_ELBOW, y=-1.9)))
    opened = posed(folded, "t_pose")
    elbow, wrist = joints(opened)[[Joint.LEFT_ELBOW, Joint.LEFT_WRIST]]
    shape, axis = figure(opened), (wrist - elbow) / (wrist - elbow).norm()
    arm = torch.isin(shape.parts, torch.tensor([Part.LEFT_UPPER_ARM, Part.LEFT_FOREARM]))
    points = shape.vertices[arm] - elbow

    def radius(along_m):
        ring = points[(points @ axis - along_m).abs() < 0.02]
        return torch.linalg.cross(ring - ring.mean(0), axis[None]).norm(dim=1).mean()

    assert radius(0) > 0.9 * min(radius(-0.11), radius(0.11))


def test_hands_on_hips_leaves_the_legs_alone(avatar):
    striding = posed(avatar, "stride")
    akimbo = posed(striding, "hands_on_hips")
    assert torch.allclose(joints(akimbo)[ANKLES], joints(striding)[ANKLES], atol=1e-3)


def test_standing_rights_the_head_but_leaves_the_face_to_the_camera(avatar):
    aside = replace(avatar, pose=bent(avatar.pose, Joint.HEAD, y=0.6, z=0.3))
    before, after = (
        orientations_of(one.pose.rotations)[Joint.HEAD] for one in (aside, posed(aside, "standing"))
    )
    assert before[0, 1].abs() > 0.15 > 10 * after[0, 1].abs()
    assert torch.allclose(after[2], before[2], atol=1e-3)


def test_levelling_the_hips_does_not_make_the_trunk_lean(avatar):
    pose = bent(bent(avatar.pose, Joint.PELVIS, z=0.25), Joint.SPINE1, z=-0.25)
    neck, waist = joints(posed(replace(avatar, pose=pose), "a_pose"))[[Joint.NECK, Joint.SPINE1]]
    assert (neck - waist)[0].abs() < 0.03


def test_the_backdrop_inside_a_bent_arm_is_not_the_person(avatar, photo, models):
    pink = torch.tensor([0.85, 0.35, 0.6])
    akimbo = posed(avatar, "hands_on_hips")
    result = render(akimbo)
    picture = torch.lerp(pink, result.image, result.person_mask[..., None])
    elbows = akimbo.camera.project(joints(akimbo)[[Joint.RIGHT_ELBOW, Joint.LEFT_ELBOW]]).long()
    between = torch.zeros_like(result.person_mask, dtype=torch.bool)
    between[elbows[0, 1] - 10 : elbows[0, 1] + 10, elbows[0, 0] : elbows[1, 0]] = True
    gaps = between & grow(result.person_mask < 0.05, -1.5)
    assert gaps.sum() > 20
    assert fit_body(picture, models).matte[gaps].mean() < 0.1


def test_hands_on_hips_rest_on_the_dressed_outline(avatar):
    akimbo = posed(avatar, "hands_on_hips")
    knuckles = akimbo.camera.project(joints(akimbo)[list(KNUCKLES)])
    trunk = render(posed(avatar, "t_pose")).person_mask[int(knuckles[:, 1].mean())].nonzero()
    px_per_m = akimbo.camera.focal_px / akimbo.pose.position[2]
    inside_m = torch.stack([trunk.max() - knuckles[0, 0], knuckles[1, 0] - trunk.min()]) / px_per_m
    assert inside_m.abs().max() < 0.05


def test_four_quarter_turns_give_the_photo_back(avatar, photo):
    turned = avatar
    for _ in range(4):
        turned = edit(turned, ShapeEdit(), PoseEdit(turn_degrees=90))
    assert (joints(turned) - joints(avatar)).abs().max() < 1e-4
    assert (render(turned).image - photo).abs().mean() < 1e-4


def test_a_lifted_arm_leaves_the_head_and_the_chest_as_they_are(avatar, photo):
    result = render(edit(avatar, ShapeEdit(), PoseEdit("a_pose", upper_body_only=True)))
    for joint in (Joint.HEAD, Joint.SPINE2):
        x, y = avatar.camera.project(joints(avatar)[joint]).long().tolist()
        patch = (slice(y - 6, y + 6), slice(x - 6, x + 6))
        assert (result.image[patch] - photo[patch]).abs().mean() < 0.01
        assert not result.refine_mask[patch].any()


@pytest.mark.parametrize("preset", ["arms_raised", "hands_on_hips"])
def test_the_depth_guide_has_the_picture_s_outline(avatar, preset):
    [new] = extend_canvas([posed(avatar, preset)])
    drawn, guide = render(new).person_mask > 0.5, render_guides(figure(new)).depth[..., 0] > 0.1
    assert (drawn & guide).sum() / (drawn | guide).sum() > 0.92
