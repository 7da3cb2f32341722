"""The colour of a person's skin."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.pixels import centres, grow

HUE_TOLERANCE = 0.075  # in chromaticity
FACE_RADIUS_M = 0.05


def skin_colour(image: Tensor, bare: Tensor, head: Tensor, cells_per_m: float) -> Tensor:
    """(3,) the median of the lit, `bare` pixels nearest to `head`: the face, or else an arm."""
    if not bare.any():
        return image.mean((0, 1))
    red, green, blue = image.unbind(-1)
    warm = grow(bare & (red > 1.05 * green) & (red > 1.1 * blue), -0.005 * cells_per_m)
    bare = warm if warm.sum() > (0.5 * FACE_RADIUS_M * cells_per_m) ** 2 else bare
    apart = (centres((image.shape[1], image.shape[0]))[bare] - head).norm(dim=1)
    return lit_colour(image[bare][apart <= apart.min() + FACE_RADIUS_M * cells_per_m])


def lit_colour(colours: Tensor) -> Tensor:
    """The median of (N, 3) colours, without those in shade."""
    return colours[colours.sum(1) >= colours.sum(1).quantile(0.3)].median(0).values


def bare_skin(colours: Tensor, skin: Tensor, region: Tensor) -> Tensor:
    """The pixels that are skin, even where the cloth in `region` has a colour like it."""
    alike = like_skin(colours, skin)
    if not region.any():
        return alike
    cloth = colours[region].median(0).values
    return alike & ((colours - skin).norm(dim=-1) < (colours - cloth).norm(dim=-1) + 0.02)


def like_skin(colours: Tensor, skin: Tensor, tolerance: float = HUE_TOLERANCE) -> Tensor:
    """Which of (..., 3) colours could be this skin in another light."""
    total = colours.sum(-1) + 0.03
    hue = torch.linalg.vector_norm(colours / total[..., None] - skin / (skin.sum() + 0.03), dim=-1)
    warm = colours[..., 0] - colours[..., 2] > 0.45 * (skin[0] - skin[2]) * total / (
        skin.sum() + 0.03
    )
    return (hue < tolerance) & warm & (total > 0.3 * skin.sum())
