"""Draws a change of shape: the person's own pixels, carried along by the warp."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, centres, inside, ramp, resize, sample
from ..core.raster import rasterise
from ..scene.reshape import warped_nodes
from ..texture.avatar import Avatar
from ..texture.cutout import Cutout
from .drawing import WISPS_M, Drawing, movement, sources, working_grid
from .shading import Painted

BAND_PX = 120_000  # a lower band leaves out more of the background, and takes more calls
STRETCHED = (1.45, 1.9)  # from which stretch the texture starts to count as invented, and fully


def draw_reshaped(avatar: Avatar, paint: Painted) -> Drawing:
    warp, cutout = avatar.texture.warp, avatar.texture.cutout
    nodes, motion = warped_nodes(avatar)
    grid, faces = working_grid(avatar, nodes + motion), warp.lattice.faces
    depth, distance = warp.depth.max() + 1 - warp.depth, motion.norm(dim=1)
    drawn = rasterise(grid.to_cells(nodes + motion), depth, faces, grid.size)
    beyond = ~inside(
        nodes.round(), (avatar.body.camera.size[0] + 1, avatar.body.camera.size[1] + 1)
    )
    doubt = torch.maximum(ramp(_stretch(nodes, motion, faces), *STRETCHED), beyond.float())
    near = ramp(distance * cutout.grid.scale / cutout.cells_per_m, *WISPS_M[::-1])
    shares = torch.stack([near.maximum(warp.whole), doubt, distance], 1)
    values = drawn.gather(torch.cat([-motion, shares], 1))
    flow = drawn.scatter(values[:, :2])
    wisps, doubt, moved = (drawn.scatter(one) for one in values[:, 2:].T)

    left = rasterise(
        grid.to_cells(nodes) / 4, depth, faces, (-(-grid.size[0] // 4), -(-grid.size[1] // 4))
    )
    moved = moved.maximum(resize(left.interpolate(distance[:, None])[..., 0], grid.size))
    moved = movement(torch.maximum(moved, 3 * blur(moved, 0.015 * cutout.cells_per_m)))
    origins = cutout.grid.to_cells(grid.to_px(centres(grid.size)).add_(flow))
    moved = moved.maximum(sample(paint.changed, origins, 0))
    doubt = doubt.maximum(sample(paint.invented, origins, 0))
    maps = torch.cat([flow, wisps[..., None], drawn.covered[..., None]], -1)
    colour, opacity = _carried(paint.cutout, avatar.texture.wisps, grid, maps)
    return Drawing(grid, colour, opacity, doubt * resize(opacity, grid.size), moved)


def _carried(cutout: Cutout, wisps: Tensor, grid: Grid, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Colour and opacity, from each cell's flow (2), share of wisps and cover by the sheet."""
    box = grid.box
    colour, opacity = torch.zeros(box.height, box.width, 3), torch.zeros(box.height, box.width)
    for band in box.bands(BAND_PX):
        rows = (grid.to_cells(band.corners)[:, 1] + torch.tensor([-1, 2])).clamp_min(0).long()
        used = maps[rows[0] : rows[1], :, 3].any(0).nonzero()[:, 0]
        if len(used) == 0:
            continue
        left, right = (torch.stack([used[0], used[-1] + 1]) / grid.scales[0]).long().tolist()
        part = Box(box.x + left, band.y, right - left + 1, band.height) & band
        values, own = Grid(part, part.size).take_from(grid, maps), part.relative_to(box).slices
        places, covered = sources(values[..., :2], part), values[..., 3] > 0.999
        person = cutout.at(places)
        stray = sample(wisps, places.sub_(cutout.grid.box.corners[0]), 0)
        opacity[own] = person[..., 3] * covered
        stray *= (values[..., 2] * covered)[..., None]
        colour[own] = stray.addcmul_(person[..., :3], opacity[own][..., None])
    return colour, opacity


def _stretch(nodes: Tensor, motion: Tensor, faces: Tensor) -> Tensor:
    """(N,) the most that any edge at each node grows."""
    first, second = faces.flatten(), faces.roll(1, 1).flatten()
    edges = nodes[first] - nodes[second]
    growth = (edges + motion[first] - motion[second]).norm(dim=1) / edges.norm(dim=1)
    return torch.zeros(len(nodes)).scatter_reduce_(0, first, growth, "amax")
