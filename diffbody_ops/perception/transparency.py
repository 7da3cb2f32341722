"""Tells a photo's transparency from paint on a person.

ComfyUI's mask editor saves its paint as transparency, and Load Image gives both as one mask.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, depth_in, grow, joined_to, look_up, pieces, polygon, resize
from .keypoints import BODY_LINES, Keypoints, Point, pixels_per_metre

_CELLS = 500_000
_THINNEST_CELLS = 2.5  # half a dab's width. A matte's own flaws are thinner.
_TRUNK = [Point.LEFT_SHOULDER, Point.RIGHT_SHOULDER, Point.LEFT_HIP, Point.RIGHT_HIP]
# This near to a bone there is always flesh, even where the landmarks are a little off.
_FLESH_M = 0.025


def is_transparency(mask: Tensor) -> bool:
    """What surrounds a cut-out holds an upper corner of the picture, and no person does."""
    return bool(mask[0, [0, -1]].amax() > 0)


def dabs_on(mask: Tensor, people: Sequence[Keypoints]) -> dict[int, Tensor]:
    """The paint on each person of a cut-out who has any, by their index, as a bool mask.

    An enclosed piece of the mask is paint if it lies on someone, and else a gap between limbs.
    """
    grid = Grid.within(Box.of_image(mask), _CELLS)
    marked = grid.take(mask) > 0.5
    rim = torch.ones_like(marked)
    rim[1:-1, 1:-1] = False
    dabs: dict[int, Tensor] = {}
    for piece in pieces(marked & ~joined_to(marked, rim)):
        depth = depth_in(piece)
        row, column = torch.unravel_index(depth.argmax(), piece.shape)
        middle = grid.to_px(torch.stack([column, row]) + 0.5)
        for index, person in enumerate(people):
            if depth.amax() >= _THINNEST_CELLS and _lies_on(middle, person, grid):
                # A soft brush reaches as far again as its solid middle.
                dabs[index] = grow(piece, float(depth.amax())) | dabs.get(index, False)
    return {index: resize(dab.float(), grid.box.size) > 0 for index, dab in dabs.items()}


def _lies_on(place_px: Tensor, person: Keypoints, grid: Grid) -> bool:
    trunk = grid.to_cells(person.points[_TRUNK][person.found[_TRUNK], :2])
    if look_up(polygon(trunk, grid.size), grid.to_cells(place_px[None])).any():
        return True
    lines = torch.tensor(BODY_LINES)
    start, end = person.points[lines[person.found[lines].all(1)], :2].unbind(1)
    along = ((place_px - start) * (end - start)).sum(1) / (end - start).square().sum(1)
    nearest = start.lerp(end, along.nan_to_num().clamp(0, 1)[:, None])
    return bool(((nearest - place_px).norm(dim=1) < _FLESH_M * pixels_per_metre(person)).any())
