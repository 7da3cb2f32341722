"""How a change of shape fades out toward what the user has protected."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, distance_to, ramp, sample
from ..texture.avatar import Texture
from ..texture.warp import STEP_M

CELLS_PER_M = 200
FADE_M = 0.08  # the shortest fade. A longer one bends less, and undoes more of the edit.
FADE_PER_STEP = 3.0  # a fade is this many times as long as the motion, so nothing folds in it


def unprotected(texture: Texture, points_px: Tensor, step_px: float = 0.0) -> Tensor:
    """The share of an edit that (h, w, 2) points take: 0 on the protected mask, and 1 far from it.

    Args:
        step_px: the furthest that anything is to move.
    """
    cutout = texture.cutout
    if texture.protected is None:
        return torch.ones(points_px.shape[:-1])
    px_per_m = cutout.cells_per_m / cutout.grid.scale
    fade_m = max(FADE_M, FADE_PER_STEP * step_px / px_per_m)
    box = cutout.grid.box.grown(round(fade_m * px_per_m)) & Box.of_image(texture.protected)
    grid = Grid.over(box, min(CELLS_PER_M / px_per_m, 1))
    apart_m = distance_to(grid.take(texture.protected) > 0) / (grid.scale * px_per_m)
    # The nodes of every square of the warp that touches the mask stay still.
    share = ramp(sample(apart_m, grid.to_cells(points_px)) - 2 * STEP_M, 0, fade_m)
    return share.square() * (3 - 2 * share)
