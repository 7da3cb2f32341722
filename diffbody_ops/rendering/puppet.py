"""An avatar as the pose editor draws it: a skeleton, skinned layers and pictures, all as JSON."""

from __future__ import annotations

import base64
import io
from dataclasses import asdict, replace
from typing import Any

import roma
import torch
from PIL import Image
from torch import Tensor

from ..body.skeleton import ARM_JOINTS, BODY_JOINTS, PARENTS, Joint
from ..core.box import Box
from ..core.pixels import Grid, cut, ramp
from ..core.raster import vertex_normals
from ..editing import dragged
from ..editing.edit import edit
from ..editing.pose import PoseEdit
from ..editing.presets import PRESETS
from ..editing.shape import ShapeEdit
from ..scene.motion import Motion
from ..scene.scene import scene_of
from ..scene.solids import Surface, surfaces_of
from ..texture.avatar import Avatar
from ..texture.layer import Layer
from ..texture.layers import Layers
from .mesh import Skin, skins_of
from .render import render

PICTURE_CELLS = 2_000_000  # about what a screen shows
BONES_PER_POINT = 4
JOINT_M = 0.05  # how far along each bone a joint bends its limb
ARM_LEAD_M = 0.06  # an arm shows over a trunk that it sinks into by less

Json = dict[str, Any]


@torch.no_grad()
def puppet(avatar: Avatar) -> Json:
    """Points are in the photo's camera frame, and boxes in its pixels."""
    body, plate = avatar.body, avatar.texture.plate
    scene = scene_of(replace(avatar, pose=avatar.stance), apart=True)
    surfaces = surfaces_of(scene)
    ground = body.photo.clone()
    ground[plate.grid.box.slices] = plate.image
    frame, dressed = Box.of_image(ground), zip(surfaces, skins_of(scene, surfaces), strict=True)
    return {
        "camera": asdict(body.camera),
        "canvas": asdict(avatar.canvas),
        "photo": _picture(body.photo, frame),
        "ground": _picture(ground, frame),
        "rig": _rig(avatar, Motion.of(avatar).turns),
        "presets": {name: _preset(avatar, name) for name in PRESETS},
        "layers": [_layer(avatar.texture.layers, *pair) for pair in dressed],
    }


def rendered(avatar: Avatar) -> Json:
    return _picture(render(avatar).image, avatar.canvas)


def _rig(avatar: Avatar, turns: Tensor) -> Json:
    """`turns` take each bone from the photo's stance to the pose that dragging starts from."""
    points = dragged.rig_points(avatar, avatar.pose)
    return {
        "version": dragged.VERSION,
        "names": [*(joint.name.lower() for joint in Joint), "crown"],
        "parents": [*PARENTS, Joint.HEAD],
        "stance": dragged.rig_points(avatar, avatar.stance).tolist(),
        "points": points.tolist(),
        "turns": roma.rotmat_to_unitquat(torch.cat([turns, turns[Joint.HEAD][None]])).tolist(),
        "frame": roma.rotmat_to_unitquat(dragged.upright_frame(avatar.pose)).tolist(),
        "bones": {name: asdict(bone) for name, bone in dragged.BONES.items()},
        "leg_length_m": dragged.leg_length_m(points),
        "foot_follows_m": dragged.FOOT_FOLLOWS_M,
        "max_hips": dragged.MAX_HIPS,
    }


def _preset(avatar: Avatar, name: str) -> Json:
    return asdict(dragged.described(avatar, edit(avatar, ShapeEdit(), PoseEdit(name)).pose))


def _layer(layers: Layers, surface: Surface, skin: Skin) -> Json:
    """A hand, or what it holds, is flat and keeps its soft outline. The rest is closed."""
    placed, box = surface.placed, skin.box
    kind, weights = _binding(layers, placed.layer)
    if kind in ("hand", "held"):
        points, faces = layers.cutout.unproject(placed.cells, placed.depth), placed.faces
        texels, picture = placed.layer.texels, cut(skin.layer.whole, box, 0)
    else:
        points, faces, weights = surface.points, surface.faces, surface.solid.of(weights)
        texels, picture = skin.texels, cut(skin.layer.whole, box)[..., :3]
    weights, joints = weights.topk(BONES_PER_POINT)
    return {
        "kind": kind,
        "in_photo": placed.layer.in_photo,
        "lead_m": 0 if kind in ("trunk", "leg") else ARM_LEAD_M,
        "picture": _data_url(picture, "PNG"),
        "faces": faces.flatten().tolist(),
        "attributes": {
            "position": _numbers(points, 4),
            "normal": _numbers(vertex_normals(points, faces), 2),
            "place": _numbers((texels - box.corners[0]) / torch.tensor(box.size), 4),
            "joints": joints.flatten().tolist(),
            "weights": _numbers(weights / weights.sum(1, keepdim=True), 3),
        },
    }


def _binding(layers: Layers, layer: Layer) -> tuple[str, Tensor]:
    """What a layer is, and the (N, 22) weights of its vertices on the body's joints."""
    bones = torch.eye(BODY_JOINTS.stop)
    for thing, (_, _, wrist) in zip(layers.held, ARM_JOINTS, strict=True):
        if layer is thing:
            return "held", bones[wrist].expand(len(layer.texels), -1)
    for kind, limbs in (("arm", layers.arms), ("leg", layers.legs)):
        for limb in limbs:
            root, middle, end = limb.ribbon.chain
            if layer is limb.tip.layer:
                return "hand" if kind == "arm" else kind, bones[end].expand(len(layer.texels), -1)
            if layer is limb.ribbon.layer:
                along_m = limb.ribbon.along_m.repeat_interleave(limb.ribbon.across.shape[1])[
                    :, None
                ]
                past = ramp(along_m - limb.ribbon.lengths_m[0], -JOINT_M, JOINT_M)
                own = torch.lerp(bones[root], bones[middle], past)
                return kind, torch.lerp(bones[PARENTS[root]], own, ramp(along_m, -JOINT_M, JOINT_M))
    return "trunk", layers.form.weights.flatten(0, 1)


def _numbers(values: Tensor, decimals: int) -> list[float]:
    return values.flatten().double().nan_to_num().round(decimals=decimals).tolist()


def _picture(image: Tensor, box: Box) -> Json:
    small = Grid.within(Box.of_image(image), PICTURE_CELLS).take(image)
    return {"box": asdict(box), "url": _data_url(small, "JPEG")}


def _data_url(image: Tensor, kind: str) -> str:
    file, pixels = io.BytesIO(), (image.clamp(0, 1) * 255).round().byte().numpy()
    Image.fromarray(pixels).save(file, kind, quality=92, subsampling=0, compress_level=2)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
