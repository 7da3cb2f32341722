"""Labels of limbs, which the set lacks.

arms.jsonl is model-labelled: a vision model outlined each arm, placed its shoulder, elbow and
wrist, said how much of its hand shows, and marked what it carries. Points are pixels of the photo.
An outline is exact against the person, and generous against the background.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from diffbody_ops.core.box import Box
from diffbody_ops.core.pixels import centres
from diffbody_ops.perception.items import Item, Limb, Stretch, trait
from diffbody_ops.perception.keypoints import Keypoints, Point, pixels_per_metre
from diffbody_ops.perception.parser import HAND_M, bones_of, distance_to_bones

from .street import read_items

UNKNOWN = 255
_HANDS = {"free": Stretch.OPEN_HAND, "grips": Stretch.FIST}


class Labels(NamedTuple):
    """(H, W) uint8 maps, which are `UNKNOWN` where nothing is to be learned."""

    items: Tensor
    limbs: Tensor
    stretches: Tensor
    joints: Tensor  # (4, 2) the parser's `JOINTS`


@cache
def outlined() -> dict[str, Any]:
    """By the photo's number."""
    rows = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text().splitlines())
    return {row["photo"]: row for row in rows}


def labels_of(photo: Path, points: Tensor) -> Labels:
    """The pose network's (136, 3) `points` say which arm is the left, and where the legs are."""
    items, drawn = read_items(photo), outlined()[photo.stem]
    size = Box.of_image(items).size
    unit, places = pixels_per_metre(Keypoints(points, size)), centres(size)
    arms = drawn["arms"]
    arms = arms if points[Point.LEFT_SHOULDER, 0] < points[Point.RIGHT_SHOULDER, 0] else arms[::-1]

    def within(polygons: list[list[list[int]]]) -> Tensor:
        mask = np.zeros(size[::-1], np.uint8)
        for polygon in polygons:
            cv2.fillPoly(mask, [np.array(polygon, np.int32)], (1,))
        return torch.from_numpy(mask) > 0

    items[within(arms[0]["things"] + arms[1]["things"]) & (items != Item.SKIN)] = Item.CARRIED
    limbs, carried = _legs(items, points, unit), items == Item.CARRIED
    limbs[carried & ~within(drawn["worn_bags"])] = UNKNOWN
    stretches, joints = torch.full_like(items, UNKNOWN), torch.tensor([a["joints"] for a in arms])
    for side, (arm, chain) in enumerate(zip(arms, joints.float(), strict=True)):
        own = within(arm["outlines"]) & trait(items, "on_arms")
        limbs[own | (carried & within(arm["bags"] + arm["things"]))] = Limb.LEFT_ARM + side
        tip = chain[2] + HAND_M * unit * normalize(chain[2] - chain[1], dim=0)
        bones = torch.stack([chain, torch.cat([chain[1:], tip[None]])], 1)
        nearest = distance_to_bones(places[own][None], bones)[:, 0].argmin(0)
        hand = _HANDS.get(arm["hand"], Stretch.PART_OF_HAND)
        stretches[own] = torch.tensor([Stretch.UPPER_ARM, Stretch.FOREARM, hand]).byte()[nearest]
    return Labels(items, limbs, stretches, joints[:, 1:].flatten(0, 1).float())


def _legs(items: Tensor, points: Tensor, unit: float) -> Tensor:
    """The trunk, and each leg where it is plainly nearer to its own bones."""
    bones, places = bones_of(points, unit)[0], centres(Box.of_image(items).size)
    below_m = (places[..., 1] - bones[1, 1, 1]) / unit
    limbs = torch.where(items > 0, Limb.TRUNK, UNKNOWN).byte()
    limbs[trait(items, "on_legs") & (below_m > -0.05)] = UNKNOWN
    legs = trait(items, "on_legs") & (below_m > 0.1)
    left, right = distance_to_bones(places[legs][None], bones[8:]).view(2, 2, -1).amin(1) / unit
    sides = torch.where(left < right, Limb.LEFT_LEG, Limb.RIGHT_LEG)
    limbs[legs] = sides.masked_fill((left - right).abs() < 0.03, UNKNOWN).byte()
    return limbs
