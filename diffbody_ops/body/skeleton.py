"""The joints, the body parts and the pose, which all body models share."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import torch
from torch import Tensor


class Joint(IntEnum):
    """SMPL-X's joints in its order, without the jaw and the eyes."""

    PELVIS = 0
    LEFT_HIP = 1
    RIGHT_HIP = 2
    SPINE1 = 3
    LEFT_KNEE = 4
    RIGHT_KNEE = 5
    SPINE2 = 6
    LEFT_ANKLE = 7
    RIGHT_ANKLE = 8
    SPINE3 = 9
    LEFT_FOOT = 10
    RIGHT_FOOT = 11
    NECK = 12
    LEFT_COLLAR = 13
    RIGHT_COLLAR = 14
    HEAD = 15
    LEFT_SHOULDER = 16
    RIGHT_SHOULDER = 17
    LEFT_ELBOW = 18
    RIGHT_ELBOW = 19
    LEFT_WRIST = 20
    RIGHT_WRIST = 21
    LEFT_INDEX1 = 22
    LEFT_INDEX2 = 23
    LEFT_INDEX3 = 24
    LEFT_MIDDLE1 = 25
    LEFT_MIDDLE2 = 26
    LEFT_MIDDLE3 = 27
    LEFT_PINKY1 = 28
    LEFT_PINKY2 = 29
    LEFT_PINKY3 = 30
    LEFT_RING1 = 31
    LEFT_RING2 = 32
    LEFT_RING3 = 33
    LEFT_THUMB1 = 34
    LEFT_THUMB2 = 35
    LEFT_THUMB3 = 36
    RIGHT_INDEX1 = 37
    RIGHT_INDEX2 = 38
    RIGHT_INDEX3 = 39
    RIGHT_MIDDLE1 = 40
    RIGHT_MIDDLE2 = 41
    RIGHT_MIDDLE3 = 42
    RIGHT_PINKY1 = 43
    RIGHT_PINKY2 = 44
    RIGHT_PINKY3 = 45
    RIGHT_RING1 = 46
    RIGHT_RING2 = 47
    RIGHT_RING3 = 48
    RIGHT_THUMB1 = 49
    RIGHT_THUMB2 = 50
    RIGHT_THUMB3 = 51


class Part(IntEnum):
    HEAD = 0
    NECK = 1
    TORSO = 2
    LEFT_UPPER_ARM = 3
    LEFT_FOREARM = 4
    LEFT_HAND = 5
    LEFT_THIGH = 6
    LEFT_SHIN = 7
    LEFT_FOOT = 8
    RIGHT_UPPER_ARM = 9
    RIGHT_FOREARM = 10
    RIGHT_HAND = 11
    RIGHT_THIGH = 12
    RIGHT_SHIN = 13
    RIGHT_FOOT = 14


# The left limb, then the right, each from the trunk outward.
ARM_JOINTS = (
    (Joint.LEFT_SHOULDER, Joint.LEFT_ELBOW, Joint.LEFT_WRIST),
    (Joint.RIGHT_SHOULDER, Joint.RIGHT_ELBOW, Joint.RIGHT_WRIST),
)
LEG_JOINTS = (
    (Joint.LEFT_HIP, Joint.LEFT_KNEE, Joint.LEFT_ANKLE),
    (Joint.RIGHT_HIP, Joint.RIGHT_KNEE, Joint.RIGHT_ANKLE),
)
ANKLES = [leg[2] for leg in LEG_JOINTS]
COLLARS = [Joint.LEFT_COLLAR, Joint.RIGHT_COLLAR]
KNUCKLES = (Joint.LEFT_MIDDLE1, Joint.RIGHT_MIDDLE1)
BODY_JOINTS = slice(0, 22)
LEFT_FINGERS = slice(22, 37)
RIGHT_FINGERS = slice(37, 52)


def _finger_parents(wrist: int, fingers: slice) -> list[int]:
    joints = range(fingers.start, fingers.stop)
    return [wrist if (joint - fingers.start) % 3 == 0 else joint - 1 for joint in joints]


PARENTS = (
    *(-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19),
    *_finger_parents(Joint.LEFT_WRIST, LEFT_FINGERS),
    *_finger_parents(Joint.RIGHT_WRIST, RIGHT_FINGERS),
)


def other_side(name: str) -> str:
    """The name of the same joint, part or point on the other side of the body."""
    return name.replace("LEFT", "RIGHT") if "LEFT" in name else name.replace("RIGHT", "LEFT")


def _part_of(joint: Joint) -> Part:
    side, _, name = joint.name.rpartition("_")
    limbs = {"SHOULDER": "UPPER_ARM", "ELBOW": "FOREARM", "HIP": "THIGH", "KNEE": "SHIN"}
    limbs |= {"ANKLE": "FOOT", "FOOT": "FOOT"}
    if name in ("HEAD", "NECK"):
        return Part[name]
    if not side or name == "COLLAR":
        return Part.TORSO
    return Part[f"{side}_{limbs.get(name, 'HAND')}"]


MIRRORED = tuple(int(Joint[other_side(joint.name)]) for joint in Joint)
PART_OF_JOINT = tuple(_part_of(joint) for joint in Joint)


def part_weights(weights: Tensor) -> Tensor:
    """(N, J) skinning weights summed into (N, len(Part))."""
    summed = weights.new_zeros(len(weights), len(Part))
    return summed.index_add_(1, torch.tensor(PART_OF_JOINT), weights)


def mirrored(rotations: Tensor) -> Tensor:
    """(J, 3, 3) local rotations with left and right exchanged.

    The root is reflected too, in the plane x = 0 of whichever frame it maps to.
    """
    flip = torch.tensor([-1.0, 1.0, 1.0])
    return rotations[list(MIRRORED)] * flip[:, None] * flip


# The root rotation of someone who stands upright and faces the camera.
FACING_CAMERA = torch.diag(torch.tensor([1.0, -1.0, -1.0]))


@dataclass(frozen=True, eq=False)
class Pose:
    """Identity rotations are the same T-pose in every model, so a pose moves between models.

    In that T-pose the legs hang straight down, the arms lie along x with the palms down and the
    fingers flat, and the axes of every joint are those of the rest frame.

    Attributes:
        rotations: (J, 3, 3), each relative to the parent. The root's takes the rest frame to the
            camera frame.
        position: (3,) of the pelvis joint in the camera frame.
    """

    rotations: Tensor
    position: Tensor

    @classmethod
    def facing_camera(cls, rotations: Tensor, position: Tensor) -> Pose:
        """The pose whose root, given in the rest frame, is seen from the front."""
        return cls(torch.cat([FACING_CAMERA @ rotations[:1], rotations[1:]]), position)
