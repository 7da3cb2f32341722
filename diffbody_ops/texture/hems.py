"""Carries the borders between items on, behind what hides them."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import Grid, blur, centres, look_up, resize
from ..perception.items import Item

CELLS_PER_M, ROUNDS, REACH_CELLS = 100, 12, 2.5
OUTER_FAVOUR = 1.12  # a coat lies over all else, so it wins a near tie


def straightened(items: Tensor, known: Tensor, hidden: Tensor, unit: float) -> Tensor:
    """The uint8 items, with their borders in the bool `hidden` region drawn taut like threads.

    This is threshold dynamics (Merriman, Bence and Osher 1992), held fast at the `known` pixels.
    """
    box = Box.of_mask(hidden).grown(round(0.05 * unit)) & Box.of_image(hidden)
    if not hidden.any():
        return items
    grid = Grid.over(box, min(CELLS_PER_M / unit, 1))
    places = grid.to_px(centres(grid.size))
    labels, free, fast = (look_up(one, places) for one in (items, hidden & ~known, known))
    names = labels[free | fast].unique()
    if len(names) < 2:
        return items
    weights = (free | fast) * torch.where(names == Item.COAT, OUTER_FAVOUR, 1)[:, None, None]
    for _ in range(ROUNDS):
        votes = torch.stack(
            [blur(v, REACH_CELLS) for v in (labels == names[:, None, None]) * weights]
        )
        labels = torch.where(free, names[votes.max(0).indices], labels)
    best, fine = torch.stack([resize(one, box.size) for one in votes]).max(0)
    result = items.clone()
    changes = (hidden & ~known)[box.slices] & (best > 0.01)
    result[box.slices] = torch.where(changes, names[fine], items[box.slices])
    return result
