from dataclasses import replace

import pytest
import roma
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from diffbody_ops.body.skeleton import Joint, Pose
from diffbody_ops.editing.posture import PostureEdit, with_posture
from diffbody_ops.perception.keypoints import Point
from diffbody_ops.rendering.render import render
from diffbody_ops.scene.reshape import shape_field


def places(avatar):
    return avatar.camera.project(avatar.body.model.bones(avatar.shape, avatar.pose).positions)


def bent(avatar, joint, degrees):
    """With one joint turned sideways."""
    rotations = avatar.pose.rotations.clone()
    rotations[joint] @= roma.rotvec_to_rotmat(torch.tensor([0, 0, degrees]).deg2rad())
    return replace(avatar, pose=Pose(rotations, avatar.pose.position))


def test_no_posture_is_no_edit(avatar):
    assert with_posture(avatar, PostureEdit()) is avatar


@settings(max_examples=8)
@given(st.sampled_from([-8.0, -6.0, 6.0, 8.0]), st.floats(0.2, 1))
def test_the_sliders_take_out_their_share_of_a_lean_and_of_a_slope(avatar, degrees, share):
    def lean(one):
        return float((places(one)[Joint.NECK] - places(one)[Joint.SPINE1])[0])

    def slope(one):
        return float((places(one)[Joint.LEFT_SHOULDER] - places(one)[Joint.RIGHT_SHOULDER])[1])

    upright = with_posture(avatar, PostureEdit(straighten=1, level_shoulders=1))
    leaning = bent(upright, Joint.SPINE1, degrees)
    straighter = with_posture(leaning, PostureEdit(straighten=share))
    assert abs(lean(leaning)) > 4
    assert lean(straighter) == pytest.approx((1 - share) * lean(leaning), abs=1)
    leveller = with_posture(leaning, PostureEdit(level_shoulders=share))
    assert abs(slope(leaning)) > 4
    assert slope(leveller) == pytest.approx((1 - share) * slope(leaning), abs=1)


@pytest.mark.parametrize(
    ("change", "way"),
    [({"chin": 1}, (0, -1)), ({"head_turn": 15}, (1, 0)), ({"head_tilt": 15}, (1, 0))],
)
def test_the_face_in_the_picture_moves_its_way_and_nothing_below_the_chest_does(
    avatar, change, way
):
    edited, grid = with_posture(avatar, PostureEdit(**change)), avatar.texture.cutout.grid
    eyes = avatar.body.keypoints.points[[Point.LEFT_EYE, Point.RIGHT_EYE], :2]
    step = shape_field(edited, grid.to_cells(eyes)[None])[0].mean(0) / grid.scale
    assert step @ torch.tensor(way).float() > 0.15 * eyes.diff(dim=0).norm()
    result, waist = render(edited), int(places(avatar)[Joint.SPINE1, 1])
    assert not torch.equal(result.image[:waist], avatar.body.photo[:waist])
    assert torch.equal(result.image[waist:], avatar.body.photo[waist:])
    assert result.unseen is None  # no layers parted, so no hidden surface shows
