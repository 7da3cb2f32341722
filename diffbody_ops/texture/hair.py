"""Hair for the sides and the back of a head, in the colour and the grain of the photo's."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, centres, local_mean, resize, sample

# Strands, wisps and locks: their widths, and their shares of the hair's contrast.
WIDTHS_M, SHARES = (0.0012, 0.004, 0.014), (0.7, 0.55, 0.4)
CONTRASTS = (0.1, 0.3)  # in log brightness: less looks like a cap, and more like straw
SHEEN, SHEEN_M = 0.4, 0.025  # a band of light under the crown, and its height


def strands(size: tuple[int, int], crown: Tensor, length_m: float, unit: float) -> Tensor:
    """(h, w) noise of unit spread, in lines of about this length that fall from the (2,) crown."""
    x, y = ((centres(size) - crown) / unit).unbind(-1)
    # They fan out over the skull, and then hang.
    across = x / (y.clamp_min(-0.02) + 0.05).div(0.16).tanh()
    along = torch.hypot(x, y)
    generator, noise = torch.Generator().manual_seed(0), torch.zeros(size[::-1])
    for width_m, share in zip(WIDTHS_M, SHARES, strict=True):
        width_m = max(width_m, 1.2 / unit)
        places = torch.stack([across / width_m, along / max(length_m, 2 * width_m)], -1)
        field = torch.randn(64, 512, generator=generator)
        noise += share * sample(field, places.remainder(torch.tensor([512, 64])), sharp=True)
    return noise


def hair_like(colour: Tensor, known: Tensor, grain: Tensor, below_m: Tensor, unit: float) -> Tensor:
    """(h, w, 3) like the `known` pixels, from `strands` and each row's distance below the crown."""
    usual = colour[known].median(0).values
    tone = torch.lerp(usual, _by_row(colour, known, usual, unit), 0.5) + 0.02
    light = (colour.mean(-1, keepdim=True) + 0.02).log()
    detail = (light - local_mean(light, known.float(), 0.01 * unit))[known]
    contrast = float(1.3 * detail.abs().median()) if len(detail) else 0.0
    contrast = min(max(contrast, CONTRASTS[0]), CONTRASTS[1])
    sheen = SHEEN * (-(((below_m - 0.055 + 0.008 * grain) / SHEEN_M) ** 2)).exp()
    sheen = sheen * (1 - usual.mean())  # fair hair has little
    return (tone * (contrast * grain + sheen - 0.1).exp()[..., None] - 0.02).clamp_(0, 1)


def _by_row(colour: Tensor, known: Tensor, usual: Tensor, unit: float) -> Tensor:
    """Roots and ends often differ."""
    height, prior = Box.of_image(known).height, 0.004 * unit
    sums = torch.cat([colour * known[..., None], known[..., None]], -1).sum(1, keepdim=True)
    sums = resize(blur(sums.repeat(1, 2, 1), 0.02 * unit), (1, height))
    return (sums[..., :3] + prior * usual) / (sums[..., 3:] + prior)
