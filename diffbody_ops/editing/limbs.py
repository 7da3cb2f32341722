"""Small corrections of the limbs: planted feet, and arms that stay out of the body."""

from __future__ import annotations

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import CHAINS, BodyModel, local_rotations, orientations_of, skin
from ..body.skeleton import ANKLES, ARM_JOINTS, LEG_JOINTS, PARENTS, Joint, Part, Pose
from ..body.stance import shortest_turn
from ..core.pixels import ramp
from ..core.raster import vertex_normals
from ..perception.items import among

BELOW_HIPS = CHAINS[:, [leg[0] for leg in LEG_JOINTS]].any(1)  # (J,) bool
LOWER_BODY = BELOW_HIPS | (torch.arange(len(Joint)) == Joint.PELVIS)
ELBOWS_AND_WRISTS = [joint for arm in ARM_JOINTS for joint in arm[1:]]
# From the middle of an elbow and a wrist to the body that they rest on. Flesh gives a little.
ARM_RADII_M = torch.tensor([0.03, 0.025] * 2)
# An arm this near follows the body's surface, and one this far does not.
TOUCHING_M, FREE_M = 0.09, 0.24
# A waist grows more than shoulders and hips, which would bow a straight arm that lies along them.
# The elbow sinks in by the first share of that bow, and the hand swings out by the second.
SINKS, SWINGS = 0.35, 0.45
_CORE = (Part.TORSO, Part.HEAD, Part.LEFT_THIGH, Part.RIGHT_THIGH)


def from_orientations(orientations: Tensor, position: Tensor) -> Pose:
    return Pose(roma.special_gramschmidt(local_rotations(orientations)), position)


def aimed(model: BodyModel, shape: Tensor, pose: Pose, goals: dict[Joint, Tensor]) -> Pose:
    """Turns the bone above each joint toward its goal. What hangs below keeps its bearing."""
    positions = model.bones(shape, pose).positions
    orientations, moved = orientations_of(pose.rotations).clone(), positions.clone()
    for joint in sorted(goals):
        parent = PARENTS[joint]
        bone = positions[joint] - positions[parent]
        turn = shortest_turn(bone, goals[joint] - moved[parent])
        orientations[parent] = turn @ orientations[parent]
        moved[joint] = moved[parent] + turn @ bone
    return from_orientations(orientations, pose.position)


def _core(model: BodyModel) -> Tensor:
    return among(model.parts, _CORE).nonzero()[::3, 0]


def settled(model: BodyModel, before: Tensor, after: Tensor, pose: Pose, anchor: Tensor) -> Pose:
    """The pose, as a body that changes its shape from `before` to `after` keeps it.

    Args:
        anchor: (V,) shares of the vertices whose mean stays where it is.
    """
    old, new = model.vertices(before, pose), model.vertices(after, pose)
    shift = anchor @ (old - new)
    pose, new = Pose(pose.rotations, pose.position + shift), new + shift
    was = model.bones(before, Pose(pose.rotations, pose.position - shift)).positions
    now = model.bones(after, pose).positions

    # An arm that lay against the body is carried out or in with it, and by its own new girth.
    core = _core(model)
    apart = torch.cdist(was[ELBOWS_AND_WRISTS], old[core])
    nearest = apart.amin(1, keepdim=True)
    shares = (-(apart - nearest) / 0.02).softmax(1)
    away = normalize(was[ELBOWS_AND_WRISTS] - shares @ old[core], dim=1)
    girths = [
        torch.cdist(joints[ELBOWS_AND_WRISTS], points).gather(1, ring).mean(1)
        for ring in [_rings(model, old, was)]
        for joints, points in ((was, old), (now, new))
    ]
    wanted = (
        was[ELBOWS_AND_WRISTS]
        + shares @ (new - old)[core]
        + away * (girths[1] - girths[0])[:, None]
    )
    push = away * ((wanted - now[ELBOWS_AND_WRISTS]) * away).sum(1, keepdim=True)
    push = push * ramp(nearest, FREE_M, TOUCHING_M)
    # A free hand goes with its elbow. So does one that hangs, or its arm would bow.
    push[1::2] += push[::2] * ramp(nearest[1::2], TOUCHING_M, FREE_M)
    bones = normalize(was[torch.tensor(ARM_JOINTS)].diff(dim=1), dim=2)
    straight = ramp((bones[:, 0] * bones[:, 1]).sum(1, keepdim=True), 0.5, 0.8)
    elbows = now[ELBOWS_AND_WRISTS][::2] + push[::2] - was[ELBOWS_AND_WRISTS][::2]
    wrists = now[ELBOWS_AND_WRISTS][1::2] + push[1::2] - was[ELBOWS_AND_WRISTS][1::2]
    lack = ((elbows - wrists) * away[::2]).sum(1, keepdim=True).clamp_min(0)
    push[1::2] += away[::2] * lack * straight
    shoulders = (now - was)[[arm[0] for arm in ARM_JOINTS]]
    between = (shoulders + wrists + away[::2] * lack) / 2
    bow = away[::2] * ((elbows - between) * away[::2]).sum(1, keepdim=True) * straight
    push[::2] -= SINKS * bow
    push[1::2] += SWINGS * bow
    goals = dict(zip(ELBOWS_AND_WRISTS, now[ELBOWS_AND_WRISTS] + push, strict=True))

    # Feet keep their places beside each other, so their shadows stay true.
    for _, knee, ankle in LEG_JOINTS:
        slip = (was[ankle] - now[ankle]) - (was - now)[ANKLES].mean(0)
        goals |= {knee: now[knee] + slip / 2, ankle: now[ankle] + slip}
    return aimed(model, after, pose, goals)


def _rings(model: BodyModel, vertices: Tensor, joints: Tensor) -> Tensor:
    """(4, K) vertices of the arms around the elbows and the wrists."""
    apart = torch.cdist(joints[ELBOWS_AND_WRISTS], vertices)
    forearms = torch.tensor([Part.LEFT_FOREARM] * 2 + [Part.RIGHT_FOREARM] * 2)
    return torch.where(model.parts == forearms[:, None], apart, 9).topk(24, largest=False).indices


def cleared(model: BodyModel, shape: Tensor, pose: Pose, chosen: Tensor) -> Pose:
    """Moves the (4,) `chosen` of the elbows and wrists out of the body, if they are in it."""
    core = _core(model)
    bones = model.bones(shape, pose)
    vertices = skin(model.surface.at(shape), model.surface.weights, bones)
    normals, points = (
        vertex_normals(vertices, model.faces)[core],
        bones.positions[ELBOWS_AND_WRISTS],
    )
    goals = points
    for _ in range(3):
        apart = torch.cdist(goals, vertices[core])
        shares = (-apart / 0.01).softmax(1)
        outward = normalize(shares @ normals, dim=1)
        height = ((goals - shares @ vertices[core]) * outward).sum(1)
        goals = goals + outward * ((ARM_RADII_M - height).clamp(0, 0.08) * chosen)[:, None]
    if torch.equal(goals, points):
        return pose
    return aimed(model, shape, pose, dict(zip(ELBOWS_AND_WRISTS, goals, strict=True)))
