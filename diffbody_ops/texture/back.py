"""A guess at the trunk's far side, from its near one."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, centres, grow, local_mean
from ..perception.items import GARMENTS, Item, among
from ..perception.snapping import extended
from .complete import completed

PLACKET_M = 0.1  # the width of what only a front has: a neckline, a tie, an open jacket
BUTTONS_M, NAPE_SHADE = 0.035, 0.9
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

    cloth &= (y > neck) & (y < hips + 0.1 * unit)
    hole, sides = solid & (wanted != items), cloth & (aside_m >= BUTTONS_M)
    if sides.sum() > 0.02 * unit**2:
        fine = blur(colour, 0.003 * unit)
        apart = torch.stack(
            [
                (fine - local_mean(colour, part.float(), 0.12 * unit)).norm(dim=-1) * part
                for part in (cloth & (items == item) for item in items[cloth].unique())
            ]
        ).sum(0)
        hole |= cloth & ((apart > ODD_COLOUR + 3 * apart[sides].median()) | (aside_m < BUTTONS_M))
    hole = grow(hole, 0.008 * unit) & solid
    known = (front[..., 3] > 0.9) & ~hole
    back = completed(colour, known, wanted, hole, unit) if known.any() else colour
    nape = (wanted == Item.SKIN) & solid & (y < neck + 0.03 * unit)
    skin = nape | (solid & (items == Item.SKIN) & (y < neck))
    return torch.where(
        nape[..., None], NAPE_SHADE * local_mean(colour, skin.float(), 0.05 * unit), back
    )
