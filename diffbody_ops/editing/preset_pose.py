"""Puts a person into a preset, and leaves as they are the parts that it is not about."""

from __future__ import annotations

import math

import roma
import torch
from torch import Tensor

from ..body.model import CHAINS, orientations_of
from ..body.posing import STANDING
from ..body.skeleton import FACING_CAMERA, Joint, Pose, mirrored
from ..body.stance import shortest_turn
from .limbs import LOWER_BODY
from .presets import PRESETS
from .transfer import yaw_of

MOST_NECK_TURN = math.radians(60)
_ARMS = CHAINS[:, [Joint.LEFT_COLLAR, Joint.RIGHT_COLLAR]].T.bool()
_SPINE = ~LOWER_BODY & ~_ARMS.any(0)
_UP = torch.tensor([0.0, -1, 0])


def in_preset(name: str, mirror: bool, now: Pose) -> Pose:
    """Limbs that a preset leaves at ease stay as they are, unless it is "standing" itself."""
    preset = mirrored(PRESETS[name]) if mirror else PRESETS[name]
    root = yaw_of(now.rotations[0] @ FACING_CAMERA.T) @ FACING_CAMERA @ preset[0]
    rotations, was = torch.cat([root[None], preset[1:]]), orientations_of(now.rotations)
    if name == "standing":
        return Pose(_looking_as_before(rotations, was[Joint.HEAD]), now.position)
    for group in (LOWER_BODY, *_ARMS, _SPINE):
        if torch.allclose(preset[group], STANDING[group], atol=1e-4):
            rotations[group] = now.rotations[group]
    # A spine that made up for tilted hips would lean once they are level.
    if not torch.equal(rotations[0], now.rotations[0]):
        rotations[Joint.SPINE1] = rotations[0].T @ was[Joint.SPINE1]
    return Pose(rotations, now.position)


def _looking_as_before(rotations: Tensor, head: Tensor) -> Tensor:
    """The head upright in the picture, with the same side to the camera, so that it stays real."""
    upright = shortest_turn(head[:, 1] * torch.tensor([1, 1, 0]), _UP) @ head
    turn = roma.rotmat_to_rotvec(orientations_of(rotations)[Joint.SPINE3].T @ upright)
    turn = turn * (MOST_NECK_TURN / turn.norm()).clamp(max=1)
    rotations[[Joint.NECK, Joint.HEAD]] = roma.rotvec_to_rotmat(turn / 2)
    return rotations
