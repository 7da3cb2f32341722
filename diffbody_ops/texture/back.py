"""A guess at the trunk's far side, from its near one."""

from __future__ import annotations

from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, centres, grow, local_mean
from ..perception.items import GARMENTS, Item, among
from ..perception.snapping import extended
from .complete import completed

PLACKET_M = 0.1  # half the width of what only a front has: neckline, buttons, tie, print
ODD_COLOUR = 0.05


def back_of(front: Tensor, items: Tensor, spine: Tensor, unit: float) -> Tensor:
    """The (h, w, 3) back, as seen through the body: closed garments, and hair for the face.

    Args:
        front: (h, w, 4) with the hair.
        spine: (3, 2) the head's, the neck's and the pelvis's joint, in texels.
    """
    colour, solid = front[..., :3].contiguous(), front[..., 3] > 0.5
    (_, head), (_, neck), (_, hips) = spine.tolist()
    x, y = centres(Box.of_image(solid).size).unbind(-1)
    aside_m = (
        x - spine[1, 0] - (spine[2, 0] - spine[1, 0]) * (y - neck) / max(hips - neck, 1)
    ).abs() / unit
    hair, cloth = solid & (items == Item.HAIR), solid & among(items, GARMENTS)
    torso = solid & (y > neck + 0.015 * unit) & (y < hips - 0.15 * unit)
    wanted = items.clone()
    if (cloth & torso).sum() > 0.3 * torso.sum():  # a bare chest has a bare back
        wanted[torso] = extended(items, cloth & ((aside_m > PLACKET_M / 2) | ~torso), 2)[torso]
    coat = solid & (items == Item.COAT)
    if coat.sum() > 0.04 * unit**2:
        wanted[solid & (coat.cummax(1).values & coat.flip(1).cummax(1).values.flip(1))] = Item.COAT
    if hair.any():
        ends = float(y[hair].quantile(0.97))
        wanted[
            solid & (y < max(head, ends)) & ((aside_m < 0.11) | (y < neck)) & (items != Item.HAT)
        ] = Item.HAIR

    middle, sides = (cloth & torso & zone for zone in (aside_m < PLACKET_M, aside_m >= PLACKET_M))
    hole = solid & (wanted != items)
    if sides.sum() > 0.008 * unit**2:
        apart = (blur(colour, 0.003 * unit) - local_mean(colour, sides.float(), 0.07 * unit)).norm(
            dim=-1
        )
        hole |= middle & (apart > ODD_COLOUR + 1.5 * apart[sides].quantile(0.85))
    hole = grow(hole, 0.008 * unit) & solid
    known = (front[..., 3] > 0.9) & ~hole
    return completed(colour, known, wanted, hole, unit) if known.any() else colour
