"""Completes a layer's colours, each item from itself."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, grow, local_mean, spread
from ..perception.items import Item
from .fill import fill

FILL_CELLS_PER_M = 400  # a patch is then 2 cm wide: more than a weave, and less than a lapel
CONTEXT_M = 0.14  # how far from a hole its patches may lie
SMALLEST_HOLE_M = 0.004  # in a shallower one, nobody misses the texture
SHADING_M = 0.012  # broader changes of tone are the light's, and are carried on smoothly
WEAVE = 5.0  # patches blur what is finer than this many of their cells, so it is copied whole
TINGED_M = 0.015
ODD_COLOUR = 0.1
MOTIFS_M = 0.025  # where most of a cloth is this near to an odd colour, it is a print


def completed(colour: Tensor, known: Tensor, items: Tensor, wanted: Tensor, unit: float) -> Tensor:
    """The picture, with the `wanted` pixels that are not `known` made from those of their item."""
    smooth = spread(colour, known.float())
    hole = wanted & ~known
    result = torch.where(known[..., None], colour, smooth)
    for item in items[hole].unique().tolist():
        region = items == item
        gap = grow(hole & region, 3) & ~known & region
        box = Box.of_mask(gap).grown(round(CONTEXT_M * unit)) & Box.of_image(gap)
        source = known & grow(region, -1.5)
        if source[box.slices].sum() < 0.5 * gap.sum():
            box |= Box.of_mask(source)
        if source[box.slices].any():
            window = box.slices
            made = _from_itself(colour[window], gap[window], source[window], item, unit)
            result[window] = torch.where(gap[window][..., None], made, result[window])
    # Where two items meet inside a hole, their border is as soft as a photo's.
    return torch.where(known[..., None], colour, torch.lerp(result, blur(result, 0.8), 0.5))


def _from_itself(colour: Tensor, hole: Tensor, known: Tensor, item: int, unit: float) -> Tensor:
    colour, hole, known = colour.contiguous(), hole.contiguous(), known.contiguous()
    plain = usual_pixels(colour, known, unit)
    # Beside the hole, the cloth is shaded and tinged by what lay there.
    afar = plain & ~grow(hole, TINGED_M * unit)
    tone = spread(colour, (afar if afar.sum() > 0.4 * plain.sum() else plain).float())
    if not grow(hole, -SMALLEST_HOLE_M * unit - 1).any():
        return spread(colour, known.float())
    frame = Box.of_image(hole)
    grid = Grid.over(frame, min(FILL_CELLS_PER_M / unit, 1.0))
    gap, sure, source = (grid.take(mask.float()) for mask in (hole, known, plain))
    patches = fill(grid.take(colour), gap > 0, sure > 0.99, source > 0.99).enlarged(colour, WEAVE)
    patches = torch.where(known[..., None], colour, patches)
    reach = (
        SHADING_M * unit * (0.3 if item == Item.SKIN else 1 + 20 * _contrast(colour, plain, unit))
    )
    weight = (hole | plain).float()
    tone = torch.where(plain[..., None], colour, tone)
    lows = [local_mean(one, weight, reach) for one in (tone, patches)]
    inward = 1 - local_mean(known.float()[..., None], weight, reach / 2)
    return (patches + inward * (lows[0] - lows[1])).clamp_(0, 1)


def usual_pixels(colour: Tensor, known: Tensor, unit: float) -> Tensor:
    """The known pixels, without a logo, a button or a stray bit of something else."""
    usual = local_mean(colour, known.float(), 0.05 * unit)
    apart = (colour - usual).norm(dim=-1)
    odd = known & (apart > ODD_COLOUR + 2.5 * apart[known].median())
    plain = known & ~grow(odd, 0.004 * unit)
    is_print = (grow(odd, MOTIFS_M * unit) & known).sum() > 0.65 * known.sum()
    return known if is_print else plain


def _contrast(colour: Tensor, known: Tensor, unit: float) -> float:
    """How bold a pattern is. A bold one averages out only over a wide stretch."""
    detail = colour - local_mean(colour, known.float(), 0.015 * unit)
    return float(detail[known].abs().mean())
