"""Finds the handles and straps of bags, which are too thin for the parser.

A loaded strap is a nearly straight ridge from its bag's top to a hand or a shoulder.
"""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, distance_to, grow, look_up, pieces, ramp
from .items import GARMENTS, Item, among
from .keypoints import ARMS, Point
from .parser import HAND_BONES, bones_of

THIN_M = 0.016  # half the width of the widest strap
HALF_WIDTHS_M = (0.004, 0.009)
CONTRAST = (0.025, 0.14)  # of a ridge that is noise, and of one that is plain to see
FOLD = 0.06  # a pleat or a seam is a ridge of this contrast
BOWS = torch.tensor([-0.1, -0.05, 0.0, 0.05, 0.1])  # of a strap's length
# The share of its length over which a strap must show. Under a hand nothing else explains the bag,
# whereas a lapel or a seam also runs up to the shoulder.
HANDLE_SHOWS, STRAP_SHOWS = 0.42, 0.68
BUSY = 0.35
HANDLE_M, STRAP_M, MOST_HANDLES = 0.42, 0.8, 4
_STATIONS = torch.linspace(0.06, 0.94, 36)


def thick(carried: Tensor, unit: float, thin_m: float = THIN_M) -> Tensor:
    """Bool carried things without their straps."""
    return carried & grow(grow(carried, -thin_m * unit), 1.5 * thin_m * unit)


def with_straps(items: Tensor, image: Tensor, points: Tensor, unit: float) -> Tensor:
    """The (h, w) items, with each bag's straps. `points` are keypoints in its cells."""
    bags = list(pieces(thick(items == Item.CARRIED, unit), 0.006 * unit**2))
    if not bags:
        return items
    ridge, widths = _ridges(image, among(items, GARMENTS), unit)
    ridge = torch.maximum(ridge, 0.8 * (items == Item.CARRIED)) * ~torch.stack(bags).any(0)
    bones, known = bones_of(points, unit)
    grips = bones[HAND_BONES, 0].lerp(bones[HAND_BONES, 1], 0.65)[known[HAND_BONES]]
    neck, found = points[Point.NECK, :2], torch.zeros_like(items)
    shoulders = points[[joints[0] for joints, _ in ARMS], :2]
    for bag in bags:
        top, apart = _top_edge(bag), distance_to(bag)
        middle = top.mean(0)
        for grip in grips:
            drop_m = (middle - grip) / unit
            hangs = 0.05 < drop_m[1] < HANDLE_M and drop_m[0].abs() < 0.08 + 0.3 * drop_m[1]
            if hangs and look_up(apart, grip) > 0.03 * unit:
                ends = grip + torch.linspace(-0.04, 0.04, 13)[:, None] * torch.tensor([unit, 0])
                _trace(found, ridge, widths, top, ends, HANDLE_SHOWS, MOST_HANDLES)
        if 0.2 * unit < middle[1] - neck[1] < STRAP_M * unit:
            ends = neck + torch.linspace(0.35, 1.1, 18)[:, None, None] * (shoulders - neck)
            ends = ends.flatten(0, 1) - torch.tensor([0, 0.045 * unit])
            _trace(found, ridge, widths, top, ends, STRAP_SHOWS, 2)
    return items.masked_fill(
        (found > 0) & (items != Item.SKIN) & (items != Item.HAIR), Item.CARRIED
    )


def _ridges(image: Tensor, cloth: Tensor, unit: float) -> tuple[Tensor, Tensor]:
    """From 0 to 1, how much each cell stands out from both its sides; and at which half width."""
    smooth, strengths = blur(image, 0.7), []
    # A gap between two straps is a ridge too, but of the colour that is usual around it.
    levels = (smooth.clamp(0, 1) * 255).byte().numpy()
    usual = torch.from_numpy(cv2.medianBlur(levels, 2 * round(0.04 * unit) + 1)) / 255
    odd = (smooth - usual).norm(dim=-1)
    halves = torch.tensor(HALF_WIDTHS_M) * unit
    for half in halves.tolist():
        left, right = (smooth - smooth.roll(way * round(half + 2), 1) for way in (1, -1))
        sides = torch.minimum(left.norm(dim=-1), right.norm(dim=-1))
        strengths.append(sides * ((left * right).sum(-1) > 0) - 0.3 * (left - right).norm(dim=-1))
    strength = torch.maximum(*strengths).minimum(1.5 * odd)
    return ramp(strength - FOLD * cloth, *CONTRAST), halves[
        (strengths[1] > 1.7 * strengths[0]).long()
    ]


def _top_edge(bag: Tensor) -> Tensor:
    """(N, 2) points along it."""
    box = Box.of_mask(bag)
    columns = torch.arange(box.x + 1, box.right - 1, max(box.width // 40, 2))
    return torch.stack([columns, bag[:, columns].byte().argmax(0)], 1) + 0.5


def _trace(
    found: Tensor,
    ridge: Tensor,
    widths: Tensor,
    starts: Tensor,
    ends: Tensor,
    least: float,
    most: int,
) -> None:
    """Draws into `found` the best curves from some start to some end, while they show enough."""
    starts, ends = starts[:, None, None, None], ends[:, None, None]
    bows = (ends - starts).norm(dim=-1) * BOWS[:, None] * 4 * _STATIONS * (1 - _STATIONS)
    curves = starts.lerp(ends, _STATIONS[:, None]) + torch.stack([bows, 0 * bows], -1)
    curves = curves.flatten(0, 2)
    for _ in range(most):
        fresh = ridge * ~grow(found > 0, 3)
        near = torch.maximum(fresh, 0.9 * torch.maximum(fresh.roll(1, 1), fresh.roll(-1, 1)))
        scores = look_up(near, curves).mean(1)
        (score, best), chance = scores.max(0), scores.median()  # a print is ridges all over
        if score < chance + least * (1 - chance) or chance > BUSY:
            return
        curve = curves[best]
        line = torch.cat([3 * curve[:1] - 2 * curve[2:3], curve, 2 * curve[-1:] - curve[-3:-2]])
        width = round(2 * float(look_up(widths, curve).median()) + 1)
        cv2.polylines(found.numpy(), [line.numpy().astype(np.int32)], False, (1,), width)
