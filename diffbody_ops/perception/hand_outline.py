"""Outlines a hand again, close up. In the view of the whole person a finger is one cell wide."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, distance_to, resize
from ..core.weights import Models
from .segmenter import BOX_END, BOX_START, ON, encode

SIDE, MARGIN = 256, 0.3  # of the close view, and around the hand as a share of its size
SAME_HAND = 0.6  # the IoU from which the segmenter is taken to mean the hand that we mean


def outline_hand(photo: Tensor, grid: Grid, rough: Tensor, models: Models) -> Tensor | None:
    """The segmenter's logits on a grid, for the hand that the bool `rough` mask on it holds."""
    box = Box.around(grid.to_px(Box.of_mask(rough).corners))
    side = round(max(box.size) * (1 + 2 * MARGIN))
    square = Box(box.x - (side - box.width) // 2, box.y - (side - box.height) // 2, side, side)
    close = Grid(square, (SIDE, SIDE))
    guess = close.take_from(grid, rough.float(), 0) > 0.5
    depth = distance_to(~guess)
    middle = torch.tensor(divmod(int(depth.argmax()), SIDE)).flip(0) + 0.5
    asked = torch.cat([Box.of_mask(guess).grown(4).corners, middle[None]])
    segmenter = encode(close.take(photo).contiguous(), models)
    readings, quality = segmenter.outlines(asked, torch.tensor([BOX_START, BOX_END, ON]))
    readings = torch.stack([resize(one.contiguous(), close.size) for one in readings])
    masks = readings > 0
    agreement = (masks & guess).sum((1, 2)) / (masks | guess).sum((1, 2)).clamp_min(1)
    best = (agreement + quality).argmax()
    return grid.take_from(close, readings[best], -9) if agreement[best] > SAME_HAND else None
