"""The refiner on any picture, with no avatar, in the real host."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional

from comfy_host import PromptError
from diffbody_ops.core.box import Box
from diffbody_ops.refinement.crops import crop_around
from diffbody_ops.rendering.repairs import GUESSED, SEAM
from diffusion_prompts import (
    MODEL,
    ONE_PASS,
    PROMPTED,
    VAE,
    check,
    given,
    guided,
    models,
    refined,
    result,
)
from prompts import node

IMAGE, MASK, HINT = ["image", 0], ["mask", 0], ["hint", 0]
PAPER_PASS = ONE_PASS | {"preset": "paper"}  # which pastes what the VAE gives
HOLE = slice(40, 88), slice(32, 96)


@pytest.fixture(scope="module")
def square(photo):
    return photo[None, 60:188, 72:200].contiguous()


def hole(*shape):
    mask = torch.zeros(1, *shape or (128, 128))
    mask[0][HOLE] = 1
    return mask


def ksampler(inputs, inpainting):
    """The host's own masked sampling, from 30% noise."""
    prompts = {name: inputs[name] for name in ("positive", "negative")}
    latent = ["masked", 0]
    nodes = {
        "encode": node("VAEEncode", pixels=IMAGE, vae=VAE),
        "masked": node("SetLatentNoiseMask", samples=["encode", 0], mask=MASK),
    }
    if inpainting:
        pictures = {"vae": VAE, "pixels": IMAGE, "mask": MASK, "noise_mask": True}
        nodes["masked"] = node("InpaintModelConditioning", **prompts, **pictures)
        prompts, latent = {"positive": ["masked", 0], "negative": ["masked", 1]}, ["masked", 2]
    sampling = {"seed": 7, "steps": 3, "cfg": 3.0, "sampler_name": "euler", "scheduler": "simple"}
    return nodes | {
        "sample": node(
            "KSampler",
            model=inputs["model"],
            **prompts,
            latent_image=latent,
            denoise=0.3,
            **sampling,
        ),
        "decode": node("VAEDecode", samples=["sample", 0], vae=VAE),
    }


def addition(name):
    if name in ("DiffBodyTestAdapter", "DiffBodyTestControlNet"):
        return guided("hinted", IMAGE, name)
    settings = {"RescaleCFG": {"multiplier": 0.7}, "DifferentialDiffusion": {}}
    return {"patch": node(name, model=MODEL, **settings[name])}, {"model": ["patch", 0]}


@pytest.mark.parametrize(
    ("family", "added"),
    [
        *((family, None) for family in (None, "sdxl", "inpainting", "flux", "flux_fill", "qwen")),
        *((None, name) for name in ("DiffBodyTestAdapter", "DiffBodyTestControlNet")),
        *((None, name) for name in ("RescaleCFG", "DifferentialDiffusion")),
    ],
)
def test_one_pass_is_the_hosts_masked_ksampler(host, square, family, added):
    mask = hole()
    if added == "DifferentialDiffusion":
        mask[:, 96:120] = 0.5
    nodes, inputs = addition(added) if added else ({}, {})
    prompt = models(family) | given(host, image=square, mask=mask) | nodes
    settings = {"seed": 7, "steps": 3, "cfg": 3.0, "whole_frame": True, **PAPER_PASS}
    ours = refined(host, prompt, **inputs, **settings)
    sampler = ksampler(PROMPTED | inputs, family in ("inpainting", "flux_fill"))
    theirs = result(host, prompt | sampler, ["decode", 0])
    torch.testing.assert_close(ours, square.lerp(theirs, mask[..., None]), atol=2e-4, rtol=0)
    if added:
        assert (ours - refined(host, prompt, **settings)).abs().max() > 1e-3


def test_one_pass_agrees_with_diffusers(host, square):
    prompt = models() | given(host, image=square, mask=hole())
    found = check(host, prompt, "pass_against_diffusers", PROMPTED | {"image": IMAGE, "mask": MASK})
    assert found["difference"] < 1e-4 and found["change"] > 0.1


def test_refining_repairs_a_damaged_patch_and_touches_nothing_else(host):
    clean = torch.linspace(0.35, 0.65, 200)[None, :, None, None].repeat(1, 1, 168, 3)
    blocks = torch.rand(1, 3, 25, 21, generator=torch.Generator().manual_seed(0)) - 0.5
    mask = hole(200, 168)
    damaged = (
        clean + 0.5 * functional.interpolate(blocks, scale_factor=8).movedim(1, 3) * mask[..., None]
    )
    prompt = models(text="") | given(host, image=damaged, mask=mask)
    pictures = [refined(host, prompt, cfg=1.0, **switches) for switches in (ONE_PASS, {})]
    before, once, iterated = ((p - clean).square().mean() for p in (damaged, *pictures))
    assert once < before / 3 and iterated < before / 3
    assert all(torch.equal(picture[mask == 0], damaged[mask == 0]) for picture in pictures)


def test_much_noise_repairs_a_wrong_colour_while_little_keeps_a_pattern(host):
    clean = torch.full((1, 128, 128, 3), 0.5)
    clean[0, 16:112, 16:112] = torch.tensor([0.8, 0.15, 0.15])
    patch, pattern = (slice(48, 72), slice(28, 52)), (slice(32, 96), slice(72, 104))
    image, strength = clean.clone(), torch.zeros(1, 128, 128)
    image[0][patch] = torch.tensor([0.15, 0.25, 0.75])
    image[0][pattern][:16] = image[0][pattern][32:48] = 0.92
    strength[0][patch], strength[0][pattern] = GUESSED, SEAM
    mask = (strength > 0).float()

    def left(strength):
        """The shares of the wrong colour and of the stripes that are still there."""
        prompt = models() | given(host, image=image, mask=mask, strength=strength)
        result = refined(host, prompt, strength=["strength", 0], cfg=3.0, whole_frame=True)
        now, before = (result - clean)[0], (image - clean)[0]
        return [(now * before)[at].sum() / before[at].square().sum() for at in (patch, pattern)]

    (colour, stripes), weak, strong = (left(s) for s in (strength, SEAM * mask, GUESSED * mask))
    assert colour < 0.1 and stripes > 0.45
    assert weak[0] > 0.25 and strong[1] < 0.3  # no one noise does both


def test_the_seed_alone_decides_the_picture(host, square):
    prompt = models() | given(host, image=square, mask=hole())
    first = refined(host, prompt, seed=1)
    state, other = check(host, prompt, "random_state"), refined(host, prompt, seed=2)
    again = refined(host, prompt, seed=1, repaint="mask")  # a change that only defeats the cache
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert check(host, prompt, "random_state") == state


def conditioned(kind):
    """Nodes that put the node `hint` into the prompts in one of the host's ways."""
    if kind == "chain":
        first, inputs = guided("first", HINT)
        second, inputs = guided("second", HINT, "DiffBodyTestControlNet", inputs)
        return first | second, inputs
    if kind == "pix2pix":
        texts = {name: PROMPTED[name] for name in ("positive", "negative")}
        nodes = {"pix2pix": node("InstructPixToPixConditioning", **texts, vae=VAE, pixels=HINT)}
        return nodes, {"positive": ["pix2pix", 0], "negative": ["pix2pix", 1]}
    if kind == "reference":
        reference = node("ReferenceLatent", conditioning=["positive", 0], latent=["latent", 0])
        nodes = {"latent": node("VAEEncode", pixels=HINT, vae=VAE), "reference": reference}
        return nodes, {"positive": ["reference", 0], "repaint": "mask"}
    where = {"mask": ["region", 0], "strength": 1.0, "set_cond_area": "mask bounds"}
    return {
        "region": node("ImageToMask", image=HINT, channel="red"),
        "regional": node("ConditioningSetMask", conditioning=["positive", 0], **where),
        "both": node(
            "ConditioningCombine", conditioning_1=["regional", 0], conditioning_2=["negative", 0]
        ),
    }, {"positive": ["both", 0]}


@pytest.mark.parametrize(
    ("family", "kind"),
    [(None, "chain"), (None, "region"), ("flux", "reference"), ("pix2pix", "pix2pix")],
)
def test_hints_for_the_whole_picture_are_cropped_with_it(host, photo, family, kind):
    image, mask = photo[None], torch.zeros(1, 400, 272)
    mask[:, 209:319, 89:199] = 1
    box = crop_around(Box.of_mask(mask[0]), Box.of_image(photo), 128).box
    assert box == Box(80, 200, 128, 128)
    hint = torch.zeros_like(image)
    hint[:, 232:280, 104:152] = 1
    nodes, inputs = conditioned(kind)

    def run(image, mask, hint, **settings):
        prompt = models(family) | nodes | given(host, image=image, mask=mask, hint=hint)
        return refined(host, prompt, **inputs, **ONE_PASS, **settings)[0]

    cropped = [picture[:, *box.slices] for picture in (image, mask, hint)]
    wanted = run(*cropped, whole_frame=True)
    # The host centres a hint of another shape, stretches a mask, and keeps a reference's size.
    wider = functional.pad(hint, (0, 0, 40, 40), value=1) if kind == "chain" else hint
    aligned, shifted = run(image, mask, wider), run(image, mask, wider.roll(32, 2))
    assert (aligned[box.slices] - wanted).abs().max() < 1e-4
    assert (shifted[box.slices] - wanted).abs().max() > 1e-3


def test_an_area_is_a_mask_of_the_whole_picture(host, photo):
    mask, region = torch.zeros(2, 1, 400, 272)
    mask[:, 209:319, 89:199] = region[:, 160:280, 96:160] = 1
    nodes, inputs = conditioned("region")
    hint = region[..., None].expand(-1, -1, -1, 3)
    prompt = models() | nodes | given(host, image=photo[None], mask=mask, hint=hint)
    area = {"width": 64, "height": 120, "x": 96, "y": 160, "strength": 1.0}
    as_area = {"regional": node("ConditioningSetArea", conditioning=["positive", 0], **area)}
    pictures = (refined(host, p, **inputs, **ONE_PASS) for p in (prompt, prompt | as_area))
    torch.testing.assert_close(*pictures, atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", ["flux", "qwen"])
def test_an_instruction_editor_repaints_the_crop_but_only_the_mask_is_kept(host, square, family):
    nodes, inputs = conditioned("reference")
    prompt = models(family) | nodes | given(host, image=square, mask=hole(), hint=square)
    settings = {"positive": inputs["positive"], "noise": 1.0, "cfg": 1.0, **ONE_PASS}
    auto, crop, mask = (
        refined(host, prompt, repaint=r, **settings) for r in ("auto", "crop", "mask")
    )
    assert torch.equal(auto, crop) and not torch.equal(auto, mask)
    assert torch.equal(auto[hole() == 0], square[hole() == 0])


def test_a_batch_gives_what_its_pictures_give_alone(host, square):
    images = torch.cat([square, square.flip(1), square.flip(2)])[:, :125, :103]
    images = torch.cat([images, images[..., :1]], 3)
    masks = torch.cat([hole(), torch.zeros(1, 128, 128), hole().flip(1) / 2])[:, :125, :103]
    nodes, inputs = guided("hinted", HINT)

    def run(frames):
        values = {"image": images[frames], "mask": masks[frames], "hint": images[frames, ..., :3]}
        return refined(host, models() | nodes | given(host, **values), **inputs, **ONE_PASS)

    batch = run(slice(None))
    assert torch.equal(batch, torch.cat([run(slice(i, i + 1)) for i in range(3)]))
    assert torch.equal(batch[..., 3], images[..., 3]) and torch.equal(batch[1], images[1])
    assert not torch.equal(batch[2], images[2])


@pytest.mark.parametrize(
    ("mask", "changed"),
    [
        (torch.zeros(1, 64, 64), 0.0),
        (torch.ones(5, 7), 1.0),
        (torch.tensor([[[1.0] * 16 + [0.0] * 16]]).half(), 0.5),
        (functional.pad(torch.ones(1, 1, 1), (127, 0, 0, 127)), 1 / 128**2),
    ],
    ids=["placeholder", "full and 2D", "another size", "one pixel in a corner"],
)
def test_odd_masks_select_what_they_show(host, square, mask, changed):
    grey = square[..., :1].half()
    picture = refined(host, models() | given(host, image=grey, mask=mask), **ONE_PASS)
    assert float((picture != grey).any(3).float().mean()) == pytest.approx(changed, rel=0.05)


def test_a_vae_of_another_model_is_named(host, square):
    prompt = models() | given(host, image=square, mask=hole())
    prompt["other"] = node("DiffBodyTestFamily", family="flux")
    with pytest.raises(PromptError, match=r"VAE does not match the model.*16 channels.*have 4"):
        refined(host, prompt, vae=["other", 2])


def test_a_checkpoint_from_the_stock_loader_is_refined(host, square):
    path = Path(check(host, {}, "write_checkpoint"))
    try:
        prompt = models() | given(host, image=square, mask=hole())
        prompt["checkpoint"] = node("CheckpointLoaderSimple", ckpt_name=path.name)
        settings = {"seed": 7, "steps": 3, "cfg": 3.0, "whole_frame": True, **PAPER_PASS}
        ours = refined(host, prompt, **settings)
        theirs = result(host, prompt | ksampler(PROMPTED, False), ["decode", 0])
    finally:
        path.unlink()
    torch.testing.assert_close(ours, square.lerp(theirs, hole()[..., None]), atol=2e-3, rtol=0)
