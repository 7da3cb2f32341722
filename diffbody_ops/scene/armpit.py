"""Joins a lifted arm to the trunk in one smooth outline, under the arm."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.pixels import centres, look_up, ramp
from ..texture.curves import bridged, smoothed
from ..texture.layers import Layers
from ..texture.limb import Ribbon
from ..texture.ribbon import across_of
from ..texture.shoulder import Shoulder
from .motion import Sheet
from .placed import Placed

FLANK_M, ARM_M = 0.07, 0.16  # the curve's ends: below the armpit, and on the arm
OPEN_DEGREES = (62.0, 95.0)  # between flank and arm; in a narrower angle a crease is right
HANDLES = (0.55, 0.36)  # of a curve, as shares of its chord: in a right angle, and opened out
SOFT_M = 0.075  # how far into the trunk its outline's motion reaches
MOST_IN_M, MOST_OUT_M = 0.05, 0.025
STATIONS = 32


@dataclass(frozen=True, eq=False)
class _Seam:
    """One outline from the trunk to the arm."""

    ends: Tensor  # (2, 2) in the photo: where it leaves the trunk's outline, and a little before
    columns: Tensor  # the ribbon's, in their order toward this outline
    outward: Tensor  # (2,) roughly away from the person


def smoothly_joined(
    sheet: Sheet, arm: Placed, ribbon: Ribbon, shoulder: Shoulder, layers: Layers
) -> tuple[Sheet, Placed]:
    """The trunk and the arm, with their outlines drawn onto a curve from the one to the other."""
    unit, pivot, down, outward = shoulder.unit, shoulder.pivot, shoulder.down, shoulder.outward
    side = float((outward @ across_of(down)).sign())
    to_top = torch.arange(ribbon.across.shape[1])
    to_top = to_top if side > 0 else to_top.flip(0)

    below = (shoulder.armpit - pivot) @ down + unit * (FLANK_M + torch.tensor([[0], [0.05]]))
    flank = _leaving(pivot + below * down - 0.09 * unit * outward, 0.19 * unit * outward, layers)
    if flank is not None:
        seam = _Seam(flank, to_top.flip(0), outward)
        up, onward = _ways(seam, sheet, arm, ribbon, layers)
        amount = ramp((-up @ onward).clamp(-1, 1).acos().rad2deg(), *OPEN_DEGREES)
        amount = amount * (onward @ outward > 0)
        sheet, arm = _onto_curve(seam, float(amount), sheet, arm, ribbon, shoulder, layers)
    return sheet, arm


def _end_row(ribbon: Ribbon) -> int:
    return int((ribbon.along_m - ARM_M).abs().argmin())


def _ways(
    seam: _Seam, sheet: Sheet, arm: Placed, ribbon: Ribbon, layers: Layers
) -> tuple[Tensor, Tensor]:
    """The unit directions in which a seam starts and ends."""
    start, before = layers.form.lattice.follow(sheet.cells, seam.ends)
    axis, row = arm.cells.view(*ribbon.across.shape, 2)[:, 1:-1].mean(1), _end_row(ribbon)
    return normalize(start - before, dim=0), normalize(axis[row + 3] - axis[row - 3], dim=0)


def _onto_curve(
    seam: _Seam,
    amount: float,
    sheet: Sheet,
    arm: Placed,
    ribbon: Ribbon,
    shoulder: Shoulder,
    layers: Layers,
) -> tuple[Sheet, Placed]:
    if amount == 0:
        return sheet, arm
    unit, lattice, row = shoulder.unit, layers.form.lattice, _end_row(ribbon)
    cells = arm.cells.view(*ribbon.across.shape, 2)
    rim, (first, last) = cells[:, seam.columns[-2]], _ways(seam, sheet, arm, ribbon, layers)
    start, end = lattice.follow(sheet.cells, seam.ends[0]), rim[row]
    chord, bend = end - start, math.degrees(float((first @ last).clamp(-1, 1).acos()))
    handle = chord.norm() * float(np.interp(180 - bend, (90, 150), HANDLES))
    t = torch.linspace(0, 1, 4 * STATIONS)[:, None]
    curve = (1 - t) ** 3 * start + 3 * (1 - t) ** 2 * t * (start + handle * first)
    curve = curve + 3 * (1 - t) * t**2 * (end - handle * last) + t**3 * end
    normal = across_of(normalize(chord, dim=0))
    frame = torch.stack([chord / chord.square().sum(), normal * (normal @ seam.outward).sign()])

    def local(points: Tensor) -> Tensor:
        """The share of the chord, and cells outward of it."""
        return (points - start) @ frame.T

    along = (torch.arange(STATIONS) + 0.5) / STATIONS
    wanted, _ = _outline(local(curve))
    edge, reached = _outline(local(lattice.follow(sheet.cells, _solid_near(shoulder, layers))))
    # The trunk reaches out as far as the joint. From there on it only gives way.
    joint = float(local(lattice.follow(sheet.cells, shoulder.pivot))[0])
    step = (wanted - edge).clamp(-MOST_IN_M * unit, MOST_OUT_M * unit)
    step = torch.where(step > 0, step * ramp(along, joint + 0.2, joint), step)
    step = smoothed(bridged(step, reached), 1.2) * ramp(along, 0, 0.15)

    def pushed(points: Tensor) -> Tensor:
        share, outward = local(points).unbind(-1)
        depth_m = (_at(smoothed(edge, 2), share) - outward) / unit
        push = _at(step, share) * ramp(depth_m, SOFT_M, 0) * ramp(depth_m, -2 * SOFT_M, -SOFT_M)
        return (amount * push * ramp(share, 1.3, 1) * (share > 0))[..., None] * frame[1]

    sheet = replace(sheet, cells=sheet.cells + pushed(sheet.cells))
    cells = cells + pushed(cells) * ramp(ribbon.along_m, 0.01, -0.03)[:, None, None]

    share, outward = local(rim).unbind(-1)
    push = (_at(wanted, share) - outward).clamp(-MOST_IN_M * unit, 0.04 * unit)
    push = push * ramp(ribbon.along_m, -0.03, 0.01) * (torch.arange(len(push)) < row)
    spans = ramp(seam.columns.argsort().float(), 0.4 * len(seam.columns), len(seam.columns) - 2)
    cells = cells + amount * (smoothed(push, 1.0)[:, None] * spans)[..., None] * frame[1]
    return sheet, replace(arm, cells=cells.flatten(0, 1))


def _solid(places: Tensor, layers: Layers) -> Tensor:
    return look_up(layers.trunk.whole[..., 3], layers.form.lattice.frame.to_texels(places)) > 0.5


def _solid_near(shoulder: Shoulder, layers: Layers) -> Tensor:
    """(N, 2) places all over the trunk around a shoulder, without the head."""
    offsets = (centres((60, 110)).flatten(0, 1) - torch.tensor([15, 40])) * 0.003 * shoulder.unit
    places = shoulder.pivot + offsets @ torch.stack([shoulder.outward, shoulder.down])
    return places[_solid(places, layers)]


def _leaving(starts: Tensor, way: Tensor, layers: Layers) -> Tensor | None:
    """Where two rays leave the trunk. None if one starts outside it, or ends inside."""
    rays = starts[:, None] + torch.linspace(0, 1, 96)[:, None] * way
    lengths = _solid(rays, layers).cumprod(1).sum(1)
    return None if lengths.min() == 0 or lengths.max() == 96 else rays[[0, 1], lengths]


def _outline(points: Tensor) -> tuple[Tensor, Tensor]:
    """At each station, how far out (N, 2) local points reach, and whether there are any."""
    points = points[(points[:, 0] >= 0) & (points[:, 0] < 1)]
    edge = torch.full((STATIONS,), -torch.inf)
    edge.scatter_reduce_(0, (points[:, 0] * STATIONS).long(), points[:, 1], "amax")
    return bridged(edge, edge.isfinite()), edge.isfinite()


def _at(values: Tensor, shares: Tensor) -> Tensor:
    place = (shares * STATIONS - 0.5).clamp(0, STATIONS - 1.001)
    return torch.lerp(values[place.long()], values[place.long() + 1], place.frac())
