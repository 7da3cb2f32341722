"""What a large render keeps of its detail through SD's real VAE, if the denoiser changes nothing.

    .venv/bin/python benchmarks/fine_detail.py PHOTO [--megapixels 12] [--vae NAME]

The photo is reduced to that size, and given the pose `a_pose`. Detail is what a blur of 2 px takes
away. Only what is the render's own counts, so added grain does not. Colours are in 8-bit levels.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import torch
from torch import Tensor

from geometry import UNCHANGED_SHAPE, avatar_of, read

# isort: split
from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import Grid, blur, depth_in
from diffbody_ops.editing.edit import edit
from diffbody_ops.editing.pose import PoseEdit
from diffbody_ops.refinement.crops import paste
from diffbody_ops.refinement.detail import restored
from diffbody_ops.refinement.loop import refine
from diffbody_ops.refinement.settings import RefineSettings
from diffbody_ops.refinement.subject import Subject
from diffbody_ops.refinement.tasks import body_grid, body_task
from diffbody_ops.rendering.repairs import repairs

DETAIL_PX, SEAM_PX = 2.0, 12


class Unchanging:
    """A `Diffusion` and its `Denoiser`, which always predicts the input."""

    def __init__(self, name: str) -> None:
        autoencoder: Any = diffusers.AutoencoderKL
        self.vae = autoencoder.from_pretrained(name, use_safetensors=True)

    def encode(self, image: Tensor) -> Tensor:
        self.latent = self.vae.encode(image.movedim(2, 0)[None] * 2 - 1).latent_dist.mode()
        return self.latent

    def decode(self, latent: Tensor) -> Tensor:
        return (self.vae.decode(latent).sample[0].movedim(0, 2) / 2 + 0.5).clamp(0, 1)

    def sigmas(self, shares: Tensor) -> Tensor:
        return shares

    def zero_offset(self) -> Tensor:
        return torch.zeros(1)

    def with_denoiser(self, latent: Tensor, sigmas: Tensor, work: Callable[[Any], Any]) -> Any:
        return work(self)

    def __call__(self, *_: Any) -> Tensor:
        return self.latent

    def noised(self, latent: Tensor, noise: Tensor, sigma: Tensor) -> Tensor:
        return latent + sigma * noise

    def mask_at(self, mask: Tensor, sigma: Tensor) -> Tensor:
        return mask


def figures(render: Tensor, result: Tensor, mask: Tensor) -> str:
    inside = mask > 0.9
    before, after = ((one - blur(one, DETAIL_PX))[inside] for one in (render, result))
    change, depth = 255 * blur(result - render, DETAIL_PX), depth_in(mask > 0.5)
    seam = change[depth.abs() < SEAM_PX].abs().amax(-1)
    return (
        f"detail kept {(before * after).sum() / before.square().sum():.1%}, shift of colour "
        f"{change[inside].mean(0).abs().max():.2f}, 99% of the seam within "
        f"{seam.kthvalue(round(0.99 * len(seam))).values:.2f}"
    )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--megapixels", type=float, default=12)
    parser.add_argument("--vae", default="stabilityai/sd-vae-ft-mse", help="a folder or a hub name")
    arguments = parser.parse_args()
    photo = read(arguments.photo)
    photo = Grid.within(Box.of_image(photo), round(arguments.megapixels * 1e6)).take(photo)
    subject = Subject(edit(avatar_of(photo), UNCHANGED_SHAPE, PoseEdit("a_pose")))
    image, needed = subject.render.image, repairs(subject.avatar, subject.render)
    mask, settings = needed.body_mask, RefineSettings()
    grid = body_grid(mask, subject, 512, False)
    task = body_task(image, mask, needed.strength, grid)
    diffusion: Any = Unchanging(arguments.vae)
    best = refine(diffusion, task, settings)
    sharp = restored(image, grid, task, best.picture, task.picture(diffusion, best.start), settings)
    print(f"A crop of {grid.box.size} px went through the model at {grid.size}.")
    for name, crop in (("pasted as decoded", best.picture), ("restored", sharp)):
        print(f"{name}: {figures(image, paste(image, mask, crop, grid), mask)}")


if __name__ == "__main__":
    main()
