"""A limb's own coordinates: along its two bones, and across them."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

BEND_M = 0.11  # how far along each bone an elbow or a knee bends the cross-sections
POINT = 1.04  # how far the outside of a bend stands out, as a share of the limb's half width


def angle_of(vectors: Tensor) -> Tensor:
    return torch.atan2(vectors[..., 1], vectors[..., 0])


def wrapped(angles: Tensor) -> Tensor:
    """From -pi to pi."""
    return torch.remainder(angles + torch.pi, 2 * torch.pi) - torch.pi


def turned(vectors: Tensor, angles: Tensor) -> Tensor:
    """(..., 2) vectors, each turned clockwise in the picture by its angle."""
    x, y, cos, sin = *vectors.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y], -1)


def across_of(along: Tensor) -> Tensor:
    """The picture's right, for something that points down."""
    return torch.stack([along[..., 1], -along[..., 0]], -1)


def bend_of(joints: Tensor) -> Tensor:
    """The clockwise angle from the first bone to the second, for (3, 2) joints."""
    return wrapped(angle_of(joints.diff(dim=0)).diff()[0])


def on_ribbon(
    joints: Tensor, lengths_m: Tensor, along_m: Tensor, across: Tensor, unit: float
) -> Tensor:
    """(R, C, 2) places on a limb whose (3, 2) joints are in a picture of `unit` cells a metre.

    Both edges run straight up to the bend. The inner one meets itself in a crease, and the outer
    one is rounded, so the limb keeps its width.

    Args:
        lengths_m: (2,) of the bones in space. The picture may show them shorter.
        along_m: (R,) from the first joint.
        across: (R, C) cells from the bones.
    """
    bones, past_m = joints.diff(dim=0), along_m - lengths_m[0]
    second = (past_m > 0).long()
    ways = normalize(bones, dim=1)[second]
    on_bone_m = past_m.clamp(-lengths_m[0], lengths_m[1])
    middle = joints[1] + bones[second] * (on_bone_m / lengths_m[second])[:, None]
    middle = middle + ways * ((past_m - on_bone_m) * unit)[:, None]

    half = bend_of(joints) / 2
    toward = (1 - past_m.abs() / BEND_M).clamp_min(0)[:, None] * (1 - 2 * second)[:, None]
    reach = (BEND_M * bones.norm(dim=1) / lengths_m)[second, None]
    crease = -toward * torch.minimum(across.abs() * half.abs().clamp(max=1.4).tan(), 0.85 * reach)
    fan = half.abs() * toward * toward.abs()
    radius = (1 / fan.cos().clamp_min(1e-3)).clamp(max=POINT)
    inner = across * half < 0
    sideways = torch.where(inner, across, across * radius * fan.cos())
    onward = torch.where(inner, crease, across.abs() * radius * fan.sin())
    steps = sideways[..., None] * across_of(ways)[:, None] + onward[..., None] * ways[:, None]
    return middle[:, None] + steps
