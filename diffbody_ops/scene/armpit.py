"""Joins a lifted arm to the flank below it in one smooth outline."""

from __future__ import annotations

import math
from dataclasses import replace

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

FLANK_M, ARM_M = 0.07, 0.16  # the web's ends: below the armpit, and along the arm
OPEN_DEGREES = (62.0, 95.0)  # between flank and arm; in a narrower angle a crease is right
HANDLES = (0.55, 0.36)  # of the curve, as shares of its chord: in a right angle, and opened out
SOFT_M = 0.075  # how far into the trunk its outline's motion reaches
STATIONS = 32


def with_web(
    sheet: Sheet, arm: Placed, ribbon: Ribbon, shoulder: Shoulder, layers: Layers
) -> tuple[Sheet, Placed]:
    """The trunk and the arm, with their outlines drawn onto a curve from the one to the other."""
    unit, lattice = shoulder.unit, layers.form.lattice
    cells = arm.cells.view(*ribbon.across.shape, 2)
    columns = torch.arange(cells.shape[1])
    if shoulder.outward @ across_of(shoulder.down) > 0:
        columns = columns.flip(0)  # so that they run from the arm's top to its underside
    under, row = cells[:, columns[-2]], int((ribbon.along_m - ARM_M).abs().argmin())
    flank = _flank(shoulder, layers)
    if flank is None:
        return sheet, arm
    start, lower = lattice.follow(sheet.cells, flank)
    end, chord = under[row], under[row] - start
    axis = cells[:, 1:-1].mean(1)
    up, onward = normalize(start - lower, dim=0), normalize(axis[row + 3] - axis[row - 3], dim=0)
    opening = math.degrees(float((-up @ onward).clamp(-1, 1).acos()))
    amount = ramp(torch.tensor(opening), *OPEN_DEGREES) * (onward @ shoulder.outward > 0)
    if amount == 0:
        return sheet, arm

    handle = chord.norm() * float(np.interp(opening, (90, 150), HANDLES))
    t = torch.linspace(0, 1, 4 * STATIONS)[:, None]
    curve = (1 - t) ** 3 * start + 3 * (1 - t) ** 2 * t * (start + handle * up)
    curve = curve + 3 * (1 - t) * t**2 * (end - handle * onward) + t**3 * end
    normal = across_of(normalize(chord, dim=0))
    frame = torch.stack([chord / chord.square().sum(), normal * (normal @ shoulder.outward).sign()])

    def local(points: Tensor) -> Tensor:
        """The share of the chord, and cells outward of it."""
        return (points - start) @ frame.T

    along = (torch.arange(STATIONS) + 0.5) / STATIONS
    wanted, _ = _outline(local(curve))
    edge, reached = _outline(local(lattice.follow(sheet.cells, _solid_near(shoulder, layers))))
    # The trunk reaches out as far as the joint. From there on it only gives way.
    joint = float(local(lattice.follow(sheet.cells, shoulder.pivot))[0])
    step = (wanted - edge).clamp(max=0.025 * unit) * reached
    step = torch.where(step > 0, step * ramp(along, joint + 0.1, joint - 0.1), step)
    step = smoothed(bridged(step, reached), 1.2) * ramp(along, 0, 0.15)
    share, outward = local(sheet.cells).unbind(-1)
    depth_m = (_at(smoothed(edge, 2), share) - outward) / unit
    push = _at(step, share) * ramp(depth_m, SOFT_M, 0) * ramp(share, 1.3, 1) * (share > 0)
    sheet = replace(sheet, cells=sheet.cells + amount * push[..., None] * frame[1])

    share, outward = local(under).unbind(-1)
    push = (_at(wanted, share) - outward).clamp(-0.01 * unit, 0.04 * unit)
    push = push * ramp(ribbon.along_m, -0.03, 0.02) * (torch.arange(len(push)) < row)
    spans = ramp(columns.argsort().float(), 0.4 * len(columns), len(columns) - 2)
    cells = cells + amount * (smoothed(push, 1.0)[:, None] * spans)[..., None] * frame[1]
    return sheet, replace(arm, cells=cells.flatten(0, 1))


def _solid(places: Tensor, layers: Layers) -> Tensor:
    return look_up(layers.trunk.whole[..., 3], layers.form.lattice.frame.to_texels(places)) > 0.5


def _solid_near(shoulder: Shoulder, layers: Layers) -> Tensor:
    """(N, 2) places all over the trunk around a shoulder."""
    offsets = (centres((90, 110)).flatten(0, 1) - torch.tensor([45, 35])) * 0.003 * shoulder.unit
    places = shoulder.pivot + offsets @ torch.stack([shoulder.outward, shoulder.down])
    return places[_solid(places, layers)]


def _flank(shoulder: Shoulder, layers: Layers) -> Tensor | None:
    """(2, 2) the outline where the web starts, and a little lower. None if it is far off."""
    unit = shoulder.unit
    rows = (shoulder.armpit - shoulder.pivot) @ shoulder.down + torch.tensor([0, 0.05]) * unit
    steps = torch.linspace(-0.09, 0.1, 96)[:, None] * unit * shoulder.outward
    rays = shoulder.pivot + (rows + FLANK_M * unit)[:, None, None] * shoulder.down + steps
    lengths = _solid(rays, layers).cumprod(1).sum(1)
    if lengths.min() == 0 or lengths.max() == len(steps):
        return None
    return rays[[0, 1], lengths]


def _outline(points: Tensor) -> tuple[Tensor, Tensor]:
    """At each station, how far out (N, 2) local points reach, and whether there are any."""
    points = points[(points[:, 0] >= 0) & (points[:, 0] < 1)]
    edge = torch.full((STATIONS,), -torch.inf)
    edge.scatter_reduce_(0, (points[:, 0] * STATIONS).long(), points[:, 1], "amax")
    return bridged(edge, edge.isfinite()), edge.isfinite()


def _at(values: Tensor, shares: Tensor) -> Tensor:
    place = (shares * STATIONS - 0.5).clamp(0, STATIONS - 1.001)
    return torch.lerp(values[place.long()], values[place.long() + 1], place.frac())
