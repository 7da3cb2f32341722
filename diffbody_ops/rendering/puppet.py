"""An avatar as the pose editor draws it: a skeleton, skinned layers and pictures, all as JSON."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import roma
import torch
from PIL import Image
from torch import Tensor

from ..body.skeleton import ARM_JOINTS, BODY_JOINTS, PARENTS, Joint
from ..core.box import Box
from ..core.pixels import Grid, cut
from ..core.raster import vertex_normals
from ..editing import dragged
from ..editing.edit import edit
from ..editing.pose import PoseEdit
from ..editing.presets import PRESETS
from ..editing.shape import ShapeEdit
from ..scene.binding import binding, strongest
from ..scene.motion import Motion
from ..scene.scene import scene_of
from ..scene.solids import Surface, surfaces_of
from ..texture.avatar import Avatar
from ..texture.layers import Layers
from .mesh import Skin, skins_of
from .render import render

PICTURE_CELLS = 2_000_000  # about what a screen shows
# How far each kind is drawn before its true depth, so that layers cover each other as in the
# render: an arm shows over a trunk that it sinks into, and a hem hangs over the legs.
LEADS_M = {"trunk": 0.0, "leg": -0.2, "arm": 0.06, "hand": 0.06, "held": 0.06}

Json = dict[str, Any]


@torch.no_grad()
def puppet(avatar: Avatar) -> Json:
    """Points are in the photo's camera frame, and boxes in its pixels."""
    body, plate = avatar.body, avatar.texture.plate
    scene = scene_of(replace(avatar, pose=avatar.stance), apart=True)
    surfaces = surfaces_of(scene)
    # A drag seldom shows a limb's sides, so limbs keep the photo's own places.
    limbs = [Skin(one.placed.layer, one.solid.of(one.placed.layer.texels)) for one in surfaces[1:]]
    skins = [*skins_of(scene, surfaces[:1]), *limbs]
    ground = body.photo.clone()
    ground[plate.grid.box.slices] = plate.image
    frame, dressed = Box.of_image(ground), zip(surfaces, skins, strict=True)
    return {
        "camera": asdict(body.camera),
        "canvas": asdict(avatar.canvas),
        "photo": _picture(body.photo, frame),
        "ground": _picture(ground, frame),
        "rig": _rig(avatar, Motion.of(avatar).turns),
        "presets": {name: _preset(avatar, name) for name in PRESETS},
        "layers": [*(_layer(avatar.texture.layers, *pair) for pair in dressed), *_cuffs(avatar)],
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
    shows = "always" if placed.layer.in_photo else "moved"
    kind, weights = binding(layers, placed.layer)
    kind = "leg" if kind == "foot" else kind
    if kind in ("hand", "held"):
        points, faces = layers.cutout.unproject(placed.cells, placed.depth), placed.faces
        texels, picture = placed.layer.texels, cut(skin.layer.whole, box, 0)
    else:
        points, faces, weights = surface.points, surface.faces, surface.solid.of(weights)
        texels, picture = skin.texels, cut(skin.layer.whole, box)[..., :3]
    places = (texels - box.corners[0]) / torch.tensor(box.size)
    return _skinned(kind, points, faces, weights, picture, places) | {"shows": shows}


def _cuffs(avatar: Avatar) -> Iterator[Json]:
    """What the photo has in the place of a hidden hand. It shows until that hand moves."""
    layers, bones = avatar.texture.layers, torch.eye(BODY_JOINTS.stop)
    for arm, (_, _, wrist) in zip(layers.arms, ARM_JOINTS, strict=True):
        layer = arm.seen_tip.layer
        if arm.tip is not arm.seen_tip and len(layer.faces):
            depth = avatar.body.bones.positions[wrist, 2].expand(len(layer.places))
            points = layers.cutout.unproject(Motion.of(avatar).reshaped(layer.places), depth)
            weights = bones[wrist].expand(len(points), -1)
            places = layer.texels / torch.tensor(Box.of_image(layer.whole).size)
            card = _skinned("hand", points, layer.faces, weights, layer.whole, places)
            yield card | {"shows": "still"}


def _skinned(
    kind: str, points: Tensor, faces: Tensor, weights: Tensor, picture: Tensor, places: Tensor
) -> Json:
    """`places` are the points' (N, 2) shares of the picture's width and height."""
    weights, joints = strongest(weights)
    return {
        "kind": kind,
        "lead_m": LEADS_M[kind],
        "picture": _data_url(picture, "PNG"),
        "faces": faces.flatten().tolist(),
        "attributes": {
            "position": _numbers(points, 4),
            "normal": _numbers(vertex_normals(points, faces), 2),
            "place": _numbers(places, 4),
            "joints": joints.flatten().tolist(),
            "weights": _numbers(weights, 3),
        },
    }


def _numbers(values: Tensor, decimals: int) -> list[float]:
    return values.flatten().double().nan_to_num().round(decimals=decimals).tolist()


def _picture(image: Tensor, box: Box) -> Json:
    small = Grid.within(Box.of_image(image), PICTURE_CELLS).take(image)
    return {"box": asdict(box), "url": _data_url(small, "JPEG")}


def _data_url(image: Tensor, kind: str) -> str:
    file, pixels = io.BytesIO(), (image.clamp(0, 1) * 255).round().byte().numpy()
    Image.fromarray(pixels).save(file, kind, quality=92, subsampling=0, compress_level=2)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
