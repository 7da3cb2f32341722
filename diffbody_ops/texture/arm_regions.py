"""Mends the parser's arms by what arms are like: tubes around their bones, in one piece."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.box import Box
from ..core.pixels import centres, distance_to, grow, joined_to, look_up
from ..perception.items import GARMENTS, Item, among, trait
from ..perception.parser import distance_to_bones
from .curves import bridged, smoothed
from .ribbon import across_of

STATION_M = 0.01
WIDEST_SLEEVE_M, FOREARM_M = 0.16, 0.045  # from the bone
# A sleeve that lies against the trunk reaches about as far from its bone as on its free side.
LOPSIDED, NARROWEST_M = 1.25, 0.06
COAT_FRONT_M = 0.045
WATCH_M = 0.1  # an accessory further from the hand than this may be a scarf that lies on the arm
HEM_M = 0.05  # how far along an arm a slanted hem runs beside skin
FINGER_M = 0.075  # skin that reaches further from a hand's axis is a neck, a midriff or a leg


def outer_sleeve(items: Tensor, points: Tensor, other_shoulder: Tensor, unit: float) -> Tensor:
    """Beyond an upper arm that hangs beside the trunk, cloth like its sleeve's is that sleeve.

    Here and below, `points` are the (4, 2) shoulder, elbow, wrist and finger tip.
    """
    bone, across = (points[1] - points[0]) / unit, (points[0] - other_shoulder) / unit
    item = int(look_up(items, points[0].lerp(points[1], 0.25)))
    hangs = across.norm() > 0.24 and bone[1] > 0.15 and bone @ across > -0.03 * across.norm()
    if not hangs or item not in GARMENTS:
        return torch.zeros_like(items, dtype=torch.bool)
    normal = across_of(normalize(bone, dim=0))
    offsets = (centres(Box.of_image(items).size) - points[0]) / unit
    along, beyond = offsets @ bone / (bone @ bone), offsets @ (normal * (normal @ across).sign())
    return (items == item) & (along > 0) & (along < 0.8) & (beyond > 0) & (beyond < WIDEST_SLEEVE_M)


def lost_stretch(arm: Tensor, core: Tensor, items: Tensor, points: Tensor, unit: float) -> Tensor:
    """A sleeve before its own garment is easily missed, but must lie between elbow and hand."""
    path = points[1].lerp(points[2], torch.linspace(0, 1.4, 29)[:, None])
    on_arm = look_up(arm, path)
    between = on_arm.cummax(0).values & on_arm.flip(0).cummax(0).values.flip(0)
    lost = path[between & look_up(core, path)]
    if len(lost) < 2:
        return torch.zeros_like(arm)
    apart = distance_to_bones(centres(Box.of_image(arm).size), lost[[0, -1]][None])[0]
    return (apart < FOREARM_M * unit) & core & trait(items, "on_arms")


def coat_front(arm: Tensor, core: Tensor, items: Tensor, points: Tensor, unit: float) -> Tensor:
    """Between a coat's hanging sleeve and the top beneath it, there is always some of its front."""
    sleeve, beneath = arm & (items == Item.COAT), core & among(items, (Item.TOP, Item.DRESS))
    ways = normalize(points[:3].diff(dim=0), dim=1)
    along_m = (centres(Box.of_image(arm).size) - points[0]) @ ways[0] / unit
    upper_m = float((points[1] - points[0]).norm()) / unit
    touching = sleeve & grow(beneath, 2) & (along_m > 0.05) & (along_m < upper_m)
    if ways[0, 1] < 0.85 or touching.any(1).sum() < 0.4 * upper_m * unit:
        return torch.zeros_like(arm)
    hangs = along_m < upper_m * (2 if ways[0] @ ways[1] > 0.85 else 1)
    inner, outer = distance_to(beneath), distance_to(~arm & ~core)
    return sleeve & hangs & (inner < COAT_FRONT_M * unit) & (inner < 1.3 * outer)


def mended(arm: Tensor, core: Tensor, items: Tensor, points: Tensor, unit: float) -> Tensor:
    """The bool arm with its stray fingers, and without scraps or strips of the trunk's cloth."""
    box = Box.around(points).grown(round(0.2 * unit)) & Box.of_image(arm)
    result = torch.zeros_like(arm)
    if box.empty:
        return result
    own, core, items, points = (
        arm[box.slices],
        core[box.slices],
        items[box.slices],
        points - box.corners[0],
    )
    bones = torch.stack([points[:-1], points[1:]], 1)
    apart_m = distance_to_bones(centres(box.size), bones) / unit
    skin = core & (items == Item.SKIN)
    near = torch.minimum(apart_m[2], apart_m[1] + 0.02) < FINGER_M
    own = own | (skin & ~joined_to(skin, ~near))
    scarf = (items == Item.ACCESSORY) & (apart_m[2] > WATCH_M)
    own &= ~joined_to(scarf, grow(scarf & core & ~own, -0.015 * unit))
    if own.any():
        station, aside_m = _stations(own, apart_m, points, unit)
        against = grow(core & ~own, 2)[own]
        wrong = _beside_skin(station, items[own], unit) | _panel(station, aside_m, against)
        wrong |= _other_garment(
            station, items[own], distance_to(core & ~own)[own].clamp(max=0.05 * unit)
        )
        own = own & ~torch.zeros_like(own).masked_scatter_(own, wrong & among(items[own], GARMENTS))
    result[box.slices] = joined_to(own, (apart_m.amin(0) < 0.035) | (near & (items == Item.SKIN)))
    return result


def _stations(own: Tensor, apart_m: Tensor, points: Tensor, unit: float) -> tuple[Tensor, Tensor]:
    """For each of an arm's pixels: its station along the arm, and how far aside of the bones."""
    bone = apart_m[:, own].argmin(0)
    offsets = centres(Box.of_image(own).size)[own] - points[bone]
    lengths, ways = points.diff(dim=0).norm(dim=1), normalize(points.diff(dim=0), dim=1)
    along = (offsets * ways[bone]).sum(1) + (lengths.cumsum(0) - lengths)[bone]
    aside = (offsets * across_of(ways)[bone]).sum(1)
    return (along / unit / STATION_M).clamp_min(0).long(), aside / unit


def _beside_skin(station: Tensor, items: Tensor, unit: float) -> Tensor:
    """Where an arm is bare, cloth beside it is the trunk's, which hides a part of the arm."""
    counts = torch.bincount(station[items == Item.SKIN], minlength=int(station.max()) + 1)
    bare, hem = counts > 0.012 * STATION_M * unit**2, round(HEM_M / STATION_M)
    return torch.cat([bare[:1].expand(hem), bare]).unfold(0, hem + 1, 1).all(1)[station]


def _other_garment(station: Tensor, items: Tensor, apart: Tensor) -> Tensor:
    """At any station a sleeve is one garment: the one that lies `apart` from the trunk."""
    count = (int(station.max()) + 1) * len(Item)
    votes = torch.bincount(station * len(Item) + items, apart * among(items, GARMENTS), count)
    votes = smoothed(votes.view(-1, len(Item)).T, 1.5).T
    return (votes / votes.sum(1, keepdim=True))[station, items.long()] < 0.25


def _panel(station: Tensor, aside_m: Tensor, against: Tensor) -> Tensor:
    """The front of an open jacket looks like more of the sleeve that it lies against."""
    count, wrong = int(station.max()) + 1, torch.zeros_like(against)
    reach = [
        torch.zeros(count).scatter_reduce_(0, station, side * aside_m, "amax") for side in (-1, 1)
    ]
    touches = [
        torch.bincount(station[against & (side * aside_m > 0)], minlength=count) > 0
        for side in (-1, 1)
    ]
    for own, side in enumerate((-1, 1)):
        free = ~touches[1 - own] & (reach[1 - own] > 0)
        most = LOPSIDED * smoothed(bridged(reach[1 - own], free, WIDEST_SLEEVE_M), 4)
        beyond = side * aside_m > most.clamp_min(NARROWEST_M)[station]
        wrong |= beyond & (smoothed(touches[own], 3) > 0.7)[station]
    return wrong
