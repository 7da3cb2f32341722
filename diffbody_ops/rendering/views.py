"""Draws a pose from whichever photo of the person saw it most nearly."""

from __future__ import annotations

import math
from dataclasses import replace

import roma
import torch
from torch import Tensor

from ..body.model import orientations_of
from ..body.skeleton import ANKLES, BODY_JOINTS, Joint, Pose
from ..body.stance import shortest_turn
from ..core.box import Box
from ..core.pixels import Grid, cut, grow, inside, joined_to, resize
from ..editing.edit import with_pose
from ..editing.limbs import from_orientations, settled
from ..fitting.body import Body
from ..scene.motion import FAR_DEGREES, Motion
from ..scene.scene import scene_of
from ..texture.avatar import Avatar, Texture
from .drawing import Drawing, Unseen, working_grid
from .repose import draw_scene
from .shading import painted

NEARER_DEGREES = 8.0  # another photo is drawn from only if it is nearer by this
# Within a sheet's turn it serves well. Further, it guesses at its own far side, which may be the
# face: so it serves only up to the first angle, and once the first photo is past the second.
NEAR_DEGREES, FACE_HIDDEN_DEGREES = 70.0, 110.0
MOST_HEAD_DEGREES = 15.0  # from how that photo has the head, whose fit is poor without a face
SCRAP_M = 0.015  # half the width of the widest
_ENDS = [Joint.HEAD, Joint.PELVIS, Joint.LEFT_KNEE, Joint.RIGHT_KNEE, *ANKLES]
_LEVEL = torch.tensor([1.0, 0, 1])


def nearest_view(avatar: Avatar) -> Avatar | None:
    """The same edit of another photo, in that photo's camera. None if the first is the best."""

    def degrees(one: Avatar) -> float:
        return math.degrees(math.acos(min(max(Motion.of(one).facing, -1), 1)))

    shown = _in_frame(avatar.body)
    views = [
        _seen_in(one, avatar)
        for one in avatar.texture.others
        if (_in_frame(one.body) >= shown).all()
    ]
    best = min(views, key=degrees, default=None)
    most = NEAR_DEGREES if degrees(avatar) > FACE_HIDDEN_DEGREES else FAR_DEGREES
    if best is None or degrees(best) > min(degrees(avatar) - NEARER_DEGREES, most):
        return None
    return with_pose(replace(best, pose=best.stance), _with_head_near(best.pose, best.stance))


def _in_frame(body: Body) -> Tensor:
    return inside(body.camera.project(body.bones.positions[_ENDS]), body.camera.size)


def _seen_in(texture: Texture, avatar: Avatar) -> Avatar:
    body, pose, stance = texture.body, avatar.pose, texture.body.pose
    if avatar.shape is not body.shape:
        middle = torch.full((len(body.vertices),), 1 / len(body.vertices))
        stance = settled(body.model, body.shape, avatar.shape, stance, middle)
    view = shortest_turn(pose.position * _LEVEL, stance.position * _LEVEL)
    pose = Pose(torch.cat([view @ pose.rotations[:1], pose.rotations[1:]]), stance.position)
    return replace(avatar, texture=texture, stance=stance, pose=pose)


def _with_head_near(pose: Pose, stance: Pose) -> Pose:
    was, now = orientations_of(stance.rotations), orientations_of(pose.rotations).clone()
    for joint in (Joint.NECK, Joint.HEAD):
        turn = roma.rotmat_to_rotvec(now[joint] @ was[joint].T)
        turn[:2] *= (math.radians(MOST_HEAD_DEGREES) / turn[:2].norm()).clamp(max=1)
        now[joint] = roma.rotvec_to_rotmat(turn) @ was[joint]
    return from_orientations(now, pose.position)


def draw_view(avatar: Avatar, view: Avatar) -> Drawing:
    """The `nearest_view`, scaled and moved onto the avatar's own joints."""
    ours, theirs = (
        one.body.camera.project(one.body.model.bones(one.shape, one.pose).positions[BODY_JOINTS])
        for one in (avatar, view)
    )
    scale = ours.std(0).norm() / theirs.std(0).norm()
    shift = ours.mean(0) - scale * theirs.mean(0)
    canvas = Box.around((avatar.canvas.corners - shift) / scale) | view.texture.cutout.grid.box
    view = replace(view, canvas=canvas)
    drawn = draw_scene(scene_of(view), painted(view).cutout)

    low, high = (drawn.grid.box.corners * scale + shift).round().long().tolist()
    box = Box(low[0], low[1], max(high[0] - low[0], 1), max(high[1] - low[1], 1))
    grid = working_grid(avatar, box.corners)

    def placed(picture: Tensor) -> Tensor:
        return cut(resize(picture, box.size), grid.box.relative_to(box), 0).contiguous()

    invented = grid.take_from(Grid(box, drawn.grid.size), drawn.invented, 0)
    unseen = drawn.unseen and Unseen(
        grid, invented, grid.take_from(Grid(box, drawn.grid.size), drawn.unseen.guessed, 0)
    )
    # What stays behind in that photo, as a scrap of a sleeve does, has no place in ours.
    opacity, px_per_m = placed(drawn.opacity), avatar.texture.cutout.cells_per_m / grid.scale
    whole = grow(joined_to(opacity > 0.02, grow(opacity > 0.5, -SCRAP_M * px_per_m)), 2)
    colour, opacity = placed(drawn.colour) * whole[..., None], opacity * whole
    return Drawing(grid, colour, opacity, invented, torch.ones_like(invented), unseen)
