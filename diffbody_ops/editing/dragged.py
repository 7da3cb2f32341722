"""The pose editor's pose: where some bones point, and how far the hips have moved.

Directions are in the person's upright frame: +x to their left, +y up, and +z the way that their
hips face. So a pose means the same for another photo, size or turn. web/editor/rig.js poses the
live preview by the same steps, and the browser tests compare the two.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import CHAINS
from ..body.skeleton import FACING_CAMERA, LEG_JOINTS, Joint, Pose
from ..body.stance import shortest_turn
from ..core.errors import DiffBodyError
from ..texture.avatar import Avatar
from .edit import with_pose
from .limbs import from_orientations
from .transfer import yaw_of

VERSION = 1
MAX_CHARACTERS = 10_000
MAX_HIPS = 5.0  # in leg lengths, along each axis
NEAREST_HIPS_M = 0.5  # to the lens
# The skeleton has no joint above the head's, so one more point stands for the top of the head.
CROWN, CROWN_M = len(Joint), 0.15
# A foot stays as flat as it was on the floor, and follows its shin once it is lifted this far.
FOOT_FOLLOWS_M = 0.3

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Bone:
    start: int
    end: int
    between: tuple[int, ...] = ()  # joints that share the turn, so that the bone curves


def _limbs(side: str) -> dict[str, Bone]:
    ends = {
        "collar": ("COLLAR", "SHOULDER"),
        "upper_arm": ("SHOULDER", "ELBOW"),
        "forearm": ("ELBOW", "WRIST"),
        "hand": ("WRIST", "MIDDLE1"),
        "thigh": ("HIP", "KNEE"),
        "shin": ("KNEE", "ANKLE"),
    }
    return {
        f"{side}_{name}": Bone(Joint[f"{side.upper()}_{start}"], Joint[f"{side.upper()}_{end}"])
        for name, (start, end) in ends.items()
    }


# Each comes after those that it hangs from.
BONES = {
    "torso": Bone(Joint.SPINE1, Joint.NECK, (Joint.SPINE3, Joint.SPINE2)),
    "head": Bone(Joint.NECK, CROWN, (Joint.HEAD,)),
    **_limbs("left"),
    **_limbs("right"),
}
_BELOW = torch.cat([CHAINS, CHAINS[Joint.HEAD][None]]).T.bool()


@dataclass(frozen=True)
class DraggedPose:
    """Attributes:
    bones: unit directions. A bone that is not named keeps its angle to the one it hangs from.
    hips: their move, in leg lengths.
    """

    bones: Mapping[str, Vector] = field(default_factory=dict)
    hips: Vector = (0.0, 0.0, 0.0)


def read_dragged(text: str) -> DraggedPose:
    """From the JSON that docs/pose-editor.md describes. Blank text changes nothing."""
    if not text.strip():
        return DraggedPose()
    if len(text) > MAX_CHARACTERS:
        raise _refusal(f"has {len(text)} characters, and no pose needs over {MAX_CHARACTERS}")
    try:
        given = json.loads(text, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise _refusal(f"is not JSON ({error})") from error
    if not isinstance(given, dict) or not isinstance(given.get("version"), float):
        raise _refusal('has no "version" number. An OpenPose file belongs in pose_json')
    if given["version"] != VERSION:
        raise DiffBodyError(
            f"dragged_pose has version {given['version']:g}, and this DiffBody reads version "
            f"{VERSION}. Update DiffBody, or empty dragged_pose."
        )
    _check_names(given, ("version", "bones", "hips"), "field")
    bones = given.get("bones", {})
    if not isinstance(bones, dict):
        raise _refusal('has "bones" that are not like {"left_forearm": [0, 1, 0]}')
    _check_names(bones, tuple(BONES), "bone")
    hips = _vector(given.get("hips", [0.0] * 3), "hips")
    if max(map(abs, hips)) > MAX_HIPS:
        raise _refusal(f"moves the hips by over {MAX_HIPS:g} leg lengths")
    return DraggedPose({name: _direction(way, name) for name, way in bones.items()}, hips)


def _refusal(fault: str) -> DiffBodyError:
    return DiffBodyError(f"dragged_pose {fault}. Correct it, or empty it and use the pose editor.")


def _check_names(given: dict[str, Any], known: tuple[str, ...], what: str) -> None:
    for name in given:
        if name not in known:
            raise _refusal(f"has the {what} {name[:40]!a}, which is none of {', '.join(known)}")


def _vector(given: Any, name: str) -> Vector:
    match given:
        case [float(x), float(y), float(z)] if math.isfinite(math.hypot(x, y, z)):
            return x, y, z
    raise _refusal(f"needs three finite numbers for {name}")


def _direction(given: Any, name: str) -> Vector:
    x, y, z = _vector(given, name)
    length = math.hypot(x, y, z)
    if length < 1e-9:
        raise _refusal(f"gives {name} a direction of no length")
    return x / length, y / length, z / length


def upright_frame(pose: Pose) -> Tensor:
    """(3, 3) from the frame of a dragged pose to the camera's."""
    return yaw_of(pose.rotations[0] @ FACING_CAMERA.T) @ FACING_CAMERA


def rig_points(avatar: Avatar, pose: Pose) -> Tensor:
    """(J + 1, 3) the joints and the crown, in the camera frame."""
    bones = avatar.body.model.bones(avatar.shape, pose)
    crown = bones.positions[Joint.HEAD] + CROWN_M * bones.orientations[Joint.HEAD, :, 1]
    return torch.cat([bones.positions, crown[None]])


def leg_length_m(points: Tensor) -> float:
    return float(points[list(LEG_JOINTS[0])].diff(dim=0).norm(dim=1).sum())


def described(avatar: Avatar, pose: Pose) -> DraggedPose:
    """The dragged pose that takes the avatar to `pose`, with every bone named."""
    frame, points = upright_frame(avatar.pose), rig_points(avatar, pose)

    def upright(vector: Tensor) -> Vector:
        x, y, z = (vector @ frame).tolist()
        return x, y, z

    return DraggedPose(
        {name: upright(_along(points, bone)) for name, bone in BONES.items()},
        upright((pose.position - avatar.pose.position) / leg_length_m(points)),
    )


@torch.no_grad()
def with_dragged(avatar: Avatar, dragged: DraggedPose) -> Avatar:
    if dragged == DraggedPose():
        return avatar
    frame, start = upright_frame(avatar.pose), rig_points(avatar, avatar.pose)
    before = avatar.body.model.bones(avatar.shape, avatar.pose).orientations
    points = start + frame @ torch.tensor(dragged.hips) * leg_length_m(start)
    if any(dragged.hips) and points[Joint.PELVIS, 2] < NEAREST_HIPS_M:
        raise _refusal("moves the hips up to the camera or behind it")
    turns = torch.eye(3).repeat(len(points), 1, 1)
    for name, bone in BONES.items():
        if name in dragged.bones:
            _aim(points, turns, bone, frame @ torch.tensor(dragged.bones[name]))
    for _, _, ankle in LEG_JOINTS:
        lifted = ((start - points)[ankle, 1] / FOOT_FOLLOWS_M).clamp(0, 1)
        turns[_BELOW[ankle]] = _share(turns[ankle], float(lifted))
    return with_pose(avatar, from_orientations(turns[:CROWN] @ before, points[Joint.PELVIS]))


def _along(points: Tensor, bone: Bone) -> Tensor:
    return normalize(points[bone.end] - points[bone.start], dim=0)


def _share(turn: Tensor, share: float) -> Tensor:
    part: Tensor = roma.rotvec_to_rotmat(roma.rotmat_to_rotvec(turn) * share)
    return part


def _aim(points: Tensor, turns: Tensor, bone: Bone, direction: Tensor) -> None:
    """Points the bone along the direction, in place. What hangs from it goes along."""

    def swing(joint: int, turn: Tensor) -> None:
        below = _BELOW[joint]
        points[below] = (points[below] - points[joint]) @ turn.T + points[joint]
        turns[below] = turn @ turns[below]

    if _along(points, bone) @ direction < -0.9999:  # a half turn has no shortest way
        swing(bone.start, roma.rotvec_to_rotmat(0.1 * torch.eye(3)[direction.abs().argmin()]))
    part = _share(shortest_turn(_along(points, bone), direction), 1 / (len(bone.between) + 1))
    for joint in bone.between:
        swing(joint, part)
    swing(bone.start, shortest_turn(_along(points, bone), direction))
