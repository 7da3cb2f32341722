"""What cloth does in a new pose, and skinning does not."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import Bones
from ..body.skeleton import ARM_JOINTS, Joint
from ..core.pixels import ramp
from ..fitting.body import Body
from ..fitting.skirt import LEVELS, SPOKES, along_legs
from ..fitting.surface import limb_weights, surface_of

# With an arm straight up, a top rides up this far, and stands this far off the ribs.
RIDE_UP_M, TENT_M = 0.04, 0.02
HIP_RADIUS_M, KNEE_RADIUS_M = 0.085, 0.045


def drape(body: Body, reshaped: Tensor, posed: Tensor, before: Bones, after: Bones) -> Tensor:
    """(V, 3) further motion of the outfit, which skinning took from `reshaped` to `posed`."""
    count = len(body.model.parts)
    motion = _ride_up(body, before, after)
    if len(posed) == count:
        return motion
    return torch.cat([motion, _swing(reshaped[count:], posed[count:], before, after)])


def _ride_up(body: Body, before: Bones, after: Bones) -> Tensor:
    """A raised arm pulls its side of the top along."""

    def raised(bones: Bones) -> Tensor:
        arms = normalize(bones.positions[torch.tensor(ARM_JOINTS)].diff(dim=1)[:, 0], dim=1)
        return ramp(arms @ bones.orientations[Joint.SPINE3, :, 1], -0.6, 0.8)

    model = body.model
    rest, shoulder = model.surface.template, model.joints.template[Joint.LEFT_SHOULDER]
    left, right = raised(after) - raised(before)
    pull = torch.lerp(right, left, ramp(rest[:, 0], -0.07, 0.07))
    below_m, level = shoulder[1] - rest[:, 1], surface_of(model).leg_level
    not_arms = 1 - limb_weights(model.surface.weights)[:, 1:3].sum(1)
    pull = pull * not_arms * ramp(below_m, 0, 0.15) * ramp(level, 0.5, 0.1)
    if body.outfit.hem is not None:  # the skirt stays where it is
        pull = pull * ramp(level, -0.2, -0.6)
    up = RIDE_UP_M * pull
    out = TENT_M * pull * (rest[:, 0] / 0.15).clamp(-1, 1) * ramp(level, 0.1, -0.4)
    return torch.stack([out, up], 1) @ after.orientations[Joint.SPINE2, :, :2].T


def _swing(reshaped: Tensor, posed: Tensor, before: Bones, after: Bones) -> Tensor:
    """A skirt hangs as it did, until a leg pushes it out."""
    axes = along_legs(before)
    at = (axes.mean(0)[:, 1] - reshaped[:, 1:2]).abs().argmin(1)
    radius = HIP_RADIUS_M + (KNEE_RADIUS_M - HIP_RADIUS_M) * LEVELS[at].clamp(max=1)

    def pressure(cloth: Tensor, legs: Tensor) -> tuple[Tensor, Tensor]:
        rings = cloth.view(-1, SPOKES, 3)
        outward = normalize(
            (rings - rings.mean(1, keepdim=True)).flatten(0, 1) * torch.tensor([1, 0, 1]), dim=1
        )
        return (((legs[:, at] - cloth) * outward).sum(2).amax(0) + radius).clamp_min(0), outward

    (then, _), (now, outward) = pressure(reshaped, axes), pressure(posed, along_legs(after))
    push = (now - then).clamp_min(0).view(-1, SPOKES).cummax(0).values.flatten()
    return outward * (push * ramp(LEVELS[at], 0.05, 0.4))[:, None]
