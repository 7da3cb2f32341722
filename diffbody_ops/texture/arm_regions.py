"""Mends the parser's arms by what arms are like: tubes around their bones, in one piece."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import centres, joined_to
from ..perception.items import GARMENTS, Item, among
from ..perception.parser import distance_to_bones

STATION_M = 0.01
BARE_M = 0.015  # the width of skin from which an arm is bare there
HEM_M = 0.05  # how far along an arm a slanted hem runs beside skin
FINGER_M = 0.075  # skin that reaches further from a hand's axis is a neck, a midriff or a leg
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


def _beside_skin(station: Tensor, items: Tensor, unit: float) -> Tensor:
    """Where an arm is bare, cloth beside it is the trunk's."""
    counts = torch.bincount(station[items == Item.SKIN], minlength=int(station.max()) + 1)
    bare, hem = counts > BARE_M * STATION_M * unit**2, round(HEM_M / STATION_M)
    bare = torch.cat([bare[:1].expand(hem), bare]).unfold(0, hem + 1, 1).all(1)
    return bare[station] & among(items, GARMENTS)
