"""The canvas: the photo's own, or one grown to hold the edited person."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..body.skeleton import ANKLES, KNUCKLES
from ..core.box import Box
from ..core.limits import check_pixels
from ..core.pixels import inside
from ..texture.avatar import Avatar
from ..texture.labels import LOAD_PIECES

MARGIN_M = 0.05
SLACK_M = 0.015  # a sole that dips this far over the edge is not worth a word


def _places(avatar: Avatar) -> tuple[Tensor, Tensor]:
    """The (N, 2) points of the person and their loads, in the photo and in the edited pose."""
    body = avatar.body
    bones = body.model.bones(avatar.shape, avatar.pose)
    now = body.outfit.vertices(avatar.shape, bones)
    before, after = body.camera.project(body.vertices), body.camera.project(now)
    for load, knuckle in zip(LOAD_PIECES, KNUCKLES, strict=True):
        box = Box.of_mask(avatar.texture.labels.piece == load)
        if not box.empty:
            corners = avatar.texture.cutout.grid.to_px(box.corners)
            was, grip = (body.camera.project(b.positions[knuckle]) for b in (body.bones, bones))
            before, after = torch.cat([before, corners]), torch.cat([after, corners + grip - was])
    return before, after


def _needed(avatar: Avatar, before: Tensor, after: Tensor, margin_m: float) -> Box:
    """The box of what the photo showed of the person, at its `_places` in the edited pose."""
    body = avatar.body
    margin = round(margin_m * body.camera.focal_px / float(avatar.pose.position[2]))
    # What the frame cut off stays cut off, unless it has swung to another side.
    size = torch.tensor(body.camera.size)
    reach = abs(margin) + 0.02 * float(size.max())
    cut_low, cut_high = before.amin(0) < 0, before.amax(0) > size
    stays = ((before < reach) & cut_low & (after < 3 * reach)).any(1)
    stays |= ((before > size - reach) & cut_high & (after > size - 3 * reach)).any(1)
    moved = (after - before).norm(dim=1) > 0.5
    chosen = after[
        moved & ~stays & (inside(before, body.camera.size) | ~inside(after, body.camera.size))
    ]
    if len(chosen) == 0:
        return avatar.canvas
    box = Box.around(chosen).grown(margin)
    # Below a half-length photo there is no more person to show, so the canvas does not grow there.
    if body.camera.project(body.bones.positions[ANKLES])[:, 1].min() > size[1]:
        box = replace(box, height=min(box.bottom, avatar.canvas.bottom) - box.y)
    return box


def _overflows(avatar: Avatar, before: Tensor, after: Tensor) -> bool:
    return avatar.canvas | _needed(avatar, before, after, -SLACK_M) != avatar.canvas


def leaves_canvas(avatar: Avatar) -> bool:
    return _overflows(avatar, *_places(avatar))


def extend_canvas(avatars: Sequence[Avatar]) -> list[Avatar]:
    """Gives all edits of one photo the same canvas, grown to hold each of them."""
    canvases: dict[int, Box] = {}
    for avatar in avatars:
        canvas = canvases.get(id(avatar.body), avatar.canvas) | avatar.canvas
        places = _places(avatar)
        if _overflows(avatar, *places):
            canvas |= _needed(avatar, *places, MARGIN_M)
        canvases[id(avatar.body)] = canvas
        check_pixels(canvas.size, "The extended canvas")
    return [replace(avatar, canvas=canvases[id(avatar.body)]) for avatar in avatars]
