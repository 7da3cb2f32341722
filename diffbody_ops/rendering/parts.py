"""An edited person, drawn in the parts that a retoucher wants on layers of their own."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..body.skeleton import Part
from ..core.box import Box
from ..core.pixels import blur, resize
from ..perception.items import Item
from ..scene.placed import Placed
from ..scene.scene import Scene
from ..texture.avatar import Avatar
from .paper import draw_plain
from .repose import draw_apart
from .reshape import draw_reshaped
from .shading import painted

BODY, CARRIED = "Body", "Carried"
_HELD = ("Carried, left", "Carried, right")
_ARM_WORDS = ("ARM", "HAND")


@dataclass(frozen=True, eq=False)
class DrawnPart:
    name: str
    box: Box  # in the photo's pixels
    colour: Tensor  # multiplied by the opacity
    opacity: Tensor


def drawn_parts(avatar: Avatar, scene: Scene | None) -> list[DrawnPart]:
    """From the bottom up. A limb that has not left its place is a part of the body."""
    if avatar.texture.projection == "paper":
        plain = draw_plain(avatar)
        return [DrawnPart(BODY, plain.grid.box, plain.colour, plain.opacity)]
    if scene is None:
        return _reshaped(avatar)
    limbs: dict[str, list[Placed]] = defaultdict(list)
    for placed in scene.layers:
        limbs[_name(placed, scene)].append(placed)
    for name in limbs.keys() - {BODY, *_HELD}:
        if max(float(one.parted[one.faces].max()) for one in limbs[name]) < 0.5:
            limbs[BODY] += limbs.pop(name)
    names = sorted(limbs, key=lambda name: -_rank(limbs[name][: 1 if name == BODY else None]))
    drawn = draw_apart(scene, painted(avatar).cutout, [limbs[name] for name in names])
    return [DrawnPart(name, *one) for name, one in zip(names, drawn, strict=True)]


def _rank(layers: list[Placed]) -> float:
    return float(torch.cat([one.order[one.faces].flatten() for one in layers]).median())


def _name(placed: Placed, scene: Scene) -> str:
    """Left and right are the person's own."""
    layers = scene.motion.avatar.texture.layers
    if placed is scene.layers[0] or placed.layer is layers.hair:
        return BODY
    if placed.layer in layers.held:
        return _HELD[layers.held.index(placed.layer)]
    side, _, part = Part(int(placed.layer.parts[placed.faces].median())).name.partition("_")
    return f"{side.title()} {'arm' if part.endswith(_ARM_WORDS) else 'leg'}" if part else BODY


def _reshaped(avatar: Avatar) -> list[DrawnPart]:
    """A change of shape moves the person as one sheet, from which carried things are cut."""
    paint = painted(avatar)
    whole = draw_reshaped(avatar, paint)
    box, things = whole.grid.box, avatar.texture.pieces.items == Item.CARRIED
    if not things.any():
        return [DrawnPart(BODY, box, whole.colour, whole.opacity)]
    pixels = paint.cutout.pixels.clone()
    pixels[..., 3] *= resize(blur(things.float(), 0.7), paint.cutout.grid.box.size)
    alone = replace(paint, cutout=replace(paint.cutout, pixels=pixels))
    carried = draw_reshaped(avatar, alone).opacity.minimum(whole.opacity)
    rest = (whole.opacity - carried) / (1 - carried).clamp_min(1e-3)
    colour = whole.colour / whole.opacity.clamp_min(1e-3)[..., None]
    return [
        DrawnPart(name, box, colour * opacity[..., None], opacity)
        for name, opacity in ((BODY, rest), (CARRIED, carried))
    ]
