"""The refinement module (Okuyama et al., 3.1 and Figure 6): one masked pass at weak noise."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .diffusion import Denoiser, Diffusion, leaf, pull_back


def schedule(noise: float, most: float, steps: int) -> Tensor:
    """(steps + 1,) shares of the model's timesteps, from `most` down to none.

    If some cells get more than the usual `noise`, half of the steps are theirs alone.
    """
    early = steps // 2 if most > noise else 0
    if not early:
        return most * torch.arange(steps, -1, -1) / steps
    early = min(early, math.ceil((most - noise) / noise * (steps - early)))
    late = noise * torch.arange(steps - early, -1, -1) / (steps - early)
    return torch.cat([torch.linspace(most, noise, early + 1)[:-1], late])


def first_steps(noise: Tensor, shares: Tensor) -> Tensor:
    """The step at which each cell joins: the one whose share is nearest to its `noise`."""
    return (noise[..., None] < (shares[:-1] + shares[1:]) / 2).sum(-1)


@dataclass(frozen=True, eq=False)
class MaskedPass:
    """Blended diffusion (Avrahami et al.) with Euler steps, which are DDIM's.

    With `joins`, it is Differential Diffusion (Levin and Fried, 2023): each cell keeps the input
    until its own step.
    """

    diffusion: Diffusion
    latent: Tensor
    mask: Tensor  # at the latent's size
    noise: Tensor
    sigmas: Tensor
    joins: Tensor | None = None

    def run(self, offset: Tensor | None) -> list[Tensor]:
        """The latent before each step, and at the end."""

        def work(denoiser: Denoiser) -> list[Tensor]:
            path = [denoiser.noised(self.latent, self.noise, self.sigmas[0])]
            for index in range(len(self.sigmas) - 1):
                path.append(self._step(denoiser, index, path[-1], offset))
            return path

        return self.diffusion.with_denoiser(self.latent, self.sigmas, work)

    def gradient(self, path: list[Tensor], offset: Tensor, at_end: Tensor) -> Tensor:
        """A loss's gradient at the offset, from its gradient at the end of `path`.

        The steps are run again from the last to the first, so that only one is in memory.
        """

        def work(denoiser: Denoiser) -> Tensor:
            along, total = at_end, torch.zeros_like(offset)
            for index in reversed(range(len(path) - 1)):
                with self.diffusion.recording():
                    inputs = leaf(path[index]), leaf(offset)
                    along, share = pull_back(self._step(denoiser, index, *inputs), along, inputs)
                total = total + share
            return total

        return self.diffusion.with_denoiser(self.latent, self.sigmas, work)

    def rough_gradient(self, path: list[Tensor], offset: Tensor, at_end: Tensor) -> Tensor:
        """The direction of `gradient`, for the price of about one step.

        The text acts most where the noise is strongest, so that step is the first in which half of
        the mask is painted. The later steps are taken to pass a change on as it is, and guidance
        only scales it.
        """
        index = 0
        if self.joins is not None:
            joins = self.joins.cpu()[(self.mask.flatten(0, -3)[0] > 0).cpu()]
            index = int(joins[joins < len(self.sigmas) - 1].median())

        def work(denoiser: Denoiser) -> Tensor:
            with self.diffusion.recording():
                moved = leaf(offset)
                after = self._step(denoiser, index, path[index], moved, guided=False)
                return pull_back(after, at_end, [moved])[0]

        return self.diffusion.with_denoiser(self.latent, self.sigmas, work)

    def _step(
        self, denoiser: Denoiser, index: int, x: Tensor, offset: Tensor | None, guided: bool = True
    ) -> Tensor:
        sigma, following = self.sigmas[index], self.sigmas[index + 1]
        mask = denoiser.mask_at(self.mask, sigma)
        if self.joins is not None:
            mask = mask * (self.joins <= index)
        blended = torch.lerp(denoiser.noised(self.latent, self.noise, sigma), x, mask)
        clean = torch.lerp(self.latent, denoiser(blended, sigma, offset, guided), mask)
        return torch.lerp(clean, x, following / sigma)
