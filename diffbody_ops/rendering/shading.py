"""Paints what a change of weight does to light and skin. Pixels are only made lighter or darker."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.measure import measure
from ..body.skeleton import Joint
from ..core.pixels import blur, centres, depth_in, grow, local_mean, polygon, ramp, resize
from ..perception.items import GARMENTS, Item, among
from ..perception.parser import distance_to_bones
from ..scene.flesh import CELLS_PER_M, face_marks, swelling
from ..scene.protection import unprotected
from ..texture.avatar import Avatar
from ..texture.cutout import Cutout
from ..texture.pieces import ARM_PIECES, Piece

# The change in log brightness for each unit of slope: toward the light above, and at most toward
# one side. What stands out from its surroundings gains so much for each metre.
FROM_ABOVE, FROM_SIDE, STANDING_OUT = 0.85, 0.5, 9.0
OVERHANG, OVERHANG_M = 0.9, 0.035  # the shade under a slope that faces down, and how far it falls
SHADE_COLOUR = 1.5  # light bounces in a shadow, which deepens its colour
MOST_DARKER, MOST_LIGHTER = 0.42, 0.3
# Muscles, collarbones and folds are forms between these sizes. Finer ones are grain and weave.
FORMS_M, FACE_FORMS_M = (0.0025, 0.03), (0.003, 0.016)
DEEPEST_FORM = 0.3  # in log brightness; what stands out by more is ink, print or a cast shadow
SKIN_FADES, CLOTH_FADES, MUSCLE_SHOWS = 1.9, 1.0, 0.6  # for each unit of log weight, or of muscle
CHIN_BMI, CHIN_M = (27.0, 36.0), 0.024  # where a fold under the chin starts and is full; its depth
CHIN_FILLS, CHIN_CREASE = 0.6, 0.2


@dataclass(frozen=True, eq=False)
class Painted:
    cutout: Cutout
    changed: Tensor  # on its grid, from 0 to 1
    invented: Tensor


def painted(avatar: Avatar) -> Painted:
    """The person's pixels in the light of their new shape, still where the photo has them."""
    cutout, flesh = avatar.texture.cutout, avatar.flesh
    if avatar.shape is avatar.body.shape or flesh.shading == 0:
        return Painted(cutout, 0 * cutout.alpha, 0 * cutout.alpha)
    light = (cutout.colour.mean(-1) + 0.03).log()
    form, stretched = _form_light(avatar, light)
    chin, fold = _double_chin(avatar, light)
    change = flesh.shading * (form + _softened(avatar, light, stretched) + chin) * cutout.alpha
    if avatar.texture.protected is not None:
        share = unprotected(avatar.texture, cutout.grid.to_px(centres(cutout.grid.size)))
        change, fold = change * share, fold * share
    gain = resize(change.exp(), cutout.grid.box.size)[..., None]
    colour = cutout.pixels[..., :3]
    deeper = 1 + SHADE_COLOUR * (1 - colour / colour.mean(-1, keepdim=True).clamp_min(0.05)).clamp(
        -0.4, 0.4
    )
    # Light cloth is not brightened past white.
    colour = torch.where(
        gain > 1, 1 - (1 - colour) / (1 + colour * (gain - 1)), colour * gain**deeper
    )
    pixels = torch.cat([colour, cutout.pixels[..., 3:]], -1)
    changed = ramp(change.abs(), 0, 0.002)
    return Painted(replace(cutout, pixels=pixels), changed, flesh.shading * fold)


def _form_light(avatar: Avatar, light: Tensor) -> tuple[Tensor, Tensor]:
    """The change in log brightness on the trunk, and from 0 to 1 how far it has swollen."""
    cutout, pieces = avatar.texture.cutout, avatar.texture.pieces
    grid, depth_m, _ = swelling(avatar)
    down, across = (slope * CELLS_PER_M for slope in torch.gradient(depth_m))
    change = FROM_ABOVE * down + _side_light(avatar, light) * across
    change += STANDING_OUT * (depth_m - blur(depth_m, 0.07 * CELLS_PER_M))
    under = blur((-down).clamp_min(0).square().roll(round(OVERHANG_M * CELLS_PER_M), 0), 1.5)
    change = change - OVERHANG * under * (avatar.flesh.fat > 0)
    change = torch.where(change > 0, MOST_LIGHTER * (change / MOST_LIGHTER).tanh(), change)
    change = change.clamp_min(-MOST_DARKER)

    head = cutout.project(avatar.body.bones.positions[Joint.NECK])
    below = ramp((centres(cutout.grid.size) - head).norm(dim=-1) / cutout.cells_per_m, 0.06, 0.2)
    below *= centres(cutout.grid.size)[..., 1] > head[1]
    joints = (centres(cutout.grid.size)[..., None, :] - pieces.arms[:, 0]).norm(dim=-1).amin(-1)
    below *= ramp(joints / cutout.cells_per_m, 0.06, 0.14)
    own = (pieces.piece == Piece.CORE) & (pieces.items != Item.CARRIED)
    share = blur(own.float(), 1.0) * blur(below, 0.01 * cutout.cells_per_m)
    change, depth_m = (cutout.grid.take_from(grid, one) * share for one in (change, depth_m))
    return change, ramp(depth_m, 0.005, 0.04)


def _side_light(avatar: Avatar, light: Tensor) -> float:
    """Positive if the light comes from the left: then a limb's left rim is the brighter one."""
    cutout, pieces = avatar.texture.cutout, avatar.texture.pieces
    depth = blur(depth_in(cutout.alpha > 0.5), 2.0)
    inward = torch.gradient(depth, dim=1)[0]
    rim = (depth > 2) & (depth < 0.035 * cutout.cells_per_m) & (pieces.piece != Piece.HAIR)
    left, right = (light[rim & side].median() for side in (inward > 0.6, inward < -0.6))
    return float((left - right).nan_to_num().clamp(-FROM_SIDE, FROM_SIDE))


def _forms(light: Tensor, region: Tensor, sizes_m: tuple[float, float], unit: float) -> Tensor:
    """The light and shade of a region's small forms."""
    fine, coarse = (local_mean(light[..., None], region.float(), m * unit)[..., 0] for m in sizes_m)
    forms = fine - coarse
    return forms / (1 + (forms / DEEPEST_FORM) ** 4) * blur(region.float(), 0.004 * unit) * region


def _softened(avatar: Avatar, light: Tensor, stretched: Tensor) -> Tensor:
    """Bones and muscles fade under fat and show without it. Folds are pulled out of taut cloth."""
    cutout, pieces, flesh = avatar.texture.cutout, avatar.texture.pieces, avatar.flesh
    unit, solid, places = cutout.cells_per_m, cutout.alpha > 0.9, centres(cutout.grid.size)
    skin = grow(solid & (pieces.items == Item.SKIN), -0.002 * unit)
    hands = distance_to_bones(places, pieces.arms[:, 2:]).amin(0) / unit
    head = cutout.project(avatar.body.bones.positions[Joint.HEAD])
    body = ramp(hands, 0.04, 0.1) * ramp((places - head).norm(dim=-1) / unit, 0.11, 0.15)
    on_arms = among(pieces.piece, ARM_PIECES)
    forms = sum(_forms(light, skin & part, FORMS_M, unit) for part in (on_arms, ~on_arms)) * body
    kept = min(max(1 - SKIN_FADES * flesh.fat + MUSCLE_SHOWS * flesh.muscle, 0.3), 1.6)
    change: Tensor = (kept - 1) * forms

    cloth = grow(solid & among(pieces.items, GARMENTS) & ~on_arms, -0.004 * unit)
    if flesh.fat > 0 and cloth.any():
        folds = _forms(light, cloth, FORMS_M, unit)
        hues = normalize(cutout.colour + 0.03, p=1, dim=-1)
        tinted = (hues - blur(hues, FORMS_M[1] * unit)).norm(dim=-1) + 0.08 * (
            light - blur(light, 1.5)
        ).abs()
        plain = ramp(blur(tinted, 0.02 * unit), 0.03, 0.015)  # a print is not ironed out
        change -= min(CLOTH_FADES * flesh.fat, 0.45) * stretched * plain * folds

    marks = face_marks(avatar)
    if marks is not None and flesh.face:
        marks = cutout.grid.to_cells(marks)
        features = polygon(marks[17:48], cutout.grid.size) | polygon(marks[30:68], cutout.grid.size)
        lower = polygon(torch.cat([marks[1:16], marks[29:30]]), cutout.grid.size)
        cheeks = skin & grow(lower, -0.003 * unit) & ~grow(features, 0.006 * unit)
        fades = min(max(SKIN_FADES * flesh.face, -0.3), 0.55)
        change -= fades * _forms(light, cheeks, FACE_FORMS_M, unit)
    return change


def _double_chin(avatar: Avatar, light: Tensor) -> tuple[Tensor, Tensor]:
    """Fat fills the shadow under the jaw, and ends in a crease. Also gives where that is."""
    cutout, body, marks = avatar.texture.cutout, avatar.body, face_marks(avatar)
    bmi = measure(body.model, body.shape).bmi * torch.tensor([0, avatar.flesh.face]).exp()
    before, after = ramp(bmi, *CHIN_BMI).tolist()
    if marks is None or avatar.flesh.face <= 0:
        return 0 * light, 0 * light
    unit, marks = cutout.cells_per_m, cutout.grid.to_cells(marks)
    face = polygon(marks[:27], cutout.grid.size)
    skin = (avatar.texture.pieces.items == Item.SKIN) & (avatar.texture.pieces.piece == Piece.CORE)
    offsets, across = centres(cutout.grid.size) - marks[8], marks[12] - marks[4]
    aside = offsets @ across / (0.55 * across.square().sum())
    lower = ramp(
        (offsets + marks[8] - marks[57]) @ normalize(marks[8] - marks[27], dim=0) / unit,
        -0.01,
        0.01,
    )
    width = (1 - aside.square()).clamp_min(0) * lower
    below_m = -blur(depth_in(face), 1.5) / unit
    past_m = below_m - CHIN_M * (0.6 + 0.4 * after) * width.sqrt()
    share = blur((skin & (cutout.alpha > 0.9)).float(), 0.003 * unit) * ramp(width, 0, 0.5)
    pad = ramp(past_m, 0.004, -0.008) * ramp(below_m, -0.008, 0.002) * share

    chin = (face & skin & (below_m > -0.02) & (width > 0)).float()
    lack = local_mean(light[..., None], chin, 0.015 * unit)[..., 0] - blur(light, 0.002 * unit)
    filled = CHIN_FILLS * min(avatar.flesh.face / 0.4, 1) * pad * (lack - 0.06).clamp(0, 0.6)
    crease = (after - before) * share * (-((past_m - 0.002) / 0.0045).square()).exp()
    return filled - CHIN_CREASE * crease, torch.maximum(crease, (after - before) * pad)
