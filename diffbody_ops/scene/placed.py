"""What a scene is made of."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

from ..texture.layer import Layer

# A layer has parted from its neighbour once it has slid along it from the first distance to the
# second. Until then the photo's own border between the two is still right.
PARTED_M = (0.004, 0.014)

# The order of drawing: lower is in front. Two layers less than 1 apart are blended.
BESIDE_TRUNK = 0.6  # just behind it, so that it can give way to an arm at its shoulder
TRUNK, BEFORE_TRUNK, BEHIND_TRUNK, HAIR, BEFORE_HAIR = 0.0, -2.0, 8.0, -10.0, -14.0


@dataclass(frozen=True, eq=False)
class Join:
    """Around a segment, two layers meet in an outline that the photo does not have."""

    ends: Tensor  # (2, 2) in cells
    reach_m: float


@dataclass(frozen=True, eq=False)
class Placed:
    """A layer, or some of its faces, in the edited pose. Places are in the cutout's cells."""

    layer: Layer
    faces: Tensor
    cells: Tensor  # (N, 2)
    depth: Tensor  # (N,) of its middle, in metres
    order: Tensor  # (N,)
    parted: Tensor  # (N,) from 0 to 1: see `Layer`
    tucked: Tensor  # (N,) 1 where what the photo hid of it is still behind everything else
    casts_shadow: bool = False
    takes_shadow: bool = False
    closed: bool = False  # a solid, whose outline is its mesh's and whose depth is its surface's
