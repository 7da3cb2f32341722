"""Draws a change of shape: the person's own pixels, carried along by the warp."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, centres, inside, ramp, resize, sample
from ..core.raster import rasterise
from ..scene.reshape import warped_nodes
from ..texture.avatar import Avatar
from .drawing import WISPS_M, Drawing, movement, sources, working_grid
from .shading import Painted, shaded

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
    change = torch.zeros_like(moved)
    if paint.change is not None and paint.invented is not None:
        origins = cutout.grid.to_cells(grid.to_px(centres(grid.size)).add_(flow))
        change = sample(paint.change, origins, 0)
        moved = moved.maximum(ramp(change.abs(), 0, 0.002))
        doubt = doubt.maximum(sample(paint.invented, origins, 0))
    colour, opacity = _carried(avatar, grid, flow, torch.stack([drawn.covered, wisps, change], -1))
    return Drawing(grid, colour, opacity, doubt * resize(opacity, grid.size), moved)


def _carried(avatar: Avatar, grid: Grid, flow: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Colour and opacity, from each cell's flow, and its cover, share of wisps and change of light."""
    box, cutout = grid.box, avatar.texture.cutout
    colour, opacity = torch.zeros(box.height, box.width, 3), torch.zeros(box.height, box.width)
    for band in box.bands():
        rows = (grid.to_cells(band.corners)[:, 1] + torch.tensor([-1, 2])).clamp_min(0).long()
        used = maps[rows[0] : rows[1], :, 0].any(0).nonzero()[:, 0]
        if len(used) == 0:
            continue
        left, right = (torch.stack([used[0], used[-1] + 1]) / grid.scales[0]).long().tolist()
        part = Box(box.x + left, band.y, right - left + 1, band.height) & band
        pixels, own = Grid(part, part.size), part.relative_to(box).slices
        covered, wisps, change = pixels.take_from(grid, maps).unbind(-1)
        places, covered = sources(pixels.take_from(grid, flow), part), covered > 0.999
        person = cutout.at(places)
        stray = sample(avatar.texture.wisps, places.sub_(cutout.grid.box.corners[0]), 0)
        opacity[own] = person[..., 3] * covered
        colour[own] = stray.mul_((wisps * covered)[..., None]).addcmul_(
            shaded(person[..., :3], change), opacity[own][..., None]
        )
    return colour, opacity


def _stretch(nodes: Tensor, motion: Tensor, faces: Tensor) -> Tensor:
    """(N,) the most that any edge at each node grows."""
    first, second = faces.flatten(), faces.roll(1, 1).flatten()
    edges = nodes[first] - nodes[second]
    growth = (edges + motion[first] - motion[second]).norm(dim=1) / edges.norm(dim=1)
    return torch.zeros(len(nodes)).scatter_reduce_(0, first, growth, "amax")
