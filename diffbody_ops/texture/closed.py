"""The trunk with its hair as one solid, which has sides and a back."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..body.skeleton import Joint
from ..core.pixels import centres, look_up, ramp, spread
from .back import back_of
from .form import Form
from .layer import Layer
from .solid import Solid, solid_of

if TYPE_CHECKING:
    from .layers import Layers

UNROLLED = 0.15  # more shows print twice, and less draws it out into streaks
GRAZING = 0.86  # of the half width, past which the photo sees the trunk edge-on


class Closed:
    """Each part is made on first use, with the legs or without them."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._solids: dict[bool, Solid] = {}

    @cached_property
    def _both_sides(self) -> tuple[Tensor, Tensor]:
        layers = self._layers
        trunk, hair, frame = layers.trunk.whole, layers.hair.whole, layers.form.lattice.frame
        share = hair[..., 3:] / torch.maximum(trunk[..., 3:], hair[..., 3:]).clamp_min(1e-3)
        front = torch.cat(
            [trunk[..., :3].lerp(hair[..., :3], share), torch.maximum(trunk, hair)[..., 3:]], -1
        )
        items = look_up(layers.pieces.items, frame.to_cells(centres(frame.size)))
        items = torch.where(hair[..., 3] > 0.5, items, layers.items)
        joints = layers.body.bones.positions[[Joint.HEAD, Joint.NECK, Joint.PELVIS]]
        spine = frame.to_texels(layers.cutout.project(joints))
        return front, back_of(front, items, spine, layers.cutout.cells_per_m)

    def solid(self, legs_apart: bool) -> Solid:
        layers = self._layers
        if legs_apart not in self._solids:
            trunk = layers.trunk_alone if legs_apart else layers.trunk
            self._solids[legs_apart] = trunk_solid(trunk, layers.hair, layers.form)
        return self._solids[legs_apart]

    def layer(self, legs_apart: bool) -> Layer:
        """The solid, with its colours all round."""
        layers, solid = self._layers, self.solid(legs_apart)
        unit = layers.cutout.cells_per_m
        return all_round(solid, layers.trunk, layers.hair, layers.form, self._both_sides, unit)


def trunk_solid(trunk: Layer, hair: Layer, form: Form) -> Solid:
    """Its back has none of the front's relief."""
    opacity = torch.maximum(trunk.whole[..., 3], hair.whole[..., 3])
    solid = solid_of(trunk, torch.cat([trunk.faces, hair.faces]).unique(dim=0), opacity)
    smooth = solid.of(trunk.thickness_m - form.relief.flatten())
    smooth = smooth.clamp_min(0.002) * (solid.heights_m != 0)
    return replace(solid, heights_m=torch.where(solid.back, -smooth, solid.heights_m))


def all_round(
    solid: Solid, trunk: Layer, hair: Layer, form: Form, sides: tuple[Tensor, Tensor], unit: float
) -> Layer:
    """The solid as a layer, with the front on its pictures' left half and the back on their right.

    Args:
        sides: (h, w, 4) from the front, and (h, w, 3) from behind.
    """
    (front, back), frame = sides, form.lattice.frame
    # The photo has few pixels of the flanks. They take those beside them, unrolled.
    aside = solid.of(form.aside.flatten())
    half = solid.of((form.bulge + form.aside.abs()).flatten())
    forward = solid.of((form.thickness / form.roundness).flatten()) * (solid.heights_m != 0)
    sine = (aside / torch.hypot(aside, forward)).nan_to_num()
    past = (sine.abs().clamp(max=1).asin() - math.asin(GRAZING)).clamp_min(0)
    inward_m = (sine.abs() - GRAZING).clamp_min(0) * half + UNROLLED * past * half
    texels = solid.of(trunk.texels) - torch.stack([inward_m * sine.sign() * unit, 0 * sine], 1)

    within = ramp(front[..., 3], 0.8, 1)
    whole = torch.cat([spread(front[..., :3], within), spread(back, within)], 1)
    real = trunk.seen[..., 2] * (trunk.whole[..., 3] > 0.99) * (hair.whole[..., 3] < 0.01)
    seen = torch.stack([real, real, real, trunk.seen[..., 3]], -1)
    places = frame.to_cells(texels)
    texels = texels.clamp(torch.ones(2), torch.tensor(frame.size) - 1)
    texels[solid.back, 0] += front.shape[1]
    return Layer(
        texels,
        places,
        solid.faces,
        solid.heights_m.abs(),
        trunk.parts[solid.vertices],
        pad(whole, (0, 1), value=1),
        torch.cat([seen, 0 * seen], 1),
    )
