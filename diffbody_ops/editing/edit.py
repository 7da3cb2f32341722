"""Applies an edit of the shape, and then one of the pose."""

from __future__ import annotations

import math
from dataclasses import replace

import roma
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.measure import measure
from ..body.model import orientations_of
from ..body.skeleton import ANKLES, Joint, Pose, mirrored
from ..body.stance import shortest_turn
from ..core.camera import Camera
from ..core.pixels import inside
from ..fitting.body import Body
from ..fitting.lift import lift
from ..fitting.surface import ARMS, surface_of
from ..perception.items import among
from ..perception.keypoints import Point
from ..texture.avatar import Avatar, Flesh
from .contact import with_hands_on_hips
from .limbs import (
    BELOW_HIPS,
    ELBOWS_AND_WRISTS,
    LOWER_BODY,
    cleared,
    from_orientations,
    settled,
)
from .pose import PoseEdit
from .preset_pose import in_preset
from .shape import ShapeEdit, solve_shape
from .transfer import markers, placed, untwisted, without_noise

REAL_FACE = 0.5  # the `face_strength` at which a face changes as real ones do
MOST_LAG = 10.0  # degrees
_LAGGING = {Joint.NECK: 0.08, Joint.HEAD: 0.2}  # the share of a turn by which each lags behind it


@torch.no_grad()
def edit(avatar: Avatar, shape: ShapeEdit, pose: PoseEdit) -> Avatar:
    return _turned(_posed(_reshaped(avatar, shape), pose), pose.turn_degrees)


def with_pose(avatar: Avatar, pose: Pose) -> Avatar:
    """The avatar in a pose of its own body, with the arms clear of it and the limbs unrolled."""
    model, shape = avatar.body.model, avatar.shape
    places = [model.bones(shape, one).positions for one in (avatar.pose, pose)]
    before, after = (p[ELBOWS_AND_WRISTS] - p[Joint.PELVIS] for p in places)
    pose = cleared(model, shape, pose, (after - before).norm(dim=1) > 0.03)
    pose = untwisted(model, shape, avatar.stance, pose, avatar.texture.layers.real_hands)
    return replace(avatar, pose=pose)


def _reshaped(avatar: Avatar, change: ShapeEdit) -> Avatar:
    model, before = avatar.body.model, avatar.shape
    after = solve_shape(model, before, change, avatar.body.facts, avatar.body.shape)
    if torch.equal(after, before):
        return avatar
    avatar = replace(avatar, flesh=_flesh(avatar, after, change))
    stance = settled(model, before, after, avatar.stance, _footing(avatar, avatar.stance))
    if avatar.pose is avatar.stance:
        return replace(avatar, shape=after, stance=stance, pose=stance)
    pose = settled(model, before, after, avatar.pose, _footing(avatar, avatar.pose))
    return replace(avatar, shape=after, stance=stance, pose=pose)


def _flesh(avatar: Avatar, after: Tensor, change: ShapeEdit) -> Flesh:
    old, new = (measure(avatar.body.model, shape).bmi for shape in (avatar.shape, after))
    was, fat = avatar.flesh, math.log(new / old) * change.asks_for("weight_kg")
    face = fat * change.face_strength / REAL_FACE
    return Flesh(was.fat + fat, was.face + face, was.muscle + change.muscularity, change.shading)


def _footing(avatar: Avatar, pose: Pose) -> Tensor:
    """(V,) shares of the vertices that people grow from: their soles, or the frame's lower edge."""
    body = avatar.body
    vertices = body.model.vertices(avatar.shape, pose)
    rows = body.camera.project(vertices)[:, 1]
    rows = rows.masked_fill(among(surface_of(body.model).limbs, ARMS), -1e6)
    level = rows.max().clamp(max=body.camera.size[1])
    apart_m = (rows - level).abs() * float(pose.position[2]) / body.camera.focal_px
    return normalize((-apart_m / 0.02).softmax(0) * surface_of(body.model).areas, p=1, dim=0)


def _posed(avatar: Avatar, change: PoseEdit) -> Avatar:
    if change.strength == 0 or (change.source is None and not change.mirror):
        return avatar
    now = avatar.pose
    wanted, seen_px = _source_pose(avatar, change)
    named = isinstance(change.source, str | None)
    wanted = wanted if named else without_noise(avatar.stance, wanted)
    on_target = change.placement == "target" and not named and not change.upper_body_only
    if on_target:
        wanted = placed(avatar, wanted, seen_px)
    if change.upper_body_only:
        wanted = Pose(
            torch.where(LOWER_BODY[:, None, None], now.rotations, wanted.rotations), now.position
        )
    steps = roma.rotmat_to_rotvec(now.rotations.mT @ wanted.rotations) * change.strength
    between = Pose(
        now.rotations @ roma.rotvec_to_rotmat(steps),
        now.position.lerp(wanted.position, change.strength),
    )
    return with_pose(avatar, between if on_target else _keeping_place(avatar, between, named))


def _source_pose(avatar: Avatar, change: PoseEdit) -> tuple[Pose, Tensor]:
    """The source's pose as seen from our camera, and where its landmarks fall in our photo."""
    source, now, camera = change.source, avatar.pose, avatar.body.camera
    model, shape = avatar.body.model, avatar.shape
    if isinstance(source, str):
        pose = in_preset(source, change.mirror, now, change.upper_body_only)
        pose = with_hands_on_hips(avatar, pose) if source == "hands_on_hips" else pose
        return pose, torch.empty(0)
    if source is None:
        return Pose(mirrored(now.rotations), now.position), torch.empty(0)
    if isinstance(source, Body):
        theirs, pose, model, shape = source.camera, source.pose, source.model, source.shape
        if not source.keypoints.found[[Point.LEFT_KNEE, Point.RIGHT_KNEE]].any():
            own = mirrored(now.rotations) if change.mirror else now.rotations
            pose = Pose(torch.where(BELOW_HIPS[:, None, None], own, pose.rotations), pose.position)
    else:
        theirs = Camera.for_size(source.size)
        pose = lift(source, model, shape, now)
    if change.mirror:
        pose = Pose(mirrored(pose.rotations), pose.position * torch.tensor([-1, 1, 1]))
    # Their picture is laid over ours, centred and whole.
    scale = min(ours / other for ours, other in zip(camera.size, theirs.size, strict=True))
    laid = Camera(theirs.focal_px * scale, camera.centre_px, camera.size)
    points = markers(source) if isinstance(source, Body) and not change.mirror else model.landmarks
    seen_px = laid.project(points.posed(shape, model.bones(shape, pose)))
    place = now.position
    if change.placement == "target":
        place = camera.unproject(laid.project(pose.position), place[2])
    level = torch.tensor([1.0, 0, 1])
    view = shortest_turn(pose.position * level, place * level)
    return Pose(torch.cat([view @ pose.rotations[:1], pose.rotations[1:]]), place), seen_px


def _keeping_place(avatar: Avatar, pose: Pose, over_hips: bool) -> Pose:
    """Stands the pose where the feet were or, if the frame cuts them off, where the hips were.

    With `over_hips` it only rises or sinks to the same ground, so that the head stays put.
    """
    model, camera = avatar.body.model, avatar.body.camera
    before = model.bones(avatar.shape, avatar.pose).positions[ANKLES]
    if not inside(camera.project(before), camera.size).any():
        return Pose(pose.rotations, avatar.pose.position)
    after = model.bones(avatar.shape, pose).positions[ANKLES]
    shift = (before - after).mean(0) * (not over_hips)
    shift[1] = before[:, 1].max() - after[:, 1].max()
    return Pose(pose.rotations, pose.position + shift)


def _turned(avatar: Avatar, degrees: float) -> Avatar:
    """The head lags behind a moderate turn, as a model's does, which keeps the face its own."""
    degrees = (degrees + 180) % 360 - 180
    if degrees == 0:
        return avatar
    total = (avatar.turn_degrees + degrees + 180) % 360 - 180
    angles = torch.full((len(Joint),), float(degrees))
    for joint, share in _LAGGING.items():
        angles[joint] -= _lag(total, share) - _lag(avatar.turn_degrees, share)
    turns = roma.rotvec_to_rotmat(angles.deg2rad()[:, None] * torch.tensor([0.0, -1, 0]))
    pose = from_orientations(turns @ orientations_of(avatar.pose.rotations), avatar.pose.position)
    return replace(avatar, pose=pose, turn_degrees=total)


def _lag(degrees: float, share: float) -> float:
    return math.copysign(min(share * abs(degrees), MOST_LAG, (180 - abs(degrees)) / 3), degrees)
