"""Small corrections of the spine, the shoulders and the head. All else keeps its bearing."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from ..body.model import orientations_of
from ..body.skeleton import ARM_JOINTS, COLLARS, Joint, Pose
from ..core.pixels import ramp
from ..texture.avatar import Avatar
from .limbs import aimed, from_orientations

# More would correct a deeper slouch, and stretch the cloth on one side until it shows.
MOST_BEND_DEGREES, MOST_SHRUG_DEGREES = 12.0, 14.0
CHIN_DEGREES = 12.0  # at 1. The photo has no more of the throat to show.
UPRIGHT_DEGREES = (60.0, 40.0)  # someone who leans further is lying or dancing, and no sloucher
SQUARE_ON = (0.3, 0.6)  # the share of the shoulders' width that must show for them to have a level
# In the picture, from the pelvis and from the head: a wrist that is free, and one that rests there.
BY_HIPS_M, BY_HEAD_M = (0.45, 0.33), (0.3, 0.2)
NECK_SHARE = 0.35  # of a turn of the head

_SPINE = [Joint.SPINE1, Joint.SPINE2, Joint.SPINE3, Joint.NECK]
_SHOULDERS = [arm[0] for arm in ARM_JOINTS]
_SIGHT = torch.tensor([0.0, 0, 1])  # a turn about it is clockwise in the picture


@dataclass(frozen=True)
class PostureEdit:
    """Attributes:
    straighten: the share of the spine's lean, as the picture shows it, that is taken out.
    level_shoulders: the share of the shoulders' slope that is taken out.
    chin: from -1, down, to 1, up.
    head_turn: degrees toward the person's own left.
    head_tilt: degrees toward their own left shoulder.
    """

    straighten: float = 0.0
    level_shoulders: float = 0.0
    chin: float = 0.0
    head_turn: float = 0.0
    head_tilt: float = 0.0


@torch.no_grad()
def with_posture(avatar: Avatar, change: PostureEdit) -> Avatar:
    """Without a new pose it goes into the stance, and is drawn as one sheet, as a weight is."""
    if change == PostureEdit():
        return avatar
    pose = _straightened(avatar.pose, change.straighten)
    pose = _levelled(avatar, pose, change.level_shoulders)
    head = orientations_of(pose.rotations)[Joint.HEAD]
    degrees = torch.tensor([-CHIN_DEGREES * change.chin, change.head_turn, -change.head_tilt])
    turns = torch.tensor([[NECK_SHARE], [1]]) * (head @ degrees.float().deg2rad())
    pose = _hands_kept(avatar, _turned(pose, [Joint.NECK, Joint.HEAD], turns))
    return replace(
        avatar, pose=pose, stance=pose if avatar.pose is avatar.stance else avatar.stance
    )


def _hands_kept(avatar: Avatar, pose: Pose) -> Pose:
    """A wrist by the hips stays there, and one by the head goes with it, as far as arms reach."""
    model, shape = avatar.body.model, avatar.shape
    before, after = (model.bones(shape, one) for one in (avatar.pose, pose))
    was, now = before.positions, after.positions
    nod = after.orientations[Joint.HEAD] @ before.orientations[Joint.HEAD].T
    goals: dict[Joint, Tensor] = {}
    for _, elbow, wrist in ARM_JOINTS:
        by_hips = ramp((was[wrist] - was[Joint.PELVIS])[:2].norm(), *BY_HIPS_M)
        from_head = was[wrist] - was[Joint.HEAD]
        with_head = now[Joint.HEAD] + nod @ from_head - now[wrist]
        back = (was[wrist] - now[wrist]) * by_hips
        back += with_head * ramp(from_head[:2].norm(), *BY_HEAD_M)
        goals |= {elbow: now[elbow] + back / 2, wrist: now[wrist] + back}
    return aimed(model, shape, pose, goals)


def _turned(pose: Pose, joints: list[Joint], turns: Tensor) -> Pose:
    """`turns` are rotation vectors in the camera frame, one for each joint."""
    orientations = orientations_of(pose.rotations).clone()
    orientations[joints] = roma.rotvec_to_rotmat(turns) @ orientations[joints]
    return from_orientations(orientations, pose.position)


def _straightened(pose: Pose, share: float) -> Pose:
    """Only in the picture's plane: a lean toward the lens is the fit's weakest guess."""
    ups = orientations_of(pose.rotations)[_SPINE, :, 1]
    leans = torch.atan2(ups[:, 0], -ups[:, 1]).rad2deg()
    upright = ramp(leans[:3].abs().mean(), *UPRIGHT_DEGREES)
    bends = -share * upright * leans.clamp(-MOST_BEND_DEGREES, MOST_BEND_DEGREES).deg2rad()
    bends = torch.cat([bends, bends[2].expand(2)])  # the collar bones go with the chest
    return _turned(pose, [*_SPINE, *COLLARS], bends[:, None] * _SIGHT)


def _levelled(avatar: Avatar, pose: Pose, share: float) -> Pose:
    """One collar bone rises and the other sinks, so the head stays where it is."""
    joints = avatar.body.model.bones(avatar.shape, pose).positions
    places = avatar.body.camera.project(joints)
    across, roots = (places[pair].diff(dim=0)[0] for pair in (_SHOULDERS, COLLARS))
    width = joints[_SHOULDERS].diff(dim=0)[0]
    square = ramp(width[0].abs() / width.norm(), *SQUARE_ON)
    most = math.radians(MOST_SHRUG_DEGREES)
    angle = (-across[1] / (across[0] - roots[0])).nan_to_num().clamp(-most, most)
    return _turned(pose, COLLARS, (share * square * angle * _SIGHT).expand(2, 3))
