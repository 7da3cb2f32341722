"""A guess at the trunk's far side, from its near one. Both are as the camera sees them."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, centres, grow, local_mean, polygon, ramp, sample
from ..perception.items import GARMENTS, Item, among
from ..perception.snapping import extended
from .complete import ODD_COLOUR

PLACKET_M = 0.04  # to each side of the middle: buttons, a zip, a fly
SIDEWAYS = 0.4  # within this cosine a trunk is seen from the side, and its two sides are alike
COAT_M2 = 0.03  # less of a coat is taken for a slip of the parser
HEM = 0.65  # the share of its columns that end above its hem
NECKLINE_M, NECK_M = 0.012, 0.07  # above the neck's joint; and the neck's half width
WAIST_M = 0.36  # below the neck's joint. Above it, no belt runs round.
HAIR_WIDTH_M = 0.115  # to each side, where it lies on the back
# Pockets, seams and lettering are sharper than this, and folds are softer.
SEAMS_M, SHARPER, FAINTEST = 0.003, 2.6, 0.012
FOLD_M, FOLD_DEPTH = (0.022, 0.4), 0.075  # a drawn fold's width and length, and its contrast
DROPPED_M = 0.012  # around each of those


@dataclass(frozen=True, eq=False)
class Behind:
    """(h, w) maps of the bare body's far side."""

    aside_m: Tensor  # from the spine, without a sign
    above_m: Tensor  # the neck's joint
    downward: Tensor  # the part of its normal
    scalp: Tensor
    facing: float  # the cosine of the chest's turn from the camera
    in_profile: float  # from 0 to 1: the far side of a head in profile is like its near one


def closed_coat(items: Tensor, solid: Tensor, unit: float) -> Tensor:
    """Bool: where a coat is from behind. It spans the body, and its hem runs across."""
    coat = solid & (items == Item.COAT)
    if coat.sum() < COAT_M2 * unit**2:
        return torch.zeros_like(coat)
    rows = torch.arange(len(coat))[:, None]
    top, ends = rows[coat.any(1)].min(), (rows * coat).amax(0)[coat.any(0)].float()
    spanned = _between(solid & (items != Item.HAIR)) & (rows >= top) & (rows <= ends.quantile(HEM))
    return blur(spanned.float(), 0.006 * unit) > 0.5


def folds(behind: Behind, unit: float) -> Tensor:
    """The change in log brightness on loose cloth, which deepens as it falls from the shoulders."""
    places = centres(Box.of_image(behind.scalp).size) / unit
    field = torch.randn(32, 128, generator=torch.Generator().manual_seed(0))
    sway = sample(field, places / torch.tensor([0.2, 0.25]) + 9, sharp=True)
    places[..., 0] += 0.012 * sway
    ridges = sample(field, places / torch.tensor(FOLD_M) + 2, sharp=True)
    return FOLD_DEPTH * ridges * ramp(behind.above_m, 0.0, -0.5)


def _between(mask: Tensor) -> Tensor:
    return mask.cummax(1).values & mask.flip(1).cummax(1).values.flip(1)


def items_behind(items: Tensor, solid: Tensor, behind: Behind, unit: float) -> Tensor:
    """The item map without hair: garments close up to the neck, and the head is skin."""
    cloth = solid & among(items, GARMENTS)
    neckline = NECKLINE_M + 0.02 * (behind.aside_m / NECK_M).square().clamp(max=2)
    head = (behind.above_m > neckline) & ((behind.aside_m < HAIR_WIDTH_M) | (behind.above_m > 0.08))
    chest = behind.above_m > -WAIST_M
    trinkets = chest & among(items, (Item.ACCESSORY, Item.CARRIED)) & ~head
    covered = (items == Item.HAIR) | trinkets
    beneath = extended(items, solid & ~covered & (items != Item.BACKGROUND), 2)
    wanted = torch.where(covered, beneath, items)
    wanted[closed_coat(items, solid, unit) & ~head] = Item.COAT
    cloth = solid & among(wanted, GARMENTS) & ~head
    if cloth.any():
        # Where there is cloth on the shoulders, it runs up to the nape.
        on_shoulders = (cloth & (behind.above_m > -0.06)).sum() > 0.002 * unit**2
        yoke = (behind.above_m > -0.1) & (behind.aside_m < 1.4 * NECK_M) & on_shoulders
        closed = (_between(cloth) | yoke) & chest & ~head
        sides = cloth & (behind.aside_m > 1.5 * PLACKET_M)
        wanted = torch.where(
            closed & ~sides, extended(wanted, sides if sides.any() else cloth, 2), wanted
        )
    collar = among(items, GARMENTS) & (behind.above_m < 0.07)
    kept = (_between(solid & collar) & (behind.above_m < 0.04)) | collar
    wanted[head] = Item.SKIN
    wanted = torch.where(head & kept, extended(items, solid & collar, 2), wanted)
    return wanted.masked_fill(_hat(items, solid), Item.HAT)


def _hat(items: Tensor, solid: Tensor) -> Tensor:
    """From behind, no face shows under its brim."""
    hat = solid & (items == Item.HAT)
    return hat | polygon(centres(Box.of_image(hat).size)[hat], Box.of_image(hat).size)


def hair_behind(items: Tensor, solid: Tensor, behind: Behind, grain: Tensor, unit: float) -> Tensor:
    """Its opacity: over the scalp, and down the back as far as it hangs in front."""
    hair = solid & (items == Item.HAIR)
    cover = ramp(behind.scalp + 0.06 * grain, 0.25, 0.75)
    if hair.any() and behind.facing > -SIDEWAYS:
        rows = torch.arange(len(hair))[:, None].expand_as(hair).float()
        ends = rows[hair].quantile(0.98) - unit * 0.05 * (behind.aside_m / HAIR_WIDTH_M) ** 2
        hangs = ramp((ends - rows) / unit + 0.008 * grain, -0.008, 0.012)
        edge_m = behind.aside_m + 0.003 * grain
        on_back = ramp(edge_m, HAIR_WIDTH_M + 0.004, HAIR_WIDTH_M - 0.004)
        long = ramp(-behind.above_m[hair].quantile(0.02), -0.07, -0.05)
        cover = torch.maximum(cover, hangs * on_back * long)
    on_head = (
        hair & (behind.above_m > 0) & ((behind.facing > -SIDEWAYS) | (behind.aside_m > NECK_M))
    )
    cover = torch.maximum(cover, blur(on_head.float(), 0.002 * unit))
    return cover * (1 - blur(_hat(items, solid).float(), 0.002 * unit))


def only_in_front(
    colour: Tensor, items: Tensor, solid: Tensor, behind: Behind, unit: float
) -> Tensor:
    """Bool: plackets, pockets, buttons and logos. In an all-over pattern, none stands out."""
    found = torch.zeros_like(solid)
    for item in GARMENTS if abs(behind.facing) > SIDEWAYS else ():
        cloth = solid & (items == item)
        inner = grow(cloth, -2 * SEAMS_M * unit - 1)
        if not inner.any():
            continue
        own, sigma = cloth.float(), max(SEAMS_M * unit, 1.0)
        fine = local_mean(colour, own, 0.35 * sigma)
        sharp = blur((fine - local_mean(colour, own, sigma)).norm(dim=-1), sigma)
        odd = (local_mean(colour, own, sigma) - local_mean(colour, own, 0.12 * unit)).norm(dim=-1)
        marks = sharp > FAINTEST / 2 + SHARPER * sharp[inner].quantile(0.35)
        marks |= odd > ODD_COLOUR + 2.5 * odd[inner].median()
        marks = grow(marks & inner & (sharp > FAINTEST), DROPPED_M * unit)
        marks = grow(grow(marks, 0.025 * unit), -0.025 * unit) & cloth
        marks = marks if marks.sum() < 0.8 * cloth.sum() else found & cloth
        found |= marks | (
            cloth & (behind.aside_m < PLACKET_M) & (marks & (behind.aside_m < PLACKET_M)).any()
        )
    return found
