"""The light and shade in a photo that a change of weight acts on. All edits of it share these."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import Joint
from ..core.box import Box
from ..core.pixels import blur, centres, depth_in, grow, local_mean, polygon, ramp
from ..perception.items import GARMENTS, Item, among
from ..perception.parser import distance_to_bones
from ..scene.flesh import face_marks
from ..texture.avatar import Texture
from ..texture.cutout import Cutout
from ..texture.once import once
from ..texture.pieces import ARM_PIECES, Piece, Pieces

# Muscles, collarbones and folds are forms between these sizes. Finer ones are grain and weave.
FORMS_M, FACE_FORMS_M = (0.0018, 0.03), (0.003, 0.016)
DEEPEST_FORM = 0.3  # in log brightness; what stands out by more is ink, print or a cast shadow
CHIN_M, CREASE_M = 0.021, 0.0065  # how far below the chin its fold ends, and how soft that end is
FACE_ROOM_M = 0.07


@dataclass(frozen=True, eq=False)
class Face:
    """Maps of a box of the cutout's grid. The first two are in log brightness."""

    box: Box
    cheeks: Tensor  # their hollows and lines
    jaw_shadow: Tensor  # by how much the skin under the jaw is darker than the chin
    pad: Tensor  # from 0 to 1: where a second chin would be
    crease: Tensor  # and where it would end


@dataclass(frozen=True, eq=False)
class Relief:
    """Maps on the cutout's grid."""

    skin: Tensor  # the log brightness of bones and muscles
    folds: Tensor  # and of the folds in plain cloth on the trunk and the legs
    trunk: Tensor  # from 0 to 1: where a swelling is shaded
    side_light: float  # positive if the light comes from the left
    face: Face | None


@once
def relief_of(texture: Texture) -> Relief:
    cutout, pieces = texture.cutout, texture.pieces
    unit, solid, places = cutout.cells_per_m, cutout.alpha > 0.9, centres(cutout.grid.size)
    light = (cutout.colour.mean(-1) + 0.03).log()
    neck, head = cutout.project(texture.body.bones.positions[[Joint.NECK, Joint.HEAD]])

    skin, on_arms = (
        grow(solid & (pieces.items == Item.SKIN), -0.002 * unit),
        among(pieces.piece, ARM_PIECES),
    )
    hands = distance_to_bones(places, pieces.arms[:, 2:]).amin(0) / unit
    body = ramp(hands, 0.04, 0.1) * ramp((places - head).norm(dim=-1) / unit, 0.1, 0.135)
    forms = _forms(light, skin & on_arms, FORMS_M, unit) + _forms(
        light, skin & ~on_arms, FORMS_M, unit
    )

    cloth = grow(solid & among(pieces.items, GARMENTS) & ~on_arms, -0.004 * unit)
    hues = normalize(cutout.colour + 0.03, p=1, dim=-1)
    tinted = (hues - blur(hues, FORMS_M[1] * unit)).norm(dim=-1)
    tinted += 0.08 * (light - blur(light, 1.5)).abs()
    plain = ramp(blur(tinted, 0.02 * unit), 0.03, 0.015)  # a print is not ironed out

    below = ramp((places - neck).norm(dim=-1) / unit, 0.06, 0.2) * (places[..., 1] > neck[1])
    for shoulder in pieces.arms[:, 0]:
        below *= ramp((places - shoulder).norm(dim=-1) / unit, 0.06, 0.14)
    own = (pieces.piece == Piece.CORE) & (pieces.items != Item.CARRIED)
    marks = face_marks(texture.body)
    return Relief(
        forms * body,
        _forms(light, cloth, FORMS_M, unit) * plain,
        blur(own.float(), 1.0) * blur(below, 0.01 * unit),
        _side_light(cutout, pieces, light),
        None if marks is None else _face(cutout.grid.to_cells(marks), light, skin & ~on_arms, unit),
    )


def _side_light(cutout: Cutout, pieces: Pieces, light: Tensor) -> float:
    """By how much the left rims of the trunk and the limbs are brighter than the right."""
    depth = blur(depth_in(cutout.alpha > 0.5), 2.0)
    inward = torch.gradient(depth, dim=1)[0]
    rim = (depth > 2) & (depth < 0.035 * cutout.cells_per_m) & (pieces.piece != Piece.HAIR)
    left, right = (light[rim & side].median() for side in (inward > 0.6, inward < -0.6))
    return float((left - right).nan_to_num())


def _forms(light: Tensor, region: Tensor, sizes_m: tuple[float, float], unit: float) -> Tensor:
    """The light and shade of a region's small forms."""
    fine, coarse = (local_mean(light[..., None], region.float(), m * unit)[..., 0] for m in sizes_m)
    forms = fine - coarse
    return forms / (1 + (forms / DEEPEST_FORM) ** 4) * blur(region.float(), 0.004 * unit) * region


def _face(marks: Tensor, light: Tensor, skin: Tensor, unit: float) -> Face | None:
    box = Box.around(marks).grown(round(FACE_ROOM_M * unit)) & Box.of_image(light)
    if box.empty:
        return None
    marks, light, skin = marks - box.corners[0], light[box.slices].clone(), skin[box.slices]
    features = polygon(marks[17:48], box.size) | polygon(marks[30:68], box.size)
    lower = polygon(torch.cat([marks[1:16], marks[29:30]]), box.size)
    cheeks = skin & grow(lower, -0.003 * unit) & ~grow(features, 0.006 * unit)

    face, places, across = polygon(marks[:27], box.size), centres(box.size), marks[12] - marks[4]
    aside = (places - marks[8]) @ across / (0.55 * across.square().sum())
    down_m = (places - marks[57]) @ normalize(marks[8] - marks[27], dim=0) / unit
    width = (1 - aside.square()).clamp_min(0) * ramp(down_m, -0.01, 0.01)
    below_m = -blur(depth_in(face), 1.5) / unit
    past_m = below_m - CHIN_M * width.sqrt()
    share = blur(skin.float(), 0.003 * unit) * ramp(width, 0, 0.5)
    chin = (face & skin & (below_m > -0.02) & (width > 0)).float()
    lack = local_mean(light[..., None], chin, 0.015 * unit)[..., 0] - blur(light, 0.002 * unit)
    return Face(
        box,
        _forms(light, cheeks, FACE_FORMS_M, unit),
        (lack - 0.06).clamp(0, 0.6),
        ramp(past_m, 0.004, -0.008) * ramp(below_m, -0.008, 0.002) * share,
        share * (-((past_m - 0.002) / CREASE_M).square()).exp(),
    )
