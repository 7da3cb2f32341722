"""A change of shape, as one smooth motion of the photo's plane that all layers follow."""

from __future__ import annotations

import torch
from torch import Tensor

from ..body.skeleton import Part, Pose, part_weights
from ..core.pixels import ramp, sample, spread
from ..fitting.surface import FEET
from ..texture.avatar import Avatar
from ..texture.once import once
from .flesh import bulge_px, face_marks, fuller_face_px
from .protection import unprotected

DRIFT_M = 0.008  # a head or a foot that would move less than this stays exactly where it is
HELD_M = 0.04


@once
def warped_nodes(avatar: Avatar) -> tuple[Tensor, Tensor]:
    """The warp's (N, 2) nodes in the photo, and their motion in pixels."""
    body, texture = avatar.body, avatar.texture
    cutout, before = texture.cutout, body.vertices
    after = body.model.vertices(avatar.shape, avatar.stance)
    motion_m = (after - before)[:, :2]
    shares, marks = part_weights(body.model.surface.weights), face_marks(body)
    bent_m = _head_posture_m(avatar) * shares[:, Part.HEAD, None]
    motion_m -= bent_m
    for part in (Part.HEAD, *FEET):
        share, drift = shares[:, part, None], motion_m[body.model.parts == part].median(0).values
        if part == Part.HEAD and marks is not None:  # its own landmarks place the cheeks better
            motion_m = motion_m.lerp(drift, share)
        motion_m = motion_m - share * drift * ramp(drift.norm(), 2 * DRIFT_M, DRIFT_M)
    motion = texture.warp.follow((motion_m + bent_m) * body.camera.focal_px / before[:, 2:])
    nodes = cutout.grid.to_px(texture.warp.lattice.nodes)
    if avatar.shape is not body.shape:
        motion += bulge_px(avatar, nodes)
        motion += 0 if marks is None else fuller_face_px(avatar, marks, nodes)
    px_per_m, every = cutout.cells_per_m / cutout.grid.scale, torch.ones(len(nodes)).bool()
    motion = held_at_frame(nodes, motion, every, body.camera.size, px_per_m)
    motion = motion if texture.warp.prints is None else texture.warp.prints.kept(motion)
    if texture.protected is not None:
        motion *= unprotected(texture, nodes[None], float(motion.norm(dim=1).max())).T
    return nodes, motion


def _head_posture_m(avatar: Avatar) -> Tensor:
    """(V, 2) the motion that a new posture alone gives. Only a head's is meant to be used."""
    body = avatar.body
    bent = body.model.vertices(body.shape, Pose(avatar.stance.rotations, body.pose.position))
    return (bent - body.vertices)[:, :2]


def shape_field(avatar: Avatar, places: Tensor) -> Tensor:
    """The motion in cells at (h, w, 2) places of the cutout's grid."""
    if avatar.stance is avatar.body.pose:
        return torch.zeros_like(places)
    lattice, motion = avatar.texture.warp.lattice, warped_nodes(avatar)[1]
    field = motion[lattice.index] * avatar.texture.cutout.grid.scales
    return sample(spread(field, (lattice.index >= 0).float()), places / lattice.step + 1.5)


def held_at_frame(
    nodes: Tensor, motion: Tensor, used: Tensor, size: tuple[int, int], px_per_m: float
) -> Tensor:
    """Where the frame cuts the person, a little stretching keeps the cut at the frame.

    The (N, 2) `motion` of the nodes changes in place. Those that are `used` lie on the person.
    """
    for axis in range(2):
        for inward, edge in ((1, 0), (-1, size[axis])):
            inside_m = inward * (nodes[:, axis] - edge) / px_per_m
            at_edge = used & (inside_m <= 0) & (inside_m > -0.02)
            if at_edge.any():
                pulled = (inward * motion[at_edge, axis]).clamp(0, HELD_M * px_per_m)
                along = (nodes[:, 1 - axis, None] - nodes[at_edge, 1 - axis]).abs() / px_per_m
                pull = (pulled * (-(along / 0.15).square()).exp()).amax(1)
                motion[:, axis] -= inward * pull * ramp(inside_m, 6 * HELD_M, 0)
    return motion
