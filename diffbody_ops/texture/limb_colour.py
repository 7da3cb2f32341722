"""The colours of a limb's hidden stretches."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import (
    blur,
    centres,
    grow,
    look_up,
    sample,
    spread,
)
from ..perception.items import Item
from ..perception.snapping import extended
from .complete import completed
from .curves import bridged, extents, smoothed
from .limb_outline import SHADOW_M
from .limb_view import LimbView

REPEAT_M = 0.12  # the longest stretch of a limb that stands in for a hidden one


def _repeated(good: Tensor, items: Tensor, unit: float) -> Tensor:
    """For each row, one of the bool `good` rows: the nearest stretch of one item, to and fro."""
    rows = torch.arange(len(good))
    nearest = rows[good][(rows[:, None] - rows[good]).abs().argmin(1)]
    steps = torch.arange(round(REPEAT_M * unit))
    onward = (nearest[:, None] + (nearest - rows).sign()[:, None] * steps).clamp(0, len(good) - 1)
    length = (good[onward] & (items[onward] == items[nearest, None])).cumprod(1).sum(1)
    phase = (nearest - rows).abs() % (2 * length)
    return onward[rows, torch.minimum(phase, 2 * length - 1 - phase)]


def colours_of(
    view: LimbView, twin: LimbView, known: Tensor, edges: Tensor, wanted: Tensor, cloth: Tensor
) -> Tensor:
    """Hidden stretches come from the twin or from further along, and gaps from around them."""
    unit, colour, items = view.unit, view.chart.colour, view.items
    width = edges.diff(dim=0)[0]
    lacking = smoothed(known.sum(1) / width, 0.015 * unit) < 0.35
    lacking &= view.along_m > 0.05
    theirs = grow(twin.plain, -SHADOW_M * unit) & (twin.resolution[:, None] > 0.5)
    rows = torch.arange(len(width))
    borrowed = lacking & (theirs.sum(1) > 0.5 * width)
    sources = [(twin, theirs, rows, borrowed)]
    plain = known & (items != Item.ACCESSORY)
    good = (plain.sum(1) > 0.55 * width) & (view.along_m > 0.08)
    if good.sum() > 0.03 * unit:
        sources.append(
            (view, plain, _repeated(good, items[:, len(items.T) // 2], unit), lacking & ~borrowed)
        )
    for source, theirs, their_rows, borrowed in sources:
        if borrowed.sum() < 0.04 * unit:
            continue
        their_edges, present = extents(theirs)
        their_edges = smoothed(torch.stack([bridged(e, present) for e in their_edges]), 0.02 * unit)
        their_edges = their_edges[:, their_rows].flip([0] if source is twin else [])
        places = centres(Box.of_image(known).size)
        shares = (places[..., 0] - edges[0, :, None]) / width[:, None]
        places[..., 0] = their_edges[0, :, None].lerp(their_edges[1, :, None], shares.clamp(0, 1))
        places[..., 1] = their_rows[:, None] + 0.5
        copied, their_items = sample(source.chart.colour, places), look_up(source.items, places)
        usable = (sample(theirs.float(), places) > 0.9) & wanted
        both = usable & known & (their_items == items)
        if both.sum() > 0.001 * unit**2:  # the two sides are seldom in the same light
            gain = spread(((colour + 0.05) / (copied + 0.05)).log(), both.float())
            copied = ((copied + 0.05) * blur(gain, 0.02 * unit).exp() - 0.05).clamp(0, 1)
        taken = usable & borrowed[:, None] & ~grow(known, 0.004 * unit)
        colour, known = torch.where(taken[..., None], copied, colour), known | taken
        items = extended(torch.where(taken, their_items, items), known, 3)
    if known.sum() < 0.002 * unit**2:
        return cloth
    return completed(colour, known, items, wanted, unit)
