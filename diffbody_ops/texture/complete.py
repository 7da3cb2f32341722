"""Completes a layer's colours, each item from itself."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, grow, local_mean, spread
from ..perception.snapping import borders
from .cloning import cloned

CONTEXT_M = 0.2  # how far from a hole its patches may lie
SMALLEST_HOLE_M = 0.004  # in a shallower one, nobody misses the texture
TINGED_M = 0.008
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
            made = _from_itself(colour[window], gap[window], source[window], unit)
            result[window] = torch.where(gap[window][..., None], made, result[window])
    # Where two items meet inside a hole, their border is as soft as a photo's.
    return torch.where(
        known[..., None],
        colour,
        torch.where(grow(borders(items), 1)[..., None], blur(result, 0.8), result),
    )


def _from_itself(colour: Tensor, hole: Tensor, known: Tensor, unit: float) -> Tensor:
    colour, hole, known = colour.contiguous(), hole.contiguous(), known.contiguous()
    if not grow(hole, -SMALLEST_HOLE_M * unit - 1).any():
        return spread(colour, known.float())
    plain = usual_pixels(colour, known, unit)
    # Beside the hole, the cloth is shaded and tinged by what lay there.
    afar = plain & ~grow(hole, TINGED_M * unit)
    return cloned(colour, hole, plain, afar if afar.sum() > 0.6 * plain.sum() else plain, unit)


def usual_pixels(colour: Tensor, known: Tensor, unit: float) -> Tensor:
    """The known pixels, without a logo, a button or a stray bit of something else."""
    usual = local_mean(colour, known.float(), 0.05 * unit)
    apart = (colour - usual).norm(dim=-1)
    odd = known & (apart > ODD_COLOUR + 2.5 * apart[known].median())
    plain = known & ~grow(odd, 0.004 * unit)
    is_print = (grow(odd, MOTIFS_M * unit) & known).sum() > 0.65 * known.sum()
    return known if is_print else plain
