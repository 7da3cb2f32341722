"""Iterative refinement, with embedding optimisation and resets (Okuyama et al., 3.1, Figure 7).

The body and the face go through this one loop, with their own crops, masks and losses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..core.errors import DiffBodyError
from .crops import shrink_mask
from .diffusion import Diffusion, NoGradient, leaf, pull_back
from .masked_pass import MaskedPass, first_steps, schedule
from .matching import matched
from .settings import RefineSettings

WARM_UP = 0.1  # of the iterations

Losses = Callable[[Tensor], dict[str, Tensor]]
"""From a crop to its weighted losses, by name."""


@dataclass(frozen=True, eq=False)
class Task:
    """A crop at the model's size, and what is to be done with it."""

    image: Tensor
    mask: Tensor
    losses: Losses | None = None
    # For instruction editors: the model repaints the whole crop, which is then matched to it.
    repaint_all: bool = False
    strength: Tensor | None = None  # each cell's noise, as a multiple of the settings' own

    def noise(self, settings: RefineSettings) -> Tensor:
        """(H, W) shares of the model's timesteps."""
        strength = torch.ones_like(self.mask) if self.strength is None else self.strength
        return (settings.noise * strength).clamp(max=1)

    def picture(self, diffusion: Diffusion, latent: Tensor) -> Tensor:
        """What the model has painted, in the mask and around it."""
        decoded = diffusion.decode(latent)
        return matched(decoded, self.image, self.mask) if self.repaint_all else decoded

    def pasted(self, picture: Tensor) -> Tensor:
        return torch.lerp(self.image, picture, self.mask[..., None])

    def loss(self, picture: Tensor) -> float:
        assert self.losses is not None
        return sum(float(term) for term in self.losses(self.pasted(picture)).values())


@dataclass(frozen=True, eq=False)
class Iteration:
    number: int  # from 1
    start: Tensor  # the latent of the input
    picture: Tensor
    loss: float | None
    no_gradient: str | None = None  # why the embedding is not being optimised, if it was to be


def learning_rate(index: int, settings: RefineSettings) -> float:
    """A linear warm-up from the lowest rate to the highest, then half a cosine back."""
    low, high = settings.learning_rates
    warm = round(WARM_UP * settings.iterations)
    if index < warm:
        return low + (high - low) * index / warm
    phase = (index - warm) / (settings.iterations - warm)
    return low + (high - low) * (1 + math.cos(math.pi * phase)) / 2


def refine(
    diffusion: Diffusion,
    task: Task,
    settings: RefineSettings,
    watch: Callable[[Iteration], None] = lambda _: None,
) -> Iteration:
    """The iteration of lowest loss, or the last one if there are no losses."""
    best = None
    for iteration in _iterations(diffusion, task, settings):
        watch(iteration)
        if best is None or (iteration.loss or 0) < (best.loss or 0):
            best = iteration
    assert best is not None
    return replace(best, no_gradient=iteration.no_gradient)


def first_pass(
    diffusion: Diffusion, task: Task, settings: RefineSettings, generator: torch.Generator
) -> MaskedPass:
    latent = diffusion.encode(task.image)
    size, device = (latent.shape[-1], latent.shape[-2]), latent.device
    mask = shrink_mask(torch.ones(1, 1) if task.repaint_all else task.mask, size)
    shares, joins = schedule(settings.noise, settings.noise, settings.steps), None
    if task.strength is not None:
        noise = shrink_mask(task.noise(settings), size)
        shares = schedule(settings.noise, float(noise.max()), settings.steps)
        joins = first_steps(noise, shares).float().to(device)
    sigmas = torch.cat([diffusion.sigmas(shares[:-1]), torch.zeros(1)]).to(device)
    mask = mask.to(device).expand_as(latent).contiguous()
    return MaskedPass(diffusion, latent, mask, draw_noise(latent, generator), sigmas, joins)


def draw_noise(like: Tensor, generator: torch.Generator) -> Tensor:
    """Drawn on the CPU, so that a seed means the same on every device."""
    return torch.randn(like.shape, generator=generator).to(like.device)


def _iterations(diffusion: Diffusion, task: Task, settings: RefineSettings) -> Iterator[Iteration]:
    generator = torch.Generator().manual_seed(settings.seed)
    run_noise = best_noise = generator.get_state()
    first = current = first_pass(diffusion, task, settings, generator)
    passes = settings.passes(task.losses is not None)
    offset = diffusion.zero_offset()
    optimiser = torch.optim.Adam([offset])
    no_gradient, lowest = None, math.inf
    for number in range(1, passes + 1):
        path = current.run(offset if optimiser.state else None)
        _check_finite(path[-1])
        picture = loss = None
        if task.losses and settings.optimise and number < passes and no_gradient is None:
            try:
                picture, loss, offset.grad = differentiate(task, current, path, offset, settings)
            except NoGradient as reason:
                no_gradient = str(reason)
            else:
                optimiser.param_groups[0]["lr"] = learning_rate(number - 1, settings)
                optimiser.step()
        if picture is None and (task.losses or number == passes):
            picture = task.picture(diffusion, path[-1])
            loss = task.loss(picture) if task.losses else None
        if picture is not None:
            _check_finite(picture)
            yield Iteration(number, first.latent, picture, loss, no_gradient)
        if loss is not None and loss < lowest:
            lowest, best_noise = loss, run_noise
        if resets := number % settings.run_length == 0:
            if number >= settings.explore * passes and optimiser.state and no_gradient is None:
                generator.set_state(best_noise)
            run_noise = generator.get_state()
        start = first.latent if resets else path[-1]
        current = replace(first, latent=start, noise=draw_noise(start, generator))


def differentiate(
    task: Task, masked: MaskedPass, path: list[Tensor], offset: Tensor, settings: RefineSettings
) -> tuple[Tensor, float, Tensor]:
    """The picture at the end of `path`, its loss, and that loss's gradient at the offset."""
    assert task.losses is not None
    with masked.diffusion.recording():
        latent = leaf(path[-1])
        picture = task.picture(masked.diffusion, latent)
        pasted = task.pasted(picture)
        seen, loss, at_seen = leaf(pasted), 0.0, torch.zeros_like(pasted)
        for name, term in task.losses(seen).items():
            (share,) = pull_back(term, torch.ones_like(term), [seen])
            if term > 0 and not share.any():
                raise DiffBodyError(
                    f"The {name} loss has no gradient at the picture. Use another network for it, "
                    "or turn 'optimise' off."
                )
            loss, at_seen = loss + term.item(), at_seen + share
        (at_end,) = pull_back(pasted, at_seen, [latent])
    backward = masked.gradient if settings.exact_gradient else masked.rough_gradient
    gradient = backward(path, offset, at_end)
    if not gradient.isfinite().all():
        raise NoGradient("the gradient overflows at this model's precision")
    if not gradient.any():
        raise DiffBodyError(
            "The losses have no gradient at the text embedding, so optimising it would do "
            "nothing. A node that patches the model or the prompt may cut the prompt off: "
            "remove it, or turn 'optimise' off."
        )
    return picture.detach(), loss, gradient


def _check_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise DiffBodyError(
            "The model or its VAE gave NaN. Check that they belong together, lower 'cfg', or "
            "start ComfyUI with --fp32-vae."
        )
