"""What each carried thing hangs on: an arm, or the shoulder."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import distance_to, grow, look_up, pieces, polygon, ramp
from ..perception.items import Limb
from ..perception.straps import thick

ARMS = [Limb.LEFT_ARM, Limb.RIGHT_ARM]
CLASPED, CLASP_M2 = 0.4, 0.0015  # the share of a thing's votes that so much of a hand gains on it
UNSUPPORTED, REACH_M = 0.7, 0.1  # the same for a thing with only air around it, this near a hand
RIDES_M = 0.11  # a bag that is this far above a hanging hand is on a strap, or under the arm
STRAPPED_M = (0.14, 0.4)  # a thing that starts this far below the neck, and is this tall, is worn
ARM_M, PART = 0.09, 0.4  # across an arm, a piece of at most this share of a thing is a part of it


@dataclass(frozen=True, eq=False)
class Carrier:
    """The person, on a grid of `unit` cells a metre."""

    person: Tensor
    limbs: Tensor  # the parser's, which for a thing is what it hangs on
    hands: Tensor  # the `Limb` of each pixel of a hand, and 0 elsewhere
    arms: Tensor  # (2, 4, 2) each shoulder, elbow, wrist and finger tip
    neck: Tensor
    unit: float


def things_of(carried: Tensor, carrier: Carrier) -> list[tuple[Tensor, int | None]]:
    """Each bool thing, and the side of the arm that carries it, if one does."""
    things: list[list[Tensor]] = []  # the parts of each, from the largest
    found = [one & carried for one in pieces(grow(carried, 0.01 * carrier.unit))]
    for thing in sorted(found, key=lambda one: -int(one.sum())):
        near = grow(thing, ARM_M * carrier.unit)
        for parts in things:
            if any(thing.sum() < PART * one.sum() and (near & one).any() for one in parts):
                parts.append(thing)
                break
        else:
            things.append([thing])
    wholes = [torch.stack(parts).any(0) for parts in things]
    return [
        (whole, _holder(parts[0], Box.of_mask(whole), carrier))
        for whole, parts in zip(wholes, things, strict=True)
    ]


def _holder(thing: Tensor, whole: Box, carrier: Carrier) -> int | None:
    """By a thing's largest part, and the box of all its parts."""
    unit, box, bulk = carrier.unit, Box.of_mask(thing), thick(thing, carrier.unit)
    bulk = bulk if bulk.any() else thing
    places = bulk.nonzero().flip(1)
    around = grow(polygon(places, Box.of_image(bulk).size) | thing, 0.04 * unit)
    votes, hands = (
        torch.bincount(labels, minlength=len(Limb))[ARMS]
        for labels in (carrier.limbs[bulk], carrier.hands[around])
    )
    votes = votes / len(places) + CLASPED * ramp(hands / unit**2, 0, CLASP_M2)
    # What sticks out from the body with no strap to the shoulder would be left in the air.
    rim = grow(bulk, 2) & ~thing
    by_hand = look_up(distance_to(thing), carrier.arms[:, 2:].mean(1)) < REACH_M * unit
    votes += by_hand * UNSUPPORTED * (rim & ~carrier.person).sum() / rim.sum().clamp_min(1)
    shoulder, elbow, wrist, tip = carrier.arms[int(votes.argmax())]
    hangs, grip = tip[1] > elbow[1] + 0.2 * unit, wrist.lerp(tip, 0.5)
    rides = hangs and places[:, 1].float().mean() < grip[1] - RIDES_M * unit
    chest = carrier.neck[1] + STRAPPED_M[0] * unit
    strapped = (box.y < chest or whole.y < shoulder[1]) and chest < wrist[1]
    strapped = strapped and whole.height > STRAPPED_M[1] * unit
    # Without a hand that can be seen above it, it must touch the forearm.
    lower = elbow.lerp(tip, torch.linspace(0, 1, 12)[:, None])
    touches = look_up(distance_to(thing), lower).min() < 0.7 * REACH_M * unit
    shown = (carrier.hands == ARMS[int(votes.argmax())]).sum() > CLASP_M2 * unit**2
    below = shown and box.x - 0.05 * unit < grip[0] < box.right + 0.05 * unit and box.y > grip[1]
    worn = rides or strapped or not (touches or below)
    return None if worn or votes.sum() < 0.5 else int(votes.argmax())
