"""DreamBooth (Ruiz et al., 2023) on the person and their face (Okuyama et al., 3)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..core.errors import DiffBodyError
from .crops import shrink_mask
from .diffusion import Denoiser, Diffusion, pull_back
from .lessons import Lesson
from .loop import draw_noise
from .settings import LEARNING_RATES, TrainSettings
from .tuning import FullCopy, Lora

GRADIENT_NORM = 1.0  # the most, as in diffusers' DreamBooth
MOST_OVERFLOWS = 0.1  # of the steps: half precision overflows now and then, and those are skipped
# Steps of this size cover the timesteps evenly, so that a short run sees all noise levels.
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Example:
    """The latents of one prompt's crops, which have one size, with the model prompted for them."""

    diffusion: Diffusion
    latents: list[Tensor]
    weights: list[Tensor]  # of each latent's cells in the loss, with a mean of 1

    @classmethod
    def of(cls, diffusion: Diffusion, lessons: Sequence[Lesson]) -> Example:
        latents, weights = [diffusion.encode(lesson.image) for lesson in lessons], []
        for lesson, latent in zip(lessons, latents, strict=True):
            mask = torch.ones(1, 1) if lesson.mask is None else lesson.mask
            weight = shrink_mask(mask, (latent.shape[-1], latent.shape[-2])) + 1e-6
            weights.append((weight / weight.mean()).to(latent.device))
        return cls(diffusion, latents, weights)


@dataclass(frozen=True, eq=False)
class Trained:
    weights: dict[str, Tensor]
    losses: list[float]


def timestep_shares(steps: int, generator: torch.Generator) -> Tensor:
    start = torch.rand(1, generator=generator)
    return (start + _GOLDEN * torch.arange(steps)) % 1


def train(
    network: nn.Module,
    examples: Sequence[Example],
    settings: TrainSettings,
    watch: Callable[[float], None] = lambda _: None,
) -> Trained:
    """Trains on the examples in turn. `network` is the one inside their denoisers."""
    diffusion, device = examples[0].diffusion, examples[0].latents[0].device
    generator = torch.Generator().manual_seed(settings.seed)
    sigmas = diffusion.sigmas(timestep_shares(settings.steps, generator)).to(device)

    def work(denoisers: list[Denoiser]) -> Trained:
        tuned: Lora | FullCopy
        with diffusion.recording():
            if settings.method == "full":
                tuned = FullCopy(network, device)
            else:
                tuned = Lora(network, settings.rank, generator, device)
        rate = settings.learning_rate or LEARNING_RATES[settings.method]
        optimiser = torch.optim.AdamW(tuned.parameters, rate, fused=device.type in ("cuda", "cpu"))
        losses, overflows = [], 0
        for step, sigma in enumerate(sigmas):
            turn, which = divmod(step, len(examples))
            denoiser, example = denoisers[which], examples[which]
            view = turn % len(example.latents)
            latent, weight = example.latents[view], example.weights[view]
            noisy = denoiser.noised(latent, draw_noise(latent, generator), sigma)
            with diffusion.recording(), tuned.attached():
                clean = denoiser(noisy, sigma, guided=False)
                # The error of the network's own output: noise, velocity or flow.
                error = (clean - latent) / denoiser.output_gain(sigma)
                losses.append((weight * error.detach().square()).mean().item())
                slope = 2 * weight * error.detach() / error.numel()
                norm = _update(optimiser, pull_back(error, slope, tuned.parameters))
            overflows += not math.isfinite(norm)
            if norm == 0 or overflows > MOST_OVERFLOWS * settings.steps:
                raise DiffBodyError(
                    f"Training cannot go on: its loss is {losses[-1]:.3g} and its gradient "
                    f"{norm:.3g}. Lower 'learning_rate', take away patches of the model, or leave "
                    "training out."
                )
            watch(losses[-1])
        return Trained(tuned.result(), losses)

    return _with_denoisers(examples, sigmas, work)


def _with_denoisers(
    examples: Sequence[Example], sigmas: Tensor, work: Callable[[list[Denoiser]], Trained]
) -> Trained:
    if not examples:
        return work([])
    return examples[0].diffusion.with_denoiser(
        examples[0].latents[0],
        sigmas,
        lambda first: _with_denoisers(examples[1:], sigmas, lambda rest: work([first, *rest])),
    )


@torch.no_grad()
def _update(optimiser: torch.optim.Optimizer, gradients: list[Tensor]) -> float:
    """Takes a step if the gradient is finite, and gives the gradient's norm."""
    parameters = optimiser.param_groups[0]["params"]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.contiguous()
    norm = float(nn.utils.clip_grad_norm_(parameters, GRADIENT_NORM))
    if math.isfinite(norm):
        optimiser.step()
    optimiser.zero_grad()
    return norm
