"""What the photo shows of an arm or a leg, laid out straight along its bones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..body.skeleton import ARM_JOINTS, Joint
from ..core.pixels import (
    grow,
    joined_to,
    pieces,
)
from ..perception.items import GARMENTS, Item, among
from ..perception.parser import distance_to_bones
from ..perception.snapping import extended
from .complete import usual_pixels
from .curves import extents, smoothed
from .cutout import Cutout
from .layer import Chart
from .ribbon import bend_of, on_ribbon

START_M, END_M, HALF_WIDTH_M = -0.09, 0.02, 0.17  # of the ribbon, around its bones
SCRAP_M = 0.13  # what runs further along an edge is a stripe or a shade
HEM_M = 0.015  # this near to a hem, the outline may still be the sleeve's
OVERLAP_M = (0.025, 0.004)  # before the last joint, where the hand or the foot takes over


@dataclass(frozen=True, eq=False)
class LimbView:
    """What the photo shows of a limb. Rows run along it, at the cutout's cells per metre."""

    chain: tuple[Joint, ...]
    joints: Tensor  # (3, 2) in cells
    lengths_m: Tensor
    along_m: Tensor  # (h,)
    bare: Tensor  # (h,) the bare limb's width in cells
    chart: Chart
    own: Tensor
    foreign: Tensor  # the part of that which is the other arm's hand
    items: Tensor  # carried on from `own`
    unit: float

    @cached_property
    def odd(self) -> Tensor:
        """Its pixels whose colour is unusual for their item."""
        odd = torch.zeros_like(self.own)
        for item in self.items[self.own].unique().tolist():
            region = self.own & (self.items == item)
            odd |= region & ~usual_pixels(self.chart.colour, region, self.unit)
        return odd

    @cached_property
    def plain(self) -> Tensor:
        """Its own pixels, without scraps of other things along its edges."""
        usual = self.items == _mostly(self.items, self.own, self.unit)[:, None]
        odd = self.odd & (self.items != Item.SKIN)
        for item in self.items[self.own & ~usual].unique().tolist():  # a slanted hem is no scrap
            region = self.own & (self.items == item)
            odd |= region & ~joined_to(region, usual)
        plain, widths = self.own & ~grow(self.foreign, 0.008 * self.unit), self.own.sum(1)
        for scrap in pieces(joined_to(odd, grow(~self.own, 2)), 3):
            rows = scrap.any(1)
            crosses = (scrap.sum(1) > 0.6 * widths).any()  # as a cuff or a hem does
            if not crosses and rows.sum() < SCRAP_M * self.unit and self.along_m[rows][0] > 0.03:
                plain &= ~scrap
        return plain

    @cached_property
    def edges(self) -> Tensor:
        return extents(self.plain)[0]

    @cached_property
    def width(self) -> Tensor:
        return self.edges.diff(dim=0)[0].clamp_min(0)

    @property
    def ends_bare(self) -> bool:
        rows = (self.along_m - self.lengths_m.sum() + OVERLAP_M[0]).abs() < 0.008
        return bool((self.items[rows, self.own.shape[1] // 2] == Item.SKIN).float().mean() > 0.5)

    @cached_property
    def resolution(self) -> Tensor:
        """(h,) 1 where the limb lies in the picture's plane, and 0 where it points at the lens."""
        shown = self.joints.diff(dim=0).norm(dim=1) / (self.lengths_m * self.unit)
        return smoothed(shown[(self.along_m > self.lengths_m[0]).long()], 0.02 * self.unit)


def ribbon_rows(lengths_m: Tensor, unit: float) -> Tensor:
    return (
        START_M
        + (torch.arange(round((lengths_m.sum().item() + END_M - START_M) * unit)) + 0.5) / unit
    )


def view_limb(
    chain: tuple[Joint, ...],
    points: Tensor,
    lengths_m: Tensor,
    bare_m: Tensor,
    cutout: Cutout,
    mask: Tensor,
    items: Tensor,
) -> LimbView:
    """Args:
    points: (4, 2) its joints and its tip, in cells.
    bare_m: its bare width at each of its `ribbon_rows`.
    mask: its pixels, on the cutout's grid.
    """
    unit = cutout.cells_per_m
    along_m, half = ribbon_rows(lengths_m, unit), round(HALF_WIDTH_M * unit)
    across = (torch.arange(-half, half) + 0.5).expand(len(along_m), -1)
    chart = Chart.at(on_ribbon(points[:3], lengths_m, along_m, across, unit), cutout)
    own = chart.take(mask) & (chart.alpha > 0.5)

    # A limb that is folded lies over itself, with its far end in front.
    past_m = (along_m - lengths_m[0])[:, None]
    ends = torch.stack([points[:2], points[1:3], points[2:]])
    ends[1, 0] = points[1].lerp(points[2], 0.35)
    upper, lower, tip = distance_to_bones(chart.places, ends)
    radius = (0.5 * bare_m[along_m > lengths_m[0]].mean() + 0.008) * unit
    if bend_of(points[:3]).abs() > 1.5:
        own &= ~((past_m < -0.03) & (torch.minimum(lower, tip) < radius))
        own &= ~((past_m > 0.03) & (upper < across.abs()) & (across.abs() > radius))
    own = joined_to(own, grow(own, -0.006 * unit) & (across.abs() < 0.6 * unit * bare_m[:, None]))
    labels = extended(chart.take(items).T.contiguous(), own.T.contiguous()).T.contiguous()
    labels = _without_trinkets(labels, own)
    foreign = _lying_on_sleeve(labels, own, along_m, unit) & (chain in ARM_JOINTS)
    labels = torch.where(foreign, extended(labels, own & ~foreign), labels)
    return LimbView(
        chain, points[:3], lengths_m, along_m, bare_m * unit, chart, own, foreign, labels, unit
    )


def _lying_on_sleeve(items: Tensor, own: Tensor, along_m: Tensor, unit: float) -> Tensor:
    """Bool: skin above the end of a sleeve, which must be a hand that rests on it."""
    sleeved = among(_mostly(items, own, unit), GARMENTS) & own.any(1)
    sleeved = grow(sleeved[None], -HEM_M * unit)[0]
    above = sleeved.flip(0).cummax(0).values.flip(0) & sleeved.cummax(0).values
    return (items == Item.SKIN) & (
        above & (along_m < along_m[sleeved | ~sleeved.any()].max() - 0.03)
    )[:, None]


def _mostly(items: Tensor, own: Tensor, unit: float) -> Tensor:
    """(h,) the commonest item around each row."""
    counts = torch.zeros(len(items), len(Item)).scatter_add_(1, items.long(), own.float())
    return smoothed(counts.T, 0.01 * unit).argmax(0)


def _without_trinkets(items: Tensor, own: Tensor) -> Tensor:
    """A watch or a bracelet does not carry on along a hidden arm."""
    plain = own & (items != Item.ACCESSORY)
    return torch.where(own, items, extended(items, plain, 3)) if plain.any() else items
