"""The scene's layers as closed surfaces, for guides, the mesh and the editor."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from ..core.box import Box
from ..core.pixels import blur, look_up, ramp
from ..core.raster import facing_camera, rasterise
from ..texture.layer import Layer
from ..texture.solid import Solid, solid_of
from .motion import trunk_surface
from .placed import BEFORE_TRUNK, Placed
from .scene import Scene

SOLE_M, LOW_CAMERA_M, MOST_NEARER = 0.01, 0.3, 0.92
PUSH_STEP_M = 0.02  # of the map that says how far a limb must come forward


@dataclass(frozen=True, eq=False)
class Surface:
    """One layer, closed. The trunk has the hair, and any legs that move with it."""

    placed: Placed
    solid: Solid
    points: Tensor  # (M, 3) in the camera frame
    faces: Tensor  # wound outward
    parts: Tensor  # (M,)


def surfaces_of(scene: Scene) -> list[Surface]:
    """The trunk is the first. Seen from the camera, they hide each other as in the picture."""
    layers, first = scene.motion.avatar.texture.layers, scene.layers[0]
    solid = layers.closed.solid(scene.legs_apart)
    if scene.motion.far:
        points = trunk_surface(scene.motion, solid)
    else:
        points = _inflated(first, solid, scene)
    surfaces = [Surface(first, solid, points, solid.faces, layers.trunk.parts[solid.vertices])]
    for placed in _whole_layers(scene.layers[1:], layers.hair):
        if placed.closed:
            points = layers.cutout.unproject(placed.cells, placed.depth)
            solid = Solid.as_it_is(placed.layer)
            surfaces.append(Surface(placed, solid, points, solid.faces, placed.layer.parts))
            continue
        solid = solid_of(placed.layer, placed.faces, placed.layer.whole[..., 3])
        if len(solid.faces):
            depth = placed.depth - _push_m(placed, surfaces[0], scene)
            points = _inflated(replace(placed, depth=depth), solid, scene)
            mirrored = facing_camera(placed.cells, placed.faces).float().mean() < 0.5
            faces = solid.faces.flip(1) if mirrored else solid.faces
            parts = placed.layer.parts[solid.vertices]
            surfaces.append(Surface(placed, solid, points, faces, parts))
    avatar = scene.motion.avatar
    floor_m = float(avatar.body.model.vertices(avatar.shape, avatar.pose)[:, 1].max()) + SOLE_M
    return [replace(one, points=_above(one.points, floor_m)) for one in surfaces]


def _above(points: Tensor, floor_m: float) -> Tensor:
    """Toes look lower for being nearer, so they slide along their rays onto the floor."""
    if floor_m < LOW_CAMERA_M:
        return points
    return points * (floor_m / points[:, 1:2].clamp_min(floor_m)).clamp_min(MOST_NEARER)


def _whole_layers(placed: list[Placed], without: Layer) -> list[Placed]:
    """Joins the parts of each layer that are drawn apart."""
    joined: dict[Layer, Placed] = {}
    for one in placed:
        if one.layer in joined:
            first, order = joined[one.layer], joined[one.layer].order.clone()
            order[one.faces] = one.order[one.faces]
            joined[one.layer] = replace(first, faces=one.layer.faces, order=order)
        elif one.layer is not without:
            joined[one.layer] = one
    return list(joined.values())


def _inflated(placed: Placed, solid: Solid, scene: Scene) -> Tensor:
    cutout = scene.motion.avatar.texture.cutout
    return cutout.unproject(solid.of(placed.cells), solid.of(placed.depth) - solid.heights_m)


def _push_m(limb: Placed, trunk: Surface, scene: Scene) -> Tensor:
    """(N,) how far a limb that is drawn over the trunk must come forward to lie on it."""
    cutout = scene.motion.avatar.texture.cutout
    step = PUSH_STEP_M * cutout.cells_per_m
    box = Box.around(limb.cells / step).grown(3)
    own, theirs = (
        one / step - box.corners[0] for one in (limb.cells, cutout.project(trunk.points))
    )
    front = rasterise(theirs, trunk.points[:, 2], trunk.faces, box.size).depth
    in_front = ramp(limb.order, 0, BEFORE_TRUNK) * (limb.layer.thickness_m > 0)
    sunk = (limb.depth - 0.5 * limb.layer.thickness_m - look_up(front, own)).clamp_min(0) * in_front
    x, y = own.long().T
    most = torch.zeros(front.numel()).scatter_reduce_(0, y * box.width + x, sunk, "amax")
    return look_up(blur(max_pool2d(most.view(1, *front.shape), 5, 1, 2)[0], 1.2), own)
