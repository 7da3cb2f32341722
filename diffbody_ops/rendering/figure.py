"""The dressed person in 3D, before or after the edit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from ..body.model import CHAINS, Bones, Points, skin
from ..body.skeleton import PARENTS
from ..core.camera import Camera
from ..core.pixels import ramp
from ..fitting.body import Body
from ..fitting.surface import surface_of
from ..texture.avatar import Avatar
from .drape import drape
from .unbend import unbent

# Dual quaternions swell the outside of a bend, and blended matrices pinch it. This much of the
# second cancels the first.
PINCH = 0.35
BENT = (0.985, 0.9)  # the length of a blend of unit quaternions, where a bend starts and is sharp
IRONING = 3  # rounds of smoothing: more hides lumps, and thins the joint


@dataclass(frozen=True, eq=False)
class Figure:
    vertices: Tensor  # (V, 3) in the camera frame
    faces: Tensor
    parts: Tensor  # (V,)
    landmarks: Tensor  # (136, 3) in the camera frame
    camera: Camera


@dataclass(frozen=True, eq=False)
class Motion:
    """Points in the photo's pose with the edited shape, and then in the edited pose."""

    reshaped: Tensor
    posed: Tensor
    turns: Tensor  # (N, 3, 3) from the one to the other
    bend: Tensor  # (N,) 0 where the surface moves rigidly, 1 in the middle of a sharp bend
    before: Bones
    after: Bones


def figure_of(body: Body) -> Figure:
    landmarks = body.model.posed_landmarks(body.shape, body.pose)
    return Figure(body.vertices, body.outfit.faces, body.outfit.parts, landmarks, body.camera)


def figure(avatar: Avatar, edited: bool = True) -> Figure:
    body = avatar.body
    if not edited:
        return figure_of(body)
    vertices = move_outfit(avatar, body.outfit.points, torch.arange(len(body.vertices))).posed
    landmarks = move(avatar, body.model.landmarks).posed
    return Figure(vertices, body.outfit.faces, body.outfit.parts, landmarks, avatar.camera)


def move(avatar: Avatar, points: Points) -> Motion:
    """Poses the points from the photo's stance, with dual quaternions (Kavan et al. 2007).

    Starting from the stance keeps clothes as the photo shows them. Dual quaternions keep the volume
    of a shoulder, elbow or hip that bends far, where blending matrices would pinch it.
    """
    model = avatar.body.model
    before, after = model.bones(avatar.shape, avatar.stance), model.bones(avatar.shape, avatar.pose)
    reshaped = skin(points.at(avatar.shape), points.weights, before)
    pivot = before.positions[0]
    turns = after.rotations @ before.rotations.mT
    shifts = after.positions - pivot - (turns @ (before.positions - pivot)[..., None])[..., 0]
    plain = (
        skin(reshaped - pivot, points.weights, replace(after, rotations=turns, translations=shifts))
        + pivot
    )
    real = roma.rotmat_to_unitquat(turns)
    real = real * _alike_signs(real)[:, None]
    dual = 0.5 * roma.quat_product(torch.cat([shifts, torch.zeros(len(shifts), 1)], 1), real)
    real, dual = (points.weights @ torch.cat([real, dual], 1)).split(4, 1)
    size = real.norm(dim=1, keepdim=True)
    real, dual = real / size, dual / size
    shifts = 2 * roma.quat_product(dual, roma.quat_conjugation(real))[:, :3]
    turns = roma.unitquat_to_rotmat(real)
    posed = (turns * (reshaped - pivot)[:, None]).sum(2) + shifts + pivot
    bend = ramp(size[:, 0], *BENT)
    return Motion(reshaped, torch.lerp(posed, plain, PINCH), turns, bend, before, after)


def move_outfit(avatar: Avatar, points: Points, anchors: Tensor) -> Motion:
    """`move` for the outfit and the points that hang on it: draped, with sharp bends ironed out.

    The creases of an armpit or an elbow belong to the pose that the photo has, and would stand out
    as lumps in another.
    """
    motion, surface = move(avatar, points), surface_of(avatar.body.model)
    count, outfit = len(surface.areas), slice(len(avatar.body.vertices))
    posed = motion.posed[outfit]
    change = drape(avatar.body, motion.reshaped[outfit], posed, motion.before, motion.after)
    bend = torch.zeros(len(posed), 1)
    if motion.bend[:count].any():
        bend[:count] = ramp(
            surface.smoothed(motion.bend[:count, None], surface.areas, broad=False), 0.03, 0.6
        )
        smooth = posed[:count] + change[:count]
        for _ in range(IRONING):
            smooth = torch.lerp(smooth, surface.relaxed(smooth), bend[:count])
        smooth = unbent(avatar.body.model, smooth, motion.before, motion.after)
        change[:count] = smooth - posed[:count]
    return replace(motion, posed=motion.posed + change[anchors], bend=bend[anchors, 0])


def _alike_signs(quaternions: Tensor) -> Tensor:
    """(J,) signs that put each quaternion on its parent's side, so blends go the short way."""
    agree = (quaternions * quaternions[[0, *PARENTS[1:]]]).sum(1) >= 0
    return 1 - 2 * ((CHAINS @ (~agree).float()) % 2)
