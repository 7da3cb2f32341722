"""Dresses a fitted body: offsets for clothes and hair, and a tube for a skirt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..body.model import BodyModel, Bones, Points, skin
from ..body.skeleton import Part, Pose, part_weights
from ..core.pixels import ramp
from ..core.raster import vertex_normals
from .silhouette import Target, find_rim
from .skirt import skirt
from .surface import ARMS, HANDS, LEGS, LIMB_OF_PART, among, cloth_weights, surface_of

# Gravity keeps clothes closer to the chest and back than they hang at the sides.
DEPTH_SHARE, MOST_DEPTH_M = 0.9, 0.035
SLEEVE_M = 0.075  # cloth further from an arm is a cape or a coat's side
UNDER_HEM = 0.3  # how much leg is kept above the hem, in levels, for when the skirt swings


@dataclass(frozen=True, eq=False)
class Outfit:
    """The dressed surface. Its first vertices are the body model's, and any others the skirt's."""

    points: Points
    faces: Tensor
    parts: Tensor
    hem: float | None

    @cached_property
    def limbs(self) -> Tensor:
        return LIMB_OF_PART[self.parts]

    def vertices(self, shape: Tensor, bones: Bones) -> Tensor:
        return skin(self.points.at(shape), self.points.weights, bones)


def pinned(points: Points, places: Tensor, shape: Tensor, bones: Bones) -> Points:
    """Points that move like `points`, and lie at (N, 3) `places` in this shape and pose."""
    rotations = (points.weights @ bones.rotations.flatten(1)).view(-1, 3, 3)
    rest = torch.linalg.solve(rotations, places - points.weights @ bones.translations)
    return Points(points.template + rest - points.at(shape), points.directions, points.weights)


def dress(model: BodyModel, shape: Tensor, pose: Pose, hem: float | None, target: Target) -> Outfit:
    surface, bones = surface_of(model), model.bones(shape, pose)
    bare, cloth = model.vertices(shape, pose), replace(model.surface, weights=cloth_weights(model))
    tube = None if hem is None else skirt(model, bones, bare, hem, target)
    if hem is None or tube is None:
        places = _clothed(model, bare, torch.zeros_like(surface.face), target)
        return Outfit(pinned(cloth, places, shape, bones), model.faces, model.parts, None)

    tube_places, tube_faces, tube_points = tube
    legs = among(surface.limbs, LEGS)
    places = _clothed(model, bare, legs & (surface.leg_level < hem + 0.05), target)
    unseen = legs & (surface.leg_level < hem - UNDER_HEM)
    return Outfit(
        pinned(Points.joined([cloth, tube_points]), torch.cat([places, tube_places]), shape, bones),
        torch.cat([model.faces[~unseen[model.faces].any(1)], tube_faces + len(bare)]),
        torch.cat([model.parts, torch.full((len(tube_places),), Part.TORSO)]),
        hem,
    )


def _clothed(model: BodyModel, bare: Tensor, under_skirt: Tensor, target: Target) -> Tensor:
    """The body's vertices, pushed out until their outline is the person's."""
    surface = surface_of(model)
    normals = surface.smoothed(vertex_normals(bare, model.faces), surface.areas, broad=False)
    normals = normalize(normals, dim=1)
    bare_skin = surface.face | among(model.parts, HANDS)
    most_depth = torch.where(model.parts == Part.NECK, 0.008, MOST_DEPTH_M) + 0.05 * model.scalp
    most_offset = torch.where(among(surface.limbs, ARMS), SLEEVE_M, 1.0)
    # Cloth bridges the trunk's anatomy. Smoothing what the first pass took keeps the volume.
    smooth = surface.smoothed(bare - bare.mean(0), surface.areas, broad=True) + bare.mean(0)
    smooth += surface.smoothed(bare - smooth, surface.areas, broad=True)
    trunk = part_weights(model.surface.weights)[:, Part.TORSO, None]
    vertices = torch.lerp(bare, smooth, trunk.square())
    for broad in (True, True, False, False, False):
        rim = find_rim(vertices, model.faces, model.parts, target)
        gaps = torch.where(under_skirt[rim.vertices], rim.gap_m.clamp(max=0), rim.gap_m)
        gaps = gaps.clamp(-0.04, 0.15) if broad else gaps.clamp(-0.02, 0.03)
        room = most_offset - (vertices - bare).norm(dim=1)
        gaps = torch.minimum(gaps, room[rim.vertices].clamp_min(0))
        weights = torch.zeros(len(bare))
        weights[rim.vertices] = surface.areas[rim.vertices].sqrt() * torch.where(rim.free, 1, 0.3)
        wanted = torch.zeros(len(bare), 1 if broad else 2)
        wanted[rim.vertices] = gaps[:, None] if broad else gaps[:, None] * rim.outward
        if broad:
            wanted[bare_skin], weights[bare_skin] = 0, surface.areas[bare_skin] / 0.01
            push = surface.smoothed(wanted, weights, broad=True) * normals * ~bare_skin[:, None]
            vertices = vertices + push * torch.tensor([1, 1, DEPTH_SHARE])
            depth = bare[:, 2] + (vertices - bare)[:, 2].clamp(-most_depth, most_depth)
            vertices = vertices * (depth / vertices[:, 2])[:, None]
        else:
            wanted[bare_skin] = wanted[bare_skin].clamp(-0.004, 0.004)
            push = surface.smoothed(wanted, weights, broad=False)
            vertices = vertices + torch.cat([push, torch.zeros(len(bare), 1)], 1)
    hands = part_weights(model.surface.weights)[:, list(HANDS)].sum(1, keepdim=True)
    return torch.lerp(vertices, bare, ramp(hands, 0.3, 0.8))  # a sleeve's width is not theirs
