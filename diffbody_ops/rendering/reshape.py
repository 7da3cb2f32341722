"""Draws a change of shape: the person's own pixels, carried along by the warp."""

from __future__ import annotations

import torch
from torch import Tensor

from ..body.skeleton import Joint
from ..core.box import Box
from ..core.pixels import blur, centres, inside, ramp, resize, sample
from ..core.raster import rasterise
from ..scene.reshape import warped_nodes
from ..texture.avatar import Avatar
from ..texture.cutout import Cutout
from .drawing import WISPS_M, Drawing, movement, sources, working_grid
from .shading import Painted

HEAD_M = (0.2, 0.14)
STRETCHED = (1.45, 1.9)  # from which stretch the texture starts to count as invented, and fully


def draw_reshaped(avatar: Avatar, paint: Painted) -> Drawing:
    warp, cutout = avatar.texture.warp, avatar.texture.cutout
    nodes, motion = warped_nodes(avatar)
    grid, faces = working_grid(avatar, nodes + motion), warp.lattice.faces
    depth = warp.depth.max() + 1 - warp.depth
    drawn = rasterise(grid.to_cells(nodes + motion), depth, faces, grid.size)
    beyond = ~inside(
        nodes.round(), (avatar.body.camera.size[0] + 1, avatar.body.camera.size[1] + 1)
    )
    doubt = torch.maximum(ramp(_stretch(nodes, motion, faces), *STRETCHED), beyond.float())
    values = drawn.interpolate(torch.cat([-motion, doubt[:, None], torch.ones(len(nodes), 1)], 1))

    distance_m = values[..., :2].norm(dim=-1) * cutout.grid.scale / cutout.cells_per_m
    # Earrings and stray hairs come along however far, if the backdrop lets them be told from it.
    places, plate = grid.to_px(centres(grid.size)), avatar.texture.plate
    head = avatar.body.camera.project(avatar.body.bones.positions[Joint.HEAD])
    on_head = ramp((places - head).norm(dim=-1) * cutout.grid.scale / cutout.cells_per_m, *HEAD_M)
    wisps = ramp(distance_m, *WISPS_M[::-1]).maximum(
        on_head * grid.take_from(plate.grid, plate.calm)
    )
    values[..., 2], doubt = wisps, values[..., 2].clone()
    colour, opacity = _carried(avatar, paint.cutout, resize(values, grid.box.size), grid.box)
    left = rasterise(
        grid.to_cells(nodes) / 4, depth, faces, (-(-grid.size[0] // 4), -(-grid.size[1] // 4))
    )
    distance = motion.norm(dim=1, keepdim=True)
    moved = resize(left.interpolate(distance)[..., 0], grid.size)
    moved = torch.maximum(moved, values[..., :2].norm(dim=-1))
    moved = movement(torch.maximum(moved, 3 * blur(moved, 0.015 * cutout.cells_per_m)))
    origins = cutout.grid.to_cells(places + values[..., :2])
    moved = torch.maximum(moved, sample(paint.changed, origins, 0))
    invented = doubt.maximum(sample(paint.invented, origins, 0)) * resize(opacity, grid.size)
    return Drawing(grid, colour, opacity, invented, moved)


def _carried(avatar: Avatar, cutout: Cutout, values: Tensor, box: Box) -> tuple[Tensor, Tensor]:
    """Colour and opacity, from each pixel's flow (2), share of wisps and cover by the sheet."""
    colour, opacity = torch.empty(*values.shape[:2], 3), torch.empty(values.shape[:2])
    for band in box.bands():
        own = band.relative_to(box).slices
        places, covered = sources(values[own][..., :2], band), values[own][..., 3] > 0.999
        person = cutout.at(places)
        wisps = sample(avatar.texture.wisps, places.sub_(cutout.grid.box.corners[0]), 0)
        opacity[own] = person[..., 3] * covered
        colour[own] = wisps.mul_((values[own][..., 2] * covered)[..., None])
        colour[own].addcmul_(person[..., :3], opacity[own][..., None])
    return colour, opacity


def _stretch(nodes: Tensor, motion: Tensor, faces: Tensor) -> Tensor:
    """(N,) the most that any edge at each node grows."""
    first, second = faces.flatten(), faces.roll(1, 1).flatten()
    edges = nodes[first] - nodes[second]
    growth = (edges + motion[first] - motion[second]).norm(dim=1) / edges.norm(dim=1)
    return torch.zeros(len(nodes)).scatter_reduce_(0, first, growth, "amax")
