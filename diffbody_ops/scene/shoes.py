"""A foot that has turned far is drawn in the round."""

from __future__ import annotations

import math

import roma
import torch
from torch.nn.functional import normalize

from ..body.stance import shortest_turn
from ..core.pixels import ramp
from ..texture.shoe import Shoe
from .motion import Motion
from .placed import Placed

# Up to this turn the photo's own picture of a shoe looks better, though it points the wrong way.
# A sandal's always does.
FLAT_DEGREES = 55.0
STOOD_ON_DEGREES, LEVELLED = (35.0, 60.0), 0.7  # a foot within this of level loses so much of it
_UP = torch.tensor([0.0, -1, 0])


def placed_shoe(shoe: Shoe, motion: Motion) -> Placed:
    frame = motion.after.orientations[shoe.ankle]
    # A camera that looks down on toes makes the fit point them down, which shows from the side.
    level = roma.rotmat_to_rotvec(shortest_turn(frame[:, 1], _UP))
    level = LEVELLED * level * ramp(level.norm().rad2deg(), *STOOD_ON_DEGREES[::-1])
    frame = roma.rotvec_to_rotmat(level) @ frame
    points = shoe.offsets @ frame.T + motion.after.positions[shoe.ankle]
    cells, ones = motion.avatar.texture.cutout.project(points), torch.ones(len(points))
    layer = shoe.layer
    return Placed(layer, layer.faces, cells, points[:, 2], 0 * ones, ones, 0 * ones, closed=True)


def shod(foot: Placed, side: int, motion: Motion) -> Placed:
    """The flat picture of a foot or, once that shows the wrong side, its shoe."""
    layers = motion.avatar.texture.layers
    ankle = layers.legs[side].ribbon.chain[2]
    then, now = (normalize(b.positions[ankle], dim=0) for b in (motion.before, motion.after))
    cosine = float(motion.turns[ankle] @ then @ now)
    if not motion.far or cosine > math.cos(math.radians(FLAT_DEGREES)):
        return foot
    shoe = layers.closed.shoes[side]
    return foot if shoe is None or shoe.is_open else placed_shoe(shoe, motion)
