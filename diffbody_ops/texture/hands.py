"""Whether the photo shows each hand, and which pixels are its fingers."""

from __future__ import annotations

import torch
from torch import Tensor

from ..core.box import Box
from ..core.pixels import distance_to, grow, pieces
from ..fitting.body import Body
from ..perception.keypoints import ARMS
from ..perception.skin import bare_skin, like_skin, lit_colour
from .cutout import Cutout

FINGER_M = 0.07  # skin that reaches further from the hand is a neck, a midriff or a leg


def shows_hand(body: Body, side: int, drawn: Tensor, arm: Tensor, cutout: Cutout) -> bool:
    """A hand is in view if it has landmarks, an outline, the colour of skin or space around it."""
    joints, points = ARMS[side]
    if body.keypoints.found[points].sum() > 12:
        return True
    unit, person = cutout.cells_per_m, cutout.small[..., 3] > 0.5
    wrist_score = body.keypoints.points[joints[2], 2]
    if (drawn & person).sum() < 0.0015 * unit**2 or wrist_score < 0.25:
        return False
    outlined = arm[drawn].float().mean()
    if outlined > 0.8 and wrist_score > 0.6:
        return True  # in a glove, or in the end of a long sleeve
    colours = cutout.small[drawn & person][:, :3]
    skin = like_skin(colours, body.observation.outline.skin).float().mean()
    if skin > (0.12 if outlined > 0.53 else 0.35):
        return True
    around = grow(drawn, 0.03 * unit) & ~drawn
    return bool((around & ~person).sum() > 0.48 * around.sum())


def stray_fingers(hand: Tensor, behind: Tensor, skin: Tensor, cutout: Cutout) -> Tensor:
    """Small patches of skin beside a hand, among the pixels that were given to what is `behind` it.

    The body's fingers seldom lie just where the photo's do, and these would stay on the clothes.
    """
    unit, found = cutout.cells_per_m, torch.zeros_like(hand)
    window = (Box.of_mask(hand).grown(round(1.5 * FINGER_M * unit)) & Box.of_image(hand)).slices
    colours, hand, behind = cutout.small[window][..., :3], hand[window], behind[window]
    own = hand & like_skin(colours, skin)
    if own.any():
        apart_m = distance_to(hand.contiguous()) / unit
        for patch in pieces(behind & bare_skin(colours, lit_colour(colours[own]), behind), 3):
            nearest, furthest = apart_m[patch].aminmax()
            if nearest < 2.5 / unit and furthest < FINGER_M:
                found[window] |= grow(patch, 1) & behind
    return found
