"""Gives a repainted crop back what its small size and the VAE took from the picture."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, cut, grow, ramp, resize
from .crops import resample
from .loop import Task
from .settings import RefineSettings

TINT_CELLS = 8  # the VAE's errors of colour are broader than this
# Where the model has changed the picture by this, the old detail would be a ghost: under little
# noise, and under full noise. At a third of it, all detail is kept.
REDRAWN = (0.15, 0.05)
GRAIN_PX, WINDOW_PX = 1.0, 5.0  # grain is finer than the first, and is measured over the second
NEARBY_CELLS = 24  # how far from the mask the photo's grain is measured
PLAIN_SHARE = 0.3  # of the surroundings is taken to hold nothing but grain


def restored(
    image: Tensor, grid: Grid, task: Task, painted: Tensor, plain: Tensor, settings: RefineSettings
) -> Tensor:
    """The painted crop at the size of its box, with the image's finest bands and its grain.

    Args:
        plain: the crop as the VAE returns it when nothing is painted.
    """
    size, source = grid.box.size, cut(image, grid.box)
    tint = blur((task.image - plain).contiguous(), TINT_CELLS)
    change = blur((painted - plain).abs().amax(-1), 1.5)
    limit = REDRAWN[0] + (REDRAWN[1] - REDRAWN[0]) * task.noise(settings)
    kept = resize(ramp(change / limit, 1, 1 / 3), size)
    lost = source - resample(plain + tint, size)
    result = resample(painted + tint, size).addcmul_(lost, kept[..., None])
    nearby = grow(task.mask > 0, NEARBY_CELLS)
    window = Box.around(Box.of_mask(nearby).corners / grid.scales) & Box.of_image(source)
    real = resize((nearby & (task.mask == 0)).float(), size)[window.slices] > 0.99
    part = result[window.slices]
    part += _missing_grain(part, source[window.slices], real, settings.seed)
    return result.clamp_(0, 1)


def _power(grey: Tensor) -> Tensor:
    return blur((grey - blur(grey, GRAIN_PX)).square(), WINDOW_PX)


def _missing_grain(picture: Tensor, photo: Tensor, real: Tensor, seed: int) -> Tensor:
    """(H, W, 1) noise that makes the picture's smooth places as grainy as the `real` photo's."""
    grey = photo.mean(-1)
    usable = real & (grey > 0.02) & (grey < 0.98)  # clipped pixels have lost their grain
    if not usable.any():
        return torch.zeros(1)
    powers = _power(grey)[usable]
    wanted = powers.kthvalue(max(round(PLAIN_SHARE * len(powers)), 1)).values
    noise = torch.randn(grey.shape, generator=torch.Generator().manual_seed(seed))
    missing = (wanted - _power(picture.mean(-1))).clamp_min(0) / _power(noise).mean()
    return (noise * missing.sqrt())[..., None]
