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
    local_mean,
    look_up,
    ramp,
    sample,
    spread,
)
from ..core.raster import Fragments, rasterise, vertex_normals
from ..perception.items import GARMENTS, Item, among, trait
from ..perception.snapping import extended
from .back import Behind, closed_coat, hair_behind, items_behind, only_in_front
from .complete import completed
from .hair import hair_like, strands
from .hull import Bare, Hull, hull_of
from .layer import Layer, grid_faces
from .shoe import Shoe, shoes_of
from .solid import Solid

if TYPE_CHECKING:
    from .layers import Layers

# Round a cross-section, a photo's pixels are drawn out too far to use between these angles.
GRAZING = (math.radians(54), math.radians(66))
CROTCH_M, HEM_M = 0.1, 0.1  # below the hips; and how much of a garment's end is its hem
RIM_M = 0.004  # of the outline, whose colour is half the background's
# The light on guessed surface: from above, and falling off toward the rim.
FROM_ABOVE, FALLING_OFF, NAPE_SHADE = 0.35, 0.12, 0.88
STRAND_M = (0.008, 0.06)  # of hair that ends above the nape, and of long hair


@dataclass(frozen=True, eq=False)
class Side:
    """One side of the trunk with its hair."""

    colour: Tensor  # (h, w, 3)
    items: Tensor
    known: Tensor  # from 0 to 1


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

    @cached_property
    def _opacity(self) -> Tensor:
        return torch.maximum(self._layers.trunk.whole[..., 3], self._layers.hair.whole[..., 3])

    @cached_property
    def front(self) -> Side:
        layers, frame = self._layers, self._layers.form.lattice.frame
        trunk, hair = layers.trunk.whole, layers.hair.whole
        colour = trunk[..., :3].lerp(
            hair[..., :3], hair[..., 3:] / self._opacity[..., None].clamp_min(1e-3)
        )
        items = look_up(layers.pieces.items, frame.to_cells(centres(frame.size)))
        items = torch.where(hair[..., 3] > 0.5, items, layers.items)
        solid = self._opacity > 0.5
        within = grow(solid, -max(RIM_M * self._unit, 1.5))
        within = within if within.any() else solid
        items = extended(items, within & (items != Item.BACKGROUND))
        return Side(spread(colour, within.float()), items, solid.float())

    @cached_property
    def _bare(self) -> Bare:
        return Bare.of(self._layers.body, self._layers.cutout, self._layers.form)

    def _hull(self, legs_apart: bool) -> Hull:
        if legs_apart not in self._hulls:
            layers, items, solid = self._layers, self.front.items, self._opacity > 0.5
            trunk, lattice = layers.trunk, layers.form.lattice
            coat = closed_coat(items, solid, self._unit)
            outline = (layers.trunk_alone if legs_apart else trunk).whole[..., 3]
            outline = outline.maximum(layers.hair.whole[..., 3]).maximum(coat.float())
            hips = lattice.frame.to_texels(layers.cutout.project(layers.body.pose.position))[1]
            hangs = coat | solid & among(items, GARMENTS) & ~trait(items, "on_legs")
            ends = hangs & (torch.arange(len(solid))[:, None] > hips + CROTCH_M * self._unit)
            ends[: Box.of_mask(grow(ends, -2)).bottom - round(HEM_M * self._unit)] = False
            tube = solid | coat | ends.cummax(0).values
            thighs = solid & (outline < 0.5) & ~ends.cummax(0).values
            fuller = ramp(distance_to(thighs) / self._unit, -0.02, 0.13).sqrt()
            fit = torch.where(coat, Item.COAT, items)
            fields = torch.stack([fuller, trait(fit, "snug").clamp(max=1)], -1)
            faces = grid_faces(torch.arange(len(trunk.texels)).view_as(layers.form.middle))
            faces = faces[look_up(coat, lattice.texels).flatten()[faces].all(1)]
            faces = torch.cat([trunk.faces, layers.hair.faces, faces]).unique(dim=0)
            self._hulls[legs_apart] = hull_of(
                trunk, faces, outline, tube, fields, layers.form, self._bare, self._unit
            )
        return self._hulls[legs_apart]

    def _all_round(self, hull: Hull) -> Layer:
        layers, solid, unit, front = self._layers, hull.solid, self._unit, self.front
        trunk, frame = layers.trunk, layers.form.lattice.frame
        own = solid.of(trunk.texels).clamp(torch.ones(2), torch.tensor(frame.size) - 1)
        flat = own + torch.stack([hull.unrolled_m * unit, 0 * hull.angles], 1)
        box = Box.around(flat).grown(4)
        flat, half = flat - box.corners[0], solid.faces[: len(solid.faces) // 2]
        # Past the photo's edge the trunk is its own mirror image, and shares its texels.
        mirrored = (solid.of(layers.form.lattice.texels.flatten(0, 1)) - own).abs().amax(1) > 1
        drawn = rasterise(flat, 1 + hull.angles + 2 * mirrored, half, box.size)

        def laid(values: Tensor, back: bool = False) -> Tensor:
            """(M, C) values of one half's vertices as a picture, carried on past its rim."""
            return _carried_on(drawn, values[len(values) // 2 :] if back else values)

        texels, angles = laid(own), laid(hull.angles[:, None])[..., 0]
        colour, items = (
            sample(front.colour, texels, sharp=True).clamp_(0, 1),
            look_up(front.items, texels),
        )
        inside, head_on = drawn.covered, ramp(angles, *GRAZING[::-1])
        bare = self._bare
        rest, normals, scalp = (
            laid(solid.of(one.flatten(0, 1)))
            for one in (bare.rest, bare.normals, bare.scalp[..., None])
        )
        is_back = bool(layers.body.bones.orientations[Joint.SPINE3, 2, 2] < 0)
        behind = Behind(rest[..., 0].abs(), rest[..., 1], scalp[..., 0], is_back)

        wanted = items_behind(items, inside, behind, unit)
        dropped = (wanted != items) | only_in_front(
            colour, items, inside & (head_on > 0), behind, unit
        )
        kept = ramp(blur(grow(dropped & inside, 0.005 * unit).float(), 0.002 * unit), 0.5, 0.05)
        # Skin has no pattern that would show as streaks, and its rim has the ear.
        smooth = (items == Item.SKIN).float()
        flank = (angles > GRAZING[0]) & (wanted == Item.COAT) & (items != Item.HAIR)
        known = head_on.maximum(smooth) * ~(flank & (items != Item.COAT))
        sides = [
            Side(colour, wanted.where(flank, items), known),
            Side(colour, wanted, head_on * kept),
        ]
        guessed = self._guessed(sides, inside, behind, normals, angles)

        ones = torch.ones(len(own))
        facing = [head_on * angles.cos(), 0 * angles]
        seen = sample(trunk.seen, texels)
        real = (
            seen[..., 2]
            * sample(
                (trunk.whole[..., 3] > 0.99) * (layers.hair.whole[..., 3] < 0.01) * 1.0, texels
            )
            * head_on
        )
        for other in layers.others:
            places, cosines = self._seen_in(other, solid)
            for back in (False, True):
                texels, cosine = (
                    laid(places, back),
                    laid(cosines[:, None] * ones[:, None], back)[..., 0],
                )
                theirs = other.closed.front
                cosine = cosine * sample(
                    blur(grow(theirs.known > 0, 0.02 * other.cutout.cells_per_m).float(), 3.0),
                    texels,
                    0,
                )
                share = ramp(cosine, *(math.cos(one) for one in GRAZING[::-1]))
                share *= ramp(cosine - facing[back], 0.05, 0.2)
                guessed[back] = guessed[back].lerp(
                    sample(theirs.colour, texels, sharp=True).clamp_(0, 1), share[..., None]
                )
                facing[back] = facing[back].lerp(cosine, share)
                real = real if back else real * (1 - share)

        seen = torch.stack([real, real, real, seen[..., 3]], -1)
        flat[solid.back, 0] += box.width
        return Layer(
            flat,
            frame.to_cells(own),
            solid.faces,
            solid.heights_m.abs(),
            trunk.parts[solid.vertices],
            pad(torch.cat(guessed, 1), (0, 1), value=1),
            torch.cat([seen, 0 * seen], 1),
        )

    def _guessed(
        self, sides: list[Side], inside: Tensor, behind: Behind, normals: Tensor, angles: Tensor
    ) -> list[Tensor]:
        """The front and the back, with what is not known of each made from the rest."""
        unit, (front, back), wanted = self._unit, sides, grow(inside, 2)
        hair, skin = (
            inside & (front.items == item) & (angles < GRAZING[1])
            for item in (Item.HAIR, Item.SKIN)
        )
        pictures = []
        for side in sides:
            known = inside & (side.known > 0.5) & (side.items != Item.HAIR)
            cloth = wanted & ~among(side.items, (Item.HAIR, Item.SKIN))
            made = (
                completed(side.colour, known, side.items, cloth, unit)
                if known.any()
                else side.colour
            )
            pictures.append(made)
        # The two halves meet in one tone.
        alike = (inside & (front.items == back.items) & (angles > GRAZING[0])).float()
        step = local_mean(pictures[1] - pictures[0], alike, 0.015 * unit) * alike[..., None]
        step *= 0.5 * ramp(angles, GRAZING[0], 1.4)[..., None]
        pictures = [(pictures[0] + step).clamp_(0, 1), pictures[1] - step]
        neck = skin & (behind.above_m > -0.1)
        if skin.any():
            tone = front.colour[neck if neck.any() else skin].median(0).values * NAPE_SHADE
            bare = (back.items == Item.SKIN) & ((behind.above_m > -0.2) | (back.known < 0.5))
            pictures[1] = pictures[1].lerp(
                tone, blur(bare.float(), 0.7)[..., None] * (behind.above_m > -0.4)[..., None]
            )
        form = normals[..., 1] * trait(back.items, "snug").clamp(max=1)
        light = 1 - FROM_ABOVE * blur(form, 0.012 * unit) * angles.cos()
        rounded = (
            1 + FALLING_OFF * (angles.cos() - 0.7) * (1 - back.known) * angles.cos().abs().sqrt()
        )
        light *= rounded
        pictures[1] = (pictures[1] * light[..., None]).clamp_(0, 1)

        scalp = inside & (behind.scalp > 0.5)
        source = (
            hair
            if hair.sum() > 0.001 * unit**2
            else scalp & (behind.above_m > behind.above_m[inside].max() - 0.04)
        )
        if not (source.any() and scalp.any()):
            return pictures
        top = centres(Box.of_image(inside).size)[scalp]
        crown = torch.stack([top[:, 0].mean(), top[:, 1].min()])
        reach = ramp(-behind.above_m[source].quantile(0.02), -0.12, -0.04)
        grain = strands(
            Box.of_image(inside).size,
            crown,
            float(STRAND_M[0] + reach * (STRAND_M[1] - STRAND_M[0])),
            unit,
        )
        below_m = (torch.arange(len(inside))[:, None] - crown[1]) / unit
        made = hair_like(front.colour, source, grain, below_m, unit)
        own = blur((front.items == Item.HAIR).float(), 0.7)[..., None]
        pictures[0] = pictures[0].lerp(made.lerp(front.colour, front.known[..., None]), own)
        pictures[1] = pictures[1].lerp(
            made, hair_behind(front.items, inside, behind, grain, unit)[..., None]
        )
        return pictures

    def _seen_in(self, other: Layers, solid: Solid) -> tuple[Tensor, Tensor]:
        """Each vertex's texel in another photo's trunk, and the cosine at which that sees it."""
        layers, form = self._layers, self._layers.form
        depth = solid.of(form.middle.flatten()) - solid.heights_m
        points = layers.cutout.unproject(solid.of(form.lattice.places.flatten(0, 1)), depth)
        before, after = layers.body.bones, other.body.bones
        turns = (after.rotations @ before.rotations.mT)[BODY_JOINTS]
        by_bone = ((points[:, None] - before.positions[BODY_JOINTS])[..., None, :] @ turns.mT)[
            ..., 0, :
        ]
        weights = solid.of(form.weights.flatten(0, 1))[..., None]
        points = (weights * (by_bone + after.positions[BODY_JOINTS])).sum(1)
        cosines = (vertex_normals(points, solid.faces) * -normalize(points, dim=1)).sum(1)
        return other.form.lattice.frame.to_texels(other.cutout.project(points)), cosines


def _carried_on(drawn: Fragments, values: Tensor) -> Tensor:
    return spread(drawn.interpolate(values), drawn.covered.float())
