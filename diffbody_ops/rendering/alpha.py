"""The photo's transparency, carried through an edit."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, cut, grow, resize, spread
from ..texture.avatar import Avatar
from .render import Render

# The transparency behind a person is smooth, so a small grid finds it.
_CELLS = 256 * 256
# Cells around the matte that may still hold some of the person's own alpha.
_MARGIN_CELLS = 3


def edited_alpha(avatar: Avatar, result: Render, *others: Avatar) -> Tensor | None:
    """The edited people over what was behind them. It is None if the photo had no alpha.

    `others` are the rest of a group, in order from the camera.
    """
    if avatar.body.alpha is None:
        return None
    avatars = (avatar, *others)
    before, matte = cut(avatar.body.alpha, avatar.canvas), _matte(avatars, avatar.canvas)
    after = torch.lerp(alpha_behind(avatars), torch.ones(()), result.person_mask)
    return torch.where(result.person_mask == matte, before, after.clamp_(0, 1))


def alpha_behind(avatars: Sequence[Avatar]) -> Tensor:
    """The alpha of the canvas without these people, whose photo has one."""
    alpha, canvas = avatars[0].body.alpha, avatars[0].canvas
    assert alpha is not None
    frame = Box.of_image(alpha)
    matte, grid = _matte(avatars, frame), Grid.within(frame, _CELLS)
    clear = ~grow(grid.take(matte.contiguous()) > 0, _MARGIN_CELLS)
    behind = spread(grid.take(alpha)[..., None], clear.float())[..., 0]
    behind, before = cut(resize(behind.contiguous(), frame.size), canvas), cut(alpha, canvas)
    return torch.where(cut(matte, canvas, 0.0) > 0, torch.minimum(behind, before), before)


def _matte(avatars: Sequence[Avatar], box: Box) -> Tensor:
    cutout = avatars[0].texture.cutout
    own = cut(cutout.pixels[..., 3], box.relative_to(cutout.grid.box), 0.0)
    return own + (1 - own) * _matte(avatars[1:], box) if len(avatars) > 1 else own
