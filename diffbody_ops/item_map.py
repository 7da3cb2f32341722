"""What a person wears and carries, at the photo's own size: for users to see and to correct."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import cv2
import torch
from torch import Tensor

from .core.pixels import array, cut
from .perception.items import Item, among
from .perception.snapping import snapped
from .texture.avatar import Texture

DOUBT_CELLS = 1.5  # how far an enlarged border may be off, in the cells that it was found in


def item_map(texture: Texture) -> Tensor:
    """(H, W) uint8 `Item`s of the photo, before any edit."""
    return _carried_on(texture) * (texture.body.matte > 0.5)


def group_item_map(textures: Sequence[Texture]) -> Tensor:
    """Of several people of one photo, who are in order from the camera."""
    return reduce(lambda near, far: near.where(near > 0, far), map(item_map, textures))


def item_mask(texture: Texture, wanted: Sequence[Item]) -> Tensor:
    """(H, W) opacity of some items in the photo. The person's outline keeps its soft edge."""
    return among(_carried_on(texture), wanted) * texture.body.matte


def _carried_on(texture: Texture) -> Tensor:
    """(H, W) items that run on past the person's outline."""
    body, grid, items = texture.body, texture.cutout.grid, texture.pieces.items
    if grid.size != grid.box.size:
        enlarged = cv2.resize(array(items), grid.box.size, interpolation=cv2.INTER_NEAREST_EXACT)
        photo, person = cut(body.photo, grid.box), cut(body.matte, grid.box) > 0.5
        items = snapped(torch.from_numpy(enlarged), photo, person, DOUBT_CELLS / grid.scale)
    whole = torch.zeros(body.photo.shape[:2], dtype=torch.uint8)
    whole[grid.box.slices] = items
    return whole
