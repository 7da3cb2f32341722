"""The body model's hand, painted in the person's skin, for an arm whose hand the photo hides."""

from __future__ import annotations

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..body.model import BodyModel
from ..body.posing import both, fingers, turn
from ..body.skeleton import LEFT_FINGERS, Joint, Part, Pose
from ..core.box import Box
from ..core.pixels import blur, centres, local_mean, ramp, resize, spread
from ..core.raster import rasterise, vertex_normals
from ..perception.parser import distance_to_bones
from .tips import STUB_M, Tip, tip_layer, tip_size

CURL, ROLL = 1.05, math.radians(36)  # a hand at rest, seen from between its back and its thumb
GRIP_CURL = 2.6
THUMB = {Joint.LEFT_THUMB1: turn(y=30), Joint.LEFT_THUMB2: turn(y=14)}  # near the fingers
# Degrees by which each finger is drawn toward the middle one.
TOGETHER = {
    Joint.LEFT_INDEX1: 4,
    Joint.LEFT_MIDDLE1: 1,
    Joint.LEFT_RING1: -4,
    Joint.LEFT_PINKY1: -8,
}
FULLER_M = (0.0002, 0.004)  # the fingers, and the wrist, which the model has bony
HIGHLIGHT = 0.6  # as a power: a photo's lit skin is nearly flat
SHEEN = 0.25  # dark skin shows its form by what it reflects
SIZE = torch.tensor([0.84, 0.95, 0.9])  # across, along and through: a slim hand is less noticed
FINE_CELLS_PER_M = 1300
LIGHT = normalize(torch.tensor([0.45, -0.6, -1.0]), dim=0)
SHADE = torch.tensor([0.62, 1.05, 1.2])  # as powers of the light: skin reddens in shade
FLUSH = torch.tensor([0.985, 0.9, 0.9])  # of knuckles and finger tips
NAIL = torch.tensor([1.07, 1.03, 1.06])
WRINKLE_M, WRINKLES, TENDONS = 0.004, 0.08, 0.08
MOTTLE, GRAIN = 0.018, 0.012


def model_hand(
    model: BodyModel,
    shape: Tensor,
    part: Part,
    thumb_right: bool,
    skin: Tensor,
    unit: float,
    grips: bool,
) -> Tip:
    """`skin` is the (3,) colour of lit skin, and `thumb_right` says how the hand lies."""
    curled = fingers(GRIP_CURL if grips else CURL)
    curled |= {joint: turn(y=degrees) @ curled[joint] for joint, degrees in TOGETHER.items()}
    pose = Pose(both(curled | THUMB), torch.zeros(3))
    joints, vertices = model.bones(shape, pose).positions, model.vertices(shape, pose)
    cos, sin, side = math.cos(ROLL), math.sin(ROLL), 1 if thumb_right else -1
    view = torch.tensor([[0, -side * sin, side * cos], [1, 0, 0], [0, -cos, -sin]])
    points = (vertices - joints[Joint.LEFT_WRIST]) @ view.T * SIZE
    faces = model.faces[(points[model.faces, 1] > -STUB_M - 0.02).all(1)]
    normals = vertex_normals(vertices, faces) @ view.T
    at_wrist = ramp(points[:, 1], -0.06, -0.005) * ramp(points[:, 1], 0.03, 0)
    points = points + normals * (FULLER_M[0] + (FULLER_M[1] - FULLER_M[0]) * at_wrist)[:, None]

    size, joint = tip_size(unit)
    zoom = max(round(FINE_CELLS_PER_M / unit), 1)
    fine = zoom * unit
    cells = points[:, :2] * fine + joint * zoom
    drawn = rasterise(cells, points[:, 2] + 1, faces, (size[0] * zoom, size[1] * zoom))
    cover, depth = drawn.covered.float(), drawn.scatter(drawn.depths)[..., None]
    normal = normalize(drawn.interpolate(normals), dim=-1)
    hollow = torch.add(
        *(
            ramp(depth - local_mean(depth, cover, reach_m * fine), 0, 2.5 * reach_m)
            for reach_m in (0.002, 0.007)
        )
    )
    # Light wraps around skin, and a dark rim would read as a drawing.
    light = 0.45 + 0.62 * ((normal @ LIGHT)[..., None] * 0.6 + 0.4).clamp_min(0) ** 1.6
    light = light * (1 - 0.33 * hollow * ramp(blur(cover, 0.002 * fine), 0.6, 1)[..., None])
    tint = drawn.interpolate(_tints(model, vertices, joints))
    light = (
        light
        * _creases(drawn.interpolate(points), (joints - joints[Joint.LEFT_WRIST]) @ view.T * SIZE)[
            ..., None
        ]
    )
    colour = tint * light**SHADE
    colour = colour / colour[drawn.covered].quantile(0.48, 0)
    colour = skin * torch.where(colour > 1, colour**HIGHLIGHT, colour)
    gloss = (normal @ LIGHT)[..., None].clamp_min(0) ** 8 * ramp(hollow, 1, 0)
    colour = (
        colour + SHEEN * (1 - skin.mean()) * (gloss - gloss[drawn.covered].mean()) * skin.sqrt()
    )

    opacity = resize(cover, size)
    colour = spread(
        resize(colour * cover[..., None], size) / opacity[..., None].clamp_min(1e-3), opacity
    )
    random = torch.Generator().manual_seed(0)
    for amount, sigma in ((MOTTLE, max(0.004 * unit, 1)), (GRAIN, 0.6)):
        noise = blur(torch.randn(opacity.shape, generator=random), sigma)
        colour = colour * (1 + amount * noise / noise.std())[..., None]
    past_m = (centres(size)[..., 1] - joint[1]) / unit
    opacity = blur(opacity, 0.5) * ramp(past_m, -STUB_M, -0.6 * STUB_M)
    whole = torch.cat([colour.clamp(0, 1), opacity[..., None]], -1)
    layer = tip_layer(whole, pad(opacity[..., None], (0, 3)), centres(size), part, unit)
    layer = replace(layer, in_photo=False)
    width_m = float(opacity[int(joint[1] - 0.012 * unit)].sum()) / unit
    area_m2, length_m = float(opacity.sum()) / unit**2, float(points[:, 1].max())
    return Tip(layer, joint, 0.0, width_m, 0.0, area_m2, length_m, False)


def _creases(points: Tensor, joints: Tensor) -> Tensor:
    """(h, w) factors on the light, for (h, w, 3) points: wrinkles at the joints, and tendons."""
    bones = joints[LEFT_FINGERS].view(5, 3, 3)
    light = torch.ones(points.shape[:2])
    box = Box.of_mask(points.abs().sum(-1))
    points, wrinkles = points[box.slices], torch.zeros(box.size[::-1])
    for joint, bone in zip(
        bones[:, 1:].flatten(0, 1), bones.diff(dim=1).flatten(0, 1), strict=True
    ):
        along = (points - joint) @ normalize(bone, dim=0)
        near = ramp((points - joint).norm(dim=-1), 0.015, 0.009) * ramp(along.abs(), 0.007, 0.002)
        wrinkles += near * (0.7 + 0.5 * (along * 2 * math.pi / WRINKLE_M).cos())
    knuckles = bones[:, 0, :2]
    apart = distance_to_bones(points[..., :2], torch.stack([0.35 * knuckles, knuckles], 1)).amin(0)
    back = ramp(points[..., 1], 0.02, 0.07) * ramp(apart, 0.016, 0.009)
    light[box.slices] = 1 - WRINKLES * wrinkles + TENDONS * back * (ramp(apart, 0.007, 0.001) - 0.5)
    return light


def _tints(model: BodyModel, vertices: Tensor, joints: Tensor) -> Tensor:
    """(V, 3) factors on the skin's colour: flushed knuckles, and paler nails."""
    knuckles = joints[LEFT_FINGERS]
    flush = ramp(torch.cdist(vertices, knuckles).amin(1, keepdim=True), 0.017, 0.008)
    last = knuckles[2::3]
    nails = last + 0.7 * (last - knuckles[1::3]) + torch.tensor([0.004, 0.004, 0])
    nail = ramp(torch.cdist(vertices, nails).amin(1, keepdim=True), 0.009, 0.005)
    on_fingers = model.surface.weights[:, LEFT_FINGERS].sum(1, keepdim=True)
    return FLUSH ** (0.6 * flush + 0.4 * on_fingers) * NAIL**nail
