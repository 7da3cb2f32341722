"""Trains the test model from a seed, on drawn figures in plain colours."""

import hashlib
import logging
import os
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from comfy.ldm.modules.attention import attention_pytorch
from torch import nn

from . import networks

CACHE = Path(__file__).resolve().parents[3] / ".venv" / "test-model"
STEPS, BATCH, SIDE, LEARNING_RATE = 450, 10, 128, 4e-3
COLOURS = {
    "red": (0.8, 0.15, 0.15),
    "green": (0.2, 0.6, 0.25),
    "blue": (0.15, 0.25, 0.75),
    "yellow": (0.9, 0.8, 0.25),
    "black": (0.1, 0.1, 0.12),
    "white": (0.92, 0.92, 0.9),
    "brown": (0.55, 0.38, 0.27),
    "grey": (0.5, 0.5, 0.52),
}
# Head, neck and hips, then two hands and two feet, in units of the picture's side.
JOINTS = np.array([[0, -0.36], [0, -0.22], [0, 0.06], [-0.2, 0], [0.2, 0], [-0.1, 0.4], [0.1, 0.4]])
LIMBS = [(2, 5, 0.12), (2, 6, 0.12), (1, 3, 0.09), (1, 4, 0.09), (1, 2, 0.24), (0, 0, 0.17)]


def drawing(random):
    """A picture, its skeleton and the number of its clothes' colour."""
    palette = np.array(list(COLOURS.values()))
    clothes = random.integers(len(palette))
    ends = random.uniform(0, 1, (2, 1)) + random.normal(0, 0.1, (2, 3))
    picture = np.linspace(*ends, SIDE)[:, None].repeat(SIDE, 1).astype(np.float32)
    skeleton = np.zeros_like(picture)
    scale = SIDE * random.uniform(0.8, 2.0)
    places = (JOINTS + random.normal(0, 0.05, JOINTS.shape)) * scale + random.uniform(40, 88, 2)
    for number, (start, end, width) in enumerate(LIMBS):
        colour = palette[clothes if start else 6] + random.normal(0, 0.04, 3)
        line = places[[start, end]].astype(int).tolist()
        cv2.line(picture, *line, colour.tolist(), int(width * scale))
        cv2.line(skeleton, *line, palette[number % 4].tolist(), 3)
    return torch.from_numpy(picture.clip(0, 1)), torch.from_numpy(skeleton), clothes


def train(model, control):
    clip, codec = networks.clip(), networks.Codec(4)
    captions = [f"photo of a {name} person" for name in COLOURS] + [""]
    texts = torch.cat([clip.encode_from_tokens(clip.tokenize(text)) for text in captions])
    texts = texts.detach().to("cpu", torch.float32)
    both = nn.ModuleList([model.diffusion_model, control]).requires_grad_(True)
    for name, weight in both.named_parameters():
        if name.endswith(("out_layers.3.weight", "out_conv.weight")):
            weight.data.mul_(0.1)
    # The layers that read the text are far wider than the rest, and so take smaller steps.
    wide = [weight for weight in both.parameters() if weight.shape[-1] == networks.CONTEXT]
    rest = [weight for weight in both.parameters() if weight.shape[-1] != networks.CONTEXT]
    optimiser = torch.optim.Adam(
        [{"params": rest}, {"params": wide}], betas=(0.9, 0.98), fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [LEARNING_RATE, LEARNING_RATE / 8], STEPS, pct_start=0.1, cycle_momentum=False
    )
    random, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    options = {"optimized_attention_override": _plain_attention}
    for step in range(STEPS):
        pictures, skeletons, clothes = zip(*(drawing(random) for _ in range(BATCH)), strict=True)
        latents = model.process_latent_in(codec.encode(torch.stack(pictures).movedim(3, 1) * 2 - 1))
        # Refinement starts from weak noise, so most of the effort goes there.
        timesteps = (random.uniform(0, 1, BATCH) ** 1.5 * 700).astype(int) + 10
        sigma = model.model_sampling.sigmas[timesteps].view(-1, 1, 1, 1)
        noisy = latents + sigma * torch.randn(latents.shape, generator=generator)
        text = texts[np.where(random.uniform(0, 1, BATCH) < 0.15, -1, clothes)]
        hints = control(torch.stack(skeletons).movedim(3, 1)) if step % 2 else None
        guess = model.apply_model(noisy, sigma.flatten(), None, text, hints, dict(options))
        loss = ((guess - latents) / sigma).square().mean()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(both.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        if step % 50 == 0:
            logging.info("Test model: step %d of %d, loss %.3f", step, STEPS, loss.item())
    return both.state_dict()


def _plain_attention(_, *arguments, **options):
    return attention_pytorch(*arguments, **options)


def load_trained(model, control):
    """Fills both networks from the cache, which is first made if these files have changed."""
    sources = b"".join(Path(file).read_bytes() for file in (__file__, networks.__file__))
    path = CACHE / f"{hashlib.sha256(sources).hexdigest()[:16]}.safetensors"
    if not path.is_file():
        with torch.inference_mode(False):
            untrained = networks.model(dtype=torch.float32).model.cpu()
            weights = train(untrained, networks.adapter().t2i_model)
        partial = path.with_suffix(f".{os.getpid()}")
        safetensors.torch.save_file(weights, partial)
        partial.replace(path)
    both = nn.ModuleList([model.model.diffusion_model, control.t2i_model])
    both.load_state_dict(safetensors.torch.load_file(path))
    return model, control
