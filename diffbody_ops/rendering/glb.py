"""A rig and its motion as a binary glTF file."""

from __future__ import annotations

import io
from collections.abc import Sequence

import pygltflib as gltf
import roma
import torch
from PIL import Image
from torch import Tensor

from ..body.skeleton import Pose
from ..texture.avatar import Avatar
from .rigged import BONE_NAMES, BONE_PARENTS, Piece, Track, rig_of, track_of

_COMPONENTS = {
    torch.float32: gltf.FLOAT,
    torch.int32: gltf.UNSIGNED_INT,
    torch.uint8: gltf.UNSIGNED_BYTE,
}
_TYPES = {1: gltf.SCALAR, 2: gltf.VEC2, 3: gltf.VEC3, 4: gltf.VEC4, 16: gltf.MAT4}


def rigged_glb(avatar: Avatar, poses: Sequence[Pose] = (), fps: float = 1.0) -> bytes:
    """The figure at rest, with one animation: the `poses`, or else the avatar's own."""
    rig, file = rig_of(avatar), _File()
    for bone, (name, parent) in enumerate(zip(BONE_NAMES, BONE_PARENTS, strict=True)):
        offset = rig.joints[bone] - (rig.joints[parent] if bone else 0)
        children = [child for child, its in enumerate(BONE_PARENTS) if its == bone]
        file.nodes.append(gltf.Node(name=name, translation=offset.tolist(), children=children))
    unbind = torch.eye(4).repeat(len(rig.joints), 1, 1)
    unbind[:, 3, :3] = -rig.joints  # a matrix is stored by columns
    bones = list(range(len(BONE_NAMES)))
    file.skins.append(gltf.Skin(inverseBindMatrices=file.add(unbind), skeleton=0, joints=bones))
    file.meshes.append(
        gltf.Mesh(primitives=[_primitive(file, one) for one in rig.pieces], name="Figure")
    )
    file.nodes += [
        gltf.Node(name="Figure", mesh=0, skin=0),
        gltf.Node(name="Armature", children=[0]),
    ]
    file.scenes.append(gltf.Scene(nodes=[len(bones), len(bones) + 1]))
    file.animations.append(_animation(file, track_of(avatar, poses or [avatar.pose]), fps))
    return file.as_bytes()


class _File(gltf.GLTF2):
    def __init__(self) -> None:
        super().__init__(asset=gltf.Asset(generator="DiffBody"), scene=0)
        self._data = bytearray()

    def view(self, data: bytes, target: int | None = None) -> int:
        start = len(self._data)
        self._data += data + bytes(-len(data) % 4)
        self.bufferViews.append(
            gltf.BufferView(buffer=0, byteOffset=start, byteLength=len(data), target=target)
        )
        return len(self.bufferViews) - 1

    def add(self, values: Tensor, target: int | None = None) -> int:
        """The index of a new accessor, with an element for each row."""
        rows = values.reshape(len(values), -1).contiguous()
        self.accessors.append(
            gltf.Accessor(
                bufferView=self.view(rows.numpy().tobytes(), target),
                componentType=_COMPONENTS[rows.dtype],
                type=_TYPES[rows.shape[1]],
                count=len(rows),
                min=rows.amin(0).tolist(),
                max=rows.amax(0).tolist(),
            )
        )
        return len(self.accessors) - 1

    def as_bytes(self) -> bytes:
        self.buffers.append(gltf.Buffer(byteLength=len(self._data)))
        self.set_binary_blob(bytes(self._data))
        return b"".join(self.save_to_bytes())


def _primitive(file: _File, piece: Piece) -> gltf.Primitive:
    png, index = io.BytesIO(), len(file.materials)
    Image.fromarray((piece.texture.clamp(0, 1) * 255).round().byte().numpy()).save(
        png, "PNG", compress_level=3
    )
    file.images.append(
        gltf.Image(name=piece.name, mimeType="image/png", bufferView=file.view(png.getvalue()))
    )
    file.textures.append(gltf.Texture(source=index))
    matt = gltf.PbrMetallicRoughness(
        baseColorTexture=gltf.TextureInfo(index=index), metallicFactor=0.0
    )
    # Where the photo's edge cut the person, a surface is open.
    file.materials.append(
        gltf.Material(name=piece.name, pbrMetallicRoughness=matt, doubleSided=True)
    )
    attributes = {
        "POSITION": piece.vertices,
        "NORMAL": piece.normals,
        "TEXCOORD_0": piece.uvs,
        "JOINTS_0": (piece.bones * (piece.weights > 0)).byte(),
        "WEIGHTS_0": piece.weights,
    }
    return gltf.Primitive(
        attributes=gltf.Attributes(
            **{name: file.add(one, gltf.ARRAY_BUFFER) for name, one in attributes.items()}
        ),
        indices=file.add(piece.faces.flatten().int(), gltf.ELEMENT_ARRAY_BUFFER),
        material=index,
    )


def _animation(file: _File, track: Track, fps: float) -> gltf.Animation:
    times, turns = (
        file.add(torch.arange(len(track.hips)) / fps),
        roma.rotmat_to_unitquat(track.rotations),
    )
    # A quaternion and its negative are one rotation. Neighbours must agree, or a limb spins.
    flips = torch.where((turns[1:] * turns[:-1]).sum(-1, keepdim=True) < 0, -1, 1)
    turns[1:] *= flips.cumprod(0)
    curves = [
        (0, "translation", track.hips),
        *((bone, "rotation", one) for bone, one in enumerate(turns.unbind(1))),
    ]
    return gltf.Animation(
        name="Motion" if len(track.hips) > 1 else "Pose",
        samplers=[gltf.AnimationSampler(input=times, output=file.add(one)) for _, _, one in curves],
        channels=[
            gltf.AnimationChannel(
                sampler=index, target=gltf.AnimationChannelTarget(node=bone, path=path)
            )
            for index, (bone, path, _) in enumerate(curves)
        ],
    )
