"""What the pose network and the parser miss at the end of an arm: the hand, or what it holds."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..core.box import Box
from ..core.pixels import blur, distance_to, grow, joined_to, look_up, pieces
from .items import Item, among
from .keypoints import ARMS, Keypoints
from .outliner import Outliner
from .parser import HAND_BONES, bones_of, distance_to_bones
from .segmenter import ON

HAND_M2, FOREARM_M = (0.004, 0.03), 0.3
ON_HAND_M = 0.06  # skin this near to where a hand is thought to be bears that out
THING_M2, THING_M = (0.0025, 0.12), 0.42  # the area of what a hand can hold, and its length
PROBES_M = 0.03  # how far beside a hand to ask
LEAST_QUALITY, GRIP_M, LEAST_CONTACT_M2 = 0.8, 0.025, 0.001
# What a hand holds is in focus, as the person is. What lies behind them seldom is as much.
LEAST_LOGIT = -3.0
LEAST_FOCUS, LEAST_EDGE = 0.85, 0.045


def with_stray_hand(person: Keypoints, items: Tensor, outliner: Outliner) -> Keypoints | None:
    """The keypoints with a wrist moved to a hand that no arm leads to, if there is one."""
    unit, points = outliner.cells_per_m, outliner.points(person)
    bones, known = bones_of(points, unit)
    apart_m = distance_to_bones(outliner.cells, bones) / unit
    skin = grow(items == Item.SKIN, -1)
    rows = outliner.cells[..., 1]
    limbs = (apart_m[2:8][known[2:8]] < 0.035).any(0) | (apart_m[0] < 0.1)
    # A midriff or a leg is crossed by a bone, or lies low.
    limbs |= (apart_m[8:][known[8:]] < 0.02).any(0) | (rows > bones[1, 1, 1] + 0.2 * unit)
    for stray in pieces(skin & ~joined_to(skin, limbs), HAND_M2[0] * unit**2):
        box, middle = Box.of_mask(stray), outliner.cells[stray].mean(0)
        midriff = abs(float(middle[0] - bones[1, :, 0].mean())) < 0.04 * unit
        if stray.sum() > HAND_M2[1] * unit**2 or (midriff and box.width > 1.3 * box.height):
            continue
        for (joints, marks), hand in zip(ARMS, HAND_BONES, strict=True):
            elbow = points[joints[1], :2]
            reach_m = float((middle - elbow).norm()) / unit
            if (skin & (apart_m[hand] < ON_HAND_M)).any() or not 0.12 < reach_m < FOREARM_M + 0.12:
                continue
            way = normalize(middle - elbow, dim=0)
            far = float(((outliner.cells[stray] - elbow) @ way).max())
            wrist = elbow + way * min(max(far - 0.13 * unit, 0.5 * far), FOREARM_M * unit)
            moved = person.points.clone()
            moved[joints[2]] = torch.cat([outliner.grid.to_px(wrist), torch.ones(1)])
            moved[marks] = 0
            return replace(person, points=moved)
    return None


def held_things(outliner: Outliner, person: Keypoints, items: Tensor, parsed: Tensor) -> Tensor:
    """Bool: things beside the hands that the segmenter sees, and the parser has no name for.

    `parsed` is the parser's logit of the person. It is sure that a brick or a slab is none.
    """
    unit, solid = outliner.cells_per_m, items > 0
    things = torch.zeros_like(solid)
    bones, known = bones_of(outliner.points(person), unit)
    edges = (outliner.image - blur(outliner.image, 1.5)).norm(dim=-1)
    sharp = (outliner.image - blur(outliner.image, 0.7)).norm(dim=-1)

    def focus(mask: Tensor) -> float:
        rim = grow(mask, 2) & ~grow(mask, -2)
        return float(sharp[rim].square().sum() / edges[rim].square().sum().clamp_min(1e-9))

    usual = focus(solid)
    for wrist, tip in bones[HAND_BONES][known[HAND_BONES]]:
        grip = wrist.lerp(tip, 0.6)
        near = (outliner.cells - grip).norm(dim=-1) / unit
        hand = among(items, (Item.SKIN, Item.ACCESSORY)) & (near < 0.11)
        if not hand.any() or (grow(hand, 3) & (items == Item.CARRIED)).sum() > 0.1 * unit:
            continue
        apart_m = distance_to(solid) / unit
        beside = ((apart_m - PROBES_M / 2).abs() < 0.004) & grow(hand, PROBES_M * unit)
        beside &= (outliner.cells - wrist) @ (tip - wrist) > 0
        onward = wrist.lerp(tip, torch.tensor([[0.6], [1.1]]))
        probes = [onward[look_up(apart_m, onward) > 0.008], _spread_out(outliner.cells[beside], 2)]
        for probe in torch.cat(probes):
            readings, quality = outliner.ask(probe[None], [ON])
            for reading in readings[quality > LEAST_QUALITY]:
                thing = joined_to(reading > 0, (outliner.cells - probe).norm(dim=-1) < 2)
                free = thing & ~solid
                if (
                    THING_M2[0] < free.sum() / unit**2 < THING_M2[1]
                    and near[thing].max() < THING_M
                    and (thing & solid & ~hand).sum() < 0.25 * thing.sum()
                    and (grow(thing, GRIP_M * unit) & hand).sum() > LEAST_CONTACT_M2 * unit**2
                    and edges[grow(thing, 1) & ~grow(thing, -1) & ~grow(solid, 3)].mean()
                    > LEAST_EDGE
                    and parsed[free].mean() > LEAST_LOGIT
                    and focus(thing) > LEAST_FOCUS * usual
                    and (reading > 1.5).sum() > 0.7 * (reading > -1.5).sum()
                ):
                    things |= free
    return things


def _spread_out(places: Tensor, count: int) -> Tensor:
    """Up to `count` of (N, 2) places, each as far as it can be from those before it."""
    chosen = places[places[:, 1].argsort()[-1:]]
    while len(chosen) < min(count, len(places)):
        chosen = torch.cat([chosen, places[torch.cdist(places, chosen).amin(1).argmax()][None]])
    return chosen
