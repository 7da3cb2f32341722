"""Gives one person the pose of another, and keeps as much of their own photo in view as it can."""

from __future__ import annotations

from functools import lru_cache

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import BodyModel, Points, orientations_of
from ..body.skeleton import ARM_JOINTS, LEFT_FINGERS, LEG_JOINTS, RIGHT_FINGERS, Joint, Part, Pose
from ..body.stance import shortest_turn
from ..core.pixels import inside, ramp
from ..fitting.body import Body
from ..fitting.landmarks import body_spreads
from ..fitting.priors import BODY, SPREAD
from ..fitting.solver import Estimate, robust, solve
from ..fitting.surface import surface_of
from ..perception.keypoints import COUNT
from ..texture.avatar import Avatar
from .limbs import from_orientations

# How far a pose may give so that other limb lengths reach the same places, as a share of how much
# each joint varies anyway.
GIVE = 0.8
# How closely the markers are followed: landmarks in their detector's spreads, and the rest.
LANDMARK_SPREADS, STRETCH_SPREAD_M = 1.0, 0.005
# Two fits of one person differ by this much in angles that a picture barely shows. Smaller changes
# are taken for that noise, since following them would only swap real pixels for invented ones.
NOISE_RADIANS = {"trunk": 0.12, "head": 0.1, "leg twist": 0.5, "foot": 0.2}
_TOWARD_CAMERA = torch.tensor([0.0, 0, -1])


def yaw_of(turn: Tensor) -> Tensor:
    """The part of a (3, 3) rotation that is about the vertical."""
    angle = torch.atan2(turn[0, 2] - turn[2, 0], turn[0, 0] + turn[2, 2])
    rotation: Tensor = roma.rotvec_to_rotmat(torch.tensor([0.0, 1, 0]) * angle)
    return rotation


def markers(body: Body) -> Points:
    """The landmarks, then the middle of each short stretch of the trunk and limbs.

    An outline places a limb several times more exactly than its landmarks do, and the middle of a
    limb does not depend on its girth.
    """
    return Points.joined([body.model.landmarks, body.model.surface.blend(_stretches(body.model))])


@lru_cache(maxsize=2)
def _stretches(model: BodyModel) -> Tensor:
    """(K, V) shares that cut each part into equal lengths."""
    stance = Pose(torch.eye(3).expand(len(Joint), 3, 3), torch.zeros(3))
    points, rows = model.vertices(torch.zeros(model.shape_count), stance), []
    for part in Part:
        own = model.parts == part
        axis = {"ARM": 0, "FOREARM": 0, "HAND": 0, "FOOT": 2}.get(part.name.rpartition("_")[2], 1)
        count = {Part.TORSO: 4, Part.NECK: 1}.get(part, 2)
        along = ramp(
            points[:, axis], float(points[own, axis].min()), float(points[own, axis].max())
        )
        rows += [own & ((along * count).long().clamp(max=count - 1) == i) for i in range(count)]
    return normalize(torch.stack(rows) * surface_of(model).areas, p=1, dim=1)


def placed(avatar: Avatar, pose: Pose, seen_px: Tensor) -> Pose:
    """The pose nearest to `pose` whose first `markers` lie at (N, 2) `seen_px`."""
    model, shape, camera = avatar.body.model, avatar.shape, avatar.body.camera
    points = markers(avatar.body)[: len(seen_px)]
    own = points.posed(shape, model.bones(shape, pose))
    trunk_and_limbs = slice(0, 14)
    sizes = [one[trunk_and_limbs].std(0).norm() for one in (camera.project(own), seen_px)]
    depth = own[trunk_and_limbs, 2].mean() * sizes[0] / sizes[1]
    middle = camera.unproject(seen_px[trunk_and_limbs].mean(0), depth)
    position = pose.position + middle - own[trunk_and_limbs].mean(0)
    start = Estimate(model, shape, pose.rotations, torch.zeros(len(Joint), 3), position, BODY)

    spreads = torch.full((len(seen_px),), STRETCH_SPREAD_M)
    spreads[:COUNT] = LANDMARK_SPREADS * body_spreads()
    weights = (
        torch.where(inside(seen_px, camera.size), 1.0, 0.1) * depth / (camera.focal_px * spreads)
    )
    points, goals, weights = points[weights > 0], seen_px[weights > 0], weights[weights > 0, None]
    give = GIVE * SPREAD[list(BODY)].clamp(0.05, 0.35).flatten()

    def on_markers(estimate: Estimate) -> tuple[Tensor, Tensor]:
        seen, rates = estimate.see(points, camera)
        return robust((seen - goals) * weights, rates * weights[..., None], 6)

    def near_start(estimate: Estimate) -> tuple[Tensor, Tensor]:
        columns = torch.eye(estimate.parameter_count)[estimate.angle_columns]
        return estimate.angles[list(BODY)].flatten() / give, columns / give[:, None]

    return solve(start, [on_markers, near_start], 6)[0].pose


def _shrunk(turn: Tensor, noise: float, axes: Tensor | None = None) -> Tensor:
    """The rotation, without a small part in the span of the (3, 3) projector `axes`."""
    vector = roma.rotmat_to_rotvec(turn)
    doubtful = vector if axes is None else axes @ vector
    kept = ((doubtful.norm() - noise) / noise).clamp(0, 1)
    rotation: Tensor = roma.rotvec_to_rotmat(vector - (1 - kept) * doubtful)
    return rotation


def without_noise(stance: Pose, pose: Pose) -> Pose:
    """Drops small turns of the trunk and the head toward or away from the camera."""
    was, now = orientations_of(stance.rotations), orientations_of(pose.rotations).clone()
    out_of_plane = torch.diag(torch.tensor([1.0, 1, 0]))
    trunk = (Joint.PELVIS, Joint.SPINE1, Joint.SPINE2, Joint.SPINE3)
    for joint in (*trunk, Joint.NECK, Joint.HEAD):
        noise = NOISE_RADIANS["trunk" if joint in trunk else "head"]
        now[joint] = _shrunk(now[joint] @ was[joint].T, noise, out_of_plane) @ was[joint]
    return from_orientations(now, pose.position)


def untwisted(
    model: BodyModel, shape: Tensor, stance: Pose, pose: Pose, real_hands: tuple[bool, ...]
) -> Pose:
    """Rolls each limb about its own axis to show the side that the photo saw. No joint moves."""
    was, now = model.bones(shape, stance), model.bones(shape, pose)
    turns = now.orientations @ was.orientations.mT
    orientations = now.orientations.clone()

    def swung(joint: int, child: int, carried: Tensor, view: Tensor) -> Tensor:
        before, after = (
            normalize(b.positions[child] - b.positions[joint], dim=0) for b in (was, now)
        )
        turn = shortest_turn(carried @ before, after) @ carried
        seen = turn @ torch.linalg.cross(before, _TOWARD_CAMERA)
        wanted = torch.linalg.cross(after, view @ _TOWARD_CAMERA)
        roll = torch.atan2(torch.linalg.cross(seen, wanted) @ after, seen @ wanted)
        sure = (3 * seen.norm() * wanted.norm()).clamp(max=1)
        rolled: Tensor = roma.rotvec_to_rotmat(after * roll * sure) @ turn
        return rolled

    chest = yaw_of(turns[Joint.SPINE3])
    for (shoulder, elbow, wrist), fingers, real in zip(
        ARM_JOINTS, (LEFT_FINGERS, RIGHT_FINGERS), real_hands, strict=True
    ):
        upper = swung(shoulder, elbow, turns[Joint.SPINE3], chest)
        lower = swung(elbow, wrist, upper, chest)
        orientations[[shoulder, elbow]] = (
            torch.stack([upper, lower]) @ was.orientations[[shoulder, elbow]]
        )
        hand = [wrist, *range(fingers.start, fingers.stop)]
        roll = swung(wrist, fingers.start + 3, lower, chest)
        # A hand that the photo shows keeps its own fingers.
        orientations[hand] = (
            roll @ was.orientations[hand]
            if real
            else roll @ turns[wrist].T @ now.orientations[hand]
        )

    hips = yaw_of(turns[Joint.PELVIS])
    for (hip, knee, ankle), foot in zip(
        LEG_JOINTS, (Joint.LEFT_FOOT, Joint.RIGHT_FOOT), strict=True
    ):
        for joint, child in ((hip, knee), (knee, ankle)):
            plain = swung(joint, child, hips, hips)
            twist = _shrunk(turns[joint] @ plain.T, NOISE_RADIANS["leg twist"])
            orientations[joint] = twist @ plain @ was.orientations[joint]
        turn = _shrunk(turns[ankle] @ hips.T, NOISE_RADIANS["foot"]) @ hips
        orientations[[ankle, foot]] = turn @ was.orientations[[ankle, foot]]
    return from_orientations(orientations, pose.position)
