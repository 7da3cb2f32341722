"""What a change of weight does besides moving the outline."""

import weakref

import pytest
import torch

from diffbody_ops.core.box import Box
from diffbody_ops.core.errors import DiffBodyError
from diffbody_ops.core.pixels import grow
from diffbody_ops.editing.canvas import leaves_canvas
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.fitting.fit import fit_body
from diffbody_ops.rendering.render import render
from diffbody_ops.rendering.shading import painted
from diffbody_ops.scene.flesh import face_marks, fuller_face_px
from diffbody_ops.scene.reshape import warped_nodes
from diffbody_ops.texture.project import project_texture


def shaped(avatar, **change):
    return edit(avatar, ShapeEdit(**change), PoseEdit())


def test_shading_scales_what_is_painted_and_marks_only_the_fold(avatar):
    none, half, full = (render(shaped(avatar, add_kg=45, shading=s)) for s in (0, 0.5, 1))
    assert torch.allclose(none.person_mask, full.person_mask, atol=0.05)
    changes = [(one.image - none.image).abs().sum() for one in (half, full)]
    assert changes[1] > 0
    assert changes[0] / changes[1] == pytest.approx(0.5, abs=0.08)
    shaded = (full.image - none.image).abs().amax(-1) > 0.01
    assert not shaded[~grow(full.person_mask > 0, 1)].any()
    assert (full.refine_mask - none.refine_mask)[shaded].mean() < 0.1


@pytest.mark.parametrize(("bmi", "folded"), [(25.5, False), (35, True)])
def test_a_fold_under_the_chin_comes_with_obesity(avatar, bmi, folded):
    heavy = shaped(avatar, height_cm=175, weight_kg=bmi * 1.75**2)
    assert bool(painted(heavy).invented.max() > 0.3) == folded


def test_the_jaw_widens_as_the_survey_s_and_the_eyes_stay(avatar):
    heavy, marks = shaped(avatar, add_kg=30), face_marks(avatar.body)
    moved = marks + fuller_face_px(heavy, marks, marks)

    def power(a, b):
        growth = (moved[a] - moved[b]).norm() / (marks[a] - marks[b]).norm()
        return float(growth.log()) / heavy.flesh.fat

    assert power(1, 15) == pytest.approx(0.14, abs=0.04)
    assert 0.2 < power(4, 12) < 0.45
    assert abs(power(36, 45)) < 0.02


def test_limits_hold_for_the_sum_of_a_chain(avatar):
    wider = shaped(avatar, add_waist_cm=15)
    with pytest.raises(DiffBodyError, match="for the waist is out of range"):
        shaped(wider, add_waist_cm=15)
    assert shaped(wider, add_waist_cm=-15).shape is not wider.shape


def test_small_regions_at_a_named_weight_do_not_balloon_the_legs(avatar):
    with pytest.raises(DiffBodyError, match="To hold the weight"):
        shaped(avatar, add_kg=1, add_chest_cm=-15, add_waist_cm=-17, add_hips_cm=-15)


def test_a_taller_person_stays_behind_the_bars_of_a_letterbox(avatar, photo, models):
    top = Box.of_mask(avatar.body.matte > 0.5).y - 4
    boxed = torch.cat([torch.ones(40, photo.shape[1], 3), photo[top:]])
    taller = shaped(project_texture(fit_body(boxed, models)), add_cm=15)
    assert leaves_canvas(taller)
    result = render(taller)
    assert torch.equal(result.image[:40], boxed[:40])
    assert result.person_mask[41].sum() > 10


def test_what_is_remembered_of_an_edit_is_shared_and_goes_with_it(avatar):
    heavy = shaped(avatar, add_kg=10)
    assert warped_nodes(heavy) is warped_nodes(heavy)
    render(heavy)
    motion = weakref.ref(warped_nodes(heavy)[1])
    del heavy
    assert motion() is None
