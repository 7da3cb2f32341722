"""The scene as one textured mesh, in glTF's conventions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..body.skeleton import Joint
from ..core.box import Box
from ..core.pixels import centres, ramp, resize, sample
from ..core.raster import rasterise
from ..scene.scene import Scene, scene_of
from ..scene.solids import Surface, surfaces_of
from ..texture.avatar import Avatar
from ..texture.cutout import Cutout
from ..texture.layer import Layer
from ..texture.layers import Layers
from ..texture.limb import Ribbon

_MOST_SIDE = 4096  # every glTF viewer takes a texture of this size
_OPPOSITE = -0.5  # the cosine between two photos' views, below which one shows the other's back
# More of the first draws a limb's sides out less, and magnifies its middle. The second keeps the
# rim of its outline, which is half background, from becoming a stripe.
_WRAPPED, _INSIDE = 0.45, 0.94
_MARGIN = 3  # texels around each chart, so that filtering does not mix neighbours


@dataclass(frozen=True, eq=False)
class Mesh:
    """In metres, with y up, the feet at zero and the photo's camera along +z."""

    vertices: Tensor  # (V, 3)
    faces: Tensor  # (F, 3), wound outward
    uvs: Tensor  # (V, 2) from the texture's top left corner
    texture: Tensor  # an image


@dataclass(frozen=True, eq=False)
class Skin:
    """Where a surface's colours are."""

    layer: Layer
    texels: Tensor  # (M, 2)

    @property
    def box(self) -> Box:
        return Box.around(self.texels).grown(_MARGIN)


def skins_of(scene: Scene, surfaces: list[Surface]) -> list[Skin]:
    """The trunk has a back of its own. A limb has one only if another photo shows it."""
    layers = scene.motion.avatar.texture.layers
    trunk = layers.closed.layer(scene.legs_apart)
    return [
        Skin(trunk, trunk.texels),
        *(_limb_skin(one, layers, scene.motion.facing) for one in surfaces[1:]),
    ]


def _limb_skin(surface: Surface, layers: Layers, facing: float) -> Skin:
    layer, solid = surface.placed.layer, surface.solid
    ribbons = [limb.whole_ribbon for limb in (*layers.arms, *layers.legs)]
    index = next((i for i, ribbon in enumerate(ribbons) if ribbon.layer is layer), None)
    if index is None:
        return Skin(layer, solid.of(layer.texels))
    own = solid.of(_wrapped(ribbons[index]).flatten(0, 1))

    def agreement(other: Layers) -> float:
        ours, theirs = (one.body.bones.orientations[Joint.SPINE2, 2] for one in (layers, other))
        return float(ours @ theirs)

    other = min(layers.others, key=agreement, default=None)
    if other is None or agreement(other) > _OPPOSITE:
        return Skin(layer, own)
    theirs = [*other.arms, *other.legs][index].whole_ribbon
    rows = (theirs.along_m - ribbons[index].along_m[:, None]).abs().argmin(1)
    (height, width), picture = layer.whole.shape[:2], theirs.layer.whole
    scale = torch.tensor([width / picture.shape[1], height / picture.shape[0]])
    behind = solid.of(_wrapped(theirs)[rows].flip(1).flatten(0, 1)) * scale + torch.tensor(
        [width, 0]
    )
    whole = torch.cat([layer.whole, resize(picture, (width, height))], 1)
    both = replace(layer, whole=whole, seen=torch.cat([layer.seen, 0 * layer.seen], 1))
    return Skin(both, behind.where((solid.back == (facing > 0))[:, None], own))


def _wrapped(ribbon: Ribbon) -> Tensor:
    """(R, C, 2) its texels, spread more evenly round the limb than a photo has them."""
    texels = ribbon.layer.texels.view(*ribbon.across.shape, 2).clone()
    ends = texels[:, [1, -2], :1]
    middle, half = ends.mean(1), ends.diff(dim=1)[:, 0] / 2
    sine = ((texels[..., 0] - middle) / half).nan_to_num().clamp(-1, 1)
    texels[..., 0] = middle + half * _INSIDE * sine.lerp(sine.asin() * 2 / torch.pi, _WRAPPED)
    return texels


@torch.no_grad()
def textured_mesh(avatar: Avatar) -> Mesh:
    scene, cutout = scene_of(avatar), avatar.texture.cutout
    surfaces = surfaces_of(scene)
    skins = skins_of(scene, surfaces)
    width, height = sum(one.box.width for one in skins), max(one.box.height for one in skins)
    zoom = min(1 / cutout.grid.scale, (_MOST_SIDE - len(skins)) / max(width, height))
    pictures = [picture_of(skin, cutout, zoom) for skin in skins]
    texture = torch.zeros(max(len(p) for p in pictures), sum(p.shape[1] for p in pictures), 3)

    uvs, faces, left, first = [], [], 0, 0
    for surface, skin, picture in zip(surfaces, skins, pictures, strict=True):
        texture[: len(picture), left : left + picture.shape[1]] = picture
        places = (skin.texels - skin.box.corners[0]) * zoom + torch.tensor([left, 0])
        uvs.append(places / torch.tensor(Box.of_image(texture).size))
        faces.append(surface.faces + first)
        left, first = left + picture.shape[1], first + len(surface.points)

    vertices = torch.cat([one.points for one in surfaces])
    vertices = (vertices - avatar.pose.position) * torch.tensor([1.0, -1.0, -1.0])
    vertices[:, 1] -= vertices[:, 1].min()
    return Mesh(vertices, torch.cat(faces), torch.cat(uvs), texture)


def picture_of(skin: Skin, cutout: Cutout, zoom: float) -> Tensor:
    """A layer's colours, with the photo's own pixels wherever it has them."""
    layer, box = skin.layer, skin.box
    size = max(round(box.width * zoom), 1), max(round(box.height * zoom), 1)
    texels = centres(size) / zoom + box.corners[0]
    flat = torch.ones(len(layer.texels))
    drawn = rasterise((layer.texels - box.corners[0]) * zoom, flat, layer.faces, size)
    photo = cutout.at(cutout.grid.to_px(drawn.interpolate(layer.places)))
    _, _, clean, light = sample(layer.seen, texels).unbind(-1)
    real = clean * drawn.covered * ramp(photo[..., 3], 0.8, 1)
    lit = (photo[..., :3] * light[..., None]).clamp_(max=1)
    return torch.lerp(sample(layer.whole, texels)[..., :3], lit, real[..., None])
