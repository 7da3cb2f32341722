"""Hands and feet: rigid layers at the end of a limb."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.skeleton import Part
from ..core.box import Box
from ..core.pixels import (
    blur,
    centres,
    depth_in,
    distance_to,
    grow,
    joined_to,
    look_up,
    ramp,
    spread,
)
from ..perception.parser import distance_to_bones
from .cutout import Cutout
from .lattice import lattice_over
from .layer import Chart, Layer, seen_shares, smooth_outline
from .ribbon import across_of, angle_of, wrapped

STUB_M, REACH_M = 0.05, 0.28  # how far a tip runs back under its limb, and on from its joint
STEP_M = 0.006
SMOOTH_M = 0.003  # finer wiggles of a hand's outline are the matte's
_DOWN = torch.tensor([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Tip:
    """Its picture's rows run along the limb's last bone."""

    layer: Layer
    joint: Tensor  # (2,) in texels
    aside: float  # texels from there to the middle of its stub
    width_m: float  # of that stub
    bend: float  # clockwise radians from that bone to the tip's own axis
    area_m2: float  # past the joint
    length_m: float
    cut: bool  # by the frame

    @cached_property
    def fist(self) -> Tensor:
        """(N,) the share of each vertex in the place where it holds things."""
        past = (self.layer.texels - self.joint).norm(dim=1) * (
            self.layer.texels[:, 1] > self.joint[1]
        )
        return normalize(past * self.layer.thickness_m + 1e-9, p=1, dim=0)


def tip_size(unit: float) -> tuple[tuple[int, int], Tensor]:
    """The size of a tip's picture, and its joint's place in it."""
    half, stub = round(REACH_M * unit), round((STUB_M + 0.03) * unit)
    return (2 * half, stub + half), torch.tensor([half, stub]).float()


def seen_tip(points: Tensor, part: Part, cutout: Cutout, mask: Tensor) -> Tip:
    """What the photo shows past the last joint of a limb with (4, 2) `points` and these pixels."""
    unit = cutout.cells_per_m
    size, joint = tip_size(unit)
    offsets, along = centres(size) - joint, normalize(points[2] - points[1], dim=0)
    chart = Chart.at(points[2] + offsets @ torch.stack([across_of(along), along]), cutout)
    upper, lower, tip = distance_to_bones(chart.places, torch.stack([points[:-1], points[1:]], 1))
    past_m = offsets[..., 1] / unit
    limb = chart.take(mask) & (chart.alpha > 0.3)
    own = limb & (torch.minimum(lower, tip) < upper.clamp_min(0.04 * unit))
    own &= (past_m > -STUB_M) | (tip < lower)
    own = joined_to(own, tip < 0.04 * unit)
    own &= joined_to(grow(own, 1), grow(own, -0.008 * unit))  # no finger tip floats

    others = (chart.alpha > 0.5) & ~limb
    opacity = chart.alpha * smooth_outline(
        grow(own, 2) & ~grow(others, 0.001 * unit), 0.0016 * unit
    )
    opacity = smooth_outline(opacity, SMOOTH_M * unit, 0.56)
    opacity *= torch.maximum(ramp(past_m, -STUB_M, -0.6 * STUB_M), (tip < lower).float())
    pure = own & (distance_to(others) > 0.002 * unit + 1) & (chart.alpha > 0.8)
    real = ramp(blur(pure.float(), 0.7), 0.4, 0.9) * pure
    colour = torch.lerp(spread(chart.colour, pure.float()), chart.colour, real[..., None])
    seen = seen_shares(chart, own, real, opacity)
    layer = tip_layer(torch.cat([colour, opacity[..., None]], -1), seen, chart.places, part, unit)

    stub = own & (past_m < 0) & (past_m > -0.025) & (lower < 0.06 * unit)
    aside = float(offsets[stub][:, 0].mean().nan_to_num())
    past = own & (tip < lower)
    beyond = offsets[past] - torch.tensor([aside, 0]) if past.sum() > 8 else _DOWN[None]
    return Tip(
        layer,
        joint,
        aside,
        float(stub.sum(1).max()) / unit,
        float(wrapped(angle_of(beyond.mean(0)) - angle_of(_DOWN))),
        len(beyond) / unit**2,
        float(beyond.norm(dim=1).quantile(0.98)) / unit,
        bool((grow(past, 2) & ~chart.in_frame).any()),
    )


def tip_layer(whole: Tensor, seen: Tensor, places: Tensor, part: Part, unit: float) -> Layer:
    """A lattice over a small picture, whose texels lie at (h, w, 2) `places`."""
    solid = whole[..., 3] > 0.5
    lattice = lattice_over(grow((seen[..., 0] > 0) | solid, 2), max(round(STEP_M * unit), 2))
    origin, right, down = places[0, 0], places[0, 1] - places[0, 0], places[1, 0] - places[0, 0]
    nodes = lattice.nodes
    rest = origin + (nodes - 0.5) @ torch.stack([right, down])
    thickness = (0.012 * look_up(depth_in(solid), nodes).clamp_min(0) / unit).sqrt()
    parts = torch.full((len(nodes),), part)
    return Layer(nodes, rest, lattice.faces, thickness, parts, whole, seen)


def mirror_image(tip: Tip, part: Part, gain: Tensor) -> Tip:
    """A tip for the other limb, with its colours multiplied by (3,) `gain`."""
    layer, width = tip.layer, Box.of_image(tip.layer.whole).width
    whole = (layer.whole.flip(1) * torch.cat([gain, torch.ones(1)])).clamp_(0, 1)
    texels = layer.texels * torch.tensor([-1, 1]) + torch.tensor([width, 0])
    seen = torch.nn.functional.pad(whole[..., 3:], (0, 3))
    parts = torch.full_like(layer.parts, part)
    mirrored = replace(layer, texels=texels, whole=whole, seen=seen, parts=parts, in_photo=False)
    joint = torch.stack([width - tip.joint[0], tip.joint[1]])
    return replace(tip, layer=mirrored, joint=joint, aside=-tip.aside, bend=-tip.bend)
