"""The trunk with its hair as one solid, which has sides and a back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..body.skeleton import BODY_JOINTS, Joint
from ..core.box import Box
from ..core.pixels import (
    blur,
    centres,
    distance_to,
    grow,
    look_up,
    ramp,
    sample,
    spread,
)
from ..core.raster import Fragments, rasterise, vertex_normals
from ..perception.items import GARMENTS, Item, among, trait
from ..perception.snapping import extended
from .back import Behind, closed_coat
from .guess import GRAZING, Unrolled, both_halves
from .hull import Bare, Hull, hull_of
from .layer import Layer, grid_faces
from .shoe import Shoe, shoes_of
from .solid import Solid

if TYPE_CHECKING:
    from .layers import Layers

CROTCH_M, HEM_M = 0.1, 0.1  # below the hips; and how much of a garment's end is its hem
THIGH_M = (-0.02, 0.13)  # over which the trunk rounds off into legs that are apart from it
RIM_M = 0.004  # of the outline, whose colour is half the background's
ASTRAY_M = 0.02  # how far two photos' outlines of one body may disagree
HIPS_M = 0.55  # below the neck's joint
PROFILE = (0.7, 0.8)  # the sine of a head's turn, between which it comes to be seen in profile
BETTER = (0.05, 0.2)  # in the cosine of its view, for another photo to take over


@dataclass(frozen=True, eq=False)
class Front:
    """The trunk with its hair, on its own texels. Colour and items carry on past the outline."""

    colour: Tensor
    items: Tensor
    solid: Tensor


class Closed:
    """Each part is made on first use, with the legs or without them."""

    def __init__(self, layers: Layers) -> None:
        self._layers, self._unit = layers, layers.cutout.cells_per_m
        self._hulls: dict[bool, Hull] = {}
        self._coloured: dict[bool, Layer] = {}

    @cached_property
    def shoes(self) -> list[Shoe | None]:
        return shoes_of(self._layers)

    def solid(self, legs_apart: bool) -> Solid:
        return self._hull(legs_apart).solid

    def layer(self, legs_apart: bool) -> Layer:
        """The solid, with the front unrolled on the left of its pictures, and then the back."""
        if legs_apart not in self._coloured:
            self._coloured[legs_apart] = self._all_round(self._hull(legs_apart))
        return self._coloured[legs_apart]

    def outline(self, legs_apart: bool) -> Tensor:
        """The solid's opacity on the trunk's texels. A coat closes over what it shows in front."""
        trunk = self._layers.trunk_alone if legs_apart else self._layers.trunk
        return torch.maximum(trunk.whole, self._layers.hair.whole)[..., 3].maximum(self._coat)

    @cached_property
    def _coat(self) -> Tensor:
        return closed_coat(self.front.items, self.front.solid, self._unit)

    @cached_property
    def front(self) -> Front:
        layers, frame = self._layers, self._layers.form.lattice.frame
        trunk, hair = layers.trunk.whole, layers.hair.whole
        opacity = torch.maximum(trunk, hair)[..., 3:]
        colour = trunk[..., :3].lerp(hair[..., :3], hair[..., 3:] / opacity.clamp_min(1e-3))
        items = look_up(layers.pieces.items, frame.to_cells(centres(frame.size)))
        items, solid = items.where(hair[..., 3] > 0.5, layers.items), opacity[..., 0] > 0.5
        within = grow(solid, -max(RIM_M * self._unit, 1.5))
        within = within if within.any() else solid
        items = extended(items, within & (items != Item.BACKGROUND))
        return Front(spread(colour, within.float()), items, solid)

    @cached_property
    def _bare(self) -> Bare:
        return Bare.of(self._layers.body, self._layers.cutout, self._layers.form)

    def _hull(self, legs_apart: bool) -> Hull:
        if legs_apart in self._hulls:
            return self._hulls[legs_apart]
        layers, unit, items, solid = self._layers, self._unit, self.front.items, self.front.solid
        trunk, lattice = layers.trunk, layers.form.lattice
        coat, outline = self._coat, self.outline(legs_apart)

        hips = lattice.frame.to_texels(layers.cutout.project(layers.body.pose.position))[1]
        hangs = coat | solid & among(items, GARMENTS) & ~trait(items, "on_legs")
        hem = hangs & (torch.arange(len(solid))[:, None] > hips + CROTCH_M * unit)
        hem[: Box.of_mask(grow(hem, -2)).bottom - round(HEM_M * unit)] = False
        under_hem = hem.cummax(0).values
        fuller = ramp(distance_to(solid & (outline < 0.5) & ~under_hem) / unit, *THIGH_M).sqrt()
        clings = trait(items.masked_fill(coat, Item.COAT), "snug").clamp(max=1)

        faces = grid_faces(torch.arange(len(trunk.texels)).view_as(layers.form.middle))
        faces = faces[look_up(coat, lattice.texels).flatten()[faces].all(1)]
        faces = torch.cat([trunk.faces, layers.hair.faces, faces]).unique(dim=0)
        # A head that the frame cuts ends as the body's does, and not as its own mirror image.
        kept = (lattice.texels[..., 1] > -lattice.step) | self._bare.covered
        faces = faces[kept.flatten()[faces].all(1)]
        tube, fields = solid | coat | under_hem, torch.stack([fuller, clings], -1)
        hull = hull_of(trunk, faces, outline, tube, fields, layers.form, self._bare, unit)
        return self._hulls.setdefault(legs_apart, hull)

    def _all_round(self, hull: Hull) -> Layer:
        layers, solid, trunk = self._layers, hull.solid, self._layers.trunk
        lattice = layers.form.lattice
        own = solid.of(trunk.texels).clamp(torch.ones(2), torch.tensor(lattice.frame.size) - 1)
        flat = own + pad(hull.unrolled_m[:, None] * self._unit, (0, 1))
        box = Box.around(flat).grown(4)
        flat -= box.corners[0]
        # Past the photo's edge the trunk is its own mirror image, and shares its texels.
        mirrored = (solid.of(lattice.texels.flatten(0, 1)) - own).abs().amax(1) > 1
        faces = solid.faces.chunk(2)[0]
        drawn = rasterise(flat, 1 + hull.angles + 2 * mirrored, faces, box.size)
        texels = _laid(drawn, own)
        half = self._unrolled(hull, drawn, texels)
        halves, shares = both_halves(half), torch.ones_like(half.angles)
        facing = [half.head_on * half.angles.cos(), 0 * half.angles]
        # Two photos' hems lie a little apart, and no leg may show above this one's.
        skirt = among(half.items, GARMENTS) & (half.behind.above_m < -HIPS_M)
        for other in layers.others:
            for side, values in enumerate(self._seen_in(other, solid).chunk(2)):
                colour, cosine, bare = other.closed.at(_laid(drawn, values))
                share = ramp(cosine, *map(math.cos, GRAZING[::-1]))
                share *= ramp(cosine - facing[side], *BETTER) * ~(bare & skirt)
                halves[side] = halves[side].lerp(colour, share[..., None])
                facing[side] = facing[side].lerp(cosine, share)
                shares = shares if side else shares * (1 - share)

        plain = (trunk.whole[..., 3] > 0.99) & (layers.hair.whole[..., 3] < 0.01)
        real = sample(trunk.seen[..., 2] * plain, texels) * half.head_on * shares
        seen = torch.stack([real, real, real, sample(trunk.seen, texels)[..., 3]], -1)
        flat[solid.back, 0] += box.width
        return Layer(
            flat,
            lattice.frame.to_cells(own),
            solid.faces,
            solid.heights_m.abs(),
            trunk.parts[solid.vertices],
            pad(torch.cat(halves, 1), (0, 1), value=1),
            torch.cat([seen, 0 * seen], 1),
        )

    def _unrolled(self, hull: Hull, drawn: Fragments, texels: Tensor) -> Unrolled:
        bare, front = self._bare, self.front
        fields = torch.stack([*bare.rest.unbind(-1)[:2], bare.normals[..., 1], bare.scalp], -1)
        aside_m, *rest = (
            _laid(drawn, one[:, None])[..., 0]
            for one in hull.solid.of(fields.flatten(0, 1)).unbind(1)
        )
        frames = self._layers.body.bones.orientations
        facing = -float(frames[Joint.SPINE3, 2, 2])
        in_profile = float(ramp(frames[Joint.HEAD, 2, 0].abs(), *PROFILE))
        return Unrolled(
            sample(front.colour, texels, sharp=True).clamp_(0, 1),
            look_up(front.items, texels),
            drawn.covered,
            _laid(drawn, hull.angles[:, None])[..., 0],
            Behind(aside_m.abs(), rest[0], rest[1], rest[2], facing, in_profile),
            self._unit,
        )

    def at(self, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For (h, w, 3) texels and cosines: colours, the cosines on the trunk, and bare skin."""
        texels, near = seen[..., :2].contiguous(), grow(self.front.solid, ASTRAY_M * self._unit)
        colour = sample(self.front.colour, texels, sharp=True).clamp_(0, 1)
        cosines = seen[..., 2] * sample(blur(near.float(), 3.0), texels, 0)
        return colour, cosines, look_up(grow(self.front.items == Item.SKIN, 2), texels)

    def _seen_in(self, other: Layers, solid: Solid) -> Tensor:
        """(M, 3) each vertex's texel in another photo's trunk, and the cosine of that view."""
        layers, form = self._layers, self._layers.form
        depth = solid.of(form.middle.flatten()) - solid.heights_m
        points = layers.cutout.unproject(solid.of(form.lattice.places.flatten(0, 1)), depth)
        before, after = layers.body.bones, other.body.bones
        turns = (after.rotations @ before.rotations.mT)[BODY_JOINTS]
        levers = points[:, None] - before.positions[BODY_JOINTS]
        by_bone = torch.einsum("jab,mjb->mja", turns, levers) + after.positions[BODY_JOINTS]
        points = (solid.of(form.weights.flatten(0, 1))[..., None] * by_bone).sum(1)
        cosines = -(vertex_normals(points, solid.faces) * normalize(points, dim=1)).sum(1, True)
        texels = other.form.lattice.frame.to_texels(other.cutout.project(points))
        return torch.cat([texels, cosines], 1)


def _laid(drawn: Fragments, values: Tensor) -> Tensor:
    """(M, C) values of a half's vertices as a picture, carried on past its rim."""
    return spread(drawn.interpolate(values), drawn.covered.float())
