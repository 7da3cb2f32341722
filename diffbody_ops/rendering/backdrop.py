"""What the edited person stands in front of: the plate, their shadow, and any new canvas."""

from __future__ import annotations

import cv2
import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, centres, ramp, resize, sample
from ..scene.scene import Scene
from ..texture.avatar import Avatar
from ..texture.plate import foot_places

REFLECTED = 0.16  # of the photo's shorter side: this far out, its reflection is twice as long
# Writing is made of strokes that are narrower than this, and stand out by this.
PLAIN_CELLS, STROKE_CELLS, STROKE_CONTRAST = 300_000, 11, (0.07, 0.14)
EVEN_GROUND = (0.06, 0.035)
LIFTED_M = (0.06, 0.2)  # a foot's shadow fades as the foot rises from the first to the second


def blank_canvas(avatar: Avatar) -> Tensor:
    """The photo on the avatar's canvas, with the scene carried on over any new area."""
    photo, canvas = avatar.body.photo, avatar.canvas
    frame = Box.of_image(photo)
    if canvas == frame:
        return photo.clone()
    plate = avatar.texture.plate
    empty = photo.clone()
    empty[plate.grid.box.slices] = plate.image
    picture = _mirrored(empty, canvas)
    picture[frame.relative_to(canvas).slices] = photo
    return picture


def _mirrored(scene: Tensor, canvas: Box) -> Tensor:
    """A picture, carried on to a larger box as its own reflection, without any writing.

    Patches from elsewhere would break every line at the old edge. The reflection is stretched more
    and more, so that it does not read as one.
    """
    frame = Box.of_image(scene)
    grid = Grid.within(frame, PLAIN_CELLS)
    small = grid.take(scene)
    usual = (
        torch.from_numpy(cv2.medianBlur((small * 255).round().byte().numpy(), STROKE_CELLS)) / 255
    )
    strokes = ramp(blur((small - usual).norm(dim=-1), 2.0), *STROKE_CONTRAST)
    # Leaves are strokes too, but have no even ground between them.
    strokes *= ramp(blur((usual - blur(usual, 5.0)).norm(dim=-1), 6.0), *EVEN_GROUND)
    size, places = frame.corners[1], centres(canvas.size) + canvas.corners[0]
    edge = places.clamp(torch.zeros(2), size)
    beyond, reach = places - edge, REFLECTED * size.min()
    sources = edge - beyond.sign() * reach * (beyond.abs() / reach).log1p()
    depth = beyond.abs().amax(-1) / reach
    plain = sample(torch.cat([blur(usual, 1.0), strokes[..., None]], -1), grid.to_cells(sources))
    share = torch.maximum(plain[..., 3] * ramp(depth, 0, 0.15), 0.4 * ramp(depth, 1, 6))
    return torch.lerp(sample(scene, sources), plain[..., :3], share[..., None])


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
