"""What each way of drawing the person hands to the compositor."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, centres, ramp, resize
from ..texture.avatar import Avatar

# The photo's own pixel gives way to the drawn one as the person moves from the first of these
# distances to the second. The first is above float32's noise.
STILL_PX, MOVED_PX = 0.02, 0.6
# Stray hairs, glow and the matte's own errors lie just outside it. They come along in full for the
# first of these distances, and not at all past the second, where they would show as a halo.
WISPS_M = (0.004, 0.016)


@dataclass(frozen=True, eq=False)
class Unseen:
    """The share of each cell that shows surface which the photo does not."""

    grid: Grid
    filled: Tensor  # all of it
    guessed: Tensor  # what no neighbour could be continued into: stand-in limbs, sides and backs


@dataclass(frozen=True, eq=False)
class Drawing:
    """The person, in `grid.box` of the photo's plane."""

    grid: Grid
    colour: Tensor  # (H, W, 3) at the photo's resolution, multiplied by the opacity
    opacity: Tensor  # (H, W)
    invented: Tensor  # on the grid
    moved: Tensor  # on the grid: 0 where the picture beneath is still right
    unseen: Unseen | None = None  # a change of shape uncovers nothing


def movement(distance_px: Tensor) -> Tensor:
    return ramp(distance_px, STILL_PX, MOVED_PX)


def working_grid(avatar: Avatar, points_px: Tensor) -> Grid:
    """A grid over the person's old place and their new (N, 2) one."""
    cutout = avatar.texture.cutout
    box = (cutout.grid.box | Box.around(points_px).grown(4)) & avatar.canvas
    return Grid.over(box, cutout.grid.scale)


def sources(flow_px: Tensor, box: Box) -> Tensor:
    """(H, W, 2) places in the photo for the pixels of `box`, from a coarser (h, w, 2) flow."""
    return centres(box.size).add_(torch.tensor([box.x, box.y])).add_(resize(flow_px, box.size))
