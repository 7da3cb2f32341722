import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity

from diffbody_ops.body.skeleton import PARENTS, Joint
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.editing.dragged import BONES, described, read_dragged, with_dragged
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.presets import PRESETS
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.rendering.puppet import puppet


def dragged(avatar, **fields):
    return with_dragged(avatar, read_dragged(json.dumps({"version": 1, **fields})))


def joints(avatar):
    return avatar.body.model.bones(avatar.shape, avatar.pose).positions


def lengths(avatar):
    return (joints(avatar) - joints(avatar)[[0, *PARENTS[1:]]]).norm(dim=1)


def degrees(first, second):
    return float(cosine_similarity(first, second, dim=0).clamp(-1, 1).acos().rad2deg())


@pytest.mark.parametrize("text", ["", " \n", '{"version": 1}', '{"version":1,"hips":[0,0,0]}'])
def test_an_empty_pose_gives_the_same_avatar(avatar, text):
    assert with_dragged(avatar, read_dragged(text)) is avatar


@pytest.mark.parametrize(
    ("shape", "turn"),
    [
        (ShapeEdit(), 0),
        (ShapeEdit(add_kg=25, add_cm=-10), 0),
        (ShapeEdit(), 90),
        (ShapeEdit(), 180),
    ],
)
def test_a_pose_means_the_same_at_any_size_and_turn(avatar, shape, turn):
    start = edit(avatar, shape, PoseEdit(turn_degrees=turn))
    bones = {"left_upper_arm": [3, 0, 0], "left_forearm": [0, 1, 0], "right_thigh": [0, 0, 1]}
    at = joints(dragged(start, bones=bones))
    left, up = at[Joint.LEFT_HIP] - at[Joint.RIGHT_HIP], torch.tensor([0.0, -1, 0])
    left[1] = 0
    assert degrees(at[Joint.LEFT_ELBOW] - at[Joint.LEFT_SHOULDER], left) < 3
    assert degrees(at[Joint.LEFT_WRIST] - at[Joint.LEFT_ELBOW], up) < 0.2
    assert degrees(at[Joint.RIGHT_KNEE] - at[Joint.RIGHT_HIP], torch.linalg.cross(left, up)) < 3
    others = [Joint.RIGHT_WRIST, Joint.LEFT_ANKLE, Joint.HEAD]
    assert torch.allclose(at[others], joints(start)[others], atol=1e-4)


def test_the_hips_move_in_leg_lengths_and_take_the_body_along(avatar):
    leg = lengths(avatar)[[Joint.LEFT_KNEE, Joint.LEFT_ANKLE]].sum()
    moves = joints(dragged(avatar, hips=[0, 0.5, 0])) - joints(avatar)
    assert torch.allclose(moves[: Joint.LEFT_INDEX1], torch.tensor([0, -leg / 2, 0]), atol=0.02)


def test_a_bone_turns_to_the_exact_opposite_of_where_it_was(avatar):
    down = dragged(avatar, bones={"left_shin": [0, -1, 0]})
    at = joints(dragged(down, bones={"left_shin": [0, 1, 0]}))
    assert degrees(at[Joint.LEFT_ANKLE] - at[Joint.LEFT_KNEE], torch.tensor([0.0, -1, 0])) < 0.2


WAYS = st.tuples(*[st.sampled_from([-1, 0, 1]) | st.floats(-1, 1)] * 3)


@given(st.dictionaries(st.sampled_from(list(BONES)), WAYS.filter(lambda way: max(way) > 0.01)))
def test_any_pose_keeps_every_bones_length(avatar, bones):
    assert torch.allclose(lengths(dragged(avatar, bones=bones)), lengths(avatar), atol=1e-4)


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_of_the_editor_puts_the_limbs_where_the_nodes_preset_does(avatar, name):
    preset = edit(avatar, ShapeEdit(), PoseEdit(name))
    ends = [Joint.LEFT_WRIST, Joint.RIGHT_WRIST, Joint.LEFT_ANKLE, Joint.RIGHT_ANKLE, Joint.HEAD]
    again = with_dragged(avatar, described(avatar, preset.pose))
    assert (joints(again) - joints(preset))[ends].norm(dim=1).max() < 0.03


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{", "is not JSON"),
        ("[" * 5000, "is not JSON"),
        (" x" * 6000, "12000 characters"),
        ('{"people": []}', "belongs in pose_json"),
        ('{"version": true}', 'no "version" number'),
        ('{"version": 2, "more": 1}', "version 2.*Update DiffBody"),
        ('{"version": 1, "bone": {}}', "field 'bone'"),
        ('{"version": 1, "bones": []}', '"bones" that are not like'),
        ('{"version": 1, "bones": {"tail": [0, 1, 0]}}', "bone 'tail'.*left_forearm"),
        ('{"version": 1, "bones": {"head": [0, 1]}}', "three finite numbers for head"),
        ('{"version": 1, "bones": {"head": [0, NaN, 0]}}', "three finite numbers for head"),
        ('{"version": 1, "bones": {"head": [0, "1", 0]}}', "three finite numbers for head"),
        ('{"version": 1, "bones": {"head": [0, 0, 0]}}', "head a direction of no length"),
        ('{"version": 1, "hips": [0, 1e999, 0]}', "three finite numbers for hips"),
        ('{"version": 1, "hips": [120, 0, 0]}', "over 5 leg lengths"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_is_refused_with_its_fault(text, said):
    with pytest.raises(DiffBodyError, match=f"dragged_pose .*{said}"):
        read_dragged(text)


def test_the_hips_cannot_pass_the_camera(avatar):
    near = replace(avatar, pose=replace(avatar.pose, position=torch.tensor([0.0, 0, 2])))
    with pytest.raises(DiffBodyError, match="up to the camera"):
        dragged(near, hips=[0, 0, 4])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("head"), inner),
)


@given(VALUES | WAYS, VALUES | WAYS)
def test_any_json_is_read_as_unit_directions_or_refused(bone, hips):
    try:
        pose = read_dragged(json.dumps({"version": 1, "bones": {"head": bone}, "hips": hips}))
    except DiffBodyError:
        return
    assert sum(value**2 for value in pose.bones["head"]) == pytest.approx(1)


def test_the_editors_figure_is_finite_json_whose_layers_stand_on_the_person(avatar):
    scene = json.loads(json.dumps(puppet(avatar), allow_nan=False))
    assert list(scene["presets"]) == list(PRESETS)
    for layer in scene["layers"]:
        count = len(layer["attributes"]["position"]) // 3
        assert max(layer["faces"]) < count
        weights = torch.tensor(layer["attributes"]["weights"]).view(count, -1)
        assert torch.allclose(weights.sum(1), torch.ones(count), atol=0.003)
    points = torch.tensor([v for layer in scene["layers"] for v in layer["attributes"]["position"]])
    seen, person = avatar.camera.project(points.view(-1, 3)), (avatar.body.matte > 0.5).nonzero()
    assert torch.allclose(seen.amin(0), person.amin(0).flip(0).float(), atol=15)
    assert torch.allclose(seen.amax(0), person.amax(0).flip(0).float(), atol=15)
