"""Losses that hold a repainted body to its render, where the paper's CLIP term would let it go.

CLIP asks only for the photo's look, which the photo's own pose has most of.
"""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Term = Callable[[Tensor], Tensor]

COLOUR_CELL_M, DETAIL_CELL_M = 0.025, 0.04
# How far a cell's colour may move for free: at the usual noise, and more for each multiple beyond.
FREE_COLOUR, FREE_WITH_NOISE = 0.06, 0.06
LEAST_DETAIL = 0.002**2  # half a level of 8 bits: less is no detail
FAINT_GHOST = 0.15**2 * 0.01  # contrast squared, times square metres: a fainter one counts for less


def _cells(values: Tensor, side_m: float, cells_per_m: float) -> Tensor:
    """The means of (H, W, C) values in squares that overlap by half, as (C, h, w)."""
    half = min(max(round(side_m * cells_per_m / 2), 1), min(values.shape[:2]) // 2)
    return functional.avg_pool2d(values.movedim(2, 0), 2 * half, half)


def layout_loss(render: Tensor, within: Tensor, strength: Tensor, cells_per_m: float) -> Term:
    """How far colours have left their places, times the square metres on which they have.

    Args:
        within: the (H, W) person.
        strength: (H, W) multiples of the usual noise.
    """

    def cells(values: Tensor) -> Tensor:
        return _cells(values, COLOUR_CELL_M, cells_per_m)

    free = cells(FREE_COLOUR + FREE_WITH_NOISE * (strength[..., None] - 1).clamp_min(0))[0]
    area_m2 = within.numel() / cells_per_m**2

    def loss(image: Tensor) -> Tensor:
        moved = (cells((image - render) * within[..., None]).square().sum(0) + 1e-12).sqrt()
        return (moved - free).relu().mean() * area_m2

    return loss


def ghost_loss(render: Tensor, photo: Tensor, left: Tensor, cells_per_m: float) -> Term:
    """The share of the photo that is back in the (H, W) places which an arm has `left`.

    A model that was trained on the photo knows very well what lay there.
    """
    ghost = (photo - render) * left[..., None]
    ghost = ghost / (ghost.square().sum() + FAINT_GHOST * cells_per_m**2)
    return lambda image: ((image - render) * ghost).sum().relu()


def detail_of(image: Tensor, within: Tensor, cells_per_m: float) -> tuple[Tensor, Tensor]:
    """For each cell: the logarithm of the finest band's power, and the share that is `within`."""
    grey = image.mean(2)[None]
    fine = grey - functional.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)
    inner = -functional.max_pool2d(-within[None], 3, 1, 1)
    both = torch.stack([fine[0].square() * inner[0], inner[0]], -1)
    power, share = _cells(both, DETAIL_CELL_M, cells_per_m)
    return (power / share.clamp_min(1e-3) + LEAST_DETAIL).log(), share


def detail_loss(render: Tensor, mask: Tensor, usual: Tensor, cells_per_m: float) -> Term:
    """How much smoother the mask is than the render, or than the photo's `usual` (H, W) detail.

    More detail than either earns nothing, so noise is no way to win.
    """
    own, share = detail_of(render, mask, cells_per_m)
    expected = _cells((usual * mask)[..., None], DETAIL_CELL_M, cells_per_m)[0]
    expected = expected / _cells(mask[..., None], DETAIL_CELL_M, cells_per_m)[0].clamp_min(1e-6)
    wanted, weight = torch.maximum(own, expected), share / share.sum().clamp_min(1e-6)
    return lambda image: ((wanted - detail_of(image, mask, cells_per_m)[0]).relu() * weight).sum()
