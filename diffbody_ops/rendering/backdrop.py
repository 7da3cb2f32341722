"""What the edited person stands in front of: the plate, their shadow, and any new canvas."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, centres, cut, ramp, resize, sample
from ..scene.scene import Scene
from ..texture.avatar import Avatar
from ..texture.fill import fill
from ..texture.plate import FILL_CELLS, foot_places

LIFTED_M = (0.06, 0.2)  # a foot's shadow fades as the foot rises from the first to the second


def blank_canvas(avatar: Avatar) -> Tensor:
    """The photo on the avatar's canvas, with the scene carried on over any new area."""
    photo, canvas = avatar.body.photo, avatar.canvas
    frame = Box.of_image(photo)
    if canvas == frame:
        return photo.clone()
    plate, grid = avatar.texture.plate, Grid.within(canvas, FILL_CELLS)
    empty = photo.clone()
    empty[plate.grid.box.slices] = plate.image
    old = resize(cut(torch.ones(frame.size[::-1]), canvas, 0), grid.size) > 0.999
    picture = resize(fill(grid.take(empty), ~old, old).image, canvas.size).clone()
    picture[frame.relative_to(canvas).slices] = photo
    return picture


def shadow_change(avatar: Avatar, scene: Scene | None) -> tuple[Box, Tensor] | None:
    """A box of the canvas, and there the light at the feet in the new pose over that in the old.

    None if the feet have not moved.
    """
    body, plate = avatar.body, avatar.texture.plate
    before = foot_places(body.bones.positions)
    after = foot_places(body.model.bones(avatar.shape, avatar.pose).positions)
    lift = (after[:, 1].max() - after[:, 1]) - (before[:, 1].max() - before[:, 1])
    steps_px = body.camera.project(after) - body.camera.project(before)
    if scene is not None:
        steps_px = scene.feet / avatar.texture.cutout.grid.scales
    if steps_px.abs().max() * plate.grid.scale < 0.5 or not plate.shadows.any():
        return None
    corners = plate.grid.to_px(Box.of_mask(plate.shadows.amax((0, 3))).grown(1).corners)
    box = Box.around(torch.cat([corners, *(corners + step for step in steps_px)])) & avatar.canvas
    if box.empty:
        return None
    grid = Grid.over(box, plate.grid.scale)
    places = grid.to_px(centres(grid.size))
    old, new = (
        torch.stack(
            [
                sample(s, plate.grid.to_cells(places - step), 0)
                for s, step in zip(plate.shadows, steps, strict=True)
            ]
        )
        for steps in (0 * steps_px, steps_px)
    )
    new *= ramp(lift, *LIFTED_M[::-1])[:, None, None, None]
    return box, resize((1 - new).prod(0) / (1 - old).prod(0), box.size)
