"""Dresses the surface that faces away from the camera or past it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize

from ..body.skeleton import ARM_JOINTS, Joint, Part
from ..core.box import Box
from ..core.pixels import blur, centres, grow, joined_to, local_mean, look_up, ramp
from ..core.raster import vertex_normals
from ..fitting.body import Body
from ..fitting.surface import HANDS, among, surface_of
from ..perception.skin import HUE_TOLERANCE, bare_skin, like_skin, lit_colour
from .cutout import Cutout
from .fill import fill
from .labels import ARM_PIECES, HAND_PIECES, Labels

# Past this cosine to the camera, the photo holds too few pixels of a surface to be of use.
GRAZING = 0.6
END_ON = (0.65, 0.8)  # a forearm's cosine to the view, from which plain skin beats its pixels
ODD_COLOUR = 0.03
PLACKET_M = 0.1  # half the width of what only a front has: neckline, buttons, tie, print
HEM_BAND_M = 0.07  # the strip along the frame's edge that is repeated over what lies beyond it
# Half the thickness of each part, from the head to the foot.
_RADII_M = torch.tensor([0.06, 0.04, 0.085, *[0.045, 0.035, 0.01, 0.075, 0.05, 0.025] * 2])


@dataclass(frozen=True, eq=False)
class Hidden:
    """For each point of the layers: how to colour it if the photo does not show it."""

    normals: Tensor  # (N, 3), smooth
    cells: Tensor  # (N, 2) where to look in the layer's pictures
    far: Tensor  # (N,) 1 to look in the picture of the far side
    bare: Tensor  # (N,) 1 for plain skin: a face or a hand must not be printed twice
    face: Tensor  # (N,) 1 where stretched pixels still beat invented ones
    skin: Tensor  # (3,) of the face
    hand_skin: Tensor  # (3,)


def hidden_surface(
    body: Body, labels: Labels, cutout: Cutout, anchors: Tensor, places: Tensor
) -> Hidden:
    """`anchors` gives the outfit's vertex for each of the (N, 3) `places`."""
    model, surface, unit = body.model, surface_of(body.model), cutout.cells_per_m
    count, parts = len(model.parts), body.outfit.parts
    normals = vertex_normals(body.vertices, torch.cat([model.faces, body.outfit.faces]))
    thin = among(model.parts, HANDS)[:, None]
    broad = normalize(surface.smoothed(normals[:count], surface.areas, broad=True), dim=1)
    normals[:count] = normalize(
        torch.where(thin, normals[:count], broad + 0.25 * normals[:count]), dim=1
    )
    facing = -(normals * normalize(body.vertices, dim=1)).sum(1)

    # The sides are unrolled inward, as far as they reach in depth, so print keeps its size there.
    inward = -normalize(normals[:, :2], dim=1)
    unrolled = 1.5 * _RADII_M[parts] * (GRAZING - facing.abs()).clamp_min(0) + 0.004
    cells = _within_frame(labels.cells + inward * (unrolled * unit)[:, None], cutout)

    def padded(values: Tensor) -> Tensor:
        return torch.cat([values.float(), torch.zeros(len(parts) - count)])

    head = parts == Part.HEAD
    under_hair = (
        look_up(grow(labels.hair, 0.01 * unit), labels.cells) & ~padded(surface.face).bool()
    )
    hairy = torch.maximum(padded(model.scalp), (under_hair & (head | (parts == Part.NECK))).float())
    far = torch.where(head, 1.0, torch.maximum(ramp(facing, 0.15, -0.25), hairy))
    bare = torch.where(head, 1 - hairy, ramp(labels.weights[:, list(HAND_PIECES)].sum(1), 0.3, 0.9))
    bare = torch.maximum(bare, _end_on_forearms(body, labels, cutout))
    own = torch.arange(len(anchors)) < len(parts)
    cells = torch.where(
        own[:, None], cells[anchors], cutout.grid.to_cells(body.camera.project(places))
    )
    far, bare, face = (values[anchors] for values in (far, bare, head.float()))
    return Hidden(normals[anchors], cells, far, bare, face, labels.skin, _hand_skin(labels, cutout))


def _end_on_forearms(body: Body, labels: Labels, cutout: Cutout) -> Tensor:
    """(V,) 1 on a bare forearm that points at the camera. The photo has only its shaded rim."""
    shares, weights = torch.zeros(len(labels.cells)), body.outfit.points.weights
    for (shoulder, elbow, wrist), piece in zip(ARM_JOINTS, ARM_PIECES, strict=True):
        top, joint, end = body.bones.positions[[shoulder, elbow, wrist]]
        above = top.lerp(joint, torch.linspace(0.55, 0.9, 8)[:, None])
        cells = cutout.grid.to_cells(body.camera.project(above))
        skin = like_skin(look_up(cutout.small, cells)[:, :3], labels.skin)
        if (skin & (look_up(labels.piece, cells) == piece)).float().mean() > 0.6:
            end_on = cosine_similarity(end - joint, joint, dim=0).abs()
            shares += ramp(end_on, *END_ON) * weights[:, [elbow, wrist]].sum(1)
    return shares


def _hand_skin(labels: Labels, cutout: Cutout) -> Tensor:
    """A hand or a bare arm that the photo shows has the hands' light, and no make-up."""
    limbs = among(labels.piece, (*ARM_PIECES, *HAND_PIECES)) & (cutout.small[..., 3] > 0.95)
    colours = cutout.small[..., :3]
    bare = limbs & like_skin(colours, labels.skin, HUE_TOLERANCE / 2)
    hands = bare & (labels.piece >= HAND_PIECES[0])
    for region, least_m2 in ((hands, 0.002), (bare, 0.008)):
        if region.sum() > least_m2 * cutout.cells_per_m**2:
            return lit_colour(colours[region])
    return labels.skin


def _within_frame(cells: Tensor, cutout: Cutout) -> Tensor:
    """Folds what lies beyond the picture to and fro over the strip along its edge."""
    size, band = torch.tensor(cutout.grid.size), HEM_BAND_M * cutout.cells_per_m
    inner = torch.minimum(cells.clamp_min(1), size - 1)
    beyond = cells - inner
    return inner - beyond.sign() * (band - (beyond.abs() % (2 * band) - band).abs())


def far_side(body: Body, labels: Labels, cutout: Cutout, front: Tensor) -> Tensor:
    """The trunk's far side: the near one with hair for the face and cloth for the neckline."""
    unit, places = cutout.cells_per_m, centres(cutout.grid.size)
    joints = cutout.grid.to_cells(body.camera.project(body.bones.positions))
    pelvis, neck, head = joints[[Joint.PELVIS, Joint.NECK, Joint.HEAD]]
    up = normalize(neck - pelvis, dim=0)
    above_neck = (places - neck) @ up / unit
    aside = ((places - neck) @ torch.stack([-up[1], up[0]])).abs() / unit
    colour, solid = front[..., :3].clone(), front[..., 3] > 0.5
    torso = solid & (above_neck < -0.02) & (above_neck > -float((neck - pelvis).norm()) / unit)
    skin = bare_skin(colour, labels.skin, torso & ~labels.head)
    neckline = joined_to(torso & (above_neck > -0.25) & (skin | labels.head), above_neck > -0.08)
    middle = torso & (aside < PLACKET_M)
    sides = torso & ~middle & ~neckline
    if sides.sum() > 0.008 * unit**2:
        # What the middle has and the sides have not belongs to the front alone.
        usual = local_mean(colour, sides.float(), 0.07 * unit)
        apart = (blur(colour, 0.003 * unit) - usual).norm(dim=-1)
        odd = apart > ODD_COLOUR + 1.5 * apart[sides].quantile(0.85)
        hole = grow(neckline | (middle & odd), 0.014 * unit) & torso
        hole = grow(grow(hole, 0.02 * unit), -0.02 * unit) & torso
        _refill(colour, hole, solid & ~hole & ~skin & ~labels.head & (front[..., 3] > 0.95))

    # Long hair hangs down the back as far as it does in front.
    rows = above_neck[labels.hair]
    ends = float(rows.quantile(0.03)) if len(rows) else 1.0
    nape = float((head - neck) @ up) / unit - 0.015
    crown = (above_neck > min(nape, ends)) & (aside < torch.where(above_neck > 0, 0.3, 0.11))
    crown |= grow(labels.hair, 0.015 * unit) & (above_neck > -0.04)
    hair = grow(labels.hair, -1.5) if grow(labels.hair, -1.5).sum() > 20 else labels.hair
    if not hair.any():
        hair = (
            solid & (above_neck > float(above_neck[solid].max()) - 0.025) if solid.any() else solid
        )
    throat = ~crown & ((above_neck > 0.03) | ((above_neck > -0.02) & skin))
    colour = torch.where(throat[..., None], labels.skin * 0.9, colour)
    if hair.any():
        apart = (colour - labels.skin).norm(dim=-1)  # a hairline is half skin
        hair = hair & (blur(apart, 1.0) >= 0.8 * blur(apart, 1.0)[hair].quantile(0.6))
        colour = torch.where((crown & ~hair)[..., None], colour[hair].median(0).values, colour)
        _refill(colour, crown & ~hair & grow(solid, 0.03 * unit), hair & (front[..., 3] > 0.95))
    return torch.cat([colour, front[..., 3:]], -1)


def _refill(colour: Tensor, hole: Tensor, source: Tensor) -> None:
    if hole.any() and source.any():
        box = Box.of_mask(hole | source).grown(4) & Box.of_image(hole)
        window = box.slices
        filled = fill(colour[window], grow(hole[window], 2) & ~source[window], source[window]).image
        colour[window] = torch.lerp(
            colour[window], filled, blur(hole[window].float(), 1.2)[..., None]
        )
