"""What the person carries, with the straps and handles that are too thin for the segmenter."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, array, blur, centres, distance_to, pieces, polygon, ramp, resize
from ..fitting.body import Body
from ..perception.keypoints import ARMS

WIDEST_M, HAND_M = 0.02, 0.07  # the widest strap, and how far from the palm one may start
CONTRAST = (0.06, 0.2)  # from which a thin line starts to count, and at which it is opaque


def carried_things(body: Body, given: Tensor | None) -> tuple[Tensor, Tensor]:
    """The matte with the loads and their straps, and the (2, h, w) loads on the outline's grid."""
    outline = body.observation.outline
    grid, seen = (
        outline.grid,
        body.camera.project(body.model.posed_landmarks(body.shape, body.pose)),
    )
    grips = grid.to_cells(torch.stack([seen[hand].mean(0) for _, hand in ARMS]))
    loads, matte = outline.carried, body.matte
    if given is not None:
        marked = grid.take(given) > 0.5
        spots = torch.zeros_like(loads)
        for side, (x, y) in enumerate(grips.long().tolist()):
            spots[side, min(max(y, 0), grid.size[1] - 1), min(max(x, 0), grid.size[0] - 1)] = True
        apart = torch.stack([distance_to(spot) for spot in spots])
        loads = torch.zeros_like(loads)
        for thing in pieces(marked):  # each goes to the nearer hand
            loads[apart[:, thing].amin(1).argmin()] |= thing
        return torch.maximum(matte, given), loads
    if not loads.any():
        return matte, loads
    matte, loads = matte.clone(), loads.clone()
    for side in range(2):
        for region, opacity in _straps(body, loads[side], grips[side]):
            torch.maximum(matte[region.slices], opacity, out=matte[region.slices])
            loads[side] |= (
                grid.take_from(Grid(region, region.size), blur(opacity, 1.0), 0) > 0.05
            ) & ~outline.person
    return matte, loads


def _straps(body: Body, load: Tensor, grip: Tensor) -> Iterator[tuple[Box, Tensor]]:
    """Thin lines between a hand and its load: a box of the photo, and their opacity in it.

    `load` and `grip` are on the outline's grid.
    """
    outline = body.observation.outline
    if not load.any():
        return
    unit = outline.cells_per_m
    around_grip = grip + HAND_M * unit * torch.tensor([[-1.0, 0], [1, 0], [0, -0.5]])
    span = outline.grid.to_px(torch.cat([centres(outline.grid.size)[load], around_grip]))
    box = Box.around(span).grown(4) & Box.of_image(body.photo)
    grid = Grid.over(box, min(1.0, 600 * outline.grid.scale / unit))
    between = polygon(grid.to_cells(span), grid.size)
    image = (grid.take(body.photo) * 255).byte()
    window = 2 * round(WIDEST_M * unit * grid.scale / outline.grid.scale) + 3
    without = torch.from_numpy(cv2.medianBlur(array(image), window))
    contrast = (image.float() - without).abs().amax(-1) / 255
    opacity = ramp(blur(contrast, 0.6), *CONTRAST) * between
    yield box, resize(opacity, box.size)
