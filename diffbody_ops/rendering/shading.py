"""Paints what a change of weight does to light and skin. Pixels are only made lighter or darker."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..body.measure import bmi_of
from ..core.box import Box
from ..core.pixels import blur, centres, ramp, resize
from ..scene.flesh import CELLS_PER_M, swelling
from ..scene.protection import unprotected
from ..texture.avatar import Avatar
from ..texture.cutout import Cutout
from .relief import Face, relief_of

# The change in log brightness for each unit of slope: toward the light above, and at most toward
# one side. What stands out from its surroundings gains so much for each metre.
FROM_ABOVE, FROM_SIDE, STANDING_OUT = 0.85, 0.5, 9.0
OVERHANG, OVERHANG_M = 0.9, 0.035  # the shade under a slope that faces down, and how far it falls
BOUNCE = 0.35  # of the light that a shadow gives back in its own colour. Less looks dirty.
MOST_DARKER, MOST_LIGHTER = 0.42, 0.3
SKIN_FADES, CLOTH_FADES, MUSCLE_SHOWS = 1.9, 1.3, 0.6  # for each unit of log weight, or of muscle
CHIN_BMI = (26.5, 35.0)  # where a fold under the chin starts, and where it is full
CHIN_FILLS, CHIN_CREASE = 0.6, 0.2


@dataclass(frozen=True, eq=False)
class Painted:
    """Maps on the grid of the `plain` cutout, or None where nothing is painted."""

    plain: Cutout
    change: Tensor | None = None  # in log brightness
    invented: Tensor | None = None

    @cached_property
    def cutout(self) -> Cutout:
        """The person's pixels in the light of their new shape, still where the photo has them."""
        if self.change is None:
            return self.plain
        pixels, change = self.plain.pixels.clone(), resize(self.change, self.plain.grid.box.size)
        for band in Box.of_image(pixels).bands():
            pixels[band.slices][..., :3] = shaded(pixels[band.slices][..., :3], change[band.slices])
        return replace(self.plain, pixels=pixels)


def shaded(colour: Tensor, change: Tensor) -> Tensor:
    """(H, W, 3) colours after an (H, W) change of log brightness, which never goes past white."""
    gain = change.expm1()[..., None]
    held = torch.maximum(gain, BOUNCE * gain)
    return torch.addcmul(colour, colour, gain).div_((colour * held).add_(1))


def painted(avatar: Avatar) -> Painted:
    cutout, flesh = avatar.texture.cutout, avatar.flesh
    if avatar.shape is avatar.body.shape or flesh.shading == 0:
        return Painted(cutout)
    relief = relief_of(avatar.texture)
    form, stretched = _form_light(avatar, relief.side_light)
    # Folds are pulled out of taut cloth. Bones and muscles fade under fat, and show without it.
    ironed = min(max(CLOTH_FADES * flesh.fat, 0), 0.55)
    kept = min(max(1 - SKIN_FADES * flesh.fat + MUSCLE_SHOWS * flesh.muscle, 0.25), 1.6)
    change = form.addcmul_(stretched, relief.folds, value=-ironed).mul_(relief.trunk)
    change, fold = change.add_(relief.skin, alpha=kept - 1), torch.zeros_like(change)
    if relief.face is not None and flesh.face:
        on_face, fold[relief.face.box.slices] = _fuller_face(avatar, relief.face)
        change[relief.face.box.slices] += on_face
    share = flesh.shading * cutout.small[..., 3]
    if avatar.texture.protected is not None:
        share *= unprotected(avatar.texture, cutout.grid.to_px(centres(cutout.grid.size)))
    return Painted(cutout, change.mul_(share), fold.mul_(share))


def _form_light(avatar: Avatar, side_light: float) -> tuple[Tensor, Tensor]:
    """The change in log brightness of the trunk's front, and from 0 to 1 how far it has swollen."""
    grid, depth_m, _ = swelling(avatar)
    down, across = (slope * CELLS_PER_M for slope in torch.gradient(depth_m))
    change = FROM_ABOVE * down + min(max(side_light, -FROM_SIDE), FROM_SIDE) * across
    change += STANDING_OUT * (depth_m - blur(depth_m, 0.07 * CELLS_PER_M))
    under = blur((-down).clamp_min(0).square().roll(round(OVERHANG_M * CELLS_PER_M), 0), 1.5)
    change = change - OVERHANG * under * (avatar.flesh.fat > 0)
    most = torch.where(change > 0, MOST_LIGHTER, MOST_DARKER)
    fine = avatar.texture.cutout.grid
    return (
        fine.take_from(grid, most * (change / most).tanh()),
        fine.take_from(grid, ramp(depth_m, 0.005, 0.04)),
    )


def _fuller_face(avatar: Avatar, face: Face) -> tuple[Tensor, Tensor]:
    """Fat smooths the cheeks, fills the shadow under the jaw and ends in a crease; and where."""
    gain, body = avatar.flesh.face, avatar.body
    before, after = ramp(bmi_of(body.model, body.shape) * torch.tensor([0, gain]).exp(), *CHIN_BMI)
    folded = max(float(after - before), 0)
    change = CHIN_FILLS * min(max(gain / 0.4, 0), 1) * face.pad * face.jaw_shadow
    change -= min(max(SKIN_FADES * gain, -0.3), 0.55) * face.cheeks
    return change - CHIN_CREASE * folded * face.crease, folded * face.crease.maximum(face.pad)
