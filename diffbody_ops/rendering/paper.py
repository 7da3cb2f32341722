"""Draws the paper's coarse picture: the bare body, with the photo projected through it."""

from __future__ import annotations

import torch

from ..core.pixels import cut, resize, sample
from ..core.raster import rasterise
from ..texture.avatar import Avatar
from ..texture.visibility import invisible_faces, reflection_padded
from .drawing import Drawing, sources, working_grid


def draw_plain(avatar: Avatar) -> Drawing:
    body, cutout = avatar.body, avatar.texture.cutout
    model, camera, box = body.model, body.camera, cutout.grid.box
    before, after = body.vertices, model.vertices(avatar.shape, avatar.pose)
    seen_px = camera.project(after)
    grid = working_grid(avatar, seen_px)
    drawn = rasterise(grid.to_cells(seen_px), after[:, 2], model.faces, grid.size)
    opacity = resize(drawn.covered.float(), grid.box.size)
    flow = resize(drawn.interpolate(camera.project(before) - seen_px), grid.box.size)
    places = sources(flow / opacity[..., None].clamp_min(1e-6), grid.box)
    texture = reflection_padded(cut(body.photo, box), cutout.pixels[..., 3] > 0.5)
    colour = sample(texture, places - torch.tensor([box.x, box.y])) * opacity[..., None]
    unseen = drawn.scatter(invisible_faces(before, model.faces, camera)[drawn.faces].float())
    return Drawing(grid, colour, opacity, unseen, torch.ones_like(unseen))
