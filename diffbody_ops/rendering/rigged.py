"""The dressed figure on a humanoid skeleton, in glTF's conventions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..body.model import orientations_of
from ..body.skeleton import ARM_JOINTS, BODY_JOINTS, FACING_CAMERA, KNUCKLES, PARENTS, Joint, Pose
from ..body.stance import axes
from ..core.pixels import look_up, ramp
from ..core.raster import vertex_normals
from ..editing.transfer import yaw_of
from ..fitting.priors import BASE
from ..scene.binding import binding, strongest
from ..scene.scene import Scene, scene_of
from ..scene.shoes import placed_shoe
from ..scene.solids import surfaces_of
from ..texture.avatar import Avatar
from ..texture.layers import Layers
from ..texture.limb import Ribbon
from .mesh import picture_of, skins_of

MOST_SIDE = 8192  # of each texture. Desktop graphics cards all take this.
TUCKED_M, THINNEST = (-0.12, -0.01), 0.02  # from a hem: where a leg thins, and to what area
GRIP_M = 0.085  # from the wrist to the middle of a fist, where a carried thing hangs
SEAT_M = 0.08  # the seat of trousers ends within the thighs, so these keep their girth for longer
_WRISTS = [arm[2] for arm in ARM_JOINTS]
_PROPS = [BODY_JOINTS.stop, BODY_JOINTS.stop + 1]  # a bone in each hand, for what it carries
# Mixamo's names, which Blender's add-ons, Unity, Unreal and Godot map by themselves.
BONE_NAMES = (
    *("Hips", "LeftUpLeg", "RightUpLeg", "Spine", "LeftLeg", "RightLeg", "Spine1"),
    *("LeftFoot", "RightFoot", "Spine2", "LeftToeBase", "RightToeBase", "Neck"),
    *("LeftShoulder", "RightShoulder", "Head", "LeftArm", "RightArm"),
    *("LeftForeArm", "RightForeArm", "LeftHand", "RightHand", "LeftHandProp", "RightHandProp"),
)
BONE_PARENTS = (*PARENTS[BODY_JOINTS], *_WRISTS)
_JOINT_OF_BONE = [*range(BODY_JOINTS.stop), *_WRISTS]


@dataclass(frozen=True, eq=False)
class Piece:
    """One closed surface in the rest pose."""

    name: str
    vertices: Tensor  # (V, 3)
    normals: Tensor
    faces: Tensor  # (F, 3), wound outward
    uvs: Tensor  # (V, 2) from the texture's top left corner
    texture: Tensor  # an image
    weights: Tensor  # (V, 4)
    bones: Tensor  # (V, 4)


@dataclass(frozen=True, eq=False)
class Rig:
    """A T-pose in metres, with y up, the feet at zero and the face toward +z. No bone is turned."""

    joints: Tensor  # (B, 3)
    pieces: list[Piece]


@dataclass(frozen=True, eq=False)
class Track:
    """The rig's motion."""

    rotations: Tensor  # (T, B, 3, 3), each relative to its parent
    hips: Tensor  # (T, 3)


@torch.no_grad()
def rig_of(avatar: Avatar) -> Rig:
    """Limbs are laid out half lowered, which is near both to a photo's pose and to the T."""
    model, shape = avatar.body.model, avatar.shape
    ahead = avatar.stance.position * torch.tensor([0, 1, 1])
    scene = _with_shoes(scene_of(replace(avatar, pose=Pose(BASE, ahead)), apart=True))
    surfaces, laid = surfaces_of(scene), scene.motion.after
    rest = Pose(torch.eye(3).expand(len(Joint), 3, 3), torch.zeros(3))
    lift = torch.tensor([0, -float(model.vertices(shape, rest)[:, 1].min()), 0])
    joints = (model.bones(shape, rest).positions + lift)[_JOINT_OF_BONE]
    turns = laid.orientations[_JOINT_OF_BONE]
    joints[_PROPS] += GRIP_M * torch.tensor([[1.0, 0, 0], [-1, 0, 0]])
    grips = (turns[_WRISTS] @ (joints[_PROPS] - joints[_WRISTS])[..., None])[..., 0]
    places = laid.positions[_JOINT_OF_BONE]
    turns[_PROPS], places[_PROPS] = FACING_CAMERA, places[_WRISTS] + grips
    shifts = places - (turns @ joints[..., None])[..., 0]

    pieces, cutout = [], avatar.texture.cutout
    for surface, skin in zip(surfaces, skins_of(scene, surfaces), strict=True):
        kind, weights = binding(avatar.texture.layers, surface.placed.layer)
        weights = pad(surface.solid.of(weights), (0, len(_PROPS)))
        if kind == "held":
            weights[:, _PROPS], weights[:, _WRISTS] = weights[:, _WRISTS], 0
        weights, bones = strongest(weights)
        blended = (weights[..., None, None] * turns[bones]).sum(1)
        moved = surface.points - (weights[..., None] * shifts[bones]).sum(1)
        vertices = torch.linalg.solve(blended, moved)
        for leg in avatar.texture.layers.legs:
            if surface.placed.layer is leg.whole_ribbon.layer:
                vertices = _tucked(vertices, joints, leg.ribbon, avatar.texture.layers)
        zoom = min(1 / cutout.grid.scale, MOST_SIDE / max(skin.box.size))
        side = "" if kind == "trunk" else "Left" if vertices[:, 0].mean() > 0 else "Right"
        uvs = (skin.texels - skin.box.corners[0]) / torch.tensor(skin.box.size)
        normals, picture = _normals(vertices, surface.faces), picture_of(skin, cutout, zoom)
        name = side + kind.title()
        pieces.append(Piece(name, vertices, normals, surface.faces, uvs, picture, weights, bones))
    return Rig(joints, pieces)


def _tucked(vertices: Tensor, joints: Tensor, leg: Ribbon, layers: Layers) -> Tensor:
    """A leg at rest, thinned to its bones where the trunk covers it, so that it stays inside."""
    texels = layers.form.lattice.frame.to_texels(
        leg.layer.places.view(*leg.across.shape, 2).mean(1)
    )
    covered = look_up(layers.closed.outline(True), texels) > 0.5
    hem_m = float(leg.along_m.where(covered, 0)[(covered | (leg.along_m < 0)).cumprod(0) > 0].max())
    hem_m -= SEAT_M * (hem_m < 2.5 * SEAT_M)
    hip = joints[leg.chain[0]]
    kept = ramp(hip[1] - vertices[:, 1:2] - hem_m, *TUCKED_M).clamp_min(THINNEST)
    return hip + (vertices - hip) * torch.where(torch.tensor([True, False, True]), kept.sqrt(), 1)


def _with_shoes(scene: Scene) -> Scene:
    layers = scene.motion.avatar.texture.layers
    shoes = {
        leg.tip.layer: placed_shoe(shoe, scene.motion)
        for leg, shoe in zip(layers.legs, layers.closed.shoes, strict=True)
        if shoe is not None
    }
    return replace(scene, layers=[shoes.get(one.layer, one) for one in scene.layers])


def _normals(vertices: Tensor, faces: Tensor) -> Tensor:
    """Smooth across the seams, where the texture parts the vertices."""
    places, merged = (vertices * 1e5).round().unique(dim=0, return_inverse=True)
    normals = vertex_normals(places / 1e5, merged[faces])[merged]
    return normals.where(normals.norm(dim=1, keepdim=True) > 0.9999, torch.tensor([0.0, 0, 1]))


def track_of(avatar: Avatar, poses: Sequence[Pose]) -> Track:
    """Poses of the avatar, as seen from the photo's camera, which looks along -z."""
    model, shape, stance = avatar.body.model, avatar.shape, avatar.stance
    orientations = orientations_of(torch.stack([pose.rotations for pose in poses]))
    orientations = FACING_CAMERA @ orientations[:, _JOINT_OF_BONE]
    orientations[:, _WRISTS] = orientations[:, _WRISTS] @ _hand_rolls(avatar)
    chests = orientations[:, Joint.SPINE3]
    orientations[:, _PROPS] = torch.stack([yaw_of(chest) for chest in chests])[:, None]
    rotations = orientations.clone()
    rotations[:, 1:] = orientations[:, list(BONE_PARENTS[1:])].mT @ orientations[:, 1:]
    ground = stance.position.clone()
    ground[1] = model.vertices(shape, stance)[:, 1].max()
    return Track(
        rotations, (torch.stack([pose.position for pose in poses]) - ground) @ FACING_CAMERA
    )


def _hand_rolls(avatar: Avatar) -> Tensor:
    """(2, 3, 3) about each hand's own axis, so that the photo's pose shows the side that it saw.

    At rest its picture faces forward, whichever side of the hand that shows.
    """
    bones = avatar.body.model.bones(avatar.shape, avatar.stance)
    rolls, forward = [], torch.tensor([0.0, 0, 1])
    for wrist, knuckle in zip(_WRISTS, KNUCKLES, strict=True):
        frame = bones.orientations[wrist]
        along = normalize((bones.positions[knuckle] - bones.positions[wrist]) @ frame, dim=0)
        seen = -normalize(bones.positions[wrist], dim=0) @ frame
        seen = seen if seen[2] >= 0 else -seen  # it is alike on both sides
        rolls.append(axes(along, seen).T @ axes(along, forward))
    return torch.stack(rolls)
