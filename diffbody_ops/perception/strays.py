"""Things in the hands that the parser misses."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.pixels import blur, distance_to, grow, joined_to, look_up
from .items import Item, among
from .keypoints import Keypoints
from .outliner import Outliner
from .parser import HAND_BONES, bones_of
from .segmenter import ON

THING_M2, THING_M = (0.0025, 0.12), 0.42  # the area of what a hand can hold, and its length
PROBES_M = 0.03  # how far beside a hand to ask
LEAST_QUALITY, GRIP_M, LEAST_CONTACT_M2 = 0.8, 0.025, 0.001
# What a hand holds is in focus, as the person is. What lies behind them seldom is as much.
LEAST_LOGIT = -3.0
LEAST_FOCUS, LEAST_EDGE = 0.85, 0.045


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
