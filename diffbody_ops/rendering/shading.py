"""Paints what a change of weight does to light and skin. Pixels are only made lighter or darker."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
FROM_ABOVE, FROM_SIDE, STANDING_OUT = 1.0, 0.5, 11.0
OVERHANG, OVERHANG_M = 0.9, 0.035  # the shade under a slope that faces down, and how far it falls
BOUNCE = 0.35  # of the light that a shadow gives back in its own colour. Less looks dirty.
MOST_DARKER, MOST_LIGHTER = 0.42, 0.3
SKIN_FADES, CLOTH_FADES, MUSCLE_SHOWS = 1.9, 1.3, 0.6  # for each unit of log weight, or of muscle
CHIN_BMI = (26.5, 35.0)  # where a fold under the chin starts, and where it is full
CHIN_FILLS, CHIN_CREASE = 0.6, 0.17


@dataclass(frozen=True, eq=False)
class Painted:
    cutout: Cutout
    changed: Tensor  # on its grid, from 0 to 1
    invented: Tensor


def _shaded(cutout: Cutout, change: Tensor) -> Cutout:
    """After a change of log brightness on its grid, which never goes past white."""
    pixels, gains = cutout.pixels.clone(), resize(change.expm1(), cutout.grid.box.size)
    for band in Box.of_image(pixels).bands():
        colour, gain = pixels[band.slices][..., :3], gains[band.slices][..., None]
        held = (colour * torch.maximum(gain, BOUNCE * gain)).add_(1)
        colour.mul_(1 + gain).div_(held)
    return replace(cutout, pixels=pixels)


def painted(avatar: Avatar) -> Painted:
    """The person's pixels in the light of their new shape, still where the photo has them."""
    cutout, flesh = avatar.texture.cutout, avatar.flesh
    if avatar.shape is avatar.body.shape or flesh.shading == 0:
        return Painted(cutout, 0 * cutout.alpha, 0 * cutout.alpha)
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
    change *= share
    return Painted(_shaded(cutout, change), ramp(change.abs(), 0, 0.002), fold.mul_(share))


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
