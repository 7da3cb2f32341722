from dataclasses import replace

import pytest
import torch

from diffbody_ops.body.skeleton import Joint
from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import blur, centres, grow, look_up
from diffbody_ops.editing.canvas import extend_canvas, leaves_canvas
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.perception.keypoints import FACE, Point
from diffbody_ops.perception.people import find_people
from diffbody_ops.rendering.figure import figure
from diffbody_ops.rendering.render import render
from diffbody_ops.texture.project import TextureSettings, project_texture

EDITS = {
    "lighter": {"add_kg": -15},
    "heavier": {"add_kg": 40},
    "taller": {"add_cm": 10},
    "arms": {"source": "arms_raised"},
    "turned and heavier": {"turn_degrees": 45, "add_kg": 10},
}


def changed(avatar, add_kg=0, add_cm=0, face_strength=0.5, **pose):
    shape = ShapeEdit(add_kg=add_kg, add_cm=add_cm, face_strength=face_strength)
    return edit(avatar, shape, PoseEdit(**pose))


def psnr(a, b):
    return -10 * (a - b).square().mean().log10()


def joints(avatar):
    return avatar.body.model.bones(avatar.shape, avatar.pose).positions


@pytest.fixture(scope="module")
def on_white(avatar, models):
    """The person on a white backdrop with a shadow at the feet, and that shadow."""
    body = avatar.body
    feet = body.camera.project(body.bones.positions[[Joint.LEFT_FOOT, Joint.RIGHT_FOOT]]).mean(0)
    apart = ((centres(body.camera.size) - feet) / torch.tensor([45, 12])).norm(dim=-1)
    shadow = 0.4 * (1 - apart).clamp(0, 1).sqrt()
    solid = (blur(body.matte, 1.0) > 0.6).float()
    photo = torch.lerp((1 - shadow)[..., None].expand(-1, -1, 3), body.photo, solid[..., None])
    return project_texture(fit_body(photo, models)), shadow


def test_a_zero_edit_is_the_photo_and_a_tiny_one_nearly_is(avatar, photo):
    result = render(changed(avatar))
    assert torch.equal(result.image, photo)
    assert not result.refine_mask.any()
    assert psnr(render(changed(avatar, add_kg=0.01)).image, photo) > 45


def test_the_layers_reproduce_the_photo_under_a_slight_turn(avatar, photo):
    result = render(changed(avatar, turn_degrees=0.5))
    assert not torch.equal(result.image, photo)
    assert psnr(result.image, photo) > 30


@pytest.mark.parametrize("name", EDITS)
def test_the_background_changes_only_under_the_mask(avatar, photo, name):
    result = render(changed(avatar, **EDITS[name]))
    people = torch.maximum(result.person_mask, avatar.body.matte) > 0
    untouched = ~people & (result.refine_mask == 0)
    assert torch.equal(result.image[untouched], photo[untouched])
    assert untouched.float().mean() > 0.6
    uncovered = (avatar.body.matte > 0.9) & (result.person_mask < 0.1)
    assert (result.refine_mask[uncovered] > 0.5).all()


def test_a_weight_edit_leaves_the_person_unmarked_and_the_face_optional(avatar, photo):
    face = Box.around(avatar.body.keypoints.points[FACE][17:, :2]).slices
    result = render(changed(avatar, add_kg=25, face_strength=0))
    assert result.person_mask.sum() > 1.05 * avatar.body.matte.sum()
    assert result.refine_mask[grow(result.person_mask > 0.5, -6)].mean() < 0.05
    fuller = render(changed(avatar, add_kg=25, face_strength=1))
    assert psnr(result.image[face], photo[face]) > psnr(fuller.image[face], photo[face]) + 6


def test_people_grow_from_their_feet(avatar):
    before = Box.of_mask(avatar.body.matte > 0.5)
    after = Box.of_mask(render(changed(avatar, add_cm=10)).person_mask > 0.5)
    assert abs(after.bottom - before.bottom) <= 1
    assert after.height / before.height == pytest.approx(1.06, abs=0.012)


def test_a_new_pose_is_where_the_landmark_network_finds_it(avatar, models):
    [posed] = extend_canvas([changed(avatar, source="a_pose")])
    [found] = find_people(render(posed).image, models)
    expected = posed.camera.project(figure(posed).landmarks)[:14]
    assert (found.keypoints.points[:14, :2] - expected).norm(dim=1).median() < 6


def test_taking_ones_own_pose_moves_nothing_far(avatar):
    for placement in ("keep", "target"):
        same = changed(avatar, source=avatar.body, placement=placement)
        assert (joints(same) - joints(avatar))[:22].norm(dim=1).max() < 0.01


def test_a_half_length_pose_photo_leaves_the_legs_alone(avatar, photo, models):
    striding = changed(avatar, source="stride")
    posed = changed(striding, source=fit_body(photo[:205].contiguous(), models))
    before, after = (
        joints(one)[[Joint.LEFT_ANKLE, Joint.RIGHT_ANKLE]].diff(dim=0).norm()
        for one in (striding, posed)
    )
    assert before > 0.5
    assert abs(after - before) < 0.05


def test_strength_upper_body_and_mirror(avatar):
    wrists, legs = [Joint.LEFT_WRIST, Joint.RIGHT_WRIST], [Joint.LEFT_KNEE, Joint.RIGHT_ANKLE]
    heights = [
        joints(changed(avatar, source="wave", strength=s))[wrists[1], 1] for s in (0, 0.5, 1)
    ]
    assert heights[0] > heights[1] + 0.1 > heights[2] + 0.2
    left, right = joints(changed(avatar, source="wave", mirror=True))[wrists, 1]
    assert left < right - 0.4
    upper = changed(avatar, source="stride", upper_body_only=True)
    assert torch.allclose(joints(upper)[legs], joints(avatar)[legs], atol=1e-4)


def test_arms_make_way_for_a_heavier_body(avatar):
    elbows = [Joint.LEFT_ELBOW, Joint.RIGHT_ELBOW]
    before, after = (
        joints(one)[elbows, 0].diff().abs() for one in (avatar, changed(avatar, add_kg=40))
    )
    assert after > before + 0.06


def test_the_back_is_dressed_marked_and_has_no_face(avatar):
    turned = changed(avatar, turn_degrees=180)
    result, body = render(turned), avatar.body
    head, chest = body.camera.project(joints(turned)[[Joint.HEAD, Joint.SPINE3]])
    brightness = blur(result.image, 2).mean(-1)
    cheek = look_up(body.photo.mean(-1), body.keypoints.points[Point.NOSE, :2])
    assert look_up(brightness, head - torch.tensor([0, 8])) < 0.5 * cheek
    assert look_up(brightness, chest) < 0.6  # the jacket, and not the white shirt beneath it
    assert result.refine_mask[grow(result.person_mask > 0.5, -4)].mean() > 0.9


def test_a_white_backdrop_stays_white_and_the_shadow_stays_with_the_feet(on_white):
    avatar, shadow = on_white
    result = render(changed(avatar, add_kg=-15, source="arms_raised"))
    ground = ~grow(result.person_mask > 0, 2)
    assert ((result.image * 255).round()[ground & ~grow(shadow > 0, 25)] == 255).all()
    shaded = ground & (shadow > 0.2)
    assert (1 - result.image[shaded, 0] - shadow[shaded]).abs().mean() < 0.03
    away = replace(
        avatar,
        pose=replace(avatar.pose, position=avatar.pose.position + torch.tensor([0.55, 0, 0])),
    )
    assert (1 - render(away).image[shaded]).mean() < 0.4 * shadow[shaded].mean()


def test_a_clean_background_is_used_and_not_marked(avatar, photo):
    clean = torch.tensor([1.0, 0, 1]).expand_as(photo)
    result = render(changed(project_texture(avatar.body, background=clean), source="t_pose"))
    uncovered = grow((avatar.body.matte > 0.9) & ~grow(result.person_mask > 0, 6), -1)
    assert uncovered.any()
    assert torch.allclose(result.image[uncovered], clean[uncovered], atol=1e-3)
    assert result.refine_mask[uncovered].mean() < 0.05


def test_a_carried_thing_follows_the_hand_whole(avatar, photo):
    x, y = avatar.body.keypoints.points[Point.RIGHT_WRIST, :2].long().tolist()
    bag, painted = torch.zeros(photo.shape[:2]), photo.clone()
    bag[y + 20 : y + 50, x - 35 : x - 5] = 1
    painted[bag > 0] = torch.tensor([1.0, 0, 1])
    holder = project_texture(replace(avatar.body, photo=painted), carried=bag)
    result = render(*extend_canvas([changed(holder, source="arms_raised")]))
    place = (result.image - torch.tensor([1.0, 0, 1])).norm(dim=-1) < 0.3
    assert Box.of_mask(place).bottom < y - 10
    assert int(place.sum()) == pytest.approx(30 * 30, rel=0.3)  # the hand hides some


@pytest.mark.parametrize("side", [2, 3])
def test_a_speck_of_a_carried_mask_does_no_harm(avatar, photo, side):
    x, y = avatar.body.camera.project(avatar.body.bones.positions[Joint.SPINE2]).long().tolist()
    speck = torch.zeros(photo.shape[:2])
    speck[y : y + side, x : x + 2] = 1
    results = (
        render(changed(one, source="wave"))
        for one in (avatar, project_texture(avatar.body, carried=speck))
    )
    assert psnr(*(result.image for result in results)) > 35


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_turned_half_length_person_stays_in_the_picture(photo, models, quarters):
    half = project_texture(fit_body(photo[:215].rot90(quarters).contiguous(), models))
    result = render(changed(half, source="standing"))
    assert result.person_mask.sum() > 0.4 * half.body.matte.sum()


def test_a_render_can_be_stopped_between_its_stages(avatar):
    stages = []
    render(changed(avatar, add_kg=5, source="wave"), lambda: stages.append(None))
    assert len(stages) == 4  # before each of two drawings, and before laying each on the picture


def test_someone_in_front_stays_in_front(avatar, photo):
    seen = avatar.body.observation
    post = ~seen.outline.person & grow(seen.outline.person, 40)
    outline = replace(seen.outline, others=post, in_front=post)
    hidden = project_texture(replace(avatar.body, observation=replace(seen, outline=outline)))
    ring = grow(avatar.body.matte > 0.5, 10) & ~grow(avatar.body.matte > 0.5, 4)
    assert torch.allclose(render(changed(hidden, add_kg=40)).image[ring], photo[ring], atol=1e-5)
    assert not torch.allclose(render(changed(avatar, add_kg=40)).image[ring], photo[ring], atol=0.1)


def test_the_canvas_grows_alike_for_a_list_and_the_new_area_is_marked(avatar, photo):
    wide = changed(avatar, source="t_pose")
    assert leaves_canvas(wide)
    assert not leaves_canvas(changed(avatar, add_kg=20))
    wide, still = extend_canvas([wide, avatar])
    assert wide.canvas == still.canvas
    assert not leaves_canvas(wide)
    result, old = render(still), Box.of_image(photo).relative_to(still.canvas).slices
    assert torch.equal(result.image[old], photo)
    assert result.refine_mask.sum() == result.refine_mask.numel() - photo[..., 0].numel()


def test_the_canvas_does_not_grow_below_a_half_length_photo(photo, models):
    half = project_texture(fit_body(photo[:190].contiguous(), models))
    for one in extend_canvas([changed(half, source=name) for name in ("t_pose", "stride")]):
        assert one.canvas.width > photo.shape[1]
        assert one.canvas.bottom == 190


def test_the_papers_projection_marks_the_faces_that_the_photo_hid(avatar):
    plain = project_texture(avatar.body, TextureSettings(projection="paper"))
    for degrees, least, most in ((0, 0, 0.05), (180, 0.9, 1)):
        result = render(changed(plain, turn_degrees=degrees))
        assert least <= result.refine_mask[result.person_mask > 0.5].mean() <= most


def test_a_skirt_does_not_split_in_a_stride(avatar):
    def gap_between_knees(garment):
        dressed = project_texture(avatar.body, TextureSettings(garment=garment))
        rotations = dressed.pose.rotations.clone()
        for hip, angle in ((Joint.LEFT_HIP, 0.35), (Joint.RIGHT_HIP, -0.35)):
            cos, sin = torch.tensor(angle).cos(), torch.tensor(angle).sin()
            rotations[hip] = torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        posed = replace(dressed, pose=replace(dressed.pose, rotations=rotations))
        knees = joints(posed)[[Joint.LEFT_KNEE, Joint.RIGHT_KNEE]].mean(0) - torch.tensor(
            [0, 0.08, 0]
        )
        return 1 - look_up(render(posed).person_mask, posed.camera.project(knees))

    assert gap_between_knees("trousers") > 0.9
    assert gap_between_knees("skirt") < 0.1
