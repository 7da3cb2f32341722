"""What is repainted and how it is judged, learnt and pasted. No diffusion model takes part."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from benchmarks.spoilers import spoiled
from diffbody_ops.body.skeleton import Joint
from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import Grid, blur, grow, look_up
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.editing.shape import ShapeEdit
from diffbody_ops.perception.clip import ImageEmbedder
from diffbody_ops.perception.keypoints import FACE
from diffbody_ops.refinement.crops import crop_image
from diffbody_ops.refinement.detail import restored
from diffbody_ops.refinement.lessons import lessons
from diffbody_ops.refinement.masked_pass import first_steps, schedule
from diffbody_ops.refinement.settings import RefineSettings, TrainSettings
from diffbody_ops.refinement.subject import Subject
from diffbody_ops.refinement.tasks import Judges, body_grid, body_task, face_grid, judged
from diffbody_ops.rendering.repairs import repairs


def edited(avatar, add_kg=0.0, **pose):
    return Subject(edit(avatar, ShapeEdit(add_kg=add_kg), PoseEdit(**pose)))


@pytest.fixture(scope="module")
def wave(avatar):
    return edited(avatar, source="wave")


@pytest.fixture(scope="module")
def heavy(avatar):
    return edited(avatar, add_kg=35.0)


def place(subject, joint):
    avatar = subject.avatar
    return avatar.camera.project(
        avatar.body.model.bones(avatar.shape, avatar.pose).positions[joint]
    )


def test_the_two_masks_part_at_the_outline_and_real_pixels_get_no_noise(wave):
    needed, render = repairs(wave.avatar, wave.render), wave.render
    assert not needed.body_mask[render.person_mask == 0].any()
    assert not needed.background_mask[render.person_mask > 0.1].any()
    assert not needed.strength[render.refine_mask == 0].any()
    assert torch.equal(needed.strength > 0, needed.body_mask + needed.background_mask > 0)
    assert needed.body_mask.sum() > 100 and needed.background_mask.sum() > 100


def test_an_unedited_person_needs_nothing(avatar):
    assert not repairs(avatar, Subject(avatar).render).strength.any()


def test_a_back_gets_far_more_noise_than_continued_cloth(avatar, wave):
    away = edited(avatar, turn_degrees=180.0)
    assert look_up(repairs(away.avatar, away.render).strength, place(away, Joint.SPINE2)) > 0.6
    needed = repairs(wave.avatar, wave.render)
    below_the_arm = int(place(wave, Joint.SPINE2)[1])
    flank = needed.strength[below_the_arm:][needed.body_mask[below_the_arm:] > 0.9]
    assert 0.1 < flank.median() < 0.35


def test_much_weight_gets_a_little_noise_on_the_neck_and_belly_but_none_on_print(avatar, heavy):
    strength = repairs(heavy.avatar, heavy.render).strength
    nose = heavy.edited.camera.project(heavy.edited.landmarks[FACE][30])
    assert 0.1 < look_up(strength, place(heavy, Joint.NECK)) < 0.3 and look_up(strength, nose) == 0
    x, y = place(heavy, Joint.SPINE1).long().tolist()
    plain = torch.full_like(heavy.render.image, 0.8)
    printed = plain.clone()
    printed[y - 4 : y + 5, x - 9 : x + 10 : 3] = 0.1
    without, under = (
        repairs(heavy.avatar, replace(heavy.render, image=image)).strength[
            y - 4 : y + 5, x - 9 : x + 10
        ]
        for image in (plain, printed)
    )
    assert without.min() > 0.1 and not under.any()
    slight = edited(avatar, add_kg=4.0)
    assert look_up(repairs(slight.avatar, slight.render).strength, place(slight, Joint.NECK)) == 0


def test_only_the_damaged_part_of_a_face_is_painted(wave):
    grid, image = face_grid(wave, 128), wave.render.image.clone()
    assert not wave.face_damage(image, grid).any()
    x, y = wave.edited.camera.project(wave.edited.landmarks[FACE][57]).long().tolist()
    image[y - 3 : y + 3, x - 4 : x + 4] = 1
    mask = wave.face_damage(image, grid)
    mouth, brow = grid.to_cells(wave.edited.camera.project(wave.edited.landmarks[FACE][[57, 19]]))
    assert look_up(mask, mouth) == 1 and look_up(mask, brow) == 0


def test_the_pass_for_the_background_sees_nothing_of_the_person(wave):
    mask = repairs(wave.avatar, wave.render).background_mask
    other = torch.where(wave.outline[..., None], 1 - wave.render.image, wave.render.image)
    shown = wave.removed_from(wave.render.image, mask)
    assert torch.equal(shown, wave.removed_from(other, mask))
    assert torch.equal(shown[mask > 0], wave.render.image[mask > 0])


def test_the_render_beats_each_spoiled_copy_and_the_background_has_no_say(wave, models):
    """benchmarks/line_up.py on one photo, with coarse colours in the place of CLIP."""
    coarse = ImageEmbedder(lambda x: functional.avg_pool2d(x, 8).flatten(1), 32, [0] * 3, [1] * 3)
    needed, grid = (
        repairs(wave.avatar, wave.render),
        body_grid(wave.render.refine_mask, wave, 256, False),
    )
    task = body_task(wave.render.image, needed.body_mask, needed.strength, grid)
    losses = judged(
        task, grid, wave, Judges(models, coarse, None, torch.device("cpu")), False
    ).losses
    own, copies = sum(losses(task.image).values()), spoiled(wave, grid)
    assert len(copies) == 5
    assert [name for name, copy in copies.items() if sum(losses(copy).values()) <= own] == []
    around = ~grow(grid.take(wave.render.person_mask) > 0, 1)
    assert sum(losses(task.image.masked_fill(around[..., None], 1)).values()) == own


def test_each_cell_joins_at_the_step_nearest_to_its_noise():
    shares = schedule(0.3, 0.7, 4)
    assert shares.tolist() == pytest.approx([0.7, 0.5, 0.3, 0.15, 0])
    assert first_steps(torch.tensor([0.7, 0.45, 0.3, 0.15, 0]), shares).tolist() == [0, 1, 2, 3, 4]


def test_training_sees_the_person_in_other_crops_and_nothing_of_the_scene(avatar):
    body, settings = avatar.body, TrainSettings(steps=8)
    elsewhere = replace(body, photo=torch.where(grow(body.matte > 0, 6)[..., None], body.photo, 1))
    vars(elsewhere)["matte"] = body.matte
    ours, theirs = (lessons(one, 128, settings) for one in (body, elsewhere))
    for views, others in zip(ours, theirs, strict=True):
        assert len({round(float(view.mask.mean()), 4) for view in views}) > 2
        assert len({round(float(view.image[view.mask == 0].mean()), 4) for view in views}) == 4
        for view, other in zip(views, others, strict=True):
            assert (view.image - other.image).abs().max() < 0.01
    assert [len(views) for views in lessons(body, 128, replace(settings, augment=False))] == [1, 1]


def fine(image):
    return (image - blur(image, 1.5))[170:310, 170:310].std()


@pytest.fixture(scope="module")
def large():
    """A grainy picture, its task at a fifth of the size, and the crop through a poor VAE."""
    image = 0.5 + 0.03 * torch.randn(480, 480, 1, generator=torch.Generator().manual_seed(1))
    image, mask = image.repeat(1, 1, 3), functional.pad(torch.ones(200, 200), (140,) * 4)
    image[140:340:4, 140:340] += 0.1
    grid = Grid(Box.of_image(image), (96, 96))
    return image, grid, body_task(image, mask, None, grid), blur(crop_image(image, grid), 1) + 0.03


def test_a_model_that_changes_nothing_keeps_the_detail_and_the_colour(large):
    image, grid, task, plain = large
    result = restored(image, grid, task, plain, plain, RefineSettings())
    assert fine(result - image) < 0.1 * fine(image) and abs((result - image).mean()) < 0.001


def test_what_is_redrawn_loses_the_old_detail_and_gets_the_photos_grain(large):
    image, grid, task, plain = large
    result = restored(image, grid, task, plain - 0.3, plain, RefineSettings())
    assert fine(result) == pytest.approx(float(fine(image.roll(170, 1).roll(170, 0))), rel=0.2)
    assert abs(result[160:320:4, 160:320].mean() - result[162:320:4, 160:320].mean()) < 0.01
