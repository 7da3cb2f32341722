"""Mends the parser's arms by what arms are like: tubes around their bones, in one piece."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.box import Box
from ..core.pixels import centres, grow, joined_to, pieces, unlike
from ..perception.items import GARMENTS, Item, among
from ..perception.parser import distance_to_bones
from .ribbon import across_of

STATION_M = 0.01
BARE_M = 0.015  # the width of skin from which an arm is bare there
HEM_M = 0.05  # how far along an arm a slanted hem runs beside skin
FINGER_M = 0.075  # skin that reaches further from a hand's axis is a neck, a midriff or a leg
STRAP_M, STRAP_CONTRAST = 0.14, 0.35  # how far down an arm a strap may lie, and its least contrast
LIFTED, SLEEVE_M = 0.3, 0.08  # the cosine of an upper arm to the trunk, and its cloth's reach
ON_BONE_M = 0.05  # a piece of an arm that comes no nearer to its bones is a scrap


def mended(arm: Tensor, core: Tensor, items: Tensor, points: Tensor, unit: float) -> Tensor:
    """The bool arm with its stray fingers, and without scraps or strips of the trunk's cloth.

    `points` are the (4, 2) shoulder, elbow, wrist and finger tip.
    """
    box = Box.around(points).grown(round(0.2 * unit)) & Box.of_image(arm)
    result = torch.zeros_like(arm)
    if box.empty:
        return result
    items, points, places = items[box.slices], points - box.corners[0], centres(box.size)
    apart_m = distance_to_bones(places, torch.stack([points[:-1], points[1:]], 1)) / unit
    skin = core[box.slices] & (items == Item.SKIN)
    near = torch.minimum(apart_m[2], apart_m[1] + 0.02) < FINGER_M
    own = arm[box.slices] | (skin & ~joined_to(skin, ~near))
    if own.any():
        bone, lengths = apart_m[:, own].argmin(0), points.diff(dim=0).norm(dim=1).clamp_min(1)
        along = ((places[own] - points[bone]) * points.diff(dim=0)[bone]).sum(1) / lengths[bone]
        stations = (along + (lengths.cumsum(0) - lengths)[bone]).clamp_min(0) / (STATION_M * unit)
        own[own.clone()] = ~_beside_skin(stations.long(), items[own], unit)
    result[box.slices] = joined_to(own, (apart_m.amin(0) < ON_BONE_M) | near)
    return result


def lifted_sleeve(items: Tensor, points: Tensor, down: Tensor, unit: float) -> Tensor:
    """Bool: the cloth around an upper arm that stands off the trunk, as the parser seldom saw."""
    bone = points[1] - points[0]
    if bone.norm() < 0.15 * unit or normalize(bone, dim=0) @ down > LIFTED:
        return torch.zeros_like(items, dtype=torch.bool)
    places, ends = centres(Box.of_image(items).size), torch.stack([points[0], points[1]])
    beyond = (places - points[0]) @ bone / bone.norm() > 0.04 * unit
    return (
        beyond
        & (distance_to_bones(places, ends[None])[0] < SLEEVE_M * unit)
        & among(items, GARMENTS)
    )


def strap_on(
    arm: Tensor, core: Tensor, photo: Tensor, points: Tensor, other: Tensor, unit: float
) -> Tensor:
    """Bool: a band of another colour along an arm's seam, toward the `other` shoulder."""
    box = Box.around(points[:2]).grown(round(0.1 * unit)) & Box.of_image(arm)
    strap, offsets = torch.zeros_like(arm), centres(box.size) + box.corners[0] - points[0]
    along = normalize(points[1] - points[0], dim=0)
    inward = across_of(along) * (across_of(along) @ (other - points[0])).sign()
    top, inward_m = arm[box.slices] & (offsets @ along < STRAP_M * unit), offsets @ inward / unit
    outer = top & (inward_m < -0.005)
    if outer.sum() < 0.002 * unit**2:
        return strap
    odd = top & (unlike(photo[box.slices].contiguous(), top & ~outer, outer) > 0.9)
    odd &= (photo[box.slices] - photo[box.slices][outer].median(0).values).norm(
        dim=-1
    ) > STRAP_CONTRAST
    for band in pieces(joined_to(odd, grow(core[box.slices], 3)), 0.001 * unit**2):
        strap[box.slices] |= grow(band, 1) & top & (inward_m[band].mean() > 0)
    return strap


def _beside_skin(station: Tensor, items: Tensor, unit: float) -> Tensor:
    """Where an arm is bare, cloth beside it is the trunk's."""
    counts = torch.bincount(station[items == Item.SKIN], minlength=int(station.max()) + 1)
    bare, hem = counts > BARE_M * STATION_M * unit**2, round(HEM_M / STATION_M)
    bare = torch.cat([bare[:1].expand(hem), bare]).unfold(0, hem + 1, 1).all(1)
    return bare[station] & among(items, GARMENTS)
