"""The person in 3D, before or after the edit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..body.skeleton import Pose
from ..core.box import Box
from ..core.camera import Camera
from ..fitting.body import Body
from ..scene.scene import scene_of
from ..scene.solids import surfaces_of
from ..texture.avatar import Avatar


@dataclass(frozen=True, eq=False)
class Figure:
    vertices: Tensor  # (V, 3) in the camera frame
    faces: Tensor
    parts: Tensor  # (V,)
    landmarks: Tensor  # (136, 3) in the camera frame
    camera: Camera


def figure_of(body: Body) -> Figure:
    """The bare body, as it was fitted."""
    return _bare(body, body.shape, body.pose, body.camera)


def figure(avatar: Avatar, edited: bool = True) -> Figure:
    """What the render shows: the dressed person, or the bare body of the paper's projection."""
    body = avatar.body
    if not edited:
        frame = Box.of_image(body.photo)
        avatar = Avatar(avatar.texture, body.shape, body.pose, body.pose, frame)
    bare = _bare(body, avatar.shape, avatar.pose, avatar.camera)
    if avatar.texture.projection == "paper":
        return bare
    surfaces = surfaces_of(scene_of(avatar))
    starts = torch.tensor([0, *(len(one.points) for one in surfaces)]).cumsum(0)
    return replace(
        bare,
        vertices=torch.cat([one.points for one in surfaces]),
        faces=torch.cat([one.faces + start for one, start in zip(surfaces, starts, strict=False)]),
        parts=torch.cat([one.parts for one in surfaces]),
    )


def _bare(body: Body, shape: Tensor, pose: Pose, camera: Camera) -> Figure:
    model = body.model
    landmarks = model.posed_landmarks(shape, pose)
    return Figure(model.vertices(shape, pose), model.faces, model.parts, landmarks, camera)
