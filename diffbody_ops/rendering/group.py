"""Renders several people of one photo. Each was dressed with those in front of them taken out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, cut, grow, ramp, resize
from ..texture.avatar import Avatar
from .drawing import Unseen
from .render import Render, close_contacts, empty_scene, over_plate, render
from .repairs import Repairs, repairs

SLIDES_OUT_M = 0.02  # this near to where a person was, what is behind them may be made up


@torch.no_grad()
def render_group(avatars: Sequence[Avatar], step: Callable[[], None] = lambda: None) -> Render:
    """The avatars are in order from the camera, and have one canvas."""
    result = render(avatars[-1], step)
    for index in reversed(range(len(avatars) - 1)):
        result = _over(
            avatars[index], over_plate(avatars[index], step), avatars[index + 1 :], result
        )
    return result


def group_repairs(avatars: Sequence[Avatar], result: Render) -> Repairs:
    needs = [vars(repairs(avatar, result)).values() for avatar in avatars]
    return Repairs(*(torch.stack(maps).amax(0) for maps in zip(*needs, strict=True)))


def _over(avatar: Avatar, front: Render, others: Sequence[Avatar], behind: Render) -> Render:
    """What has changed behind a person is added to their own render, wherever it shows."""
    clear = 1 - front.person_mask
    change = (behind.image - empty_scene(avatar)).mul_(clear[..., None])
    made_up = ramp(change.abs().amax(-1), 0, 0.02) * behind.person_mask * _beside(avatar)
    mask = torch.maximum(front.refine_mask, clear * behind.refine_mask.maximum(made_up))
    person = front.person_mask + clear * behind.person_mask
    unseen = _together([one.unseen for one in (front, behind) if one.unseen])
    front.image.add_(change)
    close_contacts(avatar, front, others, behind.image)
    return Render(front.image.clamp_(0, 1), mask, person, unseen)


def _beside(avatar: Avatar) -> Tensor:
    """On the canvas: where the person was, and a little around."""
    cutout = avatar.texture.cutout
    near = grow(cutout.alpha > 0.5, SLIDES_OUT_M * cutout.cells_per_m).float()
    return cut(resize(near, cutout.grid.box.size), avatar.canvas.relative_to(cutout.grid.box), 0)


def _together(parts: list[Unseen]) -> Unseen | None:
    if len(parts) < 2:
        return next(iter(parts), None)
    first, second = parts
    box: Box = first.grid.box | second.grid.box
    grid = Grid.over(box, min(first.grid.scale, second.grid.scale))

    def most(ours: Tensor, theirs: Tensor) -> Tensor:
        return grid.take_from(first.grid, ours, 0).maximum(grid.take_from(second.grid, theirs, 0))

    return Unseen(grid, most(first.filled, second.filled), most(first.guessed, second.guessed))
