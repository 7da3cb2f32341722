"""Puts a person into a preset, and leaves as they are the parts that it is not about."""

from __future__ import annotations

import math

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import CHAINS, orientations_of
from ..body.posing import STANDING, collar_lift
from ..body.skeleton import ARM_JOINTS, COLLARS, FACING_CAMERA, LEG_JOINTS, Joint, Pose, mirrored
from ..body.stance import shortest_turn
from ..core.pixels import ramp
from .limbs import BELOW_HIPS, from_orientations
from .presets import ABOUT_STANDING, PRESETS
from .transfer import yaw_of

MOST_NECK_TURN = math.radians(60)
# Arms are spread within this of the picture's plane. Seen in profile they would point at the lens.
MOST_ARM_YAW = math.radians(35)
STANDING_DEGREES = 30.0  # someone whose thighs and shins are this near the vertical stands
LEANING = (0.75, 0.9)  # as the cosine of the chest's lean rises past these, arms go by the vertical
_UP = torch.tensor([0.0, -1, 0])


def in_preset(name: str, mirror: bool, now: Pose, upper_body_only: bool) -> Pose:
    """Limbs that a preset leaves at ease stay as they are, unless it is "standing" itself."""
    preset = mirrored(PRESETS[name]) if mirror else PRESETS[name]
    was, wanted = orientations_of(now.rotations), orientations_of(preset)
    upright = yaw_of(was[Joint.PELVIS] @ FACING_CAMERA.T) @ FACING_CAMERA
    if name == "standing":
        rotations = torch.cat([(upright @ preset[0])[None], preset[1:]])
        return Pose(_looking_as_before(rotations, was[Joint.HEAD]), now.position)

    orientations, stands = was.clone(), _stands(was)
    legs_named = not torch.allclose(preset[BELOW_HIPS], STANDING[BELOW_HIPS], atol=1e-4)
    if legs_named and not upper_body_only and not (stands and name in ABOUT_STANDING):
        orientations[BELOW_HIPS] = upright @ wanted[BELOW_HIPS]
        orientations[Joint.PELVIS] = was[Joint.PELVIS] if stands else upright
    frame = spreading_frame(was[Joint.SPINE3])
    for collar, (shoulder, _, _), side in zip(COLLARS, ARM_JOINTS, (1, -1), strict=True):
        arm = CHAINS[:, shoulder].bool()
        if not torch.allclose(preset[arm], STANDING[arm], atol=1e-4):
            orientations[arm] = frame @ wanted[arm]
            # The collar bone rises from where this person has it.
            rises = (
                side * one[shoulder, :, 0] @ was[Joint.SPINE3, :, 1] for one in (was, orientations)
            )
            before, after = (collar_lift(float(rise)) for rise in rises)
            lift = side * math.radians(after - before) * was[Joint.SPINE3, :, 2]
            orientations[collar] = roma.rotvec_to_rotmat(lift) @ was[collar]
    return from_orientations(orientations, now.position)


def spreading_frame(chest: Tensor) -> Tensor:
    """(3, 3) the frame in which arms are spread: the chest's, but level and nearer to the lens."""
    level = shortest_turn(chest[:, 1], _UP)
    share = ramp(chest[:, 1] @ _UP, *LEANING)
    frame = roma.rotvec_to_rotmat(roma.rotmat_to_rotvec(level) * share) @ chest
    yaw = math.atan2(float(frame[2, 0]), math.hypot(float(frame[0, 0]), float(frame[1, 0])))
    excess = yaw - min(max(yaw, -MOST_ARM_YAW), MOST_ARM_YAW)
    back = roma.rotvec_to_rotmat(frame[:, 1] * excess * frame[2, 2].sign())
    turned: Tensor = back @ frame
    return turned


def _stands(orientations: Tensor) -> bool:
    """Depth is the fit's weakest guess, so a leg may point further toward the lens."""
    bones = orientations[[joint for leg in LEG_JOINTS for joint in leg[:2]], :, 1]
    upright = normalize(bones * torch.tensor([1, 1, 0.45]), dim=1) @ _UP
    return bool(upright.min() > math.cos(math.radians(STANDING_DEGREES)))


def _looking_as_before(rotations: Tensor, head: Tensor) -> Tensor:
    """The head upright in the picture, with the same side to the camera, so that it stays real."""
    upright = shortest_turn(head[:, 1] * torch.tensor([1, 1, 0]), _UP) @ head
    turn = roma.rotmat_to_rotvec(orientations_of(rotations)[Joint.SPINE3].T @ upright)
    turn = turn * (MOST_NECK_TURN / turn.norm()).clamp(max=1)
    rotations[[Joint.NECK, Joint.HEAD]] = roma.rotvec_to_rotmat(turn / 2)
    return rotations
