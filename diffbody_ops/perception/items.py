"""The kinds of thing that a person is made of, wears and carries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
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
    """The pieces of a person that can hide each other. The trunk has the head and any skirt.

    A carried thing belongs to the limb that it hangs on.
    """

    TRUNK = 0
    LEFT_ARM = 1
    RIGHT_ARM = 2
    LEFT_LEG = 3
    RIGHT_LEG = 4


class Stretch(IntEnum):
    """The parts of an arm. A hand is named by how much of it shows."""

    UPPER_ARM = 0
    FOREARM = 1
    OPEN_HAND = 2
    FIST = 3
    PART_OF_HAND = 4


GARMENTS = (Item.TOP, Item.COAT, Item.DRESS, Item.SKIRT, Item.TROUSERS)


@dataclass(frozen=True)
class Kind:
    """What a kind of item does.

    Attributes:
        ease_m: how far it usually stands off the body.
        snug: how much its outline says about the body's.
        on_arms: whether an arm can be made of it.
        on_legs: whether it follows each leg. Anything else hangs over both.
    """

    ease_m: float = 0.0
    snug: float = 0.0
    on_arms: bool = False
    on_legs: bool = False


KINDS = {
    Item.BACKGROUND: Kind(0.004, 0.5),
    Item.SKIN: Kind(0.0, 1.7, on_arms=True, on_legs=True),
    Item.HAIR: Kind(0.01, 0.1),
    Item.HAT: Kind(0.02, 0.1),
    Item.TOP: Kind(0.006, 0.8, on_arms=True),
    Item.COAT: Kind(0.018, 0.4, on_arms=True),
    Item.DRESS: Kind(0.005, 0.8, on_arms=True),
    Item.SKIRT: Kind(0.005, 0.8),
    Item.TROUSERS: Kind(0.006, 0.7, on_legs=True),
    Item.SHOES: Kind(0.006, 0.6, on_legs=True),
    Item.CARRIED: Kind(),
    Item.ACCESSORY: Kind(0.006, 0.5, on_arms=True),
}


def trait(items: Tensor, name: str) -> Tensor:
    """One field of `Kind`, for each of some items."""
    return torch.tensor([getattr(KINDS[item], name) for item in Item])[items.int()]


def among(labels: Tensor, wanted: Sequence[int]) -> Tensor:
    """Which of the labels, all from 0 to 255, are one of the `wanted`."""
    table = torch.zeros(256, dtype=torch.bool)
    table[list(wanted)] = True
    return table[labels.int()]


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
