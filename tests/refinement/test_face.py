"""Step 2 and the prompts, on a fitted person in the real host."""

import pytest
import torch

from comfy_host import PromptError
from diffbody_ops.refinement.prompts import cautious_bmi, prompts
from diffbody_ops.refinement.views import face_mask
from diffusion_prompts import (
    AVATAR,
    JUDGED,
    RENDER,
    body_refiner,
    face_refiner,
    given,
    models,
    person,
    trainer,
)
from prompts import json_out, node, tensor_out, tensors


def test_the_face_mask_leaves_a_fifth_all_round():
    wanted = torch.zeros(510, 510)
    wanted[102:408, 102:408] = 1
    assert torch.equal(face_mask(510), wanted)


@pytest.mark.parametrize(
    ("bmi", "build"),
    [(15, "a skinny"), (18.5, "an under weight"), (25, "a"), (30, "an overweight"), (31, "a fat")],
)
def test_the_prompts_follow_table_4(bmi, build):
    assert prompts("man", "sks", bmi, -40) == (
        f"photo of {build} sks man facing left",
        f"photo of {build} sks face facing left",
    )


@pytest.mark.parametrize(
    ("before", "after", "build"),
    [
        (28, 31, "a sks"),
        (28, 42, "a fat"),
        (40, 32, "a sks"),
        (18, 19, "a sks"),
        (20, 16, "an under"),
    ],
)
def test_a_weight_that_is_only_fitted_needs_a_large_change_for_a_word(before, after, build):
    assert prompts("man", "sks", cautious_bmi(before, after)).body.startswith(f"photo of {build}")


def step_2(host, nodes, image=RENDER, **inputs):
    """The run, the picture before and after, the face's mask, and its box."""
    places = {"source": ["face", 0], "mask": ["face", 1], "bounding_box": ["face", 2]}
    prompt = models() | nodes | {"face": face_refiner(image=image, iterations=2, **inputs)}
    prompt["merge"] = node("DiffBodyPoissonMerge", destination=image, **places)
    links = {"before": image, "after": ["merge", 0], "mask": ["face", 1]}
    prompt |= {key: tensor_out(link) for key, link in links.items()}
    run = host.run(prompt | {"box": json_out(["face", 2])})
    return run, *(tensors(run, key)[0] for key in links), run.outputs["box"]["values"][0]


def test_only_the_face_changes(host):
    nodes = person() | {"points": json_out(["fit", 3])}
    run, before, after, mask, box = step_2(host, nodes, keep_if_no_better=False)
    assert mask.shape[1:] == (box["height"], box["width"])
    changed = (before != after).any(3)[0]
    assert int(changed.sum()) == pytest.approx(float(mask.sum()), rel=0.02)
    seen = run.outputs["points"]["values"][0][0]["people"][0]["face_keypoints_2d"]
    x, y, _ = torch.tensor(seen).view(-1, 3).long().T
    assert changed[y, x].float().mean() > 0.95
    assert changed.sum() < 3 * (x.max() - x.min()) * (y.max() - y.min())


def test_a_face_that_no_iteration_improves_is_left_as_it_was(host):
    run, before, after, mask, _ = step_2(host, person(), preset="paper", steps=2)
    assert torch.equal(before, after) and not mask.any()
    assert "No iteration beat" in run.text("face")


def test_a_face_of_real_pixels_is_not_sampled(host):
    broken = {"broken": node("ProbeFault", model=["checkpoint", 0], fault="memory", after=0)}
    run, before, after, mask, _ = step_2(host, person(pose="wave") | broken, model=["broken", 0])
    assert torch.equal(before, after) and not mask.any()
    assert "the photo's own" in run.text("face")


def test_with_no_face_in_view_the_picture_is_left_and_the_node_says_so(host):
    run, before, after, mask, _ = step_2(host, person(turn=180.0))
    assert torch.equal(before, after) and not mask.any()
    assert "No face is in view" in run.text("face")


def test_each_frame_of_an_rgba_batch_keeps_its_place_and_its_alpha(host, photo):
    batch = torch.stack([photo, photo * 0.5])
    batch = torch.cat([batch, batch[..., :1] / 2 + 0.25], 3)
    nodes = person() | given(host, batch=batch)
    _, _, after, mask, _ = step_2(host, nodes, ["batch", 0], keep_if_no_better=False)
    assert len(mask) == 2 and torch.equal(after[..., 3], batch[..., 3])
    assert torch.equal(after[:, 200:], batch[:, 200:])
    assert (after != batch).flatten(1).any(1).all()


@pytest.mark.parametrize(
    "refiner", [face_refiner, lambda **inputs: body_refiner(**JUDGED, **inputs)]
)
def test_an_image_that_is_not_the_avatars_size_is_named(host, photo, refiner):
    prompt = models() | person() | given(host, image=photo[None, :300])
    prompt |= {"refine": refiner(image=["image", 0]), "out": tensor_out(["refine", 0])}
    with pytest.raises(PromptError, match="is 272x300, but the avatar's canvas is 272x400"):
        host.run(prompt)


def test_a_missing_network_is_named_before_any_sampling(host):
    broken = node("ProbeFault", model=["checkpoint", 0], fault="memory", after=0)
    with pytest.raises(PromptError, match=r"w600k_r50.onnx is missing.*https://.*diffbody"):
        inputs = {"model": ["broken", 0], "identity": "ArcFace", "keep_if_no_better": False}
        step_2(host, person() | {"broken": broken}, **inputs)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({}, "sks man facing front"),
        ({"weight_kg": 120.0}, "fat sks man facing front"),
        ({"turn": 180.0}, "sks man facing away"),
    ],
)
def test_the_prompt_describes_the_edit(host, edit, words):
    prompt = person(**edit) | {"prompt": node("DiffBodyPrompt", avatar=AVATAR, subject="man")}
    run = host.run(prompt | {"out": json_out(["prompt", 0])})
    assert run.outputs["out"]["values"] == [f"photo of a {words}"]


@pytest.mark.parametrize("turn", [-50.0, 50.0])
def test_the_prompt_faces_the_way_that_the_nose_points(host, turn):
    prompt = person(turn=turn) | {"prompt": node("DiffBodyPrompt", avatar=AVATAR)}
    prompt["guides"] = node("DiffBodyRenderGuides", avatar=AVATAR)
    shown = host.run(
        prompt | {"text": json_out(["prompt", 1]), "points": json_out(["guides", 1])}
    ).outputs
    points = shown["points"]["values"][0][0]["people"][0]["pose_keypoints_2d"]
    side = "right" if points[0] > points[3] else "left"
    assert shown["text"]["values"] == [f"photo of a sks face facing {side}"]


def test_a_photo_with_no_face_trains_on_the_body_and_says_so(host, photo):
    nodes = person()
    nodes["photo"] = given(host, photo=photo[None, 75:])["photo"]
    prompt = models() | nodes | {"train": trainer(), "out": json_out(["train", 2])}
    assert "only the body is learnt" in host.run(prompt).text("train")
