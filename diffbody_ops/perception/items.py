"""The kinds of thing that a person is made of, wears and carries."""

from __future__ import annotations

from enum import IntEnum

import torch
from torch import Tensor


class Item(IntEnum):
    """The values of an item map."""

    BACKGROUND = 0
    SKIN = 1
    HAIR = 2
    HAT = 3
    TOP = 4
    COAT = 5
    DRESS = 6
    SKIRT = 7
    TROUSERS = 8
    SHOES = 9
    CARRIED = 10
    ACCESSORY = 11


class Limb(IntEnum):
    """The pieces of a person that can hide each other. The trunk has the head and any skirt."""

    TRUNK = 0
    LEFT_ARM = 1
    RIGHT_ARM = 2
    LEFT_LEG = 3
    RIGHT_LEG = 4


# Far enough apart that a brush's soft edge or a JPEG does not turn one into another.
PALETTE = {
    Item.BACKGROUND: (0, 0, 0),
    Item.SKIN: (255, 192, 128),
    Item.HAIR: (128, 64, 0),
    Item.HAT: (255, 255, 0),
    Item.TOP: (255, 0, 0),
    Item.COAT: (0, 160, 0),
    Item.DRESS: (255, 0, 255),
    Item.SKIRT: (128, 0, 192),
    Item.TROUSERS: (0, 64, 255),
    Item.SHOES: (0, 255, 255),
    Item.CARRIED: (255, 255, 255),
    Item.ACCESSORY: (128, 128, 128),
}
_COLOURS = torch.tensor(list(PALETTE.values())) / 255


def painted(items: Tensor) -> Tensor:
    """An (H, W) item map as an image."""
    return _COLOURS[items.int()]


def read_painted(image: Tensor) -> Tensor:
    """The (H, W) uint8 item map of an image, by the nearest colour."""
    nearness = torch.addmm(-_COLOURS.square().sum(1), image.flatten(0, 1), _COLOURS.T, alpha=2)
    return nearness.argmax(1).byte().view(image.shape[:2])
