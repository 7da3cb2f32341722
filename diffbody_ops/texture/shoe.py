"""A foot in the round: a last in the size of the body's foot, in the colours of the photo's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..body.skeleton import ANKLES, Joint, Part, Pose
from ..core.box import Box
from ..core.pixels import blur, centres, grow, look_up, ramp, resize, sample, spread
from ..core.raster import rasterise
from ..fitting.body import Body
from ..fitting.surface import FEET
from ..perception.items import Item
from .extremities import FOOT_M2, Extremity
from .layer import Layer, grid_faces
from .ribbon import across_of

if TYPE_CHECKING:
    from .layers import Layers

RINGS, AROUND = 16, 33  # vertices from the top to the sole, and from the heel round to the heel
PICTURE = (256, 96)
EASE_M, TOE_ROOM_M, SOLE_M = 0.002, 0.009, 0.005  # how far a shoe stands off the foot
TOP_M = 0.045  # above the ankle, where the leg has long taken over
ANKLE_M = (0.018, 0.04)  # the least and the most half width there
COLLAR_M = (-0.02, -0.008)  # from the ankle: a shoe's upper ends between these
SQUARENESS = 0.9  # 1 makes each ring an ellipse, and 0 a rectangle
HEEL_WIDTH = 0.62  # as a share of the width at the ball
OPEN = 0.35  # the share of skin in a sandal
SEEN_COSINE = (
    0.15,
    0.5,
)  # the photo's colours count from the first of these, in full at the second
SIDE_SHADE, SOLE_SHADE = 0.22, 0.45  # of plain surface, which would otherwise look flat


@dataclass(frozen=True, eq=False)
class Shoe:
    layer: Layer  # closed, and wound outward
    offsets: Tensor  # (N, 3) from the ankle, in the rest frame
    ankle: Joint
    is_open: bool  # a sandal or a bare foot, whose shape a last misses


def shoes_of(layers: Layers) -> list[Shoe | None]:
    """The left and the right. There is none where the photo shows neither foot."""
    shown = [leg.tip is leg.seen_tip and _shows(leg) for leg in layers.legs]
    own = [_shoe(layers, side) if shown[side] else None for side in range(2)]
    return [own[side] or _twin(own[1 - side], side) for side in range(2)]


def _shows(leg: Extremity) -> bool:
    return leg.tip.area_m2 > FOOT_M2 and not leg.tip.cut


def _twin(shoe: Shoe | None, side: int) -> Shoe | None:
    if shoe is None:
        return None
    layer = shoe.layer
    layer = replace(
        layer, faces=layer.faces.flip(1), parts=torch.full_like(layer.parts, FEET[side])
    )
    return Shoe(layer, shoe.offsets * torch.tensor([-1, 1, 1]), ANKLES[side], shoe.is_open)


def _last(body: Body, side: int, ankle_m: float) -> Tensor:
    """(RINGS, AROUND, 3) from the ankle. Each ring holds the foot at and above its height."""
    model, rest = body.model, Pose(torch.eye(3).expand(len(Joint), 3, 3), torch.zeros(3))
    points = (
        model.vertices(body.shape, rest) - model.bones(body.shape, rest).positions[ANKLES[side]]
    )
    shin = (Part.LEFT_SHIN, Part.RIGHT_SHIN)[side]
    points = points[(model.parts == FEET[side]) | (model.parts == shin)]
    points = points[points[:, 1] < TOP_M + 0.02]
    floor = float(points[:, 1].min()) - SOLE_M
    heights = floor + (TOP_M - floor) * torch.linspace(1, 0, RINGS - 1) ** 1.3
    above = (
        points[:, 1]
        > heights[:, None] - TOE_ROOM_M * ramp(heights, floor + 0.06, floor + 0.02)[:, None]
    )[..., None]
    ends = torch.stack([points.where(above, 9).amin(1), points.where(above, -9).amax(1)], 1)
    ends[1:-1] = (ends[:-2] + 2 * ends[1:-1] + ends[2:]) / 4
    middle, half = ends.mean(1), ends.diff(dim=1)[:, 0] / 2 + EASE_M
    half[-1] -= 0.006  # the edge of the sole is rounded
    angles = torch.linspace(0, 2 * torch.pi, AROUND)
    across, along = (v.sign() * v.abs() ** SQUARENESS for v in (angles.sin(), -angles.cos()))
    forward = middle[:, 2:] + half[:, 2:] * along
    # The heel is as narrow as the ankle, and lies under it.
    ball = ramp(forward, -0.03, 0.1)
    width = torch.lerp((HEEL_WIDTH * half[:, :1]).clamp_min(half[0, 0]), half[:, :1], ball)
    aside = torch.lerp(middle[0, 0], middle[:, :1], ball) + width * across
    # Its top ends inside the leg, whose half width is `ankle_m`.
    top = ramp(heights, COLLAR_M[0], TOP_M)[:, None]
    aside, forward = aside.lerp(ankle_m * across, top), forward.lerp(ankle_m * along, top)
    rings = torch.stack([aside, heights[:, None].expand_as(aside), forward], -1)
    return torch.cat([rings, rings[-1].mean(0).expand(1, AROUND, 3)])


def _shoe(layers: Layers, side: int) -> Shoe:
    cutout, ribbon = layers.cutout, layers.legs[side].ribbon
    ankle_m = float(ribbon.across[-5, [1, -2]].diff() / 2 / cutout.cells_per_m)
    last = _last(layers.body, side, min(max(0.85 * ankle_m, ANKLE_M[0]), ANKLE_M[1]))
    faces = grid_faces(torch.arange(RINGS * AROUND).view(RINGS, AROUND)).flip(1)
    size = torch.tensor(PICTURE)
    texels = 0.5 + (centres((AROUND, RINGS)) - 0.5) * (size - 1) / torch.tensor(
        [AROUND - 1, RINGS - 1]
    )
    texels, offsets = texels.flatten(0, 1), last.flatten(0, 1)
    fine = sample(
        last.contiguous(),
        0.5 + (centres(PICTURE) - 0.5) / (size - 1) * torch.tensor([AROUND - 1, RINGS - 1]),
    )
    whole = pad(_colours(layers, side, fine, offsets, faces), (0, 1), value=1)
    bones = layers.body.bones
    places = cutout.project(
        offsets @ bones.orientations[ANKLES[side]].T + bones.positions[ANKLES[side]]
    )
    parts, seen = (
        torch.full((len(offsets),), FEET[side]),
        pad(torch.zeros_like(whole[..., :3]), (0, 1), value=1),
    )
    layer = Layer(
        texels, places, faces, torch.zeros(len(offsets)), parts, whole, seen, in_photo=False
    )
    tip = layers.legs[side].tip
    foot = (look_up(tip.layer.whole[..., 3], tip.layer.texels) > 0.5) & (
        tip.layer.texels[:, 1] > tip.joint[1]
    )
    bare = (look_up(layers.pieces.items, tip.layer.places[foot]) == Item.SKIN).float().mean()
    return Shoe(layer, offsets, ANKLES[side], bool(bare > OPEN))


def _colours(layers: Layers, side: int, fine: Tensor, offsets: Tensor, faces: Tensor) -> Tensor:
    """Of the (h, w, 3) points of a last: the photo's where it saw them, or their mirror image.

    The rest has the shoe's usual colour at its height, so that a sole runs all round.
    """
    leg, bones, ankle = layers.legs[side], layers.body.bones, ANKLES[side]
    tip, frame = leg.tip, bones.orientations[ankle]
    along = normalize(leg.ribbon.joints.diff(dim=0)[1], dim=0)
    axes, size = torch.stack([across_of(along), along]), Box.of_image(tip.layer.whole).size

    def in_tip(points: Tensor) -> Tensor:
        cells = layers.cutout.project(points @ frame.T + bones.positions[ankle])
        return (cells - leg.ribbon.joints[2]) @ axes.T + tip.joint

    solid = tip.layer.whole[..., 3] > 0.5
    drawn = rasterise(in_tip(offsets), torch.ones(len(offsets)), faces, size).covered
    texels = _laid_onto(in_tip(fine), drawn, solid)
    inner = grow(solid, -1.0)
    picture = spread(
        tip.layer.whole[..., :3].contiguous(), (inner if inner.any() else solid).float()
    )
    items = look_up(layers.pieces.items, leg.ribbon.joints[2] + (texels - tip.joint) @ axes)
    down, round_ = (blur(step.contiguous(), 2.0) for step in torch.gradient(fine, dim=(0, 1)))
    normals = normalize(torch.linalg.cross(round_, down), dim=-1)
    sure = ramp(normals @ (-normalize(bones.positions[ankle], dim=0) @ frame), *SEEN_COSINE)
    colour = sample(picture, texels)

    shod = (items == Item.SHOES) & (sure > 0)
    upper = shod if shod.sum() > 0.15 * (sure > 0).sum() else sure > 0
    above = ramp(fine[:, :1, 1:2], *COLLAR_M)
    usual = _by_height(colour, upper).lerp(_by_height(colour, sure > 0), above)
    shade = 1 - SIDE_SHADE * normals[..., :1].square() * (fine[..., 2:] < 0).float().clamp_min(0.5)
    usual = usual * shade * (1 - SOLE_SHADE * ramp(-normals[..., 1:2], 0.0, 0.7))
    mirrored = usual.lerp(colour.flip(1), sure.flip(1)[..., None])
    return mirrored.lerp(colour, sure[..., None])


def _by_height(colour: Tensor, known: Tensor) -> Tensor:
    """(h, 1, 3) the median of each row's known pixels, carried on over rows that have none."""
    rows = colour.where(known[..., None], torch.nan).nanmedian(1, keepdim=True).values
    wide = spread(
        rows.nan_to_num().repeat(1, 2, 1), known.any(1, keepdim=True).float().repeat(1, 2)
    )
    return resize(blur(wide, 1.5), (1, len(rows))).view_as(rows)


def _laid_onto(points: Tensor, drawn: Tensor, solid: Tensor) -> Tensor:
    """Moves points of one bool outline onto another, by the least stretch that makes them alike."""
    if drawn.sum() < 4:
        return points
    places = centres(Box.of_image(solid).size)
    ours, theirs = places[drawn], places[solid]

    def power(matrix: Tensor, exponent: float) -> Tensor:
        values, vectors = torch.linalg.eigh(matrix)
        result: Tensor = (vectors * values.clamp_min(1e-3) ** exponent) @ vectors.T
        return result

    root, inverse = power(ours.T.cov(), 0.5), power(ours.T.cov(), -0.5)
    stretch = inverse @ power(root @ theirs.T.cov() @ root, 0.5) @ inverse
    return (points - ours.mean(0)) @ stretch + theirs.mean(0)
