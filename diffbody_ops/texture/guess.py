"""The colours of the trunk's flanks and back, made from those of its front."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import blur, centres, grow, local_mean, ramp
from ..perception.items import GARMENTS, Item, among, trait
from .back import Behind, folds, hair_behind, items_behind, only_in_front
from .complete import completed
from .hair import hair_like, strands

# Round a cross-section, a photo's pixels are drawn out too far to use between these angles.
GRAZING = (math.radians(54), math.radians(66))
FROM_ABOVE, FALLING_OFF = 0.35, 0.12  # the light on a back: by its slope, and toward its rim
NAPE_SHADE = 0.88
# Below the neck's joint: the skin whose colour a back takes, and where that on the back is plain.
THROAT_M, BARE_BACK_M = 0.1, 0.2
LEAST_HAIR_M2, CROWN_M = 0.001, 0.04  # with less hair, so much of the top of the head stands for it
UNDER_A_HAT = torch.tensor([0.16, 0.12, 0.1])  # the commonest colour of hair
STRAND_M = (0.008, 0.06)  # of hair that ends above the nape, and of long hair


@dataclass(frozen=True, eq=False)
class Unrolled:
    """(h, w) pictures of the trunk's front half, laid flat. Its back half has the same outline."""

    colour: Tensor
    items: Tensor
    inside: Tensor
    angles: Tensor  # round the cross-section
    behind: Behind
    unit: float

    @property
    def head_on(self) -> Tensor:
        return ramp(self.angles, *GRAZING[::-1])

    def showing(self, item: Item) -> Tensor:
        return self.inside & (self.items == item) & (self.angles < GRAZING[1])


def both_halves(half: Unrolled) -> list[Tensor]:
    """The (h, w, 3) front, whole out to its rim, and the back."""
    items, inside, unit = half.items, half.inside, half.unit
    behind = items_behind(items, inside, half.behind, unit)
    dropped = only_in_front(half.colour, items, inside & (half.head_on > 0), half.behind, unit)
    shared = (half.head_on > 0.5) & ~grow((dropped | (behind != items)) & inside, 0.007 * unit)
    # An open coat comes round the flanks. Skin has no pattern to streak, and its rim has the ear.
    flank = (half.angles > GRAZING[0]) & (behind == Item.COAT) & (items != Item.HAIR)
    before = behind.where(flank, items)
    seen = ((half.head_on > 0.5) | (items == Item.SKIN)) & (before == items)
    front, back = _cloth(half, before, seen), _cloth(half, behind, shared)

    meeting = (inside & (before == behind) & (half.angles > GRAZING[0])).float()
    step = local_mean(back - front, meeting, 0.015 * unit)
    step *= (0.5 * meeting * ramp(half.angles, GRAZING[0], 1.4))[..., None]
    back = _with_skin(half, back - step, behind, shared) * _light(half, behind, shared)[..., None]
    return _with_hair(half, (front + step).clamp_(0, 1), back.clamp_(0, 1))


def _cloth(half: Unrolled, items: Tensor, known: Tensor) -> Tensor:
    known = known & half.inside & (items != Item.HAIR)
    wanted = grow(half.inside, 2) & ~among(items, (Item.HAIR, Item.SKIN))
    return completed(half.colour, known, items, wanted, half.unit) if known.any() else half.colour


def _with_skin(half: Unrolled, back: Tensor, items: Tensor, shared: Tensor) -> Tensor:
    """Without a face or collar bones."""
    skin, above_m = half.showing(Item.SKIN), half.behind.above_m
    if not skin.any():
        return back
    throat = skin & (above_m > -THROAT_M)
    tone = NAPE_SHADE * half.colour[throat if throat.any() else skin].median(0).values
    plain = (above_m > -BARE_BACK_M) | (~shared & (above_m > -2 * BARE_BACK_M))
    share = blur((plain & (items == Item.SKIN)).float(), 0.7)[..., None]
    face = half.behind.in_profile * blur((half.items == Item.SKIN) * ramp(above_m, 0, 0.03), 0.7)
    return back.lerp(tone.lerp(half.colour, face[..., None]), share)


def _light(half: Unrolled, items: Tensor, shared: Tensor) -> Tensor:
    """A factor on the back. What it shares with the front has folds and a roundness already."""
    unit, facing = half.unit, half.angles.cos().clamp_min(0)
    slope = blur(half.behind.downward * trait(items, "snug").clamp(max=1), 0.012 * unit)
    made = blur((~shared).float(), 0.02 * unit)
    hangs = blur((among(items, GARMENTS) & ~trait(items, "on_legs")).float(), 0.01 * unit)
    rounded = FALLING_OFF * (facing - 0.7) * facing.sqrt()
    return (made * (rounded + hangs * folds(half.behind, unit)) - FROM_ABOVE * slope * facing).exp()


def _with_hair(half: Unrolled, front: Tensor, back: Tensor) -> list[Tensor]:
    behind, unit, size = half.behind, half.unit, Box.of_image(front).size
    scalp, source = half.inside & (behind.scalp > 0.5), half.showing(Item.HAIR)
    if not scalp.any():
        return [front, back]
    colour = half.colour
    if source.sum() < LEAST_HAIR_M2 * unit**2:
        source = scalp & (behind.above_m > behind.above_m[scalp].max() - CROWN_M)
        colour = colour.where(half.items[..., None] != Item.HAT, UNDER_A_HAT)
    places = centres(size)
    crown = torch.stack([places[scalp][:, 0].mean(), places[scalp][:, 1].min()])
    long = float(ramp(behind.above_m[source].quantile(0.02), 0.12, 0.04))
    grain = strands(size, crown, STRAND_M[0] + long * (STRAND_M[1] - STRAND_M[0]), unit)
    made = hair_like(colour, source, grain, (places[..., 1] - crown[1]) / unit, unit)
    own = blur((half.items == Item.HAIR).float(), 0.7)
    cover = hair_behind(half.items, half.inside, behind, grain, unit)
    beside = made.lerp(half.colour, half.head_on[..., None])
    return [front.lerp(beside, own[..., None]), back.lerp(made, cover[..., None])]
