"""The canvas: the photo's own, or one grown to hold the edited person."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..core.box import Box
from ..core.limits import check_pixels
from ..core.pixels import look_up
from ..scene.reshape import warped_nodes
from ..scene.scene import scene_of
from ..texture.avatar import Avatar
from ..texture.pieces import cut_sides

MARGIN_M = 0.05
SLACK_M = 0.015  # a sole that dips this far over the edge is not worth a word


def _places(avatar: Avatar) -> tuple[Tensor, Tensor]:
    """The (N, 2) pixels of points all over the person, in the photo and in the edited pose."""
    cutout = avatar.texture.cutout
    if avatar.pose is avatar.stance:
        nodes, motion = warped_nodes(avatar)
        solid = look_up(cutout.alpha, cutout.grid.to_cells(nodes)) > 0.5
        return nodes[solid], (nodes + motion)[solid]
    before, after = [], []
    for one in scene_of(avatar).layers:
        layer, used = one.layer, one.faces.unique()
        used = used[look_up(layer.whole[..., 3], layer.texels[used]) > 0.5]
        # A hand that stands in for a hidden one counts as having been in view.
        before.append(
            layer.places[used]
            if layer.in_photo
            else torch.tensor(cutout.grid.size).expand(len(used), 2) / 2
        )
        after.append(one.cells[used])
    return cutout.grid.to_px(torch.cat(before)), cutout.grid.to_px(torch.cat(after))


def _needed(avatar: Avatar, before: Tensor, after: Tensor, margin_m: float) -> Box:
    """The box of the person at their `_places`. Past an edge that cuts them, there is no more."""
    body = avatar.body
    margin = round(margin_m * body.camera.focal_px / float(avatar.pose.position[2]))
    frame, cut = (
        Box(0, 0, *body.camera.size),
        cut_sides(avatar.texture.cutout, avatar.texture.pieces),
    )
    moved = (after - before).norm(dim=1) > 0.5
    # What the frame cut off stays cut off, unless it has swung to another side.
    stays = (
        ((before < 0) & (after < 0)) | ((before > frame.corners[1]) & (after > frame.corners[1]))
    ).any(1)
    chosen = after[moved & ~stays]
    if len(chosen) == 0:
        return Box(0, 0, 0, 0)
    low, high = Box.around(chosen).grown(margin).corners
    low = torch.where(cut[0], low.clamp(frame.corners[0], frame.corners[1]), low)
    high = torch.where(cut[1], high.clamp(frame.corners[0], frame.corners[1]), high)
    return Box.around(torch.stack([low, high]))


def _overflows(avatar: Avatar, before: Tensor, after: Tensor) -> bool:
    whole = avatar.canvas == Box.of_image(avatar.body.photo)
    shown = avatar.texture.picture if whole else avatar.canvas
    return shown | _needed(avatar, before, after, -SLACK_M) != shown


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
