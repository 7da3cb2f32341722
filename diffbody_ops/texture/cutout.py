"""The person's own pixels, lifted off the background."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.camera import Camera
from ..core.pixels import Grid, cut, inside, ramp, resize, sample
from ..fitting.body import Body
from ..perception.matte import foreground

WORKING_CELLS = 450_000  # of the maps that say where pixels go; the pixels keep their resolution
MARGIN_M = 0.05


@dataclass(frozen=True, eq=False)
class Cutout:
    grid: Grid
    camera: Camera
    cells_per_m: float
    pixels: Tensor  # (H, W, 4) of the grid's box: colour that carries on past the edge, and opacity
    small: Tensor  # the same on the grid
    real: Tensor | None = None  # if `small` is a completed picture: which of its pixels are real

    @property
    def colour(self) -> Tensor:
        return self.small[..., :3].contiguous()

    @property
    def alpha(self) -> Tensor:
        return self.small[..., 3].contiguous()

    def project(self, points: Tensor) -> Tensor:
        """(..., 3) points in the camera frame to (..., 2) cells."""
        return self.grid.to_cells(self.camera.project(points))

    def unproject(self, cells: Tensor, depth: Tensor) -> Tensor:
        return self.camera.unproject(self.grid.to_px(cells), depth)

    def in_frame(self, cells: Tensor) -> Tensor:
        return inside(self.grid.to_px(cells), self.camera.size)

    def at(self, points_px: Tensor) -> Tensor:
        """(h, w, 4) at places in the photo. Where the frame cuts the person, its edge repeats."""
        corner = torch.tensor([self.grid.box.x, self.grid.box.y])
        return sample(self.pixels, points_px - corner, sharp=True).clamp_(0, 1)


def cut_out(body: Body, matte: Tensor) -> Cutout:
    px_per_m = body.camera.focal_px / float(body.pose.position[2])
    box = Box.of_mask(matte).grown(round(MARGIN_M * px_per_m) + 4) & Box.of_image(body.photo)
    grid = Grid.within(box, WORKING_CELLS)
    alpha = grid.take(matte)
    colour = foreground(grid.take(body.photo), alpha, 2.0)
    opacity = cut(matte, box)[..., None]
    sharp = torch.lerp(resize(colour, box.size), cut(body.photo, box), ramp(opacity, 0.7, 1))
    small = torch.cat([colour, alpha[..., None]], -1)
    return Cutout(grid, body.camera, px_per_m * grid.scale, torch.cat([sharp, opacity], -1), small)
