"""The losses, their gradients and their optimisation, in the real executor."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
import torch

from comfy_host import PromptError
from diffbody_ops.refinement.losses import adaptive_wing
from diffusion_prompts import (
    AVATAR,
    JUDGED,
    MODEL,
    ONE_PASS,
    PROMPTED,
    RENDER,
    RENDER_MASK,
    body_refiner,
    check,
    given,
    guided,
    models,
    person,
    trainer,
)
from prompts import node, tensor_out, tensors

PICTURE = {"image": RENDER, "mask": RENDER_MASK, **JUDGED}
EDIT = {"turn": 25.0}


@pytest.mark.parametrize("target", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("error", [0.0, 0.05, 0.49, 0.5, 0.9])
def test_adaptive_wing_follows_its_papers_formula(target, error):
    omega, epsilon, theta, power = 14, 1, 0.5, 2.1 - target
    a = (
        omega
        / (1 + (theta / epsilon) ** power)
        * power
        * (theta / epsilon) ** (power - 1)
        / epsilon
    )
    c = theta * a - omega * math.log(1 + (theta / epsilon) ** power)
    wanted = omega * math.log(1 + (error / epsilon) ** power) if error < theta else a * error - c
    for predicted in (target + error, target - error):
        predicted = torch.tensor(predicted, requires_grad=True)
        loss = adaptive_wing(predicted, torch.tensor(target))
        assert loss.item() == pytest.approx(wanted, rel=1e-5)
        assert torch.autograd.grad(loss, predicted)[0].isfinite()


@pytest.mark.parametrize(
    ("step", "term", "hint"),
    [
        *(("body", term, "DiffBodyTestAdapter") for term in ("adaptive_wing", "clip")),
        *(("face", term, "DiffBodyTestAdapter") for term in ("identity", "clip", "keypoints")),
        ("body", "clip", "DiffBodyTestControlNet"),
    ],
)
def test_the_gradient_at_the_embedding_matches_finite_differences(host, step, term, hint):
    nodes, inputs = guided("hinted", ["guides", 0], hint)
    nodes["guides"] = node("DiffBodyRenderGuides", avatar=AVATAR)
    prompt, sockets = models() | person(**EDIT) | nodes, PROMPTED | PICTURE | inputs
    found = check(host, prompt, "slopes", sockets, step=step, term=term)
    assert found["autograd"] > 0
    assert found["differences"] == pytest.approx(found["autograd"], rel=0.03)
    assert found["rough_cosine"] > 0.2


@pytest.mark.parametrize("family", ["sdxl", "inpainting", "flux", "qwen", "half"])
def test_other_families_are_trained_and_differentiated_with_their_lora(host, family):
    prompt = models(family) | person(**EDIT) | {"train": trainer(steps=2, learning_rate=1e-3)}
    sockets = PROMPTED | PICTURE | {"model": ["train", 0]}
    found = check(host, prompt, "slopes", sockets, step="body", term="clip")
    assert found["differences"] == pytest.approx(found["autograd"], rel=0.05)


@pytest.mark.parametrize("step", ["body", "face"])
def test_each_loss_rises_when_the_picture_is_damaged(host, step):
    """The judges have random weights, which rank only pictures that are near the photo."""
    whole, damaged = check(host, models() | person(turn=5.0), "loss_terms", PICTURE, step=step)
    assert all(damaged[name] > whole[name] for name in whole), (whole, damaged)


def test_a_shape_edit_halves_the_weights_of_likeness(host):
    posed, shaped = (
        check(host, models() | person(**EDIT, add_kg=kg), "loss_terms", PICTURE, step="face")[1]
        for kg in (0.0, 0.01)
    )
    ratios = {name: shaped[name] / posed[name] for name in posed}
    assert ratios == pytest.approx({"identity": 0.5, "clip": 0.5, "keypoints": 1.0}, rel=0.1)


def test_a_clip_vision_embeds_as_in_the_host(host, photo):
    prompt = models() | given(host, image=photo[None, 40:104, 100:164])
    sockets = {"image": ["image", 0], "clip_vision": JUDGED["clip_vision"]}
    assert check(host, prompt, "clip_vision_cosine", sockets) == pytest.approx(1, abs=1e-5)


def report(host, prompt=None, **inputs):
    """What the body refiner shows."""
    inputs = {"mask": ["render", 3], "strength": ["render", 5]} | inputs
    nodes = {"refine": body_refiner(**JUDGED, **inputs), "out": tensor_out(["refine", 0])}
    return host.run(models() | person(**EDIT) | (prompt or {}) | nodes).outputs["refine"]


def test_optimisation_lowers_the_loss_against_iteration_alone(host):
    optimised, iterated = (
        report(host, optimise=on, iterations=12)["losses"] for on in (True, False)
    )
    assert optimised[0] == pytest.approx(iterated[0], rel=1e-3)
    assert min(optimised) < min(iterated)
    assert optimised[10] < optimised[8] < optimised[6]  # three runs on one noise


def test_each_iteration_shows_its_picture_and_its_loss(host):
    async def listen():
        async with aiohttp.ClientSession() as session, session.ws_connect(f"{host.url}/ws") as ws:
            losses = (await asyncio.to_thread(report, host, iterations=3, seed=5))["losses"]
            messages = []
            while not messages or b"at first" not in messages[-1]:
                message = await ws.receive(timeout=30)
                messages += [message.data] if isinstance(message.data, bytes) else []
            return losses, messages

    # The browser tests leave an event loop running on the main thread.
    with ThreadPoolExecutor() as other:
        losses, messages = other.submit(asyncio.run, listen()).result()
    assert sum(b"JFIF" in message for message in messages) == 3
    for number, loss in enumerate(losses, 1):
        assert f"Iteration {number} of 3: loss {loss:.4f}".encode() in b"".join(messages)


def test_a_mask_away_from_the_person_has_no_losses(host):
    corner = torch.zeros(400, 272)
    corner[:12, :12] = 1
    shown = report(host, given(host, corner=corner), mask=["corner", 0], strength=["corner", 0])
    assert not shown.get("losses") and "without the person" in shown["text"][0]


@pytest.mark.parametrize(("layer", "axes"), [("conv1d", 1), ("conv3d", 3), ("conv_transpose2d", 2)])
def test_a_gradient_outlives_the_buffer_of_a_streamed_weight(host, layer, axes):
    assert check(host, {}, "streamed_gradient_error", layer=layer, axes=axes) == 0


def test_a_decoder_without_room_keeps_little_and_gives_the_same_gradient(host):
    found = check(host, models(), "repeated_decoder", {"model": MODEL})
    assert found["error"] < 1e-5 and found["kept"] < 0.4 and not found["patched"]


def test_a_model_with_an_avatar_paints_the_person_or_the_background_and_never_both(host):
    links = {"render": 0, "person": 2, "body": 3, "background": 4}
    prompt = (
        models() | person(**EDIT) | {f"{k}_": tensor_out(["render", v]) for k, v in links.items()}
    )
    for key, mask in (("all", RENDER_MASK), ("around", ["render", 4])):
        prompt[key] = body_refiner(**JUDGED, **ONE_PASS, mask=mask, strength=["render", 5])
        prompt[f"{key}_"] = tensor_out([key, 0])
    run = host.run(prompt)
    seen = {key: tensors(run, f"{key}_")[0] for key in (*links, "all", "around")}
    for key, mask in (("all", "body"), ("around", "background")):
        changed = (seen[key] != seen["render"]).any(3)
        assert not changed[seen[mask] == 0].any() and changed[seen[mask] > 0.5].float().mean() > 0.9
    assert "background is left" in run.text("all") and "without the person" in run.text("around")


def faulty(fault):
    return {"fault": node("ProbeFault", model=MODEL, fault=fault, after=0)}


def test_a_patch_that_cuts_the_gradient_is_an_error(host):
    with pytest.raises(PromptError, match="no gradient at the text embedding"):
        report(host, faulty("deaf"), model=["fault", 0], iterations=2)


def test_with_too_little_memory_for_gradients_it_iterates_and_says_so(host):
    shown = report(host, faulty("memory for gradients"), model=["fault", 0], iterations=3)
    assert "without optimising the prompt, since there is too little memory" in shown["text"][0]
    assert shown["losses"] == report(host, optimise=False, iterations=3)["losses"]


def test_with_quantised_weights_it_iterates_and_says_so(host):
    text = report(host, models("quantised"), iterations=2)["text"][0]
    assert "without optimising the prompt, since the model's weights are quantised" in text
