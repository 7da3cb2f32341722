"""An avatar in each pose of a clip: it travels as the source does, and its feet do not slide."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import roma
import torch
from torch import Tensor

from ..body.skeleton import ANKLES, MIRRORED, Joint, Pose
from ..body.stance import shortest_turn
from ..core.camera import Camera
from ..core.pixels import inside, ramp
from ..fitting.clip import ClipPose, lifted_clip
from ..fitting.landmarks import KNEES
from ..fitting.lift import moved_joints
from ..fitting.priors import BODY, SPREAD
from ..fitting.solver import Estimate, solve
from ..perception.keypoints import Keypoints
from ..texture.avatar import Avatar
from .edit import edit
from .limbs import BELOW_HIPS
from .pose import PoseEdit
from .shape import ShapeEdit

# A foot is planted while it moves across the source's picture at less than the first of these
# metres a second, and free past the second.
PLANTED_SPEED = (0.15, 0.45)
LETTING_GO_S = 0.12  # the time in which a freed foot catches up
MOST_HELD_M = 0.12  # past this a planted foot is dragged along, or the leg would be wrenched
FOOT_SPREAD_M, HIPS_SPREAD_M = 0.002, 0.03  # how far each may give
LEG_GIVE, TRUNK_GIVE = 0.3, 0.01  # as a share of how much each joint varies anyway


def animated(
    avatar: Avatar, frames: Iterable[Keypoints | None], how: PoseEdit, fps: float
) -> Iterator[Avatar]:
    """`how` applies to each frame, in the place of its own source."""
    body, shape = avatar.body, avatar.shape
    ankles = body.model.bones(shape, avatar.pose).positions[ANKLES]
    on_feet = bool(inside(body.camera.project(ankles), body.camera.size).any())
    travels = (on_feet or how.placement == "target") and not how.upper_body_only
    has_legs = bool(body.keypoints.found[KNEES].any()) and not how.upper_body_only
    first: tuple[Tensor, Tensor] | None = None
    feet = _Feet(fps)
    for seen in lifted_clip(frames, body.model, shape, avatar.pose, fps):
        camera = Camera.for_size(seen.size)
        source = replace(body, camera=camera, shape=shape, pose=seen.pose)
        posed = edit(avatar, ShapeEdit(), replace(how, source=source))
        pose = posed.pose
        first = first or (seen.pose.position, pose.position)
        if travels and how.placement == "keep":
            pose = Pose(pose.rotations, first[1] + _travel(seen.pose.position, first, how))
        if travels and how.strength > 0:
            pose = feet.held(posed, pose, seen, how.mirror)
        yield (
            replace(posed, pose=pose, moving=_moving(seen, how, has_legs))
            if how.strength > 0
            else posed
        )


def _moving(seen: ClipPose, how: PoseEdit, legs: bool) -> frozenset[int]:
    joints = moved_joints(seen.found)
    joints = [MIRRORED[joint] for joint in joints] if how.mirror else joints
    return frozenset(j for j in joints if legs or not BELOW_HIPS[j])


def _travel(position: Tensor, first: tuple[Tensor, Tensor], how: PoseEdit) -> Tensor:
    """How far the source's hips have gone since the first frame, as our camera is to see it."""
    flip, level = torch.tensor([-1 if how.mirror else 1, 1, 1]), torch.tensor([1.0, 0, 1])
    view = shortest_turn(first[0] * flip * level, first[1] * level)
    turn = roma.rotvec_to_rotmat(torch.tensor([0, -math.radians(how.turn_degrees), 0]))
    step: Tensor = turn @ view @ ((position - first[0]) * flip)
    return how.strength * step


class _Feet:
    """Holds each foot in its place for as long as the source's is still."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._last: tuple[Tensor, Tensor, Tensor] | None = None  # the source's, ours, and as held

    def held(self, avatar: Avatar, pose: Pose, seen: ClipPose, mirror: bool) -> Pose:
        model, shape = avatar.body.model, avatar.shape
        theirs, ours = (model.bones(shape, one).positions[ANKLES] for one in (seen.pose, pose))
        theirs = theirs.flip(0) if mirror else theirs
        were, own, held = self._last or (theirs, ours, ours)
        # Depth is a guess, so only motion across the line of sight counts.
        across = theirs[:, :2] * were[:, 2:] / theirs[:, 2:] - were[:, :2]
        free = ramp(across.norm(dim=1, keepdim=True) * self._fps, *PLANTED_SPEED)
        behind = (held - own) * math.exp(-1 / (LETTING_GO_S * self._fps))
        off = torch.lerp(held - ours, behind, free)
        goals = ours + off * (MOST_HELD_M / off.norm(dim=1, keepdim=True).clamp_min(MOST_HELD_M))
        self._last = theirs, ours, goals
        return _reaching(avatar, pose, goals)


def _reaching(avatar: Avatar, pose: Pose, goals: Tensor) -> Pose:
    """The nearest pose whose ankles are at the (2, 3) goals."""
    model = avatar.body.model
    ankles = model.joints[torch.tensor(ANKLES)]
    give = (SPREAD * torch.where(BELOW_HIPS, LEG_GIVE, TRUNK_GIVE)[:, None])[list(BODY)]
    give[Joint.PELVIS] = TRUNK_GIVE
    give = torch.cat([torch.full((3,), HIPS_SPREAD_M), give.flatten()])

    def term(estimate: Estimate) -> tuple[Tensor, Tensor]:
        places, rates = estimate.place(ankles)
        steps = torch.cat(
            [estimate.position - pose.position, estimate.angles[list(BODY)].flatten()]
        )
        residuals = torch.cat([(places - goals).flatten() / FOOT_SPREAD_M, steps / give])
        return residuals, torch.cat([rates.flatten(0, 1) / FOOT_SPREAD_M, torch.diag(1 / give)])

    start = Estimate(
        model, avatar.shape, pose.rotations, torch.zeros(len(Joint), 3), pose.position, BODY
    )
    return solve(start, [term], 3)[0].pose
