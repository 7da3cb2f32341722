"""Joint rotations from plain directions, for the left side. `both` adds the right."""

from __future__ import annotations

import roma
import torch
from torch import Tensor

from .skeleton import Joint, mirrored
from .stance import axes, shortest_turn

Direction = tuple[float, float, float]  # in the rest frame, of any length
Turns = dict[Joint, Tensor]

_X = torch.tensor([1.0, 0.0, 0.0])
# The collar bone's lift in degrees, for an arm that hangs, lies level and points straight up.
_COLLAR_LIFT = (-5.0, 6.0, 30.0)
# Degrees at the three joints of a hand at rest. The curl grows toward the little finger.
_RESTING_CURL = {
    Joint.LEFT_INDEX1: (14, 22, 10),
    Joint.LEFT_MIDDLE1: (19, 28, 13),
    Joint.LEFT_RING1: (23, 32, 15),
    Joint.LEFT_PINKY1: (27, 33, 16),
}


def turn(x: float = 0, y: float = 0, z: float = 0) -> Tensor:
    """(3, 3) from a rotation vector in degrees."""
    rotation: Tensor = roma.rotvec_to_rotmat(torch.tensor([x, y, z]).float().deg2rad())
    return rotation


def fingers(curl: float = 1.0) -> Turns:
    """0 is a flat hand and 1 a hand at rest."""
    turns = {
        Joint(base + step): turn(z=-curl * degrees)
        for base, bends in _RESTING_CURL.items()
        for step, degrees in enumerate(bends)
    }
    return turns | {Joint.LEFT_THUMB1: turn(y=14 * curl), Joint.LEFT_THUMB2: turn(y=10 * curl)}


def collar_lift(rise: float) -> float:
    """In degrees, for an upper arm whose direction has this upward part, from -1 to 1."""
    hanging, level, raised = _COLLAR_LIFT
    return level + abs(rise) * ((raised if rise > 0 else hanging) - level)


def arm(
    upper: Direction, lower: Direction, palm: Direction, hand: Direction | None = None
) -> Turns:
    """The arm whose bones point along `upper`, `lower` and `hand`, with the palm toward `palm`."""
    upper_to, lower_to, palm_to = (torch.tensor(way).float() for way in (upper, lower, palm))
    hand_to = torch.tensor(hand or lower).float()
    collar = turn(z=collar_lift(float(upper_to[1] / upper_to.norm())))
    shoulder = axes(upper_to, lower_to).T  # an elbow only bends forward
    elbow = shortest_turn(shoulder @ _X, lower_to) @ shoulder
    wrist = axes(hand_to, torch.linalg.cross(palm_to, hand_to)).T
    # The forearm takes half of the hand's twist, so that neither of its ends is wrung.
    twist = float(roma.rotmat_to_rotvec(elbow.T @ wrist)[0].rad2deg())
    elbow = elbow @ turn(x=twist / 2)
    return {
        Joint.LEFT_COLLAR: collar,
        Joint.LEFT_SHOULDER: collar.T @ shoulder,
        Joint.LEFT_ELBOW: shoulder.T @ elbow,
        Joint.LEFT_WRIST: elbow.T @ wrist,
    }


def leg(forward: float = 0, outward: float = 0, knee: float = 0, toes_up: float = 0) -> Turns:
    """In degrees. The foot stays level unless `toes_up` says otherwise, and turns out a little."""
    hip = turn(x=-forward) @ turn(z=outward) @ turn(y=4)
    shin = hip @ turn(x=knee)
    return {
        Joint.LEFT_HIP: hip,
        Joint.LEFT_KNEE: turn(x=knee),
        Joint.LEFT_ANKLE: shin.T @ turn(y=8) @ turn(x=-toes_up),
    }


def both(left: Turns, right: Turns | None = None) -> Tensor:
    """(J, 3, 3) local rotations. `right` is given as its mirror image, and defaults to `left`."""

    def rotations(turns: Turns) -> Tensor:
        return torch.stack([turns.get(joint, torch.eye(3)) for joint in Joint])

    return rotations(left) @ mirrored(rotations(left if right is None else right))


HANGING_ARM = arm((0.2, -1, -0.04), (0.13, -1, 0.22), palm=(-1, 0, -0.35)) | fingers()
STANDING_LEG = leg(outward=-2.0)
# Standing at ease: what a joint does when nothing says otherwise.
STANDING = both(HANGING_ARM | STANDING_LEG)
