"""From a hard outline to a soft matte that follows the photo's own edges."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.pixels import (
    blur,
    depth_in,
    dot,
    grow,
    guided,
    joined_to,
    length,
    local_mean,
    merged,
    planes,
    ramp,
    spread,
)

# Colours closer than this on the two sides of an edge say little about it, and the outline stands.
TELLING_CONTRAST = 0.12
WORN = 0.01  # the share of the clothes nearby from which a colour is taken to be theirs
SAME_COLOUR, PLAIN = 0.045, 0.02  # as the backdrop's; and how little a plain backdrop varies


def soften(image: Tensor, outline: Tensor, doubt_px: Tensor) -> Tensor:
    """The (H, W) opacity of what a bool `outline` holds, which may be `doubt_px` (H, W) off.

    Each doubtful pixel is read as a mix of the nearest sure colours inside and outside. The second
    round takes those colours from closer by, now that the edge is better known.
    """
    depth = depth_in(outline)
    prior = ramp(blur(depth, 1.0), -0.8, 0.8)
    sure_in, sure_out = depth > doubt_px, depth < -doubt_px
    # A finger or a strap has no pixel that is far inside. Its middle line serves instead.
    sure_in |= (depth > 1) & (depth > blur(depth, 1.5) + 0.45)
    reach = float(doubt_px.min())
    alpha = prior
    inner, outer = sure_in.float(), sure_out.float()
    colours = planes(image)
    for sigma in (reach, reach / 2):
        front, back = _nearby(colours, inner, sigma), _nearby(colours, outer, sigma)
        step, from_back = _minus(front, back), _minus(colours, back)
        contrast = dot(step, step)
        mix = (dot(from_back, step) / contrast.clamp_min(1e-6)).clamp_(0, 1)
        missed, from_front = _minus(from_back, [mix * one for one in step]), _minus(colours, front)
        misfit = dot(missed, missed)
        # On grass or print, colours stray from their neighbours' mean without any edge.
        apart = torch.minimum(dot(from_front, from_front), dot(from_back, from_back))
        busy = local_mean(apart[..., None], torch.maximum(inner, outer), sigma)[..., 0]
        trust = contrast / (contrast + TELLING_CONTRAST**2 + 8 * (misfit + busy))
        alpha = torch.lerp(alpha, mix, ramp(blur(trust, 1.0), 0.3, 0.8))
        alpha = torch.where(sure_in, 1.0, torch.where(sure_out, 0.0, alpha))
        inner, outer = ramp(alpha, 0.85, 1), ramp(alpha, 0.15, 0)
    alpha = ramp(guided(image, alpha, 1, 2e-4), 0.08, 0.92)
    return torch.where(depth > doubt_px + 1, 1.0, torch.where(depth < -doubt_px - 1, 0.0, alpha))


def seen_through(image: Tensor, outline: Tensor, gaps: Tensor, unit: float) -> Tensor:
    """Bool: a plain backdrop that shows inside a bool outline, within the places for `gaps`.

    A slit between an arm and the trunk is too narrow for the segmenter. Cloth of the backdrop's
    colour is told from it by going on beyond those places, or by recurring as a stripe does.
    """
    ground = ~grow(outline, 0.02 * unit)
    if not ground.any():
        return torch.zeros_like(outline)
    backdrop = spread(local_mean(image, ground.float(), 0.02 * unit), ground.float())
    apart = length(blur(image, 0.7) - backdrop)
    unrest = spread(local_mean(apart[..., None], ground.float(), 0.04 * unit), ground.float())[
        ..., 0
    ]
    alike = outline & (apart < SAME_COLOUR + 2 * unrest) & (unrest < PLAIN)
    alike = alike & grow(grow(alike, -1), 2)
    within = grow(outline, -0.01 * unit) & ~gaps
    worn = local_mean(alike[..., None].float(), within.float(), 0.08 * unit)[..., 0] > WORN
    return gaps & alike & ~worn & ~joined_to(alike & grow(outline, -0.004 * unit), ~gaps)


def foreground(image: Tensor, alpha: Tensor, sigma: float) -> Tensor:
    """The colours of what a matte holds, without the background's tint on its edge.

    This is blur fusion (Forte and Pitie 2021). Opaque pixels keep their colour exactly.
    """
    colours, opaque = planes(image), alpha == 1
    fronts = _nearby(colours, alpha.square().square_(), sigma)
    backs = _nearby(colours, (1 - alpha).square_().square_(), sigma)
    return merged(
        colour.where(opaque, front.addcmul(alpha, colour - back.lerp(front, alpha)).clamp_(0, 1))
        for colour, front, back in zip(colours, fronts, backs, strict=True)
    )


def _minus(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _nearby(colours: list[Tensor], weight: Tensor, sigma: float) -> list[Tensor]:
    """The mean colour of the weighted pixels close by, or further off where there are none."""
    near, far = blur(weight, sigma).add_(1e-3), blur(weight, 4 * sigma).clamp_min_(1e-6)
    weighted = (plane * weight for plane in colours)
    return [
        blur(one, sigma).addcdiv_(blur(one, 4 * sigma), far, value=1e-3).div_(near)
        for one in weighted
    ]
