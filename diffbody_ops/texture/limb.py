"""An arm or a leg as a ribbon: its pixels laid out straight along its bones.

There its outline is two smooth curves, its twin is its mirror image, and a bend is no special case.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from ..body.skeleton import PART_OF_JOINT, Joint
from ..core.pixels import (
    blur,
    look_up,
    ramp,
)
from .curves import between, smoothed
from .layer import Layer, grid_faces, seen_shares
from .limb_colour import colours_of
from .limb_outline import ends_of, outline_of, relaxed_edges, without_flaps
from .limb_view import START_M, LimbView
from .ribbon import bend_of, on_ribbon

ROW_M, COLUMNS = 0.008, 13
MOST_GAIN, BELIEVED = 0.6, 0.45  # the log of how much lighter than its twin a limb may be
CUFF_M = 0.025  # how much wider than the wrist one is
FOLD_COSTS = 0.5  # a sleeve that the photo has folded keeps its creases


@dataclass(frozen=True, eq=False)
class Ribbon:
    """A limb's layer, whose vertices are a grid. Each `across` is (R, C) cells from the bones."""

    layer: Layer
    chain: tuple[Joint, ...]
    joints: Tensor
    lengths_m: Tensor
    along_m: Tensor  # (R,)
    across: Tensor  # as the photo has it
    across_whole: Tensor  # at its full width
    across_relaxed: Tensor  # and centred on its bones, without the crease of its joint
    bare: Tensor  # (R,) the bare limb's half width
    hidden: Tensor  # (R,) the share of its width that something hides
    shown: float  # the share of it that the photo shows well
    ends_bare: bool

    @cached_property
    def root_colour(self) -> Tensor:
        """(3,) of its first stretch."""
        texels = self.layer.texels.view(*self.across.shape, 2)[(self.along_m - 0.05).abs() < 0.04]
        return look_up(self.layer.whole, texels[:, 2:-2])[..., :3].mean((0, 1))


def ribbon_of(view: LimbView, twin: LimbView, cloth: Tensor, cuffed: bool) -> Ribbon:
    """Args:
    cloth: (h, w, 3) what to make the limb of, if the photo shows neither it nor its twin.
    cuffed: whether a sleeve ends over a hand that is not the photo's, and so needs an edge.
    """
    unit, size = view.unit, view.own.shape[1]
    full, narrow, clean = outline_of(view, twin)
    opacity = between(narrow, size) * ends_of(view, narrow, cuffed)
    opacity *= without_flaps(view, narrow)
    known = clean & (view.resolution[:, None] > 0.3)
    colour = colours_of(view, twin, known, narrow, opacity > 0.01, cloth)
    real = ramp(blur(known.float(), max(0.002 * unit, 0.8)), 0.5, 0.95) * known

    # Vertices lie on smooth curves near the outline, whose details are the opacity's.
    soft_full, soft = (smoothed(edges, 0.015 * unit) for edges in (full, narrow))
    relaxed = relaxed_edges(view, soft_full)
    outward = torch.tensor([[-1.0], [1.0]])
    reach = torch.maximum(outward * narrow, torch.where(view.width > 0, outward * view.edges, -1e4))
    pool = 2 * round(0.02 * unit) + 1
    margin = smoothed(max_pool1d(reach - outward * soft, pool, 1, pool // 2), 0.005 * unit) + 3
    rows = torch.linspace(
        0, len(view.along_m) - 1, round(len(view.along_m) / (ROW_M * unit))
    ).long()
    shares = torch.linspace(0, 1, COLUMNS)

    def columns(edges: Tensor) -> Tensor:
        outer = edges + outward * margin.clamp_min(2) * edges.diff(dim=0) / soft.diff(dim=0)
        inner = edges[0, :, None].lerp(edges[1, :, None], shares)
        return torch.cat([outer[0, :, None], inner, outer[1, :, None]], 1)[rows] - size / 2

    across, along_m = columns(soft), view.along_m[rows]
    texels = torch.stack([across + size / 2, (rows[:, None] + 0.5).expand_as(across)], -1)
    depth = pad((shares * (1 - shares)).sqrt(), (1, 1))
    parts = torch.tensor([PART_OF_JOINT[joint] for joint in view.chain])
    layer = Layer(
        texels.flatten(0, 1),
        on_ribbon(view.joints, view.lengths_m, along_m, across, unit).flatten(0, 1),
        grid_faces(torch.arange(across.numel()).view_as(across)),
        (soft_full.diff(dim=0)[0, rows, None] / unit * depth).flatten(),
        parts[(along_m > view.lengths_m[0]).long()].repeat_interleave(COLUMNS + 2),
        torch.cat([colour, opacity[..., None]], -1),
        seen_shares(view.chart, view.own, real, opacity),
    )
    wide = (columns(soft_full), columns(relaxed))
    counted = (view.along_m > 0.08) & (view.along_m < view.lengths_m.sum())
    shown = (known.sum(1) / full.diff(dim=0)[0]).clamp(max=1) * view.resolution.clamp(max=0.85)
    shown = shown[counted].mean() * (1 - FOLD_COSTS * ramp(bend_of(view.joints).abs(), 0.7, 2.0))
    hidden = 1 - smoothed((view.width / full.diff(dim=0)[0]).clamp(max=1), 0.02 * unit)
    return Ribbon(
        layer,
        view.chain,
        view.joints,
        view.lengths_m,
        along_m,
        across,
        *wide,
        view.bare[rows] / 2,
        hidden[rows],
        float(shown),
        view.ends_bare,
    )


def mirror_ribbon(twin: Ribbon, own: Ribbon, unit: float) -> Ribbon:
    """The twin's mirror image on a limb's own bones, and in its light."""
    across, whole, relaxed = (
        -one.flip(1) for one in (twin.across, twin.across_whole, twin.across_relaxed)
    )
    off_centre = relaxed[:, [1, -2]].mean(1, keepdim=True) * ramp(own.along_m, 0.15, 0)[:, None]
    across, whole, relaxed = (one - off_centre for one in (across, whole, relaxed))
    ours, theirs = (one.layer.seen[..., 2:3] for one in (own, twin))
    rows = ours.sum(1).minimum(theirs.sum(1)).T / unit
    ours, theirs = (
        ((one.layer.whole[..., :3] * real).sum(1) / real.sum(1).clamp_min(1) + 0.05).T.log()
        for one, real in ((own, ours), (twin, theirs))
    )
    # A sliver of a limb lies in the shade of what hides it, so its tone is only half believed.
    trust = BELIEVED + (1 - BELIEVED) * ramp(
        torch.arange(rows.shape[1]) / unit + START_M, 0.15, 0.05
    )
    grey = (ours - theirs).mean(0).clamp(-MOST_GAIN, MOST_GAIN)
    tint = (ours - theirs - (ours - theirs).mean(0)).clamp(-0.5 * grey.abs(), 0.5 * grey.abs())
    gain = smoothed((grey + tint) * trust * rows, 0.07 * unit)
    gain = (gain / (smoothed(rows, 0.07 * unit) + 0.002)).exp().T[:, None]
    picture = (twin.layer.whole * pad(gain, (0, 1), value=1)).clamp_(max=1)
    layer = Layer(
        twin.layer.texels.view(*across.shape, 2).flip(1).flatten(0, 1),
        on_ribbon(own.joints, own.lengths_m, own.along_m, across, unit).flatten(0, 1),
        own.layer.faces,
        twin.layer.thickness_m,
        own.layer.parts,
        picture,
        pad(pad(picture[..., 3:], (0, 2)), (0, 1), value=1),
        in_photo=False,
    )
    return replace(
        own,
        layer=layer,
        across=across,
        across_whole=whole,
        across_relaxed=relaxed,
        ends_bare=twin.ends_bare,
    )


def tapered(ribbon: Ribbon, wrist_m: float, stands_in: bool, unit: float) -> Ribbon:
    """Fits a bare limb to its hand's wrist, and a cuff loosely to a hand that `stands_in`."""
    if wrist_m == 0 or not (ribbon.ends_bare or stands_in):
        return ribbon
    wrist_m += 0 if ribbon.ends_bare else CUFF_M
    to_end_m, across = ribbon.lengths_m.sum() - ribbon.along_m, ribbon.across_relaxed
    width = across[(to_end_m - 0.012).abs().argmin(), [1, -2]].diff()
    gain = (wrist_m * unit / width).clamp(0.55, 1.2) ** ramp(to_end_m, 0.16, 0.02)
    middle = across[:, [1, -2]].mean(1, keepdim=True)
    return replace(ribbon, across_relaxed=torch.lerp(middle, across, gain[:, None]))
